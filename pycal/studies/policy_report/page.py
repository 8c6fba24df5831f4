"""The page that `pycal.report` writes, in the user's own names and units."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pycal import plots
from pycal._utils.labels import as_number
from pycal.estimation.notes import some
from pycal.files.result_folder import REPORT_TITLE
from pycal.mdp.dynamics import shares
from pycal.studies.html import Section, render
from pycal.studies.policy_report.findings import NEW_FOLDER, Findings, standing
from pycal.studies.validation.folds import counts_of
from pycal.studies.validation.intervals import Interval

_MOST_PLACES, _MOST_ACTIONS, _MOST_DOTS, _MOST_ROWS = 12, 3, 25, 200
_FEW_VISITS, _FEW_EPISODES = 5, 3


def page(found: Findings) -> str:
    """The whole page."""
    logs = counts_of(found.problem)
    counts = {name: logs[name] for name, each in found.problem.evidence.items() if each.steps}
    sections = _advice(found, counts), _tests(found), _policies(found, counts)
    return render(REPORT_TITLE, [*sections, _thin(found, counts), _method(found)], size=(5, 3.6))


def _advice(found: Findings, counts: dict) -> Section:
    rows = []
    for name, own in counts.items():
        policy = found.result.policies[name].to_numpy()
        row = {found.name("environment"): name, "Decisions": f"{own.sum():,.0f}"}
        for action in _shown_actions(counts):
            label, expected = _action(found, action), own.sum(axis=1) @ policy[:, action]
            row[f"{label}, as logged"] = _count_and_share(own[:, action].sum(), own.sum())
            row[f"{label}, by the policy"] = _count_and_share(expected, own.sum())
        rows.append(row)
    check = "As a plain check, this is what each policy would have done on its own logged rows."
    return Section("What to use", "\n\n".join([*found.advice(), check]), _table(rows))


def _tests(found: Findings) -> Section:
    place, rows = found.name("environment"), []
    for where, choice in ((f"A known {place}", found.home), (f"A new {place}", found.new)):
        for name, row in () if choice is None else choice.baselines.iterrows():
            for title, measure, prefix in (
                ("Surprise", "log_loss", "log_loss_"),
                ("Drift", "mismatch", ""),
            ):
                difference, low, high = (
                    row[prefix + each] for each in ("difference", "low", "high")
                )
                digits = max(3 - int(np.log10(max(abs(row[measure]), 1e-4)) + 1), 0)
                cells = {"Where": where, "Against": name, "Measure": title}
                cells |= {
                    "Verdict": standing(low, high),
                    "Ours": f"{row[measure] + difference:.3g}",
                }
                cells |= {"Cloning": f"{row[measure]:.3g}"}
                rows.append(
                    cells | {"Difference, 95% interval": f"{low:+.{digits}f} to {high:+.{digits}f}"}
                )
    text = (
        "Cloning copies how often each action was logged in each state: from one place's own logs, "
        "or from all logs pooled. Both it and our policies were learned from a part of the logs, "
        f"and tested on the rest: other values of {found.name('episode')}, or another {place}.\n\n"
        "Surprise is the log-loss of one held-out decision. Drift is the mismatch between where a "
        "policy leads over time and where the held-out decisions do. Lower is better for both. "
        "Drift is much the noisier, as a few episodes say little about the long run."
    )
    return Section("How it compares with cloning", text, _table(rows))


def _policies(found: Findings, counts: dict) -> Section:
    place, pooled = found.name("environment"), np.sum(list(counts.values()), axis=0)
    new = Interval(found.new_spread.low, found.new_spread.high)
    shown: dict[str, tuple] = {f"A new {place}": (found.for_new.cross_policy, new, pooled)}
    for name in list(found.result.policies)[:_MOST_PLACES]:
        few = name in counts and found.problem.evidence[name].episodes < _FEW_EPISODES
        interval = None if few else found.spread.policies[name]
        shown[f"{place} {name}"] = found.result.policies[name], interval, counts.get(name)
    pictures, details = {}, {}
    for title, (policy, interval, logged) in shown.items():
        for action in (actions := _shown_actions(counts)):
            caption = title if len(actions) == 1 else f"{title}: {found.problem.actions[action]}"
            pictures[caption] = _picture(found, action, policy, interval, logged, pooled)
        details[f"{title}, as a table"] = _numbers(found, policy, interval, logged)
    text = (
        "A policy gives the chance of each action, so draw the action; always taking the likeliest "
        f"is another policy. The band holds {found.spread.level:.0%} of the policies learned from "
        f"logs that were drawn again by {found.name('episode')}. It cannot show what no log has "
        "seen, and is too narrow where a place has few of those; with fewer than "
        f"{_FEW_EPISODES} there is none. Dots are the "
        "logged shares, larger where there were more decisions. The scale is stretched near 0, so "
        "that rare actions show. A chance is 0 in a state where the action is unavailable, as it "
        "is where no log shows it and no dynamics were given.\n\n"
        f"Up to {_MOST_PLACES} places, {_MOST_ACTIONS} actions and the "
        "most visited states are drawn. policies.csv has them all."
    )
    return Section("The policies, and how sure we are", text, None, pictures, details)


def _picture(
    found: Findings, action: int, policy: Any, interval: Any, logged: Any, pooled: np.ndarray
) -> Callable:
    values = _state_values(found)
    if values is None:
        rows = np.sort(np.argsort(-pooled.sum(axis=1), kind="stable")[:_MOST_DOTS])
        index = pd.Index([str(found.problem.states[row]) for row in rows])
    else:
        rows = np.flatnonzero(found.problem.available.any(axis=1))
        rows = rows[values[rows].argsort()]
        index = pd.Index(values[rows])
    own, *ends = (
        pd.Series(table.to_numpy()[rows, action], index.rename(found.name("state")))
        for table in (policy, *(interval or ()))
    )
    if logged is not None:
        share = shares(logged, np.nan)[rows, action]
        logged = pd.DataFrame({"share": share, "visits": logged.sum(axis=1)[rows]})
    return partial(plots.chances, own.rename(_action(found, action)), ends or None, logged)


def _numbers(found: Findings, policy: Any, interval: Any, logged: Any) -> pd.DataFrame:
    tables = policy, *(interval or (policy, policy))
    visits = np.zeros(len(policy)) if logged is None else logged.sum(axis=1)
    rows = []
    for state in np.sort(np.argsort(-visits, kind="stable")[:_MOST_ROWS]):
        row = {
            found.name("state"): found.problem.states[state],
            "Decisions": f"{visits[state]:,.0f}",
        }
        for action in range(policy.shape[1]):
            chance, low, high = (_percent(each.iat[state, action]) for each in tables)
            row[_action(found, action)] = chance if low == high else f"{chance} ({low} to {high})"
        rows.append(row)
    return _table(rows)


def _thin(found: Findings, counts: dict) -> Section:
    rows, states = [], found.problem.states
    for name, evidence in found.problem.evidence.items():
        measure = found.problem.mdps[name].occupation(found.result.policies[name].to_numpy())
        time = shares(measure.sum(axis=1), 0.0)
        thin = time * (counts.get(name, 0 * measure).sum(axis=1) < _FEW_VISITS)
        worst = [states[s] for s in np.argsort(-thin, kind="stable") if thin[s] > 1e-3]
        row = {
            found.name("environment"): name,
            "Episodes": evidence.episodes,
            "Gaps": evidence.gaps,
        }
        row |= {"Time in thin states": _percent(thin.sum())}
        row |= {"Never logged anywhere": _percent(evidence.unlogged_share)}
        rows.append(row | {f"Thin values of {found.name('state')}": some(worst)})
    text = (
        f"A state is thin if a place's own logs have fewer than {_FEW_VISITS} decisions there. The "
        "policy then rests on the other places and on the fit. “Never logged anywhere” is the "
        "share of the estimated expert's decisions that no log shows in that state."
    )
    return Section(
        "Where the logs say little", "\n\n".join([text, *found.problem.notes]), _table(rows)
    )


def _method(found: Findings) -> Section:
    problem, result = found.problem, found.result
    text = (
        "These policies imitate the experts. They are not shown to be better than the experts, as "
        f"the logs hold no outcomes to judge by. The discount of {problem.discount:g} looks about "
        f"{problem.horizon:,.0f} steps ahead. Each place's probabilities are within "
        f"ε = {result.epsilon:g} of one cross policy. Their total mismatch with the estimated "
        f"experts is {round(result.objective or 0, 6):.4g}, and the status is “{result.status}”."
        "\n\nFor today's readings, run: pycal predict FOLDER FILE --environment NAME. For a new "
        f"place, give the folder {NEW_FOLDER} in there, and no environment.\n\n"
        "Each value of ε scored as follows on held-out episodes."
        + " The least surprise won, among those with about the least drift. Picking on the same "
        "data flatters it a little." * found.chosen
    )
    names = {"epsilon": "ε", "mismatch": "Drift", "standard_error": "Its standard error"}
    return Section(
        "How this was made", text, found.home.table.rename(columns=names | {"log_loss": "Surprise"})
    )


def _shown_actions(counts: dict) -> list[int]:
    """Of two actions the rarer, as the other is the rest; of more, the commonest."""
    order = np.argsort(-np.sum(list(counts.values()), axis=(0, 1)), kind="stable").tolist()
    return order[1:] if len(order) == 2 else order[:_MOST_ACTIONS]


def _state_values(found: Findings) -> np.ndarray | None:
    """Each state as one number in the user's unit, if it is one: a bin by its middle."""
    layout, states = found.problem.layout, found.problem.states
    if layout is not None and (bins := layout.bins.get(found.name("state"))):
        ends = np.array([bins.ends(layout.states[str(state)][0]) for state in states])
        return np.ma.masked_invalid(ends).mean(axis=1).filled()
    numbers = [as_number(state) for state in states]
    return None if None in numbers else np.array(numbers, dtype=float)


def _action(found: Findings, action: int) -> str:
    return f"{found.name('action')}: {found.problem.actions[action]}"


def _count_and_share(count: float, total: float) -> str:
    return f"{count:,.0f} ({_percent(count / total)})"


def _percent(share: float) -> str:
    """With enough digits that neither a rare action nor its complement is rounded away."""
    rare = min(share, 1 - share)
    return f"{100 * share:.{0 if rare >= 0.1 or rare < 5e-5 else 1 if rare >= 0.01 else 2}f}%"


def _table(rows: list[dict]) -> pd.DataFrame:
    table = pd.DataFrame(rows, dtype=object)
    table.attrs["in_users_words"] = True
    return table
