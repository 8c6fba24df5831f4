"""The soft Bellman equation, which says how experts who plan for a cost choose.

    Q = −cost + γ P V      V(s) = log mean exp Q(s,·)      π = (1 − λ) softmax(Q − bias) + λ uniform

The logit bias is a preference that does not look ahead, and λ is the lapse rate.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pycal.mdp.dynamics import Dynamics
from pycal.mdp.linear_system import Flow, FlowSystem

_SETTLED, _MOST_ROUNDS = 1e-5, 50


class Plan(NamedTuple):
    """The soft-optimal V and Q, the policy that they give, and its factorised system."""

    values: np.ndarray
    action_values: np.ndarray
    policy: np.ndarray
    flow: Flow


class Planner:
    """Several environments as one system. Arrays are `[environment, state, action]`."""

    def __init__(self, environments: Sequence[Dynamics]) -> None:
        first = environments[0]
        self.shape, self.uniform = (len(environments), *first.shape), first.uniform
        transitions = sp.block_diag([each.transitions for each in environments], format="csr")
        self.system = FlowSystem([each.transitions for each in environments], first.discount)
        self.onward = sp.csr_array(first.discount * transitions)
        self._backward = sp.csr_array(self.onward.T)

    def softmax(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the softmax over the available actions, and the log of the mean exponential."""
        scores = np.where(self.uniform > 0, scores, -1e300)
        top = reduce(np.maximum, np.moveaxis(scores, -1, 0))[..., None]  # `max` is slow here.
        weights = self.uniform * np.exp(scores - top)
        total = weights @ np.ones((self.shape[2], 1))
        level = np.where(total > 0, top + np.log(np.maximum(total, 1e-300)), 0)
        return weights / np.maximum(total, 1e-300), level[..., 0]

    def plan(self, costs: np.ndarray, near: Plan | None = None) -> Plan:
        """Solve the equation by soft policy iteration, which is Newton's method on V.

        From a plan that is `near`, it starts at the values that this plan's policy would have.
        """

        def looking_ahead(values: np.ndarray) -> np.ndarray:
            return (self.onward @ values).reshape(self.shape) - costs.reshape(self.shape)

        values, flow = np.zeros(self.system.size), None
        if near is not None:
            change = looking_ahead(near.values) - near.action_values
            rise = np.einsum("isa,isa->is", near.policy, change)
            values, flow = near.values + near.flow.values(rise.ravel()), near.flow
        for _ in range(_MOST_ROUNDS):
            action_values = looking_ahead(values)
            policy, level = self.softmax(action_values)
            error = level.ravel() - values
            if flow is not None and np.abs(error).max() <= _SETTLED + 1e-13 * np.abs(values).max():
                break
            flow = self.system.under(policy)
            values = values + flow.values(error)
        assert flow is not None
        return Plan(values, action_values, policy, flow)

    def change(self, plan: Plan, costs: np.ndarray) -> np.ndarray:
        """Return how much Q falls for small changes of the costs, which have one more axis."""
        costs = costs.reshape(*self.shape, -1)
        by_state = np.einsum("isa,isab->isb", plan.policy, costs).reshape(self.system.size, -1)
        return costs + (self.onward @ plan.flow.values(by_state)).reshape(costs.shape)

    def change_transposed(self, plan: Plan, weights: np.ndarray) -> np.ndarray:
        """Apply the transpose of `change`."""
        arriving = self._backward @ weights.reshape(-1, weights.shape[-1])
        visits = plan.flow.spread(arriving).reshape(*self.shape[:2], 1, -1)
        return weights + plan.policy[..., None] * visits


class Measurements:
    """The logged counts as independent measurements of the logits, each with a variance of 1.

    A visited state with n actions gives n − 1 measurements. With p the probabilities, the
    standardised errors of its counts are orthogonal to √p, and a reflection drops that direction.

    Attributes:
        environment: The environment of each measurement.
        errors: The measurements of the counts themselves.
    """

    def __init__(
        self, counts: np.ndarray, intended: np.ndarray, lapse_rate: float, uniform: np.ndarray
    ) -> None:
        self._shape, self._seen = counts.shape, counts.any(axis=2)
        self._intended, counts = intended[self._seen], counts[self._seen]
        uniform = np.broadcast_to(uniform, self._shape)[self._seen]
        chances = (1 - lapse_rate) * self._intended + lapse_rate * uniform
        visits = counts.sum(axis=1)[:, None]
        root = np.sqrt(np.where(uniform > 0, chances, 1))
        self._gain = np.sqrt(visits) * (1 - lapse_rate) * self._intended / root
        self._pivot = np.arange(len(counts)), uniform.argmax(axis=1)
        self._mirror = root / (1 + root[self._pivot][:, None])
        self._kept = uniform > 0
        self._kept[self._pivot] = False
        self.environment = np.nonzero(self._seen)[0][np.nonzero(self._kept)[0]]
        errors = (counts - visits * chances) / (np.sqrt(visits) * root)
        self.errors = self._reflected(errors[..., None])

    def measure(self, logits: np.ndarray) -> np.ndarray:
        """Return the measurements `[measurement, vector]` of small changes of the logits."""
        logits = logits[self._seen]
        centred = logits - np.einsum("va,vab->vb", self._intended, logits)[:, None]
        return self._reflected(self._gain[..., None] * centred)

    def measure_transposed(self, measurements: np.ndarray) -> np.ndarray:
        """Apply the transpose of `measure`."""
        rows = np.zeros((*self._kept.shape, measurements.shape[1]))
        rows[self._kept] = measurements
        rows[self._pivot] = -np.einsum("va,vab->vb", self._mirror, rows)
        rows *= self._gain[..., None]
        logits = np.zeros((*self._shape, measurements.shape[1]))
        logits[self._seen] = rows - self._intended[..., None] * rows.sum(axis=1, keepdims=True)
        return logits

    def _reflected(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self._mirror[..., None] * rows[self._pivot][:, None])[self._kept]
