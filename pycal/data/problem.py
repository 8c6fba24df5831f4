"""A cross apprenticeship problem."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.frozen import FrozenDict, Shared, assign
from pycal._utils.labels import Labels, checked_labels, positions
from pycal.errors import InputError, number, unknown
from pycal.estimation import assemble, observe
from pycal.estimation.empirical import ESTIMATORS
from pycal.logs.state_encoding import Layout
from pycal.mdp.cost_class import COST_CLASSES
from pycal.mdp.environment import Environment
from pycal.mdp.mdp import Evidence, Mdp

_ARGUMENTS = ("environments", "discount", "epsilon", "estimator", "layout", "as_written")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Problem(Shared):
    """Several environments that share states, actions and a task.

    Args:
        environments: By name.
        discount: γ, from 0 to 1. It may be 1 only if every policy ends.
        epsilon: How far each policy's probabilities may be from the cross policy's. It can be
            left out until the problem is solved.
        weights: What each environment's mismatch counts for, by name; 1 where none is given.
        features: A matrix with row `s * A + a` and one column a feature, or a mapping of these by
            environment. A pandas table may be indexed by (state, action). The default is one
            feature for each pair.
        cost_class: `"box"`, `"simplex"` or `"ball"`.
        states: Labels; 0, 1, 2, … by default.
        actions: Labels; 0, 1, 2, … by default.
        feature_names: Labels of the features' columns, or a mapping of these by environment.
        estimator: How demonstrations become a measure: `"shared-cost"`, `"frequencies"` or
            `"discounted-visits"`.
        layout: How a log's columns became these states. `from_logs` gives it.
        as_written: Whether to take logs literally: `1` and `1.0` as two labels, `NA` as one, and
            any number of steps that the dynamics make impossible.

    Attributes:
        mdps: Each environment with its checked dynamics, expert's measure and features.
        notes: What to know about how the logs were read, in plain words.
        shared_cost: What that estimator fitted, as a table of states × actions; higher is worse.
            It is known only up to a constant and a potential, so compare policies, not costs.
    """

    environments: Mapping[Hashable, Environment]
    discount: float
    epsilon: float | None
    cost_class: str
    estimator: str
    states: Labels
    actions: Labels
    mdps: Mapping[Hashable, Mdp]
    layout: Layout | None
    as_written: bool
    notes: tuple[str, ...]
    shared_cost: pd.DataFrame | None
    _stated: Mapping[str, Labels | None]

    def __init__(
        self,
        environments: Mapping[Any, Environment],
        discount: float,
        epsilon: float | None = None,
        *,
        weights: Mapping[Any, float] | None = None,
        features: Any = None,
        cost_class: str = "box",
        states: Iterable[Hashable] | None = None,
        actions: Iterable[Hashable] | None = None,
        feature_names: Any = None,
        estimator: str = "shared-cost",
        layout: Layout | None = None,
        as_written: bool = False,
    ) -> None:
        environments = _checked_environments(environments)
        discount, epsilon = _checked_discount(discount), _checked_epsilon(epsilon)
        weights = _checked_weights(weights, tuple(environments))
        cost = COST_CLASSES.resolve(cost_class)
        if estimator not in ESTIMATORS:
            raise unknown("estimator", estimator, ESTIMATORS)
        if isinstance(features, Mapping) and set(features) != set(environments):
            raise InputError(
                f"features are given for {list(features)}, but the environments are "
                f"{list(environments)}",
                "features",
            )
        labels = {"states": states, "actions": actions}
        stated = {k: None if v is None else checked_labels(k, v) for k, v in labels.items()}
        reading = observe.Reading(stated["states"], stated["actions"], discount, layout, as_written)
        given = next(iter(environments.values())).transitions is not None
        derived = observe.given_dynamics if given else observe.estimated_dynamics
        observed, notes = derived(environments, reading)
        own = assemble.derive_features(observed, features, feature_names)
        experts = assemble.derive_experts(environments, observed, estimator, layout, own)
        mdps = {
            name: assemble.assemble(name, observed[name], expert, own, cost)
            for name, expert in experts.by_name.items()
        }
        first = next(iter(mdps.values()))
        assign(self, environments=environments, discount=discount, epsilon=epsilon)
        assign(self, cost_class=cost.name, estimator=estimator, notes=(*experts.notes, *notes))
        fitted = experts.shared_cost
        assign(self, shared_cost=None if fitted is None else first.table(fitted))
        assign(self, layout=layout, as_written=as_written, _stated=stated)
        assign(self, states=first.states, actions=first.actions, mdps=_weighted(mdps, weights))

    def __repr__(self) -> str:
        return (
            f"<Problem: {len(self.mdps)} environments, {len(self.states)} states, "
            f"{len(self.actions)} actions, discount {self.discount}, epsilon {self.epsilon}>"
        )

    @property
    def first(self) -> Mdp:
        """The first environment. Labels and available actions are the same in all."""
        return next(iter(self.mdps.values()))

    @property
    def available(self) -> np.ndarray:
        """Whether the pair `[state, action]` can be chosen."""
        return self.first.available

    @property
    def weights(self) -> Mapping[Hashable, float]:
        """What each environment's mismatch counts for."""
        return FrozenDict((name, mdp.weight) for name, mdp in self.mdps.items())

    @property
    def horizon(self) -> float:
        """No policy has more discounted steps than this, in any environment."""
        return max(mdp.horizon for mdp in self.mdps.values())

    @property
    def evidence(self) -> Mapping[Hashable, Evidence]:
        """What each expert that was estimated from demonstrations rests on."""
        return FrozenDict((name, mdp.evidence) for name, mdp in self.mdps.items() if mdp.evidence)

    def only(self, name: Hashable) -> "Problem":
        """One environment alone, with its expert as estimated among all."""
        if name not in self.mdps:
            raise unknown("environment", name, self.mdps)
        part = copy.copy(self)
        assign(part, environments=FrozenDict({name: self.environments[name]}))
        assign(part, mdps=FrozenDict({name: self.mdps[name]}))
        return part

    def replace(self, **changes: Any) -> "Problem":
        """A problem with some of the constructor's arguments changed."""
        if set(changes) <= {"epsilon", "weights"}:  # nothing need be derived again
            changed = copy.copy(self)
            assign(changed, epsilon=_checked_epsilon(changes.get("epsilon", self.epsilon)))
            if "weights" in changes:
                weights = _checked_weights(changes["weights"], tuple(self.mdps))
                assign(changed, mdps=_weighted(self.mdps, weights))
            return changed
        names = changes.get("environments", self.environments)
        kept: dict[str, Any] = {name: getattr(self, name) for name in _ARGUMENTS}
        kept |= self._stated
        kept["cost_class"] = self.first.cost
        kept["weights"] = {name: each for name, each in self.weights.items() if name in names}
        if self.first.feature_names is not None and "features" not in changes:
            # A new environment takes the features of the first. Other logs may show other states,
            # so there the features go by label.
            mdps = {name: self.mdps.get(name, self.first) for name in names}
            by_label = next(iter(self.environments.values())).transitions is None
            kept["features"] = {name: m if by_label else m.features for name, m in mdps.items()}
            kept["feature_names"] = {name: mdp.feature_names for name, mdp in mdps.items()}
        return Problem(**kept | changes)


