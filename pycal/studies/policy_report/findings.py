"""What a report found, and the advice that follows from it."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pycal.data import Problem, Result
from pycal.estimation.notes import some
from pycal.logs.state_encoding import Layout
from pycal.studies.validation.cross_validation import POOLED, Choice
from pycal.studies.validation.intervals import Spread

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
        for_new: The result at ε = 0, or pooled cloning, whose cross policy is for a new place.
        new: The test of ε = 0 on held-out places, if there are two or more.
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
            f"In each known {place}, use {which} (ε = {epsilon:g}, {how}). {compared(self.home)}"
        ]
        ranked = self.home.baselines.sort_values("log_loss").index
        if better := [name for name in ranked if is_beaten(self.home, name)]:
            unless = "Unless the policies must stay close to each other"
            paragraphs.append(f"{unless}, {better[0]} is the better choice there.")
        if predicted := [name for name, each in self.problem.evidence.items() if each.predicted]:
            paragraphs.append(
                f"There are no logs for {some(predicted)}. The policy there is predicted from the "
                "others and from its own dynamics, and was not tested."
            )
        advice = f"In a new {place}, use the policy in the folder {NEW_FOLDER}."
        if self.new is None:
            return [*paragraphs, f"{advice} It takes a second {place} to test that."]
        if self.for_new.method == POOLED:
            advice += f" It is {POOLED}, which pycal's own policy for all places does not beat."
            return [*paragraphs, f"{advice} {compared(self.new, 'that one')}"]
        return [*paragraphs, f"{advice} {compared(self.new)}"]


def compared(choice: Choice, subject: str = "it") -> str:
    """How the chosen policies did against each kind of cloning, by both measures."""
    sentences = []
    for name, row in choice.baselines.iterrows():
        decisions, course = _standings(row)
        joined = "or" if decisions.startswith("not") else "and"
        second = f" {joined} at" if decisions == course else f", and {course} at"
        sentences.append(
            f"Against {name}, {subject} is {decisions} at predicting held-out decisions{second} "
            "matching where they lead."
        )
    return " ".join(sentences)


def is_beaten(choice: Choice, baseline: str) -> bool:
    """Whether a baseline is clearly better by one measure, and clearly worse by none."""
    standings = _standings(choice.baselines.loc[baseline])
    return "worse" in standings and "better" not in standings


def _standings(row: pd.Series) -> tuple[str, str]:
    return standing(row["log_loss_low"], row["log_loss_high"]), standing(row["low"], row["high"])


def standing(low: float, high: float) -> str:
    """What the interval of a difference says."""
    return "better" if high < -1e-9 else "worse" if low > 1e-9 else "not clearly different"
