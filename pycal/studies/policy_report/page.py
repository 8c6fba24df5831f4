"""The page that `pycal.report` writes, in the user's own names and units."""

from collections.abc import Callable, Hashable
from functools import partial

import numpy as np
import pandas as pd

from pycal import plots
from pycal._utils.labels import as_number
from pycal.estimation.notes import some
from pycal.files.result_folder import REPORT_TITLE
from pycal.mdp.dynamics import shares
from pycal.studies.html import Section, render
from pycal.studies.policy_report.findings import NEW_FOLDER, Report
from pycal.studies.validation.folds import counts_of
from pycal.studies.validation.intervals import Interval
from pycal.studies.validation.verdicts import comparisons

_MOST_ENVIRONMENTS, _MOST_ACTIONS, _MOST_DOTS, _MOST_ROWS = 12, 3, 25, 200
_FEW_VISITS, _FEW_EPISODES = 5, 3

_Counts = dict[Hashable, np.ndarray]
"""By environment, how often each action was logged in each state."""

_Shown = tuple[pd.DataFrame, Interval | None, np.ndarray | None]
"""A policy to show, with its intervals and its logged counts where it has them."""


def page(found: Report) -> str:
    """Render the policy report as HTML."""
    logs = counts_of(found.problem)
    counts = {name: logs[name] for name, each in found.problem.evidence.items() if each.steps}
    sections = [_advice(found, counts), _validation(found), _policies(found, counts)]
    sections += [_rarely_visited(found, counts), _method(found)]
    return render(REPORT_TITLE, sections, size=(5, 3.6))


def _advice(found: Report, counts: _Counts) -> Section:
    rows = []
    for name, own in counts.items():
        policy = found.result.policies[name].to_numpy()
        row = {found.name("environment"): name, "Decisions": f"{own.sum():,.0f}"}
        for action in _shown_actions(counts):
            label, expected = _action(found, action), own.sum(axis=1) @ policy[:, action]
            row[f"{label}, as logged"] = _count_and_share(own[:, action].sum(), own.sum())
            row[f"{label}, by the policy"] = _count_and_share(expected, own.sum())
        rows.append(row)
    check = "As a simple check, the table shows what each policy would have done in its own logs."
    return Section("What to use", "\n\n".join([*found.advice(), check]), _table(rows))


def _validation(found: Report) -> Section:
    environment = found.name("environment")
    choices = {f"A known {environment}": found.home, f"A new {environment}": found.new}
    tables = {where: comparisons(choice.baselines) for where, choice in choices.items() if choice}
    table = pd.concat(tables, names=["where"]).reset_index("where")
    text = (
        "Behaviour cloning copies how often each action was logged in each state. Own cloning uses "
        "one environment's logs, and pooled cloning uses all logs together. Both cloning and our "
        "policies were learned from a part of the logs, and tested on the rest: other values of "
        f"{found.name('episode')}, or another {environment}.\n\n"
        "Log-loss measures how badly a policy predicts one held-out decision. Occupation mismatch "
        "measures how far the states and actions that a policy visits over time are from those in "
        "the held-out logs. Lower is better for both. The mismatch is much noisier, because a few "
        "episodes say little about the long run. Low and high are the ends of a 95% interval for "
        "our score less theirs."
    )
    return Section("How it compares with behaviour cloning", text, table)


def _policies(found: Report, counts: _Counts) -> Section:
    environment, pooled = found.name("environment"), np.sum(list(counts.values()), axis=0)
    new = Interval(found.new_spread.low, found.new_spread.high)
    shown: dict[str, _Shown] = {f"A new {environment}": (found.for_new.cross_policy, new, pooled)}
    for name in list(found.result.policies)[:_MOST_ENVIRONMENTS]:
        few = name in counts and found.problem.evidence[name].episodes < _FEW_EPISODES
        interval = None if few else found.spread.policies[name]
        shown[f"{environment} {name}"] = found.result.policies[name], interval, counts.get(name)
    pictures, details = {}, {}
    axis, actions = _state_axis(found, pooled), _shown_actions(counts)
    for title, each in shown.items():
        for action in actions:
            caption = title if len(actions) == 1 else f"{title}: {found.problem.actions[action]}"
            pictures[caption] = _picture(axis.rename(_action(found, action)), action, each)
        details[f"{title}, as a table"] = _numbers(found, each)
    text = (
        "A policy gives the probability of each action, so draw one at random; always taking "
        "the likeliest one is a different policy. Dots are the logged shares, and are larger where "
        "there were more decisions. The scale is stretched near 0, so that rare actions show. An "
        "action has probability 0 in a state where it is unavailable, which includes any state "
        "where no log shows it, unless the dynamics were given.\n\n"
        f"The bands are {found.spread.level:.0%} bootstrap intervals, from resampling the logs by "
        f"{found.name('episode')}. They cannot show what no log has seen. They are too narrow "
        f"where there are few episodes, and are left out if there are fewer than {_FEW_EPISODES}."
        f"\n\nUp to {_MOST_ENVIRONMENTS} environments, {_MOST_ACTIONS} actions and the most "
        "visited states are drawn. The file policies.csv has them all."
    )
    return Section("The policies, and how sure we are", text, None, pictures, details)


def _picture(axis: pd.Series, action: int, shown: _Shown) -> Callable:
    """Return a function that draws one action's probability. `axis` is named after the action."""
    policy, interval, logged = shown
    rows, tables = axis.to_numpy(), (policy, *(interval or ()))
    own, *ends = (pd.Series(t.to_numpy()[rows, action], axis.index, name=axis.name) for t in tables)
    dots = None
    if logged is not None:
        share = shares(logged, np.nan)[rows, action]
        dots = pd.DataFrame({"share": share, "visits": logged.sum(axis=1)[rows]})
    return partial(plots.chances, own, ends or None, dots)


