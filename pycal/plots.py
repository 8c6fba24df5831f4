"""Pictures. Each function draws on the matplotlib axes that it is given, or on new ones."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pycal.data import Result
from pycal.errors import InputError

_COMPASS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_DASHES = ("-", "--", "-.", ":")
_MEASURES = {
    "good_seconds": "time to a good objective",
    "proof_seconds": "time to a proof",
    "peak_mb": "peak memory",
}
_CASE = ["problem", "epsilon"]
_MOST_TICKS, _MOST_CELLS = 40, 150


def tradeoff(table: pd.DataFrame, ax: Any = None) -> Any:
    """The objective and its bound against ε, from `Sweep.table`."""
    ax, table = _axes(ax), table.sort_values("epsilon")
    epsilon, objective, bound = table[["epsilon", "objective", "lower_bound"]].to_numpy(float).T
    ax.plot(epsilon, objective, "o-", label="each policy in its own environment")
    if np.isfinite(bound).any():
        ax.plot(epsilon, bound, ".--", color="C0", label="lower bound")
        ax.fill_between(epsilon, bound, objective, color="C0", alpha=0.15, linewidth=0)
    ax.plot(epsilon, table["cross_objective"], "s-", color="C1", label="cross policy everywhere")
    ax.set(xlabel="ε", ylabel="total mismatch")
    ax.legend()
    return ax


def scores(table: pd.DataFrame, ax: Any = None, label: str = "mismatch") -> Any:
    """Policies against environments, from one of the tables of an `Evaluation`."""
    ax = _heat_map(table, ax, label)
    if table.size <= _MOST_CELLS:
        for (row, column), value in np.ndenumerate(table.to_numpy()):
            colour = "white" if ax.images[-1].norm(value) > 0.6 else "black"
            text = f"{value:.0f}" if abs(value) >= 100 else f"{round(value, 3) + 0:.3g}"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")
    return ax


def policy(table: pd.DataFrame, ax: Any = None) -> Any:
    """A policy's probabilities, with the states along the bottom."""
    return _heat_map(table.T, ax, "probability", vmin=0, vmax=1)


def chances(
    policy: pd.Series,
    interval: Sequence[pd.Series] | None = None,
    logged: pd.DataFrame | None = None,
    ax: Any = None,
) -> Any:
    """One action's probability over the states, on a square-root scale that shows rare ones too.

    Args:
        policy: A column of a policy. A numeric index gives a curve, and any other a row of dots.
        interval: Its lower and upper ends.
        logged: The logs' `share` of that action in each state, and their `visits` there.
        ax: The axes.
    """
    ax, numeric = _axes(ax), policy.index.dtype.kind in "iuf"
    places = policy.index.to_numpy(float) if numeric else np.arange(len(policy))
    if interval is not None:
        draw = ax.fill_between if numeric else partial(ax.vlines, linewidth=5)
        draw(places, *interval, color="C0", alpha=0.25, label="interval")
    ax.plot(places, policy, "-" if numeric else "D", color="C0", label="policy", clip_on=False)
    if logged is not None:
        size = 4 + 36 * np.sqrt(logged["visits"] / logged["visits"].max())
        style = {"color": "0.25", "alpha": 0.55, "linewidth": 0, "clip_on": False}
        ax.scatter(places, logged["share"], size, label="logged", **style)
    ax.set_yscale(
        "function", functions=(lambda p: np.sqrt(np.abs(p)) * np.sign(p), lambda r: r * np.abs(r))
    )
    ticks = [0, 0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 1]
    ax.set_yticks(ticks, [f"{100 * each:g}%" for each in ticks])
    ax.set_ylim(0, 1)
    ax.grid(axis="y", color="0.9")
    if numeric:
        ax.xaxis.set_major_formatter("{x:,.10g}")
        ax.locator_params(axis="x", nbins=5)
    else:
        ax.set_xticks(
            places, _literal(policy.index), rotation=90 * (len(policy) > 5), fontsize="small"
        )
    ax.set_xlabel(*_literal([policy.index.name or "state"]))
    ax.set_ylabel(*_literal([policy.name]))
    ax.legend(fontsize="small")
    return ax


