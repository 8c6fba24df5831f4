"""What a policy report found, and the advice that follows from it."""

import textwrap
from dataclasses import dataclass
from pathlib import Path

from pycal.data import Problem, Result
from pycal.estimation.notes import some
from pycal.logs.state_encoding import Layout
from pycal.studies.validation.cross_validation import Choice
from pycal.studies.validation.intervals import Spread
from pycal.studies.validation.verdicts import better_baselines

NEW_FOLDER = "new-place"


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `report` found: policies for the known environments and for a new one.

    Printing it shows the advice.

    Attributes:
        problem: The problem that was learned from.
        folder: The folder that holds `result` and `report.html`.
        result: The policies for the known environments.
        home: The cross-validation of those policies on held-out episodes.
        spread: The bootstrap intervals of those policies.
        for_new: The policy for a new environment, as `new_environment_policy` makes it.
        new: The cross-validation of that policy on held-out environments, or `None` if fewer than
            two have an expert.
        new_spread: The bootstrap intervals of `for_new`.
        chosen: Whether ε was chosen on held-out data, rather than given.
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
        """Look up what the user's log calls a role.

        Args:
            role: A role of `from_logs`, such as `"environment"` or `"state"`.

        Returns:
            The name of the log's column, or a general word if there is no such column.
        """
        return (self.problem.layout or Layout()).name(role)

    def advice(self) -> list[str]:
        """Say which policy to use where, and how each did on held-out data.

        Returns:
            The paragraphs of the advice.
        """
        environment, epsilon = self.name("environment"), self.result.epsilon
        how = "chosen on held-out data" if self.chosen else "as given"
        which = "its own policy" if epsilon else "the one policy that all share"
        advice = f"In each known {environment}, use {which} (ε = {epsilon:g}, {how})."
        paragraphs = [f"{advice} {self.home.verdict}"]
        if better := better_baselines(self.home.baselines):
            unless = "Unless the policies must stay close to each other"
            paragraphs.append(f"{unless}, {better[0]} is the better choice there.")
        if predicted := [name for name, each in self.problem.evidence.items() if each.predicted]:
            paragraphs.append(
                f"There are no logs for {some(predicted)}. The policy there is predicted from the "
                "others and from its own dynamics, and was not tested."
            )
        advice = f"In a new {environment}, use the policy in the folder {NEW_FOLDER}."
        if self.new is None:
            return [*paragraphs, f"{advice} It takes a second {environment} to test that."]
        paragraphs.append(f"{advice} {self.new.verdict}")
        if better := better_baselines(self.new.baselines):
            paragraphs.append(f"On these logs, {better[0]} is the better choice there.")
        return paragraphs

    def __repr__(self) -> str:
        return "\n\n".join(textwrap.fill(p, 100, break_on_hyphens=False) for p in self.advice())