def _numbers(found: Report, shown: _Shown) -> pd.DataFrame:
    """Tabulate a policy and its intervals for the most visited states."""
    policy, interval, logged = shown
    tables = policy, *(interval or (policy, policy))
    visits = np.zeros(len(policy)) if logged is None else logged.sum(axis=1)
    actions, rows = range(policy.shape[1]), []
    for state in _most_visited(visits, _MOST_ROWS):
        figures = [[_percent(each.iat[state, action]) for each in tables] for action in actions]
        cells = [p if low == high else f"{p} ({low} to {high})" for p, low, high in figures]
        rows.append((found.problem.states[state], f"{visits[state]:,.0f}", *cells))
    return _table(rows, [found.name("state"), "Decisions", *(_action(found, a) for a in actions)])


def _rarely_visited(found: Report, counts: _Counts) -> Section:
    rows, states = [], found.problem.states
    for name, evidence in found.problem.evidence.items():
        measure = found.problem.mdps[name].occupation(found.result.policies[name].to_numpy())
        time = shares(measure.sum(axis=1), 0.0)
        rare = time * (counts.get(name, 0 * measure).sum(axis=1) < _FEW_VISITS)
        worst = [states[s] for s in np.argsort(-rare, kind="stable") if rare[s] > 1e-3]
        percents = _percent(rare.sum()), _percent(evidence.unlogged_share)
        rows.append((name, evidence.episodes, evidence.gaps, *percents, some(worst)))
    columns = [found.name("environment"), "Episodes", "Gaps", "Time in rarely visited states"]
    columns += ["Never logged anywhere", f"Rarely visited values of {found.name('state')}"]
    text = (
        f"A state is rarely visited if an environment's own logs have fewer than {_FEW_VISITS} "
        "decisions there. The policy then rests on the other environments and on the estimator. "
        "“Never logged anywhere” is the share of the expert's estimated decisions not in any log."
    )
    text = "\n\n".join([text, *found.problem.notes])
    return Section("Where the logs say little", text, _table(rows, columns))


def _method(found: Report) -> Section:
    problem, result = found.problem, found.result
    text = (
        "These policies imitate the experts. They are not shown to be better than the experts, as "
        f"the logs hold no outcomes to judge by. The discount of {problem.discount:g} looks about "
        f"{problem.horizon:,.0f} steps ahead. Each environment's probabilities are within "
        f"ε = {result.epsilon:g} of one cross policy. Their total occupation mismatch with the "
        f"estimated experts is {round(result.objective or 0, 6):.4g} ({result.status})."
        "\n\nTo use a policy on new data, run: pycal predict FOLDER FILE --environment NAME. For a "
        f"new environment, give the subfolder {NEW_FOLDER} and leave out --environment.\n\n"
        "The table shows how each value of ε scored on held-out episodes."
    )
    if found.chosen:
        text += (
            " Of those whose mismatch is within one standard error of the least, the one with the "
            "least log-loss was chosen. Choosing and testing on the same data flatters it a little."
        )
    columns = ["ε", "Occupation mismatch", "Its standard error", "Log-loss"]
    return Section("How this was made", text, found.home.table.set_axis(columns, axis=1))


def _most_visited(visits: np.ndarray, most: int) -> np.ndarray:
    """Return the positions of the most visited states, in the states' own order."""
    return np.sort(np.argsort(-visits, kind="stable")[:most])


def _shown_actions(counts: _Counts) -> list[int]:
    """Choose the actions to show: the rarer of two, or the most common of more than two."""
    order = np.argsort(-np.sum(list(counts.values()), axis=(0, 1)), kind="stable").tolist()
    return order[1:] if len(order) == 2 else order[:_MOST_ACTIONS]


def _state_axis(found: Report, pooled: np.ndarray) -> pd.Series:
    """Return the positions of the states to draw, indexed by where they go on the axis.

    A bin goes at its middle. If the states are not numbers, the most visited are drawn by name.
    """
    problem, name = found.problem, found.name("state")
    values = np.array([as_number(state) for state in problem.states], dtype=float)
    if problem.layout is not None and (bins := problem.layout.bins.get(name)):
        ends = [bins.ends(problem.layout.states[str(state)][0]) for state in problem.states]
        values = np.ma.masked_invalid(ends).mean(axis=1).filled()
    if np.isnan(values).any():
        rows = _most_visited(pooled.sum(axis=1), _MOST_DOTS)
        return pd.Series(rows, pd.Index([str(problem.states[row]) for row in rows], name=name))
    rows = np.flatnonzero(problem.available.any(axis=1))
    return pd.Series(rows, pd.Index(values[rows], name=name)).sort_index()


def _action(found: Report, action: int) -> str:
    return f"{found.name('action')}: {found.problem.actions[action]}"


def _count_and_share(count: float, total: float) -> str:
    return f"{count:,.0f} ({_percent(count / total)})"


def _percent(share: float) -> str:
    """Format a share with enough digits that neither it nor its complement rounds to 0."""
    rare = min(share, 1 - share)
    return f"{100 * share:.{0 if rare >= 0.1 or rare < 5e-5 else 1 if rare >= 0.01 else 2}f}%"


def _table(rows: list, columns: list[str] | None = None) -> pd.DataFrame:
    """Make a table whose headings hold the user's names, which are then printed unchanged."""
    table = pd.DataFrame(rows, columns=columns, dtype=object)
    table.attrs["in_users_words"] = True
    return table
