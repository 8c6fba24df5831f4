"""Sweeps over ε: the trade-off between suiting each environment and sharing one policy."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

import pandas as pd

from pycal import plots
from pycal._utils.frozen import FrozenDict
from pycal.blocks.model import BlockData
from pycal.data import Problem, Result
from pycal.engine.solve import solve_for_each
from pycal.errors import InputError, number
from pycal.evaluation import evaluate
from pycal.files.atomic import check_own, current, replacing
from pycal.files.spreadsheets import write_csv
from pycal.methods import Method
from pycal.solvers import Solver
from pycal.studies.html import Section, fragment, render, table_text

_FIGURES = ("epsilon", "objective", "lower_bound", "gap", "cross_objective", "seconds")
_COLUMNS = [*_FIGURES, "status", "stopped"]
_SCORES = ("epsilon", "policy", "environment")
_CELLS = {
    "mismatch": "occupation mismatch with that environment's expert",
    "cost": "expected cost in that environment",
}
_LABELS = {"mismatch": "total mismatch", "cost": "total cost"}
_TITLE = "pycal: a sweep over ε"
_MARKS = {
    "scores.csv": ",".join(_SCORES) + r",(mismatch|cost)\r?\n",
    "report.html": f".*<title>{_TITLE}<",
    "sweep.csv": ",".join(_COLUMNS) + r"\r?\n",
}


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The solutions of one model for several values of ε.

    Attributes:
        results: The result for each ε, in the order in which they were given.
        scores: For each ε that has policies, a table of each policy's score in each environment.
        objective: The name of the problem's objective.
        measure: What the scores are. It is `"cost"` if the objective needs costs or there are no
            experts, and otherwise `"mismatch"`.
    """

    results: Mapping[float, Result]
    scores: Mapping[float, pd.DataFrame]
    objective: str = "mismatch"
    measure: str = "mismatch"

    @property
    def table(self) -> pd.DataFrame:
        """A row for each ε, with its objective, bound, gap, cross objective, time and status."""
        rows = [{name: getattr(each, name) for name in _COLUMNS} for each in self.results.values()]
        table = pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(_FIGURES, float))
        table.attrs["label"] = _LABELS.get(self.objective, self.objective.replace("-", " "))
        return table

    def save(self, folder: str | PathLike) -> None:
        """Write `sweep.csv`, `scores.csv` and `report.html`.

        Args:
            folder: The folder to write in. An earlier sweep there is replaced.

        Raises:
            InputError: If the folder cannot be written, if a file of one of these names is not a
                sweep's, or if this sweep has no policies and the earlier one has.
        """
        rows = [
            (epsilon, policy, environment, value)
            for epsilon, table in self.scores.items()
            for policy, row in table.iterrows()
            for environment, value in row.items()
        ]
        check_sweep_folder(folder)
        earlier = current(Path(folder), list(_MARKS), "scores.csv")
        if not rows and earlier.exists() and len(pd.read_csv(earlier, nrows=1)):
            raise InputError(f"this sweep found no policies, so it does not replace {folder}")
        with replacing(Path(folder), list(_MARKS)) as scratch:
            write_csv(self.table, scratch / "sweep.csv")
            write_csv(pd.DataFrame(rows, columns=[*_SCORES, self.measure]), scratch / "scores.csv")
            (scratch / "report.html").write_text(self._report(), encoding="utf-8")

    def _tradeoff(self) -> Section:
        return Section(
            "The trade-off",
            "The objective is what the policies score, each in its own environment; none can "
            "score below the lower bound. The cross objective is what the cross policy scores "
            "in all of them. Lower is better.",
            self.table,
            {self.table.attrs["label"].capitalize(): partial(plots.tradeoff, self.table)},
        )

    def _report(self) -> str:
        cross = {
            e: result.cross_policy
            for e, result in self.results.items()
            if result.cross_policy is not None
        }
        sections = [
            self._tradeoff(),
            Section(
                "Each policy in each environment",
                f"Each cell is a policy's {_CELLS[self.measure]}.",
                pictures={f"ε = {e:g}": partial(plots.scores, t) for e, t in self.scores.items()},
            ),
            Section(
                "The cross policy",
                "Every environment's policy stays within ε of this one. For a new environment, use "
                "the one at ε = 0: at a larger ε it can be a poor policy in its own right.",
                pictures={f"ε = {e:g}": partial(plots.policy, t) for e, t in cross.items()},
            ),
        ]
        return render(_TITLE, sections if cross else sections[:-1])

    def __repr__(self) -> str:
        return table_text(self.table)

    def _repr_html_(self) -> str:
        return fragment([self._tradeoff()])


def sweep(
    source: Problem | BlockData,
    epsilons: Iterable[float],
    method: Method | str = "auto",
    solver: Solver | str | None = None,
    *,
    time_limit: float | None = None,
    gap: float = 1e-4,
    progress: bool = False,
    tee: bool = False,
) -> Sweep:
    """Solve one model for several values of ε.

    Each solve starts from the policies of the next smaller ε, and inherits the bounds of all larger
    ones, so neither objectives nor bounds rise with ε. Bounds are not inherited if a model uses
    `model.epsilon` in constraints of its own, or if a guard holds probabilities that move with ε.
    Ctrl-C returns the results found so far.

    Args:
        source: A `Problem`, or a model from `build_model` with any extensions. It is not changed.
        epsilons: The values of ε, in any order.
        method: A method's name, or an object from `pycal.methods` that carries its own settings.
        solver: The solver of the method's main problem, as a name or an object. By default the
            method chooses.
        time_limit: The most seconds for each solve. By default there is no limit.
        gap: The relative gap within which a result counts as optimal.
        progress: Whether to show progress on a terminal.
        tee: Whether to print each solver's log, and a line for each better objective or bound.

    Returns:
        The result for each ε, and each policy's score in each environment.

    Raises:
        InputError: If an argument is invalid, or the method or the solver cannot take this model.

    Examples:
        >>> import pycal
        >>> problem = pycal.instances.replacement(levels=4)
        >>> found = pycal.sweep(problem, [0, 1], "first-order")
        >>> found.results[0].objective > 1  # one policy cannot match all three experts
        True
        >>> found.results[1].objective < 1e-6  # each policy is free to copy its expert
        True
    """
    epsilons = checked_epsilons(epsilons)
    settings = method, solver, time_limit, gap, progress, tee
    problem, solved = solve_for_each(source, epsilons, *settings)
    results = FrozenDict[float, Result]((e, solved[e]) for e in epsilons if e in solved)
    experts = any(mdp.has_expert for mdp in problem.mdps.values())
    measure = "cost" if "cost" in problem.criterion.needs or not experts else "mismatch"
    scores = {}
    for epsilon in (each for each in results if results[each].policies):
        found = evaluate(results[epsilon], problem)
        table = getattr(found, measure)  # An objective may need neither experts nor costs.
        scores[epsilon] = found.filled * float("nan") if table is None else table
    return Sweep(results, FrozenDict(scores), problem.objective, measure)


def check_sweep_folder(folder: str | PathLike) -> None:
    """Raise InputError if saving there would fail, or replace anything but an earlier sweep."""
    check_own(Path(folder), _MARKS, "a sweep")


def checked_epsilons(epsilons: Iterable[float] | float) -> list[float]:
    """Return the values of ε without repeats, after checking that there is at least one."""
    given = epsilons if isinstance(epsilons, Iterable) else [epsilons]
    values = list(dict.fromkeys(number("epsilon", each) for each in given))
    if not values:
        raise InputError("give at least one value of epsilon")
    return values
