"""What a report found, and the advice that follows from it."""

from dataclasses import dataclass
from pathlib import Path

from pycal.data import Problem, Result
from pycal.data.layout import Layout
from pycal.data.notes import some
from pycal.studies.spread import Spread
from pycal.studies.validation import Choice

NEW_FOLDER = "new-place"


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """Policies for the known places and for a new one, each with its test and its intervals.

    Attributes:
        problem: What was learned from.
        folder: Where `result` is saved.
        result: For the known places.
        home: Its test on held-out episodes.
        spread: Its intervals.
        for_new: The result at ε = 0, whose cross policy is the one for a new place.
        new: Its test on held-out places, if there are two or more.
        new_spread: Its intervals.
        chosen: Whether ε was chosen on held-out data, and not given.
    """

    problem: Problem
    folder: Path
    result: Result
    home: Choice
    spread: Spread
    for_new: Result
    new: Choice | None
    new_spread: Spread
    chosen: bool

    def name(self, role: str) -> str:
        """What the user calls a role."""
        return (self.problem.layout or Layout()).name(role)

    def advice(self) -> list[str]:
        """Which policy to use where, and how it did on held-out data. A paragraph for each."""
        place, epsilon = self.name("environment"), self.result.epsilon
        how = "chosen on held-out data" if self.chosen else "as given"
        which = "its own policy" if epsilon else "the one policy that all share"
        paragraphs = [
            f"In each known {place}, use {which} (ε = {epsilon:g}, {how}). {test(self.home)}"
        ]
        if predicted := [name for name, each in self.problem.evidence.items() if each.predicted]:
            paragraphs.append(
                f"There are no logs for {some(predicted)}. The policy there is predicted from the "
                "others and from its own dynamics, and was not tested."
            )
        tested = test(self.new) if self.new else f"That needs a second {place} to be tested."
        paragraphs.append(f"In a new {place}, use the policy in the folder {NEW_FOLDER}. {tested}")
        return paragraphs


def test(choice: Choice) -> str:
    """How the chosen policies did against each kind of cloning, by both measures."""
    sentences = []
    for name, row in choice.baselines.iterrows():
        decisions = standing(row["log_loss_low"], row["log_loss_high"])
        course = standing(row["low"], row["high"])
        sentences.append(
            f"Against {name}, it is {decisions} at predicting held-out decisions, and {course} "
            "at matching where they lead."
        )
    if (choice.baselines[["low", "log_loss_low"]] > 1e-9).all(axis=1).any():
        sentences.append("Unless you need its constraint, cloning is the better choice here.")
    return " ".join(sentences)


def standing(low: float, high: float) -> str:
    """What the interval of a difference says."""
    return "better" if high < -1e-9 else "worse" if low > 1e-9 else "not clearly different"
