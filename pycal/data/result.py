"""What a solve returns."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import Any, Literal, NamedTuple

import pandas as pd

from pycal.data.frozen import FrozenDict
from pycal.data.labels import as_index
from pycal.data.mdp import Evidence
from pycal.data.solution import Bound
from pycal.errors import InputError

Status = Literal["optimal", "feasible", "infeasible", "unknown"]

RESOLUTION = 1e-6
"""That of a problem whose features and objective are of the size 1."""


class Milestone(NamedTuple):
    """The best objective and bound known after so many seconds."""

    seconds: float
    objective: float | None
    lower_bound: float | None


def relative_gap(objective: float | None, bound: float | None, resolution: float) -> float | None:
    """(objective − bound) / max(|objective|, |bound|); 0 where the two agree to the resolution."""
    if objective is None or bound is None:
        return None
    if objective - bound <= resolution:
        return 0.0
    return (objective - bound) / max(abs(objective), abs(bound))


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Policies, what they really score, and what is proved about them.

    Attributes:
        policies: A table of states × actions for each environment; empty if none were found.
        cross_policy: The centre that all policies are within `epsilon` of.
        objective: What `policies` score, recomputed from the dynamics.
        lower_bound: A value that no feasible policies can beat, or `None`.
        cross_objective: The cross policy's mismatch, summed over all environments.
        status: `"optimal"` if the gap is proved within the tolerance, `"feasible"`,
            `"infeasible"` (proved), or `"unknown"` (no policies found).
        stopped: Why the method stopped, such as `"finished"`, `"time limit"` or `"interrupted"`.
        method: The method's name.
        epsilon: The ε that was solved for.
        seconds: The time of the whole solve.
        solver_seconds: The part of it spent inside solvers, descent and search included.
        solvers: The version of each solver that was used.
        size: The variables, constraints and nonzeros of the largest model given to a solver.
        milestones: Each improvement of the objective or the bound. See `history`.
        evidence: What each expert that was estimated from demonstrations rests on.
        bounds: The best bound from each source, as it was given; the strongest first.
        resolution: The gap is 0 where objective and bound are this close. It is 10⁻⁶ in the
            problem's own scale.
    """

    policies: Mapping[Hashable, pd.DataFrame]
    cross_policy: pd.DataFrame | None
    objective: float | None
    lower_bound: float | None
    cross_objective: float | None
    status: Status
    stopped: str
    method: str
    epsilon: float
    seconds: float
    solver_seconds: float
    solvers: Mapping[str, str]
    size: Mapping[str, int]
    milestones: tuple[Milestone, ...]
    evidence: Mapping[Hashable, Evidence] = field(default_factory=FrozenDict)
    bounds: tuple[Bound, ...] = ()
    resolution: float = RESOLUTION
    _evaluate: Callable[[Any], Any] | None = None

    @property
    def gap(self) -> float | None:
        """The relative distance between `objective` and `lower_bound`."""
        return relative_gap(self.objective, self.lower_bound, self.resolution)

    @property
    def bound_source(self) -> str | None:
        """What proved `lower_bound`, or that there are no feasible policies."""
        return self.bounds[0].source if self.bounds else None

    @property
    def history(self) -> pd.DataFrame:
        """Seconds, objective, lower bound and gap, each time that one of them improved."""
        rows = [(*each, relative_gap(*each[1:], self.resolution)) for each in self.milestones]
        return pd.DataFrame(rows, columns=[*Milestone._fields, "gap"], dtype=float)

    def value(self, expression: Any) -> Any:
        """A variable or expression of the solved model, at the solution; a dict if indexed."""
        if self._evaluate is None:
            raise InputError("values exist only just after solving a Pyomo model with success")
        return self._evaluate(expression)

    def save(self, folder: str | PathLike) -> None:
        """Write the result to a folder, whole or not at all. Other files there are left alone."""
        from pycal.files.results import write_result

        write_result(self, folder)

    def __getstate__(self) -> dict:
        return vars(self) | {"_evaluate": None}  # it is tied to the model in this process

    def _summary(self) -> pd.Series:
        def text(value: float | None, style: str = ".6g") -> str:
            return "none" if value is None else format(value, style)

        lines = {
            "status": f"{self.status} ({self.stopped})",
            "objective": text(self.objective),
            "lower bound": text(self.lower_bound),
            **({"proved by": self.bound_source} if self.bounds else {}),
            "gap": text(self.gap, ".2%"),
            "cross objective": text(self.cross_objective),
            "epsilon": text(self.epsilon),
            "method": f"{self.method}, {self.seconds:.1f} s",
        }
        if self.cross_policy is not None:
            sizes = len(self.policies), *self.cross_policy.shape
            lines["problem"] = "{} environments, {} states, {} actions".format(*sizes)
        if any(each.estimated_dynamics for each in self.evidence.values()):
            lines["dynamics"] = "estimated from the logs"
        return pd.Series(lines)

    def _evidence(self) -> pd.DataFrame:
        rows = [asdict(each) for each in self.evidence.values()]
        table = pd.DataFrame(rows, as_index(self.evidence))
        for name in ("tail_share", "borrowed_share"):
            table[name] = table[name].map("{:.1%}".format)
        table["dropped_states"] = [
            " ".join(each[:3]) + (f" and {len(each) - 3} more" if each[3:] else "")
            for each in table["dropped_states"]
        ]
        if not table.pop("estimated_dynamics").any():
            table = table.iloc[:, :4]
        return table.rename(columns=lambda name: name.replace("_", " "))

    def __repr__(self) -> str:
        text = "\n".join(f"{name:<17}{value}" for name, value in self._summary().items())
        return text + ("\n\n" + self._evidence().to_string() if self.evidence else "")

    def _repr_html_(self) -> str:
        page = self._summary().to_frame().to_html(header=False)
        if self.evidence:
            page += self._evidence().to_html(max_rows=20)
        if self.cross_policy is not None:
            table = self.cross_policy.round(3).to_html(max_rows=12, max_cols=12)
            page += f"<p>Cross policy</p>{table}"
        return page
