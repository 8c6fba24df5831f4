"""What to do: the few sentences with which a report opens."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from pycal._utils.words import listed
from pycal.data import Problem, Result
from pycal.methods.simple_rule import Rule
from pycal.studies.policy_report.differences import by_size, telling_actions
from pycal.studies.policy_report.wording import amount, percent
from pycal.studies.validation.verdicts import better_baselines

if TYPE_CHECKING:
    from pycal.studies.policy_report.findings import Report

NEW_FOLDER, RULE_FOLDER = "new-place", "rule"
RULE, POLICIES = "the rule", "the policies"
"""What the two are called in `Report.savings`."""

GOOD_OVERLAP = 0.75
"""A rule that overlaps less with the experts is recommended only if it clearly saves costs."""

_FEW_EPISODES = 10  # With fewer in all, a held-out fold has one episode or none.


def what_to_do(found: "Report") -> list[str]:
    """Return at most five sentences: on the rule, its cost, the standard, and the environments."""
    sentences = [*_on_rule(found)]
    if (episodes := sum(each.episodes for each in found.problem.evidence.values())) < _FEW_EPISODES:
        sentences.insert(
            0, f"Take all of this as a first guess, as the logs have only {episodes} episodes."
        )
    if len(found.problem.mdps) > 1:
        standard = _on_standard(found)
        if is_recommended(found):
            other = "follow the policies on this page"
            other = "leave the decision to judgement" if found.problem.matches_experts else other
            standard = f"If you {other} instead, {standard}"
        sentences.append(standard[0].upper() + standard[1:])
    if found.differences["low"].notna().any():
        sentences.append(_on_differences(found))
    return [*sentences, _on_new(found)][:5]


def on_aim(found: "Report") -> list[str]:
    """Return a sentence on how to look for savings, if logged costs were not minimised."""
    if found.savings is None or not found.problem.matches_experts:
        return []
    return [
        "The rule and the policies imitate today's decisions. To look for those with the least "
        f"{found.name('cost')} instead, make the report with --objective cost."
    ]


def overlap(problem: Problem, result: Result) -> float:
    """Return the share of the discounted steps in which a result's policies do as the experts do.

    It is the overlap of their occupation measures, so the states count as well as the actions.
    """
    common = total = 0.0
    for name, mdp in problem.mdps.items():
        measure = mdp.occupation(result.policies[name].to_numpy())
        common += mdp.weight * np.minimum(measure, mdp.expert).sum()
        total += mdp.weight * max(measure.sum(), mdp.expert.sum())
    return float(common / total)


def agreement(problem: Problem, rule: Rule) -> float:
    """Return the share of the logged decisions in which a rule takes the logged action."""
    counts = problem.observations.counts()
    same = sum(np.vdot(own, rule.result.policies[name]) for name, own in counts.items())
    return float(same / sum(own.sum() for own in counts.values()))


def objective_today(problem: Problem) -> float:
    """Return the objective of the estimated experts."""
    experts = np.array([mdp.expert for mdp in problem.mdps.values()])
    return float(problem.criterion.score(problem, experts))


def per_step(found: "Report") -> str:
    """Say what a cost is counted by, as in `per Van and Month`."""
    episode, step = found.name("episode"), found.name("step")
    named = episode != "episode" and step != "step"
    return f"per {episode} and {step}" if named else "per row of the log"


def is_recommended(found: "Report") -> bool:
    """Whether to adopt the rule. A clear saving or loss decides, and or else its overlap does."""
    if found.rule is None:
        return False
    if found.savings is not None:
        low, high = found.savings.overall.loc[RULE, ["saving_low", "saving_high"]]
        if low > 0 or high < 0:
            return bool(low > 0)
    imitates = found.problem.matches_experts and found.rule.leaves > 1
    return imitates and overlap(found.problem, found.rule.result) >= GOOD_OVERLAP


def freedom(epsilon: float) -> str:
    """Say how far an environment may depart from the standard, for ε between 0 and 1."""
    return f"{100 * epsilon:.3g} in 100 decisions"


def _on_rule(found: "Report") -> Iterator[str]:
    """Yield a sentence on the rule, and one on what the recommended course does."""
    problem, rule, heading = found.problem, found.rule, found.name("action")
    decide = "decide" if heading == "action" else f"decide “{heading}”"
    if rule is not None and is_recommended(found):
        yield f"D{decide[1:]} by this rule: {_in_one_sentence(rule)}."
        rarest = rule.action_shares.iloc[telling_actions(problem)[0]]
        effect = _on_cost(found, RULE) or (
            f"chooses “{rarest.name}” in {percent(rarest['rule'])} of the coming steps, against "
            f"{percent(rarest['experts'])} under today's habits"
        )
        same = percent(agreement(problem, rule))
        yield f"The rule agrees with {same} of the logged decisions, and {effect}."
        return
    if rule is not None:
        reason = (
            "would lead to the same situations and decisions as today only "
            f"{overlap(problem, rule.result):.0%} of the time"
        )
        if found.savings is not None and found.savings.overall.at[RULE, "saving_high"] < 0:
            reason = _on_cost(found, RULE)
        elif not problem.matches_experts:
            reason = "is not shown to save anything on held-out data"
        elif rule.leaves == 1:
            reason = f"is {_in_one_sentence(rule)}"
        yield f"Do not {decide} by a simple rule: the one that was found {reason}."
    if cost := _on_cost(found, POLICIES):
        yield f"Following the policies on this page {cost}."


def _in_one_sentence(rule: Rule) -> str:
    *cases, (_, last) = rule.clauses
    parts = [
        f"“{action}” if " + ", or if ".join(condition for condition, _ in alike)
        for action, alike in groupby(cases, key=lambda case: case[1])
    ]
    text = "; otherwise ".join([*parts, f"“{last}”"]) if parts else f"always “{last}”"
    return text + (f" (w{rule.exceptions[1:-1]})" if rule.exceptions else "")


def _on_cost(found: "Report", candidate: str) -> str:
    """Say what a candidate saves, as the end of a sentence. It is empty if that is not known."""
    if found.savings is None:
        return ""
    overall, cost = found.savings.overall, found.name("cost")
    figures = overall.loc[candidate, ["saving", "saving_low", "saving_high"]]
    logged = overall.at["logged", "cost"]
    if figures.isna().any():
        return ""
    saving, low, high = figures
    if low <= 0 <= high:
        return f"does not clearly change {cost}"
    middle, least, most = (amount(x, logged) for x in (abs(saving), *sorted([abs(low), abs(high)])))
    share = f"or {percent(abs(saving) / logged)} of" if logged > 0 else "from"
    return (
        f"would {'cut' if saving > 0 else 'raise'} {cost} by about {middle} (likely {least} to "
        f"{most}) {per_step(found)}, {share} today's {amount(logged, logged)}"
    )


def _on_standard(found: "Report") -> str:
    environment, epsilon = found.name("environment"), found.result.epsilon
    worse = "fits the logs clearly worse" if found.problem.matches_experts else "does clearly worse"
    if epsilon == 0:
        advice = f"hold every {environment} to one common standard"
        why = "no looser one is clearly better"
    elif epsilon < 1:
        advice = (
            f"let each {environment} depart from a common standard by at most {freedom(epsilon)} "
            # With four actions, two can rise by ε each, which changes twice as many decisions.
            f"{'for each action ' * (len(found.problem.actions) > 3)}in any situation"
        )
        why = f"a tighter standard {worse}"
    else:
        advice = f"let each {environment} keep a policy of its own"
        why = f"any common standard {worse}"
    return f"{advice}, as {why if found.chosen else 'you asked'}."


def _on_differences(found: "Report") -> str:
    environment, apart = found.name("environment"), by_size(found.differences).query("apart")
    if apart.empty:
        return (
            f"Single out no {environment}: none clearly takes an action more or less often than "
            "the rest do in the same situations."
        )
    row, others = apart.iloc[0], apart["environment"].iloc[1:].tolist()
    question = (
        f"Ask why {environment} {row['environment']} chooses “{row['action']}” "
        f"{'more' if row['low'] > 0 else 'less'} often than the others do in the same situations "
        f"({percent(row['logged'])} against {percent(row['others'])})"
    )
    question += f", most of all where {row['where']}" if row["where"] else ""
    verb = "stands" if len(others) == 1 else "stand"
    return f"{question}; {listed(others)} also {verb} apart." if others else f"{question}."


def _on_new(found: "Report") -> str:
    start = "the rule, or from " if is_recommended(found) else ""
    advice = (
        f"Start a new {found.name('environment')} from {start}the policy in the folder {NEW_FOLDER}"
    )
    if found.new is None:
        return f"{advice}, though this was not tested."
    if better := better_baselines(found.new.baselines):
        return f"{advice}, though {better[0]} did better there in our test."
    return f"{advice}."
