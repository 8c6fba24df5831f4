"""What a solve returns."""

import html
import textwrap
from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import Any, Literal, NamedTuple

import pandas as pd

from pycal._utils.frozen import FrozenDict
from pycal._utils.labels import as_index, positions
from pycal.data.solution import Bound
from pycal.errors import InputError, unknown
from pycal.estimation.notes import some
from pycal.logs.prediction import predict
from pycal.logs.state_encoding import Layout
from pycal.mdp.mdp import Evidence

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
        cross_objective: The cross policy's mismatch, summed over all environments by weight.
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
        layout: The columns and bins of the log, if the problem came from `from_logs`.
        notes: What to know about how the logs were read, in plain words.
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
    layout: Layout | None = None
    notes: tuple[str, ...] = ()
    _values: Any = None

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
        if self._values is None:
            raise InputError("values exist only just after solving a Pyomo model with success")
        return self._values(expression)

    def load_into(self, model: Any) -> None:
        """Give a model from `build_model` this ε and these values, from which a solve then starts.

        If the model has a `dual` suffix that imports, each constraint gets the change in the
        objective for one more unit on its right-hand side. These are local multipliers, with the
        cross policy free to move and any integers fixed. Where the result is no local optimum of
        the model, there are none, and a warning says so.
        """
        from pycal.engine.load_solution import load_into

        load_into(self, model)

    def predict(self, rows: pd.DataFrame, environment: Hashable = None) -> pd.DataFrame:
        """The probability of each action, for each row of a table with the state columns as logged.

        A reading that no log showed takes the nearest bin. Any other unknown state is refused.
        A row whose state is empty, or is an end, gets NaN.

        Args:
            rows: For a problem that `from_logs` did not make, the column is `state`.
            environment: Whose own policy to use, in place of the cross policy.
        """
        if self.cross_policy is None:
            raise InputError(f"the result has no policies: its status is {self.status}")
        policy, names = self.cross_policy, tuple(self.policies)
        if environment is not None:
            if (place := positions(names, [environment])[0]) < 0:
                raise unknown("environment", environment, names)
            policy = self.policies[names[place]]
        return predict(
            policy, self.layout or Layout(states={str(s): (s,) for s in policy.index}), rows
        )

    def save(self, folder: str | PathLike) -> None:
        """Write the result to a folder, whole or not at all. Other files there are left alone."""
        from pycal.files.result_folder import write_result

        write_result(self, folder)

    def __getstate__(self) -> dict:
        return vars(self) | {"_values": None}  # it is tied to the model in this process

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
        """A column that says nothing for any environment is left out."""
        rows = [asdict(each) for each in self.evidence.values()]
        table = pd.DataFrame(rows, as_index(self.evidence)).drop(columns="estimated_dynamics")
        table["dropped_states"] = table["dropped_states"].map(some)
        table = table.loc[:, table.astype(bool).any()]
        for name in (name for name in table if name.endswith("share")):
            table[name] = table[name].map("{:.1%}".format)
        return table.rename(columns=lambda name: name.replace("_", " "))

    def __repr__(self) -> str:
        text = "\n".join(f"{name:<17}{value}" for name, value in self._summary().items())
        parts = [text, *([self._evidence().to_string()] if self.evidence else [])]
        return "\n\n".join([*parts, *(textwrap.fill(note, 100) for note in self.notes)])

    def _repr_html_(self) -> str:
        page = self._summary().to_frame().to_html(header=False)
        if self.evidence:
            page += self._evidence().to_html(max_rows=20)
        page += "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        if self.cross_policy is not None:
            table = self.cross_policy.round(3).to_html(max_rows=12, max_cols=12)
            page += f"<p>Cross policy</p>{table}"
        return page
