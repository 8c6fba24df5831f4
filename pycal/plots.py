"""Plots. Each function draws on the matplotlib axes that it is given, or on new ones."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pycal.data import Result
from pycal.errors import InputError
from pycal.instances.gridworlds import MOVES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DASHES = ("-", "--", "-.", ":")
_MEASURES = {
    "good_seconds": "time to a good objective",
    "proof_seconds": "time to a proof",
    "peak_mb": "peak memory",
}
_IN_CELLS: dict = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy"}  # for arrows
NOT_RUN = "not run"  # The status of a run in which a study's named solver was never called.
_CASE = ["problem", "epsilon"]
_MOST_TICKS, _MOST_CELLS = 40, 150


def tradeoff(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the objective, its lower bound and the cross policy's objective against ε.

    Args:
        table: The table of a sweep, `Sweep.table`. It carries the name of the objective.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes.
    """
    ax, table = _axes(ax), table.sort_values("epsilon")
    epsilon, objective, bound = table[["epsilon", "objective", "lower_bound"]].to_numpy(float).T
    ax.plot(epsilon, objective, "o-", label="each policy in its own environment")
    if np.isfinite(bound).any():
        ax.plot(epsilon, bound, ".--", color="C0", label="lower bound")
        ax.fill_between(epsilon, bound, objective, color="C0", alpha=0.15, linewidth=0)
    if (cross := table["cross_objective"]).notna().any():
        ax.plot(epsilon, cross, "s-", color="C1", label="cross policy everywhere")
    ax.set(xlabel="ε", ylabel=_literal([table.attrs.get("label", "objective")])[0])
    ax.legend()
    return ax


def scores(table: pd.DataFrame, ax: Axes | None = None, label: str | None = None) -> Axes:
    """Draw a heat map of each policy's score in each environment.

    Args:
        table: One of the tables of an `Evaluation`.
        ax: The axes to draw on. By default a new figure is made.
        label: The label of the colour bar. By default it is "cost" for a table of costs, and
            otherwise "mismatch".

    Returns:
        The axes.
    """
    ax = _heat_map(table, ax, table.attrs.get("label", "mismatch") if label is None else label)
    if table.size <= _MOST_CELLS:
        for (row, column), value in np.ndenumerate(table.to_numpy()):
            colour = "white" if np.asarray(ax.images[-1].norm(value)) > 0.6 else "black"
            text = f"{value:.0f}" if abs(value) >= 100 else f"{round(value, 3) + 0:.3g}"
            text = "" if np.isnan(value) else text
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")
    return ax


