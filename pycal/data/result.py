"""The result of a solve."""

import html
import textwrap
from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from pycal._utils.frozen import FrozenDict
from pycal._utils.labels import as_index
from pycal._utils.words import some
from pycal.data.conflict import Conflict
from pycal.data.display import as_notebook_output
from pycal.data.solution import Bound
from pycal.data.statistics import Statistics
from pycal.errors import InputError, unknown
from pycal.logs.prediction import as_table, locate_states
from pycal.logs.state_encoding import Layout
from pycal.logs.table import UNKNOWN, Coded
from pycal.mdp.cost_class import PyomoBlock, PyomoExpression
from pycal.mdp.mdp import Evidence

Status = Literal["optimal", "feasible", "infeasible", "unknown"]

RESOLUTION = 1e-6
"""The `Result.resolution` of a problem whose features and objective are of size 1."""


class Milestone(NamedTuple):
    """The best objective and the best bound that were known at some time in a solve."""

    seconds: float
    objective: float | None
    lower_bound: float | None


def relative_gap(objective: float | None, bound: float | None, resolution: float) -> float | None:
    """Return (objective − bound) / max(|objective|, |bound|), or 0 within the resolution."""
    if objective is None or bound is None:
        return None
    if objective - bound <= resolution:
        return 0.0
    return (objective - bound) / max(abs(objective), abs(bound))


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The policies that a solve found, what they really score, and what is proved about them.

    Attributes:
        policies: Each environment's policy, as a table of states × actions. The mapping is empty if
            no policies were found.
        cross_policy: The policy that all others are within `epsilon` of, unless your model frees
            them from that, which the notes say. It is `None` if no policies were found, or if
            nothing in the model ties them to `model.cross_policy`.
        objective: What `policies` score, recomputed from the dynamics.
        lower_bound: A value that no feasible policies can beat, or `None` if none was proved.
        cross_objective: The problem's own objective if every environment followed the cross policy,
            or `None` if there is no cross policy.
        status: `"optimal"` if the gap is proved to be within the tolerance, `"feasible"`,
            `"infeasible"` if that is proved, or `"unknown"` if no policies were found.
        stopped: Why the method stopped, such as `"finished"`, `"time limit"` or `"interrupted"`.
        method: The method's name, with any settings.
        epsilon: The ε that was solved for. It is 1 if none was given, as nothing used it.
        seconds: The time of the whole solve.
        solver_seconds: The time inside solvers, including pycal's own algorithms.
        solvers: The version of each solver that was used.
        size: The variables, constraints and nonzeros of the largest model given to a solver.
        milestones: Each improvement of the objective or the bound. `history` has them as a table.
        evidence: How much data each expert rests on, for those that were estimated.
        bounds: The best bound from each source, with the strongest first.
        resolution: The distance between objective and bound within which the gap counts as 0. It
            is 10⁻⁶ in the problem's own scale, and three times that for the method `direct`.
        layout: The columns and bins of the log, if the problem came from `from_logs`.
        notes: What was assumed and found in estimating from the logs, in plain words.
        costs: The expected cost of each environment's own policy, for those that have costs.
        found_by: What found the policies: the first step or solver that reached their objective,
            to within a relative 10⁻⁵. It is `None` if there are no policies.
        statistics: The nodes, iterations, root bound and processor time of the solve.
        conflict: If the model is infeasible, the user's constraints and bounds that clash.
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
    costs: Mapping[Hashable, float] = field(default_factory=FrozenDict)
    found_by: str | None = None
    statistics: Statistics = field(default_factory=Statistics)
    conflict: Conflict | None = None
    _values: Any = None

    @property
    def gap(self) -> float | None:
        """The relative distance between `objective` and `lower_bound`."""
        return relative_gap(self.objective, self.lower_bound, self.resolution)

    @property
    def bound_source(self) -> str | None:
        """The source that proved `lower_bound`, or proved that there are no feasible policies."""
        return self.bounds[0].source if self.bounds else None

    @property
    def history(self) -> pd.DataFrame:
        """A table of the seconds, objective, lower bound and gap at each improvement."""
        rows = [(*each, relative_gap(*each[1:], self.resolution)) for each in self.milestones]
        return pd.DataFrame(rows, columns=[*Milestone._fields, "gap"], dtype=float)

    def value(self, expression: PyomoExpression) -> float | dict[Any, float]:
        """Evaluate a part of the solved model at the solution.

        Args:
            expression: A variable, expression or constraint of the model that was solved.

        Returns:
            Its value, which for a constraint is that of its body. An indexed component gives a
            dictionary by index.

        Raises:
            InputError: If no Pyomo model was solved, no policies were found, or the result was read
                from a folder.
        """
        require_policies(self)
        if self._values is None:
            raise InputError(
                "this result has no values: they need a solve of a Pyomo model in this process. "
                "Use load_into(model) to put its policies into a model"
            )
        return self._values(expression)

    def load_into(self, model: PyomoBlock) -> None:
        """Set a model's ε and variables to this result. The next solve then starts from there.

        If the model has a `dual` suffix that imports, each constraint gets the change in the
        objective for one more unit on its right-hand side. These are local multipliers, with the
        cross policy free to move and any integers fixed. Where the result is not a local optimum of
        the model, there are none, and a warning says so.

        Args:
            model: A model from `build_model` with the same environments, states and actions.

        Raises:
            InputError: If the result has no policies, or the model has other labels.
        """
        from pycal.engine.load_solution import load_into

        load_into(self, model)

    def predict(
        self, rows: pd.DataFrame, environment: Hashable = None, *, cross: bool = False
    ) -> pd.DataFrame:
        """Give the probability of each action for each row of a table.

        Each row gets the policy of its own environment if the rows have that column, and the cross
        policy otherwise. A new number, or a new combination of known values, gets the policy of the
        nearest state. A result at ε = 0 serves any environment.

        Args:
            rows: A table with the state columns as they were logged. For a problem that `from_logs`
                did not make, the columns are `state` and, optionally, `environment`.
            environment: The environment whose policy all rows get, whatever their own.
            cross: Whether all rows get the cross policy.

        Returns:
            A table with the index of `rows` and a column for each action. A row whose state is
            empty, or is an end, holds NaN.

        Raises:
            InputError: If the result has no policies, a column is missing, or a row has a label or
                an environment that the result does not know.

        Examples:
            >>> import pandas as pd, pycal
            >>> result = pycal.solve(pycal.instances.replacement(), epsilon=1)
            >>> result.predict(pd.DataFrame({"state": ["wear0", "wear3"]})).shape
            (2, 2)
        """
        require_policies(self)
        if cross and environment is not None:
            raise InputError("ask for the cross policy or for one environment's, not for both")
        table, names = as_table(rows, self.layout), tuple(self.policies)
        asked = table.coded("environment") if not cross else Coded.empty(len(table))
        if environment is not None:
            asked = Coded.of(pd.Series([environment])).take(np.zeros(len(table), int))
        elif not cross and self.epsilon > 0:
            table.refuse_empty("environment")
        whose = asked.within(names)
        if self.epsilon > 0 and (whose == UNKNOWN).any():
            error = unknown("environment", asked.cells()[(whose == UNKNOWN).argmax()], names)
            raise InputError(
                f"{error}. For a new environment, use pycal.new_environment_policy(problem), or "
                "the folder new-place of a report"
            )
        if self.cross_policy is None and (whose < 0).any():
            raise InputError("the result has no cross policy, so name one of its environments")
        own = np.array([policy.to_numpy() for policy in self.policies.values()])
        labels = self.policies[names[0]]
        shared = own[0] if self.cross_policy is None else self.cross_policy.to_numpy()
        state = locate_states(pd.DataFrame(own.mean(axis=0), labels.index), self.layout, table)
        chances = np.concatenate([own, shared[None]])[whose.clip(-1), state]
        chances[state < 0] = np.nan
        return pd.DataFrame(chances, table.rows.index, labels.columns)

    def save(self, folder: str | PathLike) -> None:
        """Write the result to a folder, whole or not at all. `read_result` reads it back.

        Args:
            folder: Where to write it. An earlier result is replaced, and other files are kept.

        Raises:
            InputError: If the folder cannot be written to, holds other files under the same names,
                or holds policies while this result has none.
        """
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
            **({"found by": self.found_by} if self.found_by else {}),
            "lower bound": text(self.lower_bound),
            **({"proved by": self.bound_source} if self.bounds else {}),
            "gap": text(self.gap, ".2%"),
            "cross objective": text(self.cross_objective),
            "epsilon": text(self.epsilon),
            "method": f"{self.method}, {self.seconds:.1f} s",
        }
        # A bound of 0 says nothing about a mismatch. With known costs it is like any other.
        if self.gap and not self.costs and abs(self.lower_bound or 0) <= self.resolution:
            lines = {name: each for name, each in lines.items() if name not in ("proved by", "gap")}
            lines["lower bound"] = "no useful bound"
        if self.policies and self.cross_policy is None:
            lines["cross objective"] = "none, as nothing ties the policies to a cross policy"
        if self.costs:
            lines["expected costs"] = some([f"{n}: {text(c)}" for n, c in self.costs.items()])
        if self.policies:
            sizes = len(self.policies), *next(iter(self.policies.values())).shape
            lines["problem"] = "{} environments, {} states, {} actions".format(*sizes)
        if any(each.estimated_dynamics for each in self.evidence.values()):
            lines["dynamics"] = "estimated from the logs"
        return pd.Series(lines)

    def _evidence(self) -> pd.DataFrame:
        """Tabulate the evidence, without the columns that are 0 in every environment."""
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
        return "\n\n".join([*parts, *(textwrap.fill(note, 100) for note in self._remarks())])

    def _remarks(self) -> tuple[str, ...]:
        return self.notes if self.conflict is None else (str(self.conflict), *self.notes)

    def _repr_html_(self) -> str:
        page = self._summary().to_frame().to_html(header=False)
        if self.evidence:
            page += self._evidence().to_html(max_rows=20)
        page += "".join(f"<p>{html.escape(note)}</p>" for note in self._remarks())
        if self.cross_policy is not None:
            table = self.cross_policy.round(3).to_html(max_rows=12, max_cols=12)
            page += f"<p>Cross policy</p>{table}"
        return as_notebook_output(page)


def require_policies(result: Result) -> None:
    """Refuse a result that has no policies."""
    if not result.policies:
        raise InputError(f"the result has no policies: its status is {result.status}")
