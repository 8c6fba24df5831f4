"""One environment as the model needs it: its dynamics, its costs, its expert and its features."""

from collections.abc import Hashable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pycal._utils.frozen import frozen_array
from pycal._utils.labels import Labels
from pycal.logs.demonstrations import Demonstrations
from pycal.mdp.cost_class import CostClass
from pycal.mdp.dynamics import END, Dynamics
from pycal.mdp.features import Features, default_features


@dataclass(frozen=True)
class Evidence:
    """How much data an expert that was estimated from demonstrations rests on.

    Attributes:
        episodes: The number of logged episodes.
        steps: The number of logged decisions.
        tail_share: The share of the expert's measure that completes cut-off episodes.
        borrowed_share: The share of the measure in states that this environment's logs never show.
        estimated_dynamics: Whether the transitions were estimated too.
        borrowed_pairs: The number of pairs whose outcome this environment's logs never show. Their
            transitions come from other environments and states.
        dropped_steps: The number of decisions that were left out. It is 0, except in results that
            release 0.2.0 or an earlier one saved.
        dropped_states: The states that those decisions led to.
        gaps: How often steps are missing inside an episode.
        impossible_steps: The number of steps that lead where the given dynamics cannot.
        unlogged_share: The share of the measure on pairs that no environment's logs show.
        predicted: Whether there are no logs here, so that the expert is predicted from the others.
    """

    episodes: int
    steps: int
    tail_share: float
    borrowed_share: float
    estimated_dynamics: bool = False
    borrowed_pairs: int = 0
    dropped_steps: int = 0
    dropped_states: tuple[str, ...] = ()
    gaps: int = 0
    impossible_steps: int = 0
    unlogged_share: float = field(default=0.0, compare=False)  # some stored results lack it
    predicted: bool = False


class Expert(NamedTuple):
    """An expert's occupation measure, the end state's occupation, its policy and its evidence."""

    occupation: np.ndarray
    end: float
    policy: np.ndarray
    evidence: Evidence | None = None


@dataclass(frozen=True, eq=False)
class Mdp(Dynamics):
    """One environment as arrays, with its costs, expert and features. `problem.mdps` holds these.

    Attributes:
        name: The environment's label.
        costs: The known cost of each step `[state, action]`, or `None`.
        has_expert: Whether there is an expert. If not, `expert` and `expert_policy` are all zeros,
            and so is the only feature.
        expert: The expert's occupation measure `[state, action]`.
        expert_policy: The expert's policy. A row is 0 where nothing says what the expert would do.
        features: The matrix Ψ, with row `s * A + a` for the pair and a column for each feature. By
            default there is a column for each available pair, and a last one for the end state if
            anything terminates and γ < 1.
        feature_names: The labels of the user's features, or `None` for the default features.
        target: The expert's total of each feature, ΨᵀE.
        cost: The class of costs that the expert may be minimising.
        weight: The weight of this environment in the objective.
        evidence: What the expert rests on, if it was estimated.
        demonstrations: The logs that the expert was estimated from, if any.
    """

    name: Hashable
    costs: np.ndarray | None = field(repr=False)
    has_expert: bool = field(repr=False)
    expert: np.ndarray = field(repr=False)
    expert_policy: np.ndarray = field(repr=False)
    features: sp.csr_array = field(repr=False)
    feature_names: Labels | None = field(repr=False)
    target: np.ndarray = field(repr=False)
    cost: CostClass = field(repr=False)
    weight: float = field(repr=False)
    evidence: Evidence | None = field(repr=False)
    demonstrations: Demonstrations | None = field(repr=False)

    @cached_property
    def unit(self) -> float:
        """The size of the largest of the user's features. Constraints divide them by this."""
        largest = float(np.abs(self.features.data).max(initial=0))
        return largest if largest and self.feature_names is not None else 1.0

    @property
    def least_cost(self) -> float:
        """The least expected cost that any policy has here. It needs known `costs`."""
        return self._planned_costs[0]

    @property
    def step_cost(self) -> float:
        """The mean size of a step's cost under the best policy, which avoids any penalties."""
        return self._planned_costs[1]

    @cached_property
    def _planned_costs(self) -> tuple[float, float]:
        assert self.costs is not None
        measure, sizes = self.occupation(self.plan(self.costs)[0]), np.abs(self.costs)
        smallest = sizes[sizes > 0].min() if sizes.any() else 0
        usual = max(np.vdot(sizes, measure) / measure.sum(), smallest)
        return float(np.vdot(self.costs, measure)), float(usual)

    @cached_property
    def feature_labels(self) -> Labels:
        """The features' names. By default they are the pairs, and `"end"` for the end state."""
        return self.feature_names or (*self.pairs, END)[: len(self.target)]

    @property
    def can_fall_short(self) -> np.ndarray:
        """Whether a measure can be below the expert's, for each feature."""
        return (self.target > 0) | ((self.features < 0).sum(axis=0) > 0)

    def residual(self, occupation: np.ndarray) -> np.ndarray:
        """Compare an occupation measure with the expert's.

        Args:
            occupation: The measure μ, as an array `[state, action]`.

        Returns:
            r = Ψᵀ(μ − E), which is by how much it exceeds the expert's on each feature.
        """
        return self.features.T @ occupation.ravel() - self.target

    def mismatch(self, policy: np.ndarray) -> float:
        """Score a policy against the expert.

        Args:
            policy: The probabilities, as an array `[state, action]`.

        Returns:
            The worst case, over the cost class, of the policy's cost less the expert's.
        """
        return self.cost.worst_case(self.residual(self.occupation(policy)))


def assemble(
    name: Hashable,
    dynamics: Dynamics,
    costs: np.ndarray | None,
    expert: Expert | None,
    features: Features | None,
    cost: CostClass,
    logs: Demonstrations | None,
) -> Mdp:
    """Join one environment's dynamics, costs, expert and features."""
    has_expert = expert is not None
    if expert is None:
        expert, features = Expert(np.zeros(dynamics.shape), 0.0, np.zeros(dynamics.shape)), None
        matrix, target = sp.csr_array((dynamics.available.size, 1)), np.zeros(1)
    elif features is None:
        matrix, target = default_features(dynamics, expert.occupation, expert.end)
    else:
        matrix = features.on(dynamics)
        target = matrix.T @ expert.occupation.ravel()
    return Mdp(
        **{each.name: getattr(dynamics, each.name) for each in fields(Dynamics)},
        name=name,
        costs=None if costs is None else frozen_array(costs * dynamics.available),
        has_expert=has_expert,
        expert=frozen_array(expert.occupation),
        expert_policy=frozen_array(expert.policy),
        features=matrix,
        feature_names=None if features is None else features.names,
        target=frozen_array(target),
        cost=cost,
        weight=1.0,
        evidence=expert.evidence,
        demonstrations=logs,
    )