def policy(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a heat map of a policy's probabilities, with the states along the bottom.

    Args:
        table: The policy, as a table of states × actions.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        InputError: If `table` is `None`, as the cross policy of some results is.
    """
    return _heat_map(_given(table).T, ax, "probability", vmin=0, vmax=1)


def chances(
    policy: pd.Series,
    interval: Sequence[pd.Series] | None = None,
    logged: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one action's probability over the states, on a square-root scale.

    That scale keeps small probabilities visible.

    Args:
        policy: One column of a policy. A numeric index gives a curve, and any other gives dots.
        interval: The lower and upper ends of an interval for each probability.
        logged: For each state, the action's `share` of the logged decisions, and their number as
            `visits`.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes.
    """
    ax, numeric = _axes(ax), policy.index.dtype.kind in "iuf"
    positions = policy.index.to_numpy(float) if numeric else np.arange(len(policy))
    if interval is not None:
        draw = ax.fill_between if numeric else partial(ax.vlines, linewidth=5)
        draw(positions, *interval, color="C0", alpha=0.25, label="interval")
    ax.plot(positions, policy, "-" if numeric else "D", color="C0", label="policy", clip_on=False)
    if logged is not None:
        size = 4 + 36 * np.sqrt(logged["visits"] / logged["visits"].max())
        style: dict = {"color": "0.25", "alpha": 0.55, "linewidth": 0, "clip_on": False}
        ax.scatter(positions, logged["share"], size, label="logged", **style)
    root_and_square = (lambda p: np.sqrt(np.abs(p)) * np.sign(p), lambda r: r * np.abs(r))
    ax.set_yscale("function", functions=root_and_square)
    ticks = [0, 0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 1]
    ax.set_yticks(ticks, [f"{100 * each:g}%" for each in ticks])
    ax.set_ylim(0, 1)
    ax.grid(axis="y", color="0.9")
    if numeric:
        ax.xaxis.set_major_formatter("{x:,.10g}")
        ax.locator_params(axis="x", nbins=5)
    else:
        rotation = 90 if len(policy) > 5 else 0
        ax.set_xticks(positions, _literal(policy.index), rotation=rotation, fontsize="small")
    xlabel, ylabel = _literal([policy.index.name or "state", policy.name])
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.legend(fontsize="small")
    return ax


def arrows(
    table: pd.DataFrame,
    shape: tuple[int, int],
    moves: Mapping[Hashable, tuple[int, int]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a policy on a grid, with arrows whose lengths are the actions' probabilities.

    Args:
        table: The policy. Its states are the cells, row by row from the top.
        shape: The numbers of rows and columns of the grid.
        moves: For each action, how many rows down and columns right it moves. The default covers
            actions called up, down, left and right.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        InputError: If the policy is `None` or does not have one state for each cell, or if no
            action is in `moves`.
    """
    steps: Mapping = MOVES if moves is None else moves
    if len(_given(table)) != shape[0] * shape[1] or not any(action in steps for action in table):
        raise InputError(f"the policy needs {shape[0] * shape[1]} states, and actions from moves")
    ax, (row, column) = _axes(ax), np.indices(shape).reshape(2, -1)
    for action in (each for each in table if each in steps):
        shown = table[action].to_numpy() > 0.02
        down, right = np.outer(steps[action], 0.48 * table[action][shown])
        ax.quiver(column[shown], row[shown], right, down, color="C0", width=0.04, **_IN_CELLS)
    for axis, size in ((ax.yaxis, shape[0]), (ax.xaxis, shape[1])):
        axis.set_ticks(range(0, size, -(-size // 20)))
        axis.set_ticks(np.arange(size + 1) - 0.5, minor=True)
    ax.grid(which="minor", color="0.85")
    ax.tick_params(which="minor", length=0)
    ax.set(xlim=(-0.5, shape[1] - 0.5), ylim=(shape[0] - 0.5, -0.5), aspect="equal")
    return ax


def gap(
    results: Result | Mapping[str, Result],
    ax: Axes | None = None,
    order: Iterable[str] | None = None,
) -> Axes:
    """Plot the optimality gap against time.

    Args:
        results: One result, or a mapping from names to results.
        ax: The axes to draw on. By default a new figure is made.
        order: All the names, in the order that sets their colours and line styles. Give the same
            order to keep the styles the same across plots.

    Returns:
        The axes.
    """
    ax, named = _axes(ax), {results.method: results} if isinstance(results, Result) else results
    histories = {name: result.history.dropna() for name, result in named.items()}
    curves = {name: (h["seconds"], 100 * h["gap"]) for name, h in histories.items() if len(h)}
    _steps(ax, curves, named if order is None else order, marker="o", markevery=[-1])
    ax.set(xlabel="seconds", ylabel="gap (%)")
    ax.update_datalim([(0, 0)])
    ax.autoscale_view()
    return ax


def profiles(
    runs: pd.DataFrame,
    measure: str = "seconds",
    tolerance: float | None = 0.01,
    ax: Axes | None = None,
) -> Axes:
    """Plot Dolan–Moré performance profiles.

    Each curve is the share of cases that an arm solves within a factor of the best arm's cost. A
    case is a problem with one ε. An arm that solves no case is left out.

    Args:
        runs: `Study.table` or `Study.measures`.
        measure: The column to compare, such as `"seconds"`, `"proof_seconds"` or `"peak_mb"`.
        tolerance: A run solves a case if it has a value for the measure, and its objective is
            within this relative distance of the best found. With `None` the objective is ignored.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes.
    """
    if "solver_status" in runs and "good" not in runs:  # A solver is judged by its own work.
        own = runs["solver_status"] != ""
        runs = runs.assign(objective=runs["objective"].mask(own, runs["solver_objective"]))
    ax, costs = _axes(ax), runs[measure]
    if tolerance is not None:
        best = runs.groupby(_CASE)["objective"].transform("min")
        costs = costs.where(runs["objective"] - best <= tolerance * runs["objective"].abs() + 1e-6)
    least = costs.groupby([runs[name] for name in _CASE]).transform("min")
    ratios = (costs / least.clip(1e-9)).clip(lower=1)
    _shares_within(ax, runs, ratios, 1, 2 * np.fmax(ratios.max(), 1))
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    name = _MEASURES.get(measure, measure.replace("_", " "))
    ax.set(xlabel=f"{name}, as a multiple of the least", ylabel="share of runs")
    return ax


def bounds(runs: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the share of each arm's runs whose bound is within a given gap of the best objective.

    Args:
        runs: `Study.measures`.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes.
    """
    ax = _axes(ax)
    _shares_within(ax, runs, 100 * runs["bound_gap"].where(runs["lower_bound"].notna()), 0, 100)
    ax.set(xlabel="the bound's gap to the best objective (%)", ylabel="share of runs")
    return ax


def _shares_within(ax: Axes, runs: pd.DataFrame, values: pd.Series, *ends: float) -> None:
    """Plot for each arm the share of its runs whose value is at most each level.

    A run whose solver was never called is left out, and the arm's name says how many remain.
    """
    levels = np.unique([*ends, *values.dropna()])
    names = runs["arm"] if "arm" in runs else runs["method"] + "/" + runs["solver"]
    kept = runs.get("status", names) != NOT_RUN
    count, size = (kept.groupby(names).transform(each) for each in ("sum", "size"))
    partly = " (" + count.astype(str) + " of " + size.astype(str) + " runs)"
    names = names.where(count == size, names + partly)
    arms = values[kept].groupby(names[kept], sort=False)
    within = {arm: own.to_numpy()[:, None] <= levels for arm, own in arms if own.notna().any()}
    curves = {arm: (levels, each.mean(axis=0)) for arm, each in within.items()}
    _steps(ax, curves, names.unique())
    ax.set_ylim(-0.03, 1.03)


def _given(policy: pd.DataFrame | None) -> pd.DataFrame:
    if policy is None:
        raise InputError("the result has no cross policy to draw; draw one of result.policies")
    return policy


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def _steps(ax: Axes, curves: Mapping[str, tuple], order: Iterable[str], **style: Any) -> None:
    """Draw step curves by name. A name's position in `order` sets its colour and dashes."""
    lines, names = [], list(order)
    for name, (x, y) in curves.items():
        index = names.index(name)
        lines += ax.step(x, y, _DASHES[index % len(_DASHES)], c=f"C{index}", where="post", **style)
    if lines:
        ax.legend(lines, _literal(curves))


def _heat_map(table: pd.DataFrame, ax: Axes | None, label: str, **style: Any) -> Axes:
    ax = _axes(ax)
    style |= {"cmap": "Blues", "aspect": "auto", "interpolation": "nearest"}
    image = ax.imshow(table.to_numpy(float), **style)
    ax.figure.colorbar(image, ax=ax, label=label)
    for axis, labels in ((ax.yaxis, table.index), (ax.xaxis, table.columns)):
        positions = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
        axis.set_ticks(positions, _literal(labels[positions]))
        axis.set_label_text(labels.name or "")
    if sum(len(str(each)) + 2 for each in table.columns) > 50:
        ax.tick_params(axis="x", rotation=90, labelsize="small")
    return ax


def _literal(labels: Iterable[Any]) -> list[str]:
    """Escape labels, so that matplotlib does not read them as mathematics."""
    return [str(label).replace("$", r"\$") for label in labels]
