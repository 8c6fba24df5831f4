"""The page that `pycal.report` writes, in the user's own names and units."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from pycal.estimation.notes import some
from pycal.files.result_folder import REPORT_TITLE
from pycal.mdp.dynamics import shares
from pycal.studies.html import Section, render
from pycal.studies.policy_report.findings import NEW_FOLDER, Report
from pycal.studies.policy_report.pictures import Shown, most_visited, picture, telling_columns
from pycal.studies.validation.intervals import Interval
from pycal.studies.validation.verdicts import LEAST_DIFFERENCE, LEAST_SHARE, comparisons

_MOST_ENVIRONMENTS, _MOST_ACTIONS, _MOST_ROWS = 12, 3, 200
_FEW_VISITS, _FEW_EPISODES = 5, 3

_Counts = dict[Hashable, np.ndarray]
"""By environment, how often each action was logged in each state."""


def page(found: Report) -> str:
    """Render the policy report as HTML."""
    counts = found.problem.observations.counts()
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
        "Behaviour cloning copies how often each action was logged in each state, with some "
        "smoothing. Own cloning uses one environment's logs, and pooled cloning uses all logs "
        "together. Logistic regression and gradient boosting are two standard classifiers, which "
        "predict the action from the same states. Those baselines and our policies were all "
        "learned from a part of the logs, and tested on the rest: other values of "
        f"{_unit(found)}, or another {environment}.\n\n"
        "Log-loss measures how badly a policy predicts one held-out decision. Occupation mismatch "
        "measures how far the states and actions that a policy visits over time are from those in "
        "the held-out logs. Lower is better for both. The mismatch is much noisier, because a few "
        "episodes say little about the long run. Low and high are the ends of a 95% interval for "
        "our score less theirs. The verdict is better or worse only if that interval excludes 0, "
        f"and the difference is at least {LEAST_SHARE:.0%} of their score and not negligible in "
        f"itself, which for the log-loss means at least {LEAST_DIFFERENCE:g}."
    )
    return Section("How it compares with simpler methods", text, table)


def _policies(found: Report, counts: _Counts) -> Section:
    problem, environment = found.problem, found.name("environment")
    pooled = np.sum(list(counts.values()), axis=0)
    interval = Interval(found.new_spread.low, found.new_spread.high)
    new = Shown(found.for_new.cross_policy, interval, pooled)
    shown = {f"A new {environment}": new}
    for name in list(found.result.policies)[:_MOST_ENVIRONMENTS]:
        few = name in counts and problem.evidence[name].episodes < _FEW_EPISODES
        own = None if few else found.spread.policies[name]
        shown[f"{environment} {name}"] = Shown(found.result.policies[name], own, counts.get(name))

    pictures, actions = {}, _shown_actions(counts)
    # A state that no log shows counts a little, so that it is drawn where nothing else is.
    visits = pooled.sum(axis=1) + 1e-6 * problem.available.any(axis=1)
    columns = {action: telling_columns(problem, new.policy, action, visits) for action in actions}
    for title, each in shown.items():
        for action in actions:
            caption = title if len(actions) == 1 else f"{title}: {problem.actions[action]}"
            for column in columns[action] if each is new else columns[action][:1]:
                full = caption if len(columns[action]) == 1 else f"{caption}, by {column.name}"
                pictures[full] = picture(each, column, action, _action(found, action), visits)
    details = {f"{title}, as a table": _numbers(found, each) for title, each in shown.items()}
    text = "\n\n".join(_on_pictures(found, several_columns=len(columns[actions[0]]) > 1))
    return Section("The policies, and how sure we are", text, None, pictures, details)


def _on_pictures(found: Report, several_columns: bool) -> Iterator[str]:
    """Yield the paragraphs that explain the pictures."""
    yield (
        "A policy gives the probability of each action, so draw one at random; always taking "
        "the likeliest one is a different policy. Dots are the logged shares, and are larger where "
        "there were more decisions. The scale is stretched near 0, so that rare actions show."
    )
    bins = found.problem.layout.bins.values() if found.problem.layout else ()
    if any(each.edges for each in bins):
        yield (
            "A bin is drawn at its middle. The first and the last bin have no outer end, and are "
            "drawn as if they were as wide as their neighbours."
        )
    if several_columns:
        yield (
            "A state has several columns, and a picture follows one of them. Its curve and its "
            "band are means over the logged decisions with that value, so the other columns vary "
            "along it too. The policy for a new environment is drawn along every column, and the "
            "others along the one where that policy varies most."
        )
    yield (
        f"The bands are {found.spread.level:.0%} bootstrap intervals, from resampling the logs by "
        f"{_unit(found)}. They are widened where there are few decisions, and are left out where "
        f"there are fewer than {_FEW_EPISODES} episodes. For a new {found.name('environment')}, "
        "they show how sure the mean of the known experts is, and not how far its own expert may "
        "differ from that."
    )
    yield (
        f"Up to {_MOST_ENVIRONMENTS} environments and {_MOST_ACTIONS} actions are drawn, and a "
        f"table has up to {_MOST_ROWS} of the most visited states. The file policies.csv has "
        "them all."
    )


def _numbers(found: Report, shown: Shown) -> pd.DataFrame:
    """Tabulate a policy and its intervals for the most visited states."""
    policy, interval, logged = shown
    tables = policy, *(interval or (policy, policy))
    visits = np.zeros(len(policy)) if logged is None else logged.sum(axis=1)
    actions, rows = range(policy.shape[1]), []
    for state in most_visited(visits, _MOST_ROWS):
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
        " The last column lists only the states that take over 0.1% of the policy's time."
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
        "\n\nTo use a policy on new data, run: pycal predict FOLDER FILE. Each row gets the policy "
        f"of its own {found.name('environment')}; if the file has no such column, add "
        f"--environment NAME. For a new one, give the subfolder {NEW_FOLDER} as the folder.\n\n"
        "The table shows how each value of ε scored on held-out episodes."
    )
    if found.chosen:
        text += (
            " Of those whose mismatch is within one standard error of the least, the one with the "
            "least log-loss was chosen. Choosing and testing on the same data flatters it a little."
        )
    columns = ["ε", "Occupation mismatch", "Its standard error", "Log-loss"]
    return Section("How this was made", text, found.home.table.set_axis(columns, axis=1))


def _shown_actions(counts: _Counts) -> list[int]:
    """Choose the actions to show: the rarer of two, or the most common of more than two."""
    order = np.argsort(-np.sum(list(counts.values()), axis=(0, 1)), kind="stable").tolist()
    return order[1:] if len(order) == 2 else order[:_MOST_ACTIONS]


def _unit(found: Report) -> str:
    """Return the user's name for what folds and samples keep together."""
    grouped = any(steps.logs.grouped for steps in found.problem.observations.steps.values())
    return found.name("group" if grouped else "episode")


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
