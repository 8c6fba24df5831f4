"""A model's own scale, to which every tolerance is relative."""

from dataclasses import dataclass, replace

import numpy as np

from pycal.blocks.metadata import Metadata, find_metadata
from pycal.blocks.mismatch import Mismatch
from pycal.blocks.model import Assembly
from pycal.data import Problem
from pycal.data.result import RESOLUTION
from pycal.solvers import Program
from pycal.standard_form.scaling import natural_units

_ROUNDING = 1e-14  # of a mismatch, as a share of the largest feature times the measure's mass


@dataclass(frozen=True, eq=False)
class Scale:
    """Multiplying the features or the objective multiplies all that depends on them here.

    Attributes:
        objective: What a step's worth of mismatch costs. A penalty may be far above it.
        resolution: Two objectives this close count as equal, however near 0 they are.
        units: The natural size of each of `Instance.variables`, unless all are 1.
    """

    objective: float
    resolution: float
    units: np.ndarray | None = None

    @classmethod
    def of(
        cls, problem: Problem, objective: float, least: float = 1, units: np.ndarray | None = None
    ) -> "Scale":
        """The resolution follows the smallest feature, and the `least` cost as a share of the unit.

        It stops at what rounding leaves of them.
        """
        mdps = [mdp for mdp in problem.mdps.values() if mdp.feature_names is not None]
        sizes = np.concatenate([[], *(abs(mdp.features).max(axis=0).data for mdp in mdps)])
        spread = sizes[sizes > 0].min() / sizes.max() if sizes.any() else 1.0
        share = max(RESOLUTION * min(spread, least), _ROUNDING * problem.horizon)
        return cls(objective, float(objective * share), units)

    def applied(self, program: Program) -> Program:
        """A program of the model, or of a transformed copy, in these units."""
        units = np.ones(len(program.variables) + 1)  # the last is for those that are no column
        if self.units is None:
            return program.in_units(units[:-1], self.objective)
        assembly = find_metadata(program.model, Assembly)[0]
        units[program.columns(assembly.tracked)] = self.units
        added = np.isin(list(map(id, program.rows)), list(map(id, assembly.added_rows)))
        return program.in_units(units[:-1], self.objective, added)


def objective_unit(problem: Problem) -> float:
    """What a step's worth of mismatch costs in a plain problem, in its lightest environment."""
    return min(problem.weights.values()) * max(mdp.unit for mdp in problem.mdps.values())


def measure_scale(problem: Problem, program: Program) -> Scale:
    """The scale of an extended model, from its exact program."""

    def columns_of(part: Metadata) -> np.ndarray:
        columns = program.columns(variable for variable, _ in part.variables)
        return columns[columns >= 0]

    built_in = np.zeros(len(program.variables), dtype=bool)
    for part in find_metadata(program.model, Metadata):
        built_in[columns_of(part)] = True
    units = natural_units(program, built_in)
    costs = np.abs(program.cost) * units
    # What a mismatch costs tells the unit best. Of several candidates, the dearer are penalties.
    sizes = [
        costs[columns_of(each)].max(initial=0) for each in find_metadata(program.model, Mismatch)
    ]
    if not any(sizes):
        on_measures = costs[built_in & (costs > 0)]
        sizes = [*costs[~built_in], np.median(on_measures) if len(on_measures) else 0]
        sizes.append(_nonlinear_size(program, units))
    objective = float(min(filter(None, sizes), default=1))
    tracked = program.columns(find_metadata(program.model, Assembly)[0].tracked)
    least = costs[costs > 0].min(initial=objective)
    return Scale.of(problem, objective, least / objective, np.append(units, 1.0)[tracked])


def _nonlinear_size(program: Program, units: np.ndarray) -> float:
    """That of the objective's nonlinear part, at a point of ordinary values."""
    point = np.clip(0.5 * units, program.lower, program.upper)
    without = program.with_cost(0 * point)
    size = abs(replace(without, offset=0.0).activity(point)[0])
    return size if size < np.inf else 0.0