def arrows(
    table: pd.DataFrame,
    shape: tuple[int, int],
    moves: Mapping[Any, tuple[int, int]] | None = None,
    ax: Any = None,
) -> Any:
    """A policy on a grid, with arrows as long as the actions are likely.

    Args:
        table: The policy. Its states are the cells, row by row from the top.
        shape: The numbers of rows and columns.
        moves: Each action's (rows down, columns right). Actions called up, down, left and right
            need none.
        ax: The axes.
    """
    moves = _COMPASS if moves is None else moves
    if len(table) != shape[0] * shape[1] or not any(action in moves for action in table):
        raise InputError(f"the policy needs {shape[0] * shape[1]} states, and actions from moves")
    ax, (row, column) = _axes(ax), np.indices(shape).reshape(2, -1)
    for action in (each for each in table if each in moves):
        shown = table[action].to_numpy() > 0.02
        down, right = np.outer(moves[action], 0.48 * table[action][shown])
        style = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy", "width": 0.04}
        ax.quiver(column[shown], row[shown], right, down, color="C0", **style)
    for axis, size in ((ax.yaxis, shape[0]), (ax.xaxis, shape[1])):
        axis.set_ticks(range(0, size, -(-size // 20)))
        axis.set_ticks(np.arange(size + 1) - 0.5, minor=True)
    ax.grid(which="minor", color="0.85")
    ax.tick_params(which="minor", length=0)
    ax.set(xlim=(-0.5, shape[1] - 0.5), ylim=(shape[0] - 0.5, -0.5), aspect="equal")
    return ax


def gap(
    results: Result | Mapping[str, Result], ax: Any = None, order: Iterable[str] | None = None
) -> Any:
    """The gap over time, of one result or of several by name. `order` fixes each name's style."""
    ax, named = _axes(ax), {results.method: results} if isinstance(results, Result) else results
    histories = {name: result.history.dropna() for name, result in named.items()}
    curves = {name: (h["seconds"], 100 * h["gap"]) for name, h in histories.items() if len(h)}
    _steps(ax, curves, named if order is None else order, marker="o", markevery=[-1])
    ax.set(xlabel="seconds", ylabel="gap (%)")
    ax.update_datalim([(0, 0)])
    ax.autoscale_view()
    return ax


def profiles(
    runs: pd.DataFrame, measure: str = "seconds", tolerance: float | None = 0.01, ax: Any = None
) -> Any:
    """Dolan–Moré profiles: the share of cases that an arm solves within a factor of the best.

    An arm that solves none is left out.

    Args:
        runs: `Study.table` or `Study.measures`.
        measure: The column to compare, such as `"seconds"`, `"proof_seconds"` or `"peak_mb"`.
        tolerance: A run solves a case if it has that measure and, unless this is `None`, if its
            objective is this close to the best found, relatively.
        ax: The axes.
    """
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


def bounds(runs: pd.DataFrame, ax: Any = None) -> Any:
    """The share of runs whose bound is so close to the best objective, from `Study.measures`."""
    ax = _axes(ax)
    _shares_within(ax, runs, 100 * runs["bound_gap"].where(runs["lower_bound"].notna()), 0, 100)
    ax.set(xlabel="the bound's gap to the best objective (%)", ylabel="share of runs")
    return ax


def _shares_within(ax: Any, runs: pd.DataFrame, values: pd.Series, *ends: float) -> None:
    levels = np.unique([*ends, *values.dropna()])
    names = runs["arm"] if "arm" in runs else runs["method"] + "/" + runs["solver"]
    arms = values.groupby(names, sort=False)
    curves = {
        arm: (levels, (own.to_numpy()[:, None] <= levels).mean(axis=0))
        for arm, own in arms
        if own.notna().any()
    }
    _steps(ax, curves, names.unique())
    ax.set_ylim(-0.03, 1.03)


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def _steps(
    ax: Any, curves: Mapping[Any, tuple[Any, Any]], order: Iterable[Any], **style: Any
) -> None:
    styles = {
        name: {"color": f"C{place}", "linestyle": _DASHES[place % len(_DASHES)]}
        for place, name in enumerate(order)
    }
    lines = [ax.step(*xy, where="post", **styles[name], **style)[0] for name, xy in curves.items()]
    if lines:
        ax.legend(lines, _literal(curves))


def _heat_map(table: pd.DataFrame, ax: Any, label: str, **limits: float) -> Any:
    ax = _axes(ax)
    style = {"cmap": "Blues", "aspect": "auto", "interpolation": "nearest"}
    image = ax.imshow(table.to_numpy(float), **style, **limits)
    ax.figure.colorbar(image, ax=ax, label=label)
    for axis, labels in ((ax.yaxis, table.index), (ax.xaxis, table.columns)):
        places = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
        axis.set_ticks(places, _literal(labels[places]))
        axis.set_label_text(labels.name or "")
    if sum(len(str(each)) + 2 for each in table.columns) > 50:
        ax.tick_params(axis="x", rotation=90, labelsize="small")
    return ax


def _literal(labels: Iterable[Any]) -> list[str]:
    """Labels that matplotlib will not read as mathematics."""
    return [str(label).replace("$", r"\$") for label in labels]
