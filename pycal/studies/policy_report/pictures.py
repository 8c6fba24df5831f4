"""The report's pictures. A policy is drawn along one state column, with a line for a second one."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pycal.data import Problem
from pycal.logs.state_columns import StateColumn, state_columns
from pycal.studies.policy_report.wording import is_ordered, values_in_words
from pycal.studies.validation.intervals import Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMES, _MOST_LINES = 12, 5  # Of more labels than these, only the most visited are drawn.
_RANGES = 3  # A scale with too many values for a line each is cut into so many ranges.
_MOST_POINTS = 14  # Neighbouring values of a scale are merged, until there are at most so many.
_LEAST_IN_DOT = 15  # A logged share is drawn if it rests on so many decisions.
_COLOURS = "#1f5f99", "#d1600a", "#2e8b57", "#8b4fa8", "#7a6a00"
_MARKERS, _DASHES = "os^Dv", ("-", "--", "-.", ":", (0, (6, 1.5)))  # These differ in grey too.


class Shown(NamedTuple):
    """A policy to show, with its intervals and its logged counts where it has them."""

    policy: pd.DataFrame
    interval: Interval | None
    logged: np.ndarray | None


class Line(NamedTuple):
    """One action's probability in some of the states, along the axis.

    Attributes:
        curve: The `chance` at each place on the axis, with any interval as `low` and `high`.
        dots: The logged share at some places on the axis.
    """

    curve: pd.DataFrame
    dots: pd.Series


class View:
    """How the states are laid out in every picture of a policy.

    The axis is the scale along which the policy varies most, or any column if none is a scale. Of
    the other columns, the one along which it varies most gives the lines. The rest are averaged.

    Args:
        problem: The problem, whose logs weigh the states.
        policy: The policy by which the columns are chosen.

    Attributes:
        axis: The column along the axis.
        second: The column that gives the lines, if there is one.
        averaged: The names of the other columns.
        merged: How many neighbouring values of the axis share a point.
    """

    def __init__(self, problem: Problem, policy: pd.DataFrame) -> None:
        logged = problem.observations.pooled_counts().sum(axis=1)
        # A state that no log shows counts a little, so that it is drawn where nothing else is.
        self._visits = logged + 1e-6 * problem.available.any(axis=1)
        columns = state_columns(problem.states, problem.layout)
        columns.sort(key=lambda column: -self._variation(column, policy.to_numpy()))
        self.axis = columns.pop(int(np.argmax([*map(is_ordered, columns)])))
        self.second = columns.pop(0) if columns else None
        self.averaged = [column.name for column in columns]

        self._places, self._names = self.axis.values, None
        self.merged = -(-len(self._places) // _MOST_POINTS) if is_ordered(self.axis) else 1
        if not is_ordered(self.axis):
            drawn = self._most_visited(self.axis, _MOST_NAMES)
            self._places = np.full(len(self.axis.values), np.nan)
            self._places[drawn] = np.arange(len(drawn))
            self._names = [values_in_words(self.axis, each) for each in drawn[:, None]]
        self._groups = {"": self._visits > 0} if self.second is None else self._split(self.second)

    def lines(self, shown: Shown, action: int) -> dict[str, Line]:
        """Compute a picture's lines. States at one place are averaged by the logged decisions."""
        logged = np.zeros(shown.policy.shape) if shown.logged is None else shown.logged
        tables = zip(
            ("chance", "low", "high"), (shown.policy, *(shown.interval or ())), strict=False
        )
        place, visits = self._places[self.axis.codes], logged.sum(axis=1)
        weights = visits + 1e-9 * self._visits
        values = {key: table.to_numpy()[:, action] for key, table in tables} | {"place": place}
        totals = pd.DataFrame(values).mul(weights, axis=0)
        totals = totals.assign(weight=weights, taken=logged[:, action])
        lines = {}
        for label, states in self._groups.items():
            states = states & ~np.isnan(place)
            sums = totals[states].groupby(self.axis.codes[states] // self.merged).sum()
            means = sums.div(sums["weight"], axis=0).set_index("place")
            dots = means["taken"][sums["weight"].to_numpy() >= _LEAST_IN_DOT]
            lines[label] = Line(means.drop(columns=["weight", "taken"]), dots)
        return lines

    def draw(
        self, lines: dict[str, Line], label: str, top: float, rule: np.ndarray | None, ax: "Axes"
    ) -> "Axes":
        """Draw the lines on a scale up to `top`. `rule` marks the states in which a rule acts."""
        handles: list[Any] = []
        for number, (curve, dots) in enumerate(lines.values()):
            colour, alpha = _COLOURS[number], 0.2 if len(lines) == 1 else 0.1
            # Labels have no curve between them, so their marks stand side by side.
            shift = 0 if self._names is None else 0.12 * (number - (len(lines) - 1) / 2)
            places = curve.index + shift
            style: dict = {"color": colour, "linestyle": _DASHES[number]}
            if self._names is not None or len(curve) == 1:
                style |= {"linestyle": "", "marker": "_", "markersize": 14, "markeredgewidth": 2.5}
            if "low" in curve:
                band = ax.fill_between if self._names is None else ax.vlines
                width = 0 if self._names is None else 9
                band(places, curve["low"], curve["high"], color=colour, alpha=alpha, lw=width)
            handles += ax.plot(places, curve["chance"], **style)
            marks: dict = {"marker": _MARKERS[number], "color": colour, "clip_on": False}
            handles[-1] = handles[-1], ax.scatter(dots.index + shift, dots, 16, **marks)
        if self.second is not None:
            names, title = [*map(_short, lines)], _short(self.second.name)
            where: dict = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
            ax.legend(handles, names, title=title, fontsize="small", handlelength=2.6, **where)
        elif rule is not None and self.axis.ends is not None and rule.any():
            spans = [(low, high - low) for low, high in self.axis.ends[self.axis.codes[rule]]]
            shade = ax.broken_barh(
                spans, (0, top), facecolor="#f6e7c1", zorder=0, antialiased=False
            )
            ax.legend([shade], ["the rule chooses it"], loc="upper left", fontsize="small")
        if self._names is None:
            ax.xaxis.set_major_formatter("{x:,.10g}" if self.axis.ends is not None else "{x:.10g}")
            ax.locator_params(axis="x", nbins=4, integer=bool((self._places % 1 == 0).all()))
        else:
            slanted = sum(len(name) + 2 for name in self._names) > 36
            slant: dict = {"rotation": 35, "ha": "right"} if slanted else {}
            names = [_cut(name) for name in self._names]
            ax.set_xticks(range(len(names)), names, fontsize="small", parse_math=False, **slant)
            ax.set_xlim(-0.5, len(names) - 0.5)
        ax.set(xlabel=_short(self.axis.name), ylabel=_short(label), ylim=(0, top))
        return _finished(ax, "y")

    def _variation(self, column: StateColumn, policy: np.ndarray) -> float:
        """Return the variance of the policy that the column explains, times the decisions."""
        totals = np.bincount(column.codes, self._visits).clip(1e-300)
        centred = policy - np.average(policy, axis=0, weights=self._visits)
        sums = np.array([np.bincount(column.codes, self._visits * each) for each in centred.T])
        return float((sums**2 / totals).sum())

    def _most_visited(self, column: StateColumn, most: int) -> np.ndarray:
        totals = np.bincount(column.codes, self._visits)
        return most_visited(totals, min(most, int(np.count_nonzero(totals))))

    def _split(self, column: StateColumn) -> dict[str, np.ndarray]:
        """Divide the states among the lines, by their value in a column."""
        groups = [*self._most_visited(column, _MOST_LINES)[:, None]]
        if is_ordered(column) and len(column.values) > _MOST_LINES:
            totals = np.bincount(column.codes, self._visits)
            part = (_RANGES * (totals.cumsum() - totals / 2) // totals.sum()).clip(max=_RANGES - 1)
            groups = [np.flatnonzero(part == each) for each in np.unique(part)]
        usable = self._visits > 0
        return {values_in_words(column, x): np.isin(column.codes, x) & usable for x in groups}


def highest(pictures: Sequence[dict[str, Line]]) -> float:
    """Return the top of a scale that holds every curve and dot of these pictures."""
    lines = [line for each in pictures for line in each.values()]
    values = np.concatenate([part for curve, dots in lines for part in (curve["chance"], dots)])
    return float(np.clip(1.15 * values.max(), 0.01, 1))


def differences(rows: pd.DataFrame, ax: "Axes") -> "Axes":
    """Draw some rows of `Report.differences`, each as a difference with its interval."""
    places = -np.arange(len(rows))
    colours = [_COLOURS[1] if apart else "0.45" for apart in rows["apart"]]
    ax.axvline(0, color="0.2", linewidth=0.8)
    ax.hlines(places, rows["low"], rows["high"], colours, linewidth=np.where(rows["apart"], 3, 1.2))
    ax.scatter(rows["logged"] - rows["others"], places, 28, colours, zorder=3)
    names = [_cut(str(name)) for name in rows["environment"]]
    size = "small" if len(rows) < 15 else "x-small"
    ax.set_yticks(places, names, fontsize=size, parse_math=False)
    # One very unsure environment must not squeeze the others.
    reach = (rows["logged"] - rows["others"]).abs().max() + (rows["high"] - rows["low"]).median()
    clear = rows.loc[rows["apart"], ["low", "high"]].abs().to_numpy()
    reach = max(reach, 1.05 * clear.max(initial=0))
    ax.set(xlabel="its share less the others'", ylim=(0.5 - len(rows), 0.5), xlim=(-reach, reach))
    ax.locator_params(axis="x", nbins=6)
    return _finished(ax, "x")


def most_visited(visits: np.ndarray, most: int) -> np.ndarray:
    """Return the positions with the most visits, in rising order of position."""
    return np.sort(np.argsort(-visits, kind="stable")[:most])


def _cut(label: str) -> str:
    return label if len(label) <= 20 else f"{label[:19]}…"


def _short(label: str) -> str:
    return textwrap.fill(label, 30, max_lines=2, placeholder="…")


def _finished(ax: "Axes", shares: Any) -> "Axes":
    """Write one axis in per cent, and keep matplotlib from reading any label as mathematics."""
    from matplotlib.text import Text

    axis = ax.xaxis if shares == "x" else ax.yaxis
    axis.set_major_formatter(lambda share, _: f"{round(100 * share, 6) + 0:g}%")
    ax.grid(axis=shares, color="0.9")
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    for text in (ax.xaxis.label, ax.yaxis.label, *(ax.legend_.findobj(Text) if ax.legend_ else ())):
        text.set_parse_math(False)
    return ax
