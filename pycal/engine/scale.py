"""A model's own scale, to which every tolerance is relative."""

from dataclasses import dataclass, replace

import numpy as np

from pycal.blocks.metadata import Metadata
from pycal.blocks.mismatch import Mismatch
from pycal.blocks.model import assembly_of
from pycal.blocks.objectives import CostObjective, cost_unit
from pycal.data import Problem
from pycal.data.result import RESOLUTION
from pycal.solvers import Program
from pycal.standard_form.scaling import natural_units

_ROUNDING = 1e-14  # the error of a mismatch, as a share of the largest feature times the mass


@dataclass(frozen=True, eq=False)
class Scale:
    """The natural sizes of a model's objective and variables.

    They are proportional to the features and the objective, so no verdict depends on the units in
    which the user gave those.

    Attributes:
        objective: The cost of one typical step, or of one step's worth of mismatch. A penalty may
            be far above it.
        resolution: Two objectives this close count as equal, however near 0 they are.
        units: The natural size of each of `Instance.variables`, or `None` if all are 1.
    """

    objective: float
    resolution: float
    units: np.ndarray | None = None

    @classmethod
    def of(
        cls, problem: Problem, objective: float, least: float = 1, units: np.ndarray | None = None
    ) -> "Scale":
        """Return the scale of a problem whose objective has the unit `objective`.

        The resolution is proportional to the smaller of two ratios: the smallest feature to the
        largest, and `least`, which is the smallest cost coefficient as a share of the unit. It is
        never finer than rounding errors allow.
        """
        mdps = [mdp for mdp in problem.mdps.values() if mdp.feature_names is not None]
        sizes = np.concatenate([[], *(abs(mdp.features).max(axis=0).data for mdp in mdps)])
        spread = sizes[sizes > 0].min() / sizes.max() if sizes.any() else 1.0
        share = max(RESOLUTION * min(spread, least), _ROUNDING * problem.horizon)
        return cls(objective, float(objective * share), units)

    def applied(self, program: Program) -> Program:
        """Return a program of the model, or of a transformed copy, with these natural sizes."""
        units = np.ones(len(program.variables) + 1)  # the last entry absorbs the column -1
        if self.units is None:
            return program.in_units(units[:-1], self.objective)
        assembly = assembly_of(program.model)
        units[program.columns(assembly.tracked)] = self.units
        return program.in_units(units[:-1], self.objective, program.rows_among(assembly.added_rows))


def objective_unit(problem: Problem) -> float:
    """Return a typical step's known cost, or one step's mismatch at the least weight."""
    if isinstance(problem.criterion, CostObjective):
        return cost_unit(problem.criterion, problem)
    return min(problem.weights.values()) * max(mdp.unit for mdp in problem.mdps.values())


def measure_scale(problem: Problem, program: Program) -> Scale:
    """Return the scale of an extended model, measured on its exact program."""

    def columns_of(metadata: Metadata) -> np.ndarray:
        columns = program.columns(variable for variable, _ in metadata.variables)
        return columns[columns >= 0]

    built_in = np.zeros(len(program.variables), dtype=bool)
    for metadata in Metadata.all_in(program.model):
        built_in[columns_of(metadata)] = True
    units = natural_units(program, built_in)
    costs = np.abs(program.cost) * units
    # The cost of a mismatch is the best guide to the unit. Larger coefficients may be penalties.
    sizes = [costs[columns_of(each)].max(initial=0) for each in Mismatch.all_in(program.model)]
    if not any(sizes):
        on_measures = costs[built_in & (costs > 0)]
        sizes = [*costs[~built_in], np.median(on_measures) if len(on_measures) else 0]
        sizes.append(_nonlinear_size(program, units))
        if isinstance(problem.criterion, CostObjective):  # Most costs may be penalties.
            sizes.append(objective_unit(problem))
    objective = float(min(filter(None, sizes), default=1))
    tracked = program.columns(assembly_of(program.model).tracked)
    least = costs[costs > 0].min(initial=objective)
    return Scale.of(problem, objective, least / objective, np.append(units, 1.0)[tracked])


def _nonlinear_size(program: Program, units: np.ndarray) -> float:
    """Return the size of the objective's nonlinear terms, at a point of ordinary values."""
    point = np.clip(0.5 * units, program.lower, program.upper)
    without = program.with_cost(0 * point)
    size = abs(replace(without, offset=0.0).activity(point)[0])
    return size if size < np.inf else 0.0
