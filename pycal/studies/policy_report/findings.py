"""What a policy report found, and the advice that follows from it."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from pycal._utils.words import some
from pycal.data import Problem, Result
from pycal.logs.state_encoding import Layout
from pycal.methods.simple_rule import Rule
from pycal.studies.policy_report.summary import NEW_FOLDER, on_aim, what_to_do
from pycal.studies.savings import Savings
from pycal.studies.validation.cross_validation import Choice
from pycal.studies.validation.intervals import Spread
from pycal.studies.validation.verdicts import better_baselines


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `report` found: a rule, and policies for the known environments and for a new one.

    Printing it shows the summary and the advice.

    Attributes:
        problem: The problem that was learned from, with the guard that was in force.
        folder: The folder that holds `result` and `report.html`.
        result: The policies for the known environments.
        home: The cross-validation of those policies on held-out episodes.
        spread: The intervals of those policies.
        for_new: The policy for a new environment, as `new_environment_policy` makes it.
        new: The cross-validation of that policy on held-out environments, or `None` if fewer than
            two have an expert or the objective is not the mismatch.
        new_spread: The intervals of `for_new`.
        chosen: Whether ε was chosen on held-out data, rather than given.
        rule: The simple rule that the page leads with, or `None` if the states have no columns.
        rules: The rules of each size, from one leaf up.
        savings: The logged costs beside those of the rule and the policies, or `None` if the log
            has no costs or is too scant to test a saving.
        changed: For each ε that was tried, the share of the logged decisions that the policies
            would take otherwise than the estimated experts.
        differences: A row for each `environment` and `action`, or for the rarer of two actions.
            `logged` is the action's share of the `decisions` that could be compared, and `others`
            is its share in the same states of the other environments that are marked as
            `reference`. `low` and `high` bound the difference, and `apart` says whether it is
            clear. `where` then names the states in which it is concentrated, if it is, and
            `logged_there` and `others_there` are the two shares in those.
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
    rule: Rule | None
    rules: tuple[Rule, ...]
    savings: Savings | None
    changed: Mapping[float, float]
    differences: pd.DataFrame

    def name(self, role: str) -> str:
        """Look up what the user's log calls a role.

        Args:
            role: A role of `from_logs`, such as `"environment"` or `"state"`.

        Returns:
            The name of the log's column, or a general word if there is no such column.
        """
        return (self.problem.layout or Layout()).name(role)

    def summary(self) -> list[str]:
        """Say what to do, as the top of the page does.

        Returns:
            At most five sentences.
        """
        return what_to_do(self)

    def advice(self) -> list[str]:
        """Say which policy to use where, and how each did on held-out data.

        Returns:
            The paragraphs of the advice.
        """
        environment, epsilon = self.name("environment"), self.result.epsilon
        how = "chosen on held-out data" if self.chosen else "as given"
        which = "its own policy" if epsilon else "the one policy that all share"
        advice = f"In each known {environment}, use {which} (ε = {epsilon:g}, {how})."
        if len(self.problem.mdps) == 1:
            advice = (
                "All the logs count as one environment, so there is one policy. If they come from "
                "several, name the environment's column."
            )
        imitates = self.problem.matches_experts  # The baselines are judged by how they imitate.
        paragraphs = [f"{advice} {self.home.verdict}" if imitates else advice]
        if imitates and (better := better_baselines(self.home.baselines)):
            unless = "Unless the policies must stay close to each other"
            paragraphs.append(f"{unless}, {better[0]} is the better choice there.")
        if predicted := [name for name, each in self.problem.evidence.items() if each.predicted]:
            paragraphs.append(
                f"There are no logs for {some(predicted)}. The policy there is predicted from the "
                "others and from its own dynamics, and was not tested."
            )
        advice = f"In a new {environment}, use the policy in the folder {NEW_FOLDER}."
        if not imitates:
            return [*paragraphs, f"{advice} It is made for the known ones, and tested in no other."]
        if self.new is None:
            return [*paragraphs, f"{advice} It takes a second {environment} to test that."]
        paragraphs.append(f"{advice} {self.new.verdict}")
        if better := better_baselines(self.new.baselines):
            paragraphs.append(f"On these logs, {better[0]} is the better choice there.")
        return paragraphs

    def __repr__(self) -> str:
        fill = partial(textwrap.fill, width=100, break_on_hyphens=False)
        points = (
            fill(each, initial_indent="- ", subsequent_indent="  ") for each in self.summary()
        )
        return "\n\n".join(["\n".join(points), *map(fill, [*on_aim(self), *self.advice()])])
