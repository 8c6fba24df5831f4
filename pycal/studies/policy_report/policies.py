"""The report's section that shows the policies, in pictures and in tables."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from pycal._utils.words import listed
from pycal.logs.state_columns import state_columns
from pycal.studies.html import Section
from pycal.studies.policy_report.differences import by_size, telling_actions
from pycal.studies.policy_report.findings import Report
from pycal.studies.policy_report.pictures import Shown, View, highest, most_visited
from pycal.studies.policy_report.wording import percent, state_in_words, table
from pycal.studies.validation.intervals import Interval

_MOST_ENVIRONMENTS, _MOST_ACTIONS, _MOST_ROWS = 12, 6, 200
_FEW_EPISODES = 3
_MOST_PRINTED = 40  # So many rows of the standard fit on a page.


def policies(found: Report) -> Section:
    """Show the common standard, the policy for a new environment, and each environment's own."""
    problem, result, environment = found.problem, found.result, found.name("environment")
    counts, actions = problem.observations.counts(), telling_actions(problem)[:_MOST_ACTIONS]
    pooled = problem.observations.pooled_counts()
    common = {f"A new {environment}": (found.for_new, found.new_spread)}
    if result.epsilon < 1 and len(problem.mdps) > 1:
        common = {"The common standard": (result, found.spread)} | common
    shown = {
        title: Shown(each.cross_policy, Interval(spread.low, spread.high), pooled)
        for title, (each, spread) in common.items()
    }
    first, *others = shown
    drawn = [(first, action) for action in actions] + [(each, actions[0]) for each in others]
    odd = dict(by_size(found.differences)[["environment", "action"]].to_numpy())
    for name in list(dict.fromkeys([*odd, *result.policies]))[:_MOST_ENVIRONMENTS]:
        few = name in counts and problem.evidence[name].episodes < _FEW_EPISODES
        title, interval = f"{environment} {name}", None if few else found.spread.policies[name]
        shown[title] = Shown(result.policies[name], interval, counts.get(name))
        drawn.append((title, problem.actions.index(odd[name]) if name in odd else actions[0]))

    view, pictures = View(problem, found.for_new.cross_policy), {}
    lines = {(title, action): view.lines(shown[title], action) for title, action in drawn}
    for (title, action), own in lines.items():
        top = highest([each for (_, other), each in lines.items() if other == action])
        rule = None
        if found.rule is not None and title == first:
            rule = np.asarray(found.rule.result.cross_policy)[:, action] > 0.5
        caption = title if len(actions) == 1 else f"{title}: {problem.actions[action]}"
        pictures[caption] = partial(view.draw, own, _action(found, action), top, rule)
    details = {
        f"{title}: figures and intervals": _numbers(found, each) for title, each in shown.items()
    }
    text = "\n\n".join(_on_pictures(found, view, len(actions)))
    return Section("The policies, and how sure we are", text, None, pictures, details)


def standard_in_figures(found: Report) -> Iterator[Section]:
    """Tabulate the common standard with the range that it allows, unless there is none."""
    problem, epsilon = found.problem, found.result.epsilon
    if epsilon >= 1 or len(problem.mdps) < 2:
        return
    visits = problem.observations.pooled_counts().sum(axis=1)
    columns, actions = state_columns(problem.states, problem.layout), telling_actions(problem)
    chances, actions = np.asarray(found.result.cross_policy), actions[:_MOST_ACTIONS]

    gap = " " if len(actions) == 1 else "\n"

    def cell(chance: float) -> str:
        low, high = (percent(np.clip(chance + each, 0, 1)) for each in (-epsilon, epsilon))
        return f"{percent(chance)}{gap}({low} to {high})" if epsilon else percent(chance)

    states = most_visited(visits, min(_MOST_PRINTED, int(np.count_nonzero(visits))))
    rows = [
        (state_in_words(columns, s), f"{visits[s]:,.0f}", *map(cell, chances[s, actions]))
        for s in states
    ]
    text = "The table says how often the standard takes an action"
    text += f", with the range allowed to any {found.name('environment')}." if epsilon else "."
    if len(states) < np.count_nonzero(visits):
        text += f" It has the {len(states)} most logged situations, and cross_policy.csv has all."
    headings = [found.name("state"), "Decisions logged", *(_action(found, a) for a in actions)]
    yield Section("The common standard in figures", text, table(rows, headings))


def _on_pictures(found: Report, view: View, actions: int) -> Iterator[str]:
    """Yield the paragraphs that explain the pictures."""
    environment = found.name("environment")
    yield (
        "A policy says how often to take each action in each situation. Use it as a yardstick for "
        "the decisions that people make, or let a program draw each action at random by it. Always "
        "taking the likeliest action would be a different policy."
    )
    said = [
        "A line is the policy, and the dots are what was logged, where there were enough "
        f"decisions. The bands are {found.spread.level:.0%} intervals, and need at least "
        f"{_FEW_EPISODES} episodes. For a new {environment} they show how sure we are of the "
        "known ones together, and not how far the new one may differ from them."
    ]
    if 0 < found.result.epsilon < 1 and len(found.problem.mdps) > 1:
        said.append(
            f"The common standard must stay close to every {environment}, large or small, so it "
            "need not follow the dots of all the logs."
        )
    if found.problem.guard == "well-logged":
        said.append(
            "A line can jump back, as a policy keeps today's habit where the logs show too little "
            "of the other actions."
        )
    if view.merged > 1:
        said.append(
            f"Each point is a mean over {view.merged} neighbouring values of {view.axis.name}. The "
            "figures for single values vary more, as they partly follow a few logged decisions."
        )
    if view.averaged:
        said.append(f"The lines are means over {listed(view.averaged)}, as logged.")
    bins = found.problem.layout.bins.get(view.axis.name) if found.problem.layout else None
    if bins is not None and bins.edges:
        said.append(
            f"The first and the last bin of {view.axis.name} have no outer end, and are drawn as "
            "if they were as wide as their neighbours."
        )
    if actions > 1:
        said.append(f"Each {environment} is drawn for one action, which is where it differs most.")
    if len(found.result.policies) > _MOST_ENVIRONMENTS:
        said.append(f"Only {_MOST_ENVIRONMENTS} are drawn.")
    yield " ".join([*said, "The files policies.csv and cross_policy.csv have every figure."])


def _numbers(found: Report, shown: Shown) -> pd.DataFrame:
    """Tabulate a policy and its intervals for the most visited states."""
    policy, interval, logged = shown
    tables = [each.to_numpy() for each in (policy, *(interval or (policy, policy)))]
    visits = np.zeros(len(policy)) if logged is None else logged.sum(axis=1)
    actions, rows = range(policy.shape[1]), []
    columns = state_columns(found.problem.states, found.problem.layout)
    for state in most_visited(visits, _MOST_ROWS):
        figures = [[percent(each[state, action]) for each in tables] for action in actions]
        cells = [p if low == high else f"{p} ({low} to {high})" for p, low, high in figures]
        rows.append((state_in_words(columns, state), f"{visits[state]:,.0f}", *cells))
    return table(rows, [found.name("state"), "Decisions", *(_action(found, a) for a in actions)])


def _action(found: Report, action: int) -> str:
    return f"{found.name('action')}: {found.problem.actions[action]}"
