"""A model's own scale, to which every tolerance is relative."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pycal.blocks.mismatch import Mismatch
from pycal.blocks.model import Assembly
from pycal.blocks.parts import Part, parts_of
from pycal.data import Problem
from pycal.data.result import RESOLUTION
from pycal.solvers import Program
from pycal.solvers.scaling import natural_units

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
    def of(cls, problem: Problem, objective: float, units: np.ndarray | None = None) -> "Scale":
        """The resolution follows the smallest feature, down to what rounding leaves of it."""
        mdps = [mdp for mdp in problem.mdps.values() if mdp.feature_names is not None]
        sizes = np.concatenate([[], *(abs(mdp.features).max(axis=0).data for mdp in mdps)])
        spread = sizes[sizes > 0].min() / sizes.max() if sizes.any() else 1.0
        share = max(RESOLUTION * spread, _ROUNDING / (1 - problem.discount))
        return cls(objective, float(objective * share), units)

    def applied(self, program: Program) -> Program:
        """A program of the model, or of a transformed copy, in these units."""
        units = np.ones(len(program.variables) + 1)  # the last is for those that are no column
        if self.units is None:
            return program.in_units(units[:-1], self.objective)
        assembly = parts_of(program.model, Assembly)[0]
        units[program.columns(assembly.tracked)] = self.units
        added = np.isin(list(map(id, program.rows)), list(map(id, assembly.added_rows)))
        return program.in_units(units[:-1], self.objective, added)


def measure_scale(problem: Problem, program: Program) -> Scale:
    """The scale of an extended model, from its exact program."""

    def declared_by(kind: type[Part]) -> np.ndarray:
        variables = (each for part in parts_of(program.model, kind) for each, _ in part.variables)
        return np.isin(np.arange(len(program.variables)), program.columns(variables))

    built_in = declared_by(Part)
    units = natural_units(program, built_in)
    costs = np.abs(program.cost) * units
    # The mismatch tells the unit best. Of the user's variables, the dearer ones are penalties.
    groups: list[tuple[np.ndarray, Any]] = [(declared_by(Mismatch), np.max), (built_in, np.median)]
    groups.append((~built_in, np.min))
    found = (pick(costs[among & (costs > 0)]) for among, pick in groups if costs[among].any())
    objective = float(next(found, None) or _nonlinear_size(program))
    tracked = program.columns(parts_of(program.model, Assembly)[0].tracked)
    return Scale.of(problem, objective, np.append(units, 1.0)[tracked])


def _nonlinear_size(program: Program) -> float:
    """For an objective with no linear part, its size at a point of ordinary values."""
    point = np.clip(0.5, program.lower, program.upper)
    size = abs(program.activity(point)[0] - program.offset)
    return size if 0 < size < np.inf else 1.0
