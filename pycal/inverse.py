"""Inverse reinforcement learning by linear programming, after Kamoutsi, Banjac and Lygeros.

The dual of apprenticeship learning in one environment gives a cost that explains its expert.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import scipy.sparse as sp

from pycal._utils.frozen import FrozenDict
from pycal._utils.labels import as_index
from pycal.blocks import algebra
from pycal.data import Mdp, Problem
from pycal.data.problem import require_problem
from pycal.errors import InputError
from pycal.evaluation.scores import optimal_policy
from pycal.solvers import Budget, Outcome, StopReason, compile_model
from pycal.solvers.highs_lp import HighsLp
from pycal.standard_form.program import Rows

MAX_RANGES = 5000
_ZERO = 1e-7


@dataclass(frozen=True, eq=False)
class InferredCost:
    """A cost that explains the expert of one environment, as `infer_cost` returns it.

    It is one optimum of the dual problem: maximise ν·u − E·Ψw, over w in the cost class and u ≤ Ψw
    + γPu. Here Ψ holds the features, E is the expert's occupation measure, ν is the initial
    distribution, P holds the transitions and γ is the discount.

    Attributes:
        weights: The weight w of each feature. The default features are labelled (state, action).
        end_weight: The weight of the end state, which only the default features have, or `None`.
        values: The optimal discounted cost u from each state, for the cost Ψw.
        objective: The dual optimum, which equals the least mismatch in this environment alone.
        note: The reason why `weights` say nothing about the expert, or `None` if they do.
    """

    weights: pd.Series
    end_weight: float | None
    values: pd.Series
    objective: float
    note: str | None
    _mdp: Mdp = field(repr=False)

    @cached_property
    def ranges(self) -> pd.DataFrame:
        """The least and the greatest value of each weight over all optima of the dual problem.

        The table has the columns `lower` and `upper`. The first access solves two LPs for each
        weight.

        Raises:
            InputError: If there are more than 5,000 features.
            RuntimeError: If HiGHS fails on one of the LPs.
        """
        if len(self.weights) > MAX_RANGES:
            raise InputError(f"ranges need at most {MAX_RANGES:,} features; give fewer features")
        dual = _dual_problem(self._mdp)
        optimum = self.objective / self._mdp.unit
        limit = np.array([1e-9 * max(1, abs(optimum)) - optimum])
        dual.add(Rows(dual.program.matrix[[0]], np.array([-np.inf]), limit))
        limits = np.zeros((len(self.weights), 2))
        for j, side in np.ndindex(limits.shape):
            dual.set_cost((1.0 - 2 * side) * (np.arange(len(dual.cost)) == j))
            limits[j, side] = _point(dual.run_with_cones())[j]
        return pd.DataFrame(limits, self.weights.index, ["lower", "upper"])


def infer_cost(problem: Problem) -> Mapping[Hashable, InferredCost]:
    """Find a cost that explains the expert, for each environment on its own.

    The cost is the one in the problem's cost class under which the expert's cost exceeds the
    optimal cost by the least. So if the expert is optimal for some cost of the class `simplex`, it
    is optimal for this one. The problem's ε, objective and known costs play no role.

    Args:
        problem: The data, with its features and its cost class.

    Returns:
        The inferred cost of each environment that has an expert, by the environment's name.

    Raises:
        InputError: If `problem` is not a `Problem`, or has no expert.
        RuntimeError: If HiGHS fails on the dual problem.

    Examples:
        The expert always takes the first of two actions, so the cost of that action is no
        higher than the cost of the second.

        >>> import numpy as np
        >>> import pycal
        >>> plant = pycal.Environment(np.ones((1, 2, 1)), [1], policy=[[1, 0]])
        >>> problem = pycal.Problem({"plant": plant}, discount=0.9, cost_class="simplex")
        >>> cost = pycal.infer_cost(problem)["plant"]
        >>> cost.ranges.round(3).abs().to_numpy().tolist()
        [[0.0, 0.5], [0.5, 1.0]]
    """
    require_problem("infer_cost", problem)
    if not (experts := {name: mdp for name, mdp in problem.mdps.items() if mdp.has_expert}):
        raise InputError("infer_cost explains an expert, but no environment has one")
    return FrozenDict((name, _infer(mdp)) for name, mdp in experts.items())


def _infer(mdp: Mdp) -> InferredCost:
    weights = mdp.cost.project(_point(_dual_problem(mdp).run_with_cones())[: len(mdp.target)])
    _, action_values = optimal_policy(mdp, (mdp.features @ weights).reshape(mdp.shape))
    values = np.where(mdp.available.any(axis=1), action_values.min(axis=1), 0)
    objective = float(mdp.initial @ values - mdp.target @ weights)

    note = None
    if objective < _ZERO * mdp.unit and not mdp.cost.project(0 * weights).any():
        note = (
            f"A policy matches the expert exactly, so in the class {mdp.cost.name} weights of 0 "
            "explain the expert as well as any. The class simplex rules those out."
        )
    elif (action_values - values[:, None])[mdp.available].max() < _ZERO * mdp.unit:
        note = (
            "Every policy is optimal for this cost. Features that can sum to a constant allow that."
        )
    if mdp.feature_names is None:
        index = pd.MultiIndex.from_tuples(mdp.pairs, names=["state", "action"])
    else:
        index = as_index(mdp.feature_names, "feature")
    return InferredCost(
        pd.Series(weights[: len(index)], index, name="weight"),
        float(weights[-1]) if len(weights) > len(index) else None,
        pd.Series(values, as_index(mdp.states, "state"), name="value"),
        objective,
        note,
        mdp,
    )


def _dual_problem(mdp: Mdp) -> HighsLp:
    """Load the dual problem into HiGHS, with the weights as its first columns."""
    live = mdp.available.any(axis=1)
    model = pyo.ConcreteModel()
    model.weight = pyo.Var(range(len(mdp.target)))
    mdp.cost.constrain(model)
    model.state_value = pyo.Var(range(int(live.sum())))
    variables = [*model.weight.values(), *model.state_value.values()]
    own_state = sp.eye_array(len(model.state_value), format="csr")[algebra.pair_states(mdp)]
    bellman = algebra.inflow_matrix(mdp).T - own_state
    matrix = sp.hstack([mdp.features[np.flatnonzero(mdp.available)] / mdp.unit, bellman])
    algebra.state_lp(model, [*mdp.target / mdp.unit, *-mdp.initial[live]], matrix, variables)
    return HighsLp(compile_model(model, first=model.weight.values()), Budget(), {})


def _point(outcome: Outcome) -> np.ndarray:
    if outcome.stopped is not StopReason.OPTIMAL or outcome.point is None:
        raise RuntimeError(f"HiGHS did not solve the dual problem: {outcome.stopped}")
    return outcome.point