def _checked_discount(discount: Any) -> float:
    if (value := number("discount", discount)) > 1:
        raise InputError(f"discount must be at most 1; got {discount!r}")
    return value


def _checked_weights(given: Any, names: Labels) -> dict[Hashable, float]:
    if given is not None and not isinstance(given, Mapping | pd.Series):
        raise InputError(
            f"weights must be by environment, as in {{{names[0]!r}: 3}}; got {given!r}"
        )
    weights, stated = dict.fromkeys(names, 1.0), dict({} if given is None else given)
    for (name, weight), place in zip(stated.items(), positions(names, stated), strict=True):
        if place < 0:
            raise unknown("environment in weights", name, names)
        if not number(f"the weight of {name!r}", weight):
            raise InputError(f"the weight of {name!r} must be above 0; leave that environment out")
        weights[names[place]] = float(weight)
    return weights


def _weighted(mdps: Mapping[Hashable, Mdp], weights: Mapping[Hashable, float]) -> FrozenDict:
    copies = {name: copy.copy(mdp) for name, mdp in mdps.items()}  # with what they have cached
    for name, mdp in copies.items():
        assign(mdp, weight=weights[name])
    return FrozenDict(copies)


def _checked_epsilon(epsilon: Any) -> float | None:
    return None if epsilon is None else number("epsilon", epsilon)


def _checked_environments(given: Any) -> Mapping[Hashable, Environment]:
    filled = isinstance(given, Mapping) and len(given) > 0
    if not filled or not all(isinstance(each, Environment) for each in given.values()):
        raise InputError("environments must map at least one name to a pycal.Environment")
    if len({each.transitions is None for each in given.values()}) > 1:
        raise InputError("give transitions for every environment, or for none")
    return FrozenDict(zip(checked_labels("environments", given), given.values(), strict=True))
