"""The model in which the experts plan for one shared cost, each in its own dynamics."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from pycal.estimation.decisions import Decisions
from pycal.estimation.shared_cost.design import Design, basis_groups
from pycal.estimation.shared_cost.fitting import Fitter
from pycal.estimation.shared_cost.soft_bellman import Planner

_CLEAR = 5  # A difference in log-loss of this size is worth telling of.


class PlanningModel:
    """Maximum-causal-entropy inverse reinforcement learning, fitted to all the decisions.

    Attributes:
        policies: The fitted policies `[environment, state, action]`.
    """

    def __init__(self, decisions: Decisions) -> None:
        self._decisions, dynamics = decisions, [*map(decisions.dynamics, decisions.names)]
        groups = basis_groups(decisions.columns, len(decisions.uniform.T), _features(decisions))
        self._design = Design(groups, len(dynamics))
        self._fitter = Fitter(self._design, Planner(dynamics))
        self._fit = self._fitter.fit(decisions.counts)
        self.policies = self._fitter.chances(self._fit)
        cost, bias, _ = self._design.split(self._fit.weights)
        self._cost = (self._design.cost @ cost).reshape(decisions.uniform.shape)
        self._bias = (self._design.bias @ bias).reshape(decisions.uniform.shape)

    @property
    def cost(self) -> np.ndarray:
        """The shared cost and the logit bias together, as `[state, action]`."""
        return self._cost + self._bias

    def without(self, held_out: np.ndarray) -> np.ndarray:
        """Return the policies that are fitted without some counts, at the same prior scales."""
        fit = self._fitter.refit(self._fit, self._decisions.counts - held_out)
        return self._fitter.chances(fit)

    def predicted(self) -> np.ndarray:
        """Return the policies of the environments that have dynamics and no logs."""
        names = self._decisions.observations.predicted
        planner = Planner([*map(self._decisions.dynamics, names)])
        plan = planner.plan(np.tile(self._cost.ravel(), len(names)))
        intended, _ = planner.softmax(plan.action_values - self._bias)
        return self._fitter.chances(self._fit._replace(intended=intended))

    def findings(self, trust: float) -> Iterator[str]:
        """Say what the fit found. `trust` is the weight that held-out decisions gave it."""
        own = self._worth("own")
        if len(self.policies) == 1:
            yield "One cost was fitted to the expert's decisions."
        elif own > max(_CLEAR, self._worth("cost", "bias")):
            yield "The experts differ more than their dynamics explain, and share little."
        elif own > _CLEAR:
            yield "The experts share part of a cost, and each also has ways of its own."
        elif trust < 0.5 or self._worth("cost") <= _CLEAR:
            yield "The experts act much alike everywhere, so their logs are mostly pooled."
        else:
            yield (
                "One cost that the experts share explains their decisions, given each one's "
                "dynamics."
            )
        if self._worth("order") > _CLEAR:
            yield "Neighbouring states are treated alike, which fills in between them."
        if self._worth("feature") > _CLEAR:
            yield "The features explain some of that cost."
        if self._fit.lapse_rate >= 0.01:
            yield f"About {self._fit.lapse_rate:.0%} of the decisions look random."

    def _worth(self, *names: str) -> float:
        """Return how much the log-loss grows without the basis groups of these roles or kinds."""
        fitter, fit, counts = self._fitter, self._fit, self._decisions.counts
        groups = self._design.groups
        chosen = np.array([each.role in names or each.kind in names for each in groups])
        without = fitter.at(fit, fit.weights * ~chosen[self._design.group])
        return fitter.log_loss(without, counts) - fitter.log_loss(fit, counts)


def _features(decisions: Decisions) -> sp.csr_array | None:
    """Return the user's features averaged over the environments, if all have the same names."""
    observations = decisions.observations
    features, dynamics = observations.features.values(), observations.dynamics[decisions.names[0]]
    if len({each.names for each in features}) != 1:
        return None
    first, *others = (each.on(dynamics) for each in features)
    return (sum(others, first) / len(features))[decisions.pairs]
