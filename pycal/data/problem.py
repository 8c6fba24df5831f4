"""A cross apprenticeship problem."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from pycal._utils.frozen import FrozenDict, Shared, assign
from pycal._utils.labels import Labels, checked_labels, positions
from pycal._utils.registry import describe
from pycal.data.display import problem_html
from pycal.data.guards import GUARDS, NO_GUARD, Guard
from pycal.data.objective import OBJECTIVES, Objective
from pycal.errors import InputError, count, number, unknown
from pycal.estimation import Estimates, Observations
from pycal.estimation.choice import ChosenEstimator, EstimatorChoice
from pycal.estimation.estimates import estimate
from pycal.estimation.observe import Specification, among, blaming, check_size, observe
from pycal.logs.state_encoding import Layout
from pycal.mdp.cost_class import COST_CLASSES, CostClass
from pycal.mdp.environment import Environment
from pycal.mdp.limits import Limits
from pycal.mdp.mdp import Evidence, Expert, Mdp, assemble


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Problem(Shared):
    """Several environments that share their states, their actions and a task.

    Making a problem checks all its data, and estimates the experts from any demonstrations. The
    problem is immutable, and keeps those estimates for as long as they fit: see `replace`.

    Args:
        environments: The environments, by name.
        discount: The discount factor γ, from 0 to 1. It may be 1 only if there is a horizon, or if
            every policy ends.
        epsilon: How far each policy's probabilities may be from the cross policy's. It can be
            left out until the problem is solved.
        objective: What the policies minimise: `"mismatch"`, `"cost"`, `"worst-cost"`,
            `"worst-regret"`, or an `Objective` of your own. The default is the mismatch if any
            environment has an expert, and otherwise the cost.
        horizon: The number of periods in which decisions are made. The states are then
            `(period, state)`, period by period. By default there is no last period.
        guard: What keeps the policies near the experts: `"well-logged"`, `"within-experts"` or
            `None`. Settings may follow the name, as in `"well-logged:steps=20"`. The default,
            `"auto"`, is `"well-logged"` if the objective uses costs and the dynamics or the costs
            were estimated from logs, and otherwise `None`.
        weights: The weight of each environment's mismatch or cost, by name. The default is 1.
        features: A matrix with row `s * A + a` for the pair and a column for each feature, or a
            mapping of such matrices by environment. A pandas table may be indexed by
            (state, action). The default is one feature for each pair.
        cost_class: `"box"`, `"simplex"`, `"ball"`, or a `CostClass` of your own.
        states: The labels of the states. The default is 0, 1, 2 and so on, or those in the logs.
        actions: The labels of the actions, with the same default.
        feature_names: The labels of the features, or a mapping of such labels by environment.
        estimator: How experts are estimated from demonstrations: `"shared-cost"`, `"frequencies"`,
            `"discounted-visits"`, `"logistic-regression"`, `"gradient-boosting"`, a scikit-learn
            classifier, or an `Estimator` object.
        layout: How a log's columns became these states. `from_logs` gives it.
        as_written: Whether to take the logs literally. Then `1` and `1.0` are two labels, `NA` is a
            label, and any number of steps may be impossible under the dynamics.
        estimates: Another problem's `estimates`. They are used if they were made from these very
            logs, dynamics, discount, features and estimator, and are ignored otherwise.

    Attributes:
        mdps: Each environment as arrays, with its checked dynamics, costs, expert and features.
        criterion: The `Objective` whose name is `objective`.

    Raises:
        InputError: If the data are inconsistent. The message names the environment and the cause.

    Examples:
        >>> import pycal
        >>> moves = [[[0.9, 0.1], [1, 0]], [[0, 1], [1, 0]]]
        >>> plant = pycal.Environment(moves, initial=[1, 0], policy=[[1, 0], [0, 1]])
        >>> pycal.Problem({"north": plant}, discount=0.9, actions=["run", "repair"])
        <Problem: 1 environments, 2 states, 2 actions, discount 0.9, epsilon None>
    """

    environments: Mapping[Hashable, Environment]
    discount: float
    epsilon: float | None
    objective: str
    criterion: Objective
    cost_class: str
    estimator: str
    states: Labels
    actions: Labels
    mdps: Mapping[Hashable, Mdp]
    layout: Layout | None
    as_written: bool
    observations: Observations
    _estimates: Estimates
    _notes: tuple[str, ...]
    _stated: Mapping[str, Any]

    def __init__(
        self,
        environments: Mapping[Any, Environment],
        discount: float,
        epsilon: float | None = None,
        *,
        objective: str | Objective | None = None,
        horizon: int | None = None,
        guard: str | Guard | None = "auto",
        weights: Mapping[Any, float] | None = None,
        features: ArrayLike | sp.sparray | pd.DataFrame | Mapping | None = None,
        cost_class: str | CostClass = "box",
        states: Iterable[Hashable] | None = None,
        actions: Iterable[Hashable] | None = None,
        feature_names: Iterable[Hashable] | Mapping | None = None,
        estimator: EstimatorChoice = "shared-cost",
        layout: Layout | None = None,
        as_written: bool = False,
        estimates: Estimates | None = None,
    ) -> None:
        environments = _checked_environments(environments)
        discount, epsilon = _checked_discount(discount), _checked_epsilon(epsilon)
        weights = _checked_weights(weights, tuple(environments))
        cost = COST_CLASSES.resolve(cost_class)
        if isinstance(features, Mapping) and set(features) != set(environments):
            raise InputError(
                f"features are given for {list(features)}, but the environments are "
                f"{list(environments)}",
                "features",
            )
        states = None if states is None else checked_labels("states", states)
        actions = None if actions is None else checked_labels("actions", actions)
        criterion = _chosen_objective(objective, environments)
        periods = None if horizon is None else count("horizon", horizon)
        # Experts are estimated without the period, so a horizon stands in for a discount of 1.
        for_horizon = periods is not None and discount == 1
        stationary = 1 - 1 / (periods + 1) if periods and for_horizon else discount
        logged = any(each.demonstrations for each in environments.values())
        stated = environments, stationary, states, actions, features, feature_names, layout
        predict = logged or "expert" in criterion.needs
        given = Specification(*stated, as_written, predict, for_horizon)
        chosen = ChosenEstimator.of(estimator)
        observed = _observed_as_before(given, chosen, estimates)
        if observed is None or estimates is None:
            if "expert" in criterion.needs and not logged:
                _refuse_missing_experts(criterion.name, environments)
            observed = observe(given)
            estimates = estimate(observed, chosen)
        elif not estimates.environments.keys() >= set(map(str, observed.predicted)):
            fresh = estimate(observed, chosen)  # It serves the new environments alone.
            joined = {**fresh.environments, **estimates.environments}
            estimates = replace(fresh, environments=joined)

        check_size(len(observed.states) * (periods or 1), len(observed.actions), len(environments))
        time = periods, discount
        mdps = {name: _mdp(name, given, observed, estimates, cost, *time) for name in environments}
        for name in environments if "cost" in criterion.needs else ():
            _refuse_missing_costs(criterion.name, mdps[name], environments[name].cost)
        notes = (*(layout.notes if layout else ()), *estimates.notes)
        if periods is not None and logged:
            notes = (*notes, "Each estimated expert is taken to act alike in every period.")
        assign(self, environments=environments, discount=discount, epsilon=epsilon, layout=layout)
        assign(self, cost_class=cost.name, estimator=chosen.text, as_written=as_written)
        assign(self, objective=criterion.name, criterion=criterion, actions=observed.actions)
        assign(self, mdps=_weighted(mdps, weights), observations=observed, _estimates=estimates)
        kept: dict[str, Any] = {"states": states, "actions": actions, "estimator": chosen}
        kept |= {"objective": objective and criterion, "horizon": periods, "guard": guard}
        assign(self, states=self.first.states, _stated=kept, _notes=notes)
        _ = self.limits  # A guard that does not fit is refused now.

    def __repr__(self) -> str:
        return (
            f"<Problem: {len(self.mdps)} environments, {len(self.states)} states, "
            f"{len(self.actions)} actions, discount {self.discount}, epsilon {self.epsilon}>"
        )

    def _repr_html_(self) -> str:
        return problem_html(self)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed and found in estimating from the logs, in plain words."""
        return self._notes if self._guard is None else (*self._notes, self._guard.note(self))

    @property
    def matches_experts(self) -> bool:
        """Whether the objective is the built-in mismatch."""
        return type(self.criterion) is OBJECTIVES.classes["mismatch"]

    @property
    def guard(self) -> str | None:
        """The name of the guard that is in force, with any settings, or `None`."""
        return None if self._guard is None else describe(self._guard)

    @cached_property
    def limits(self) -> Limits | None:
        """The limits that the guard sets on the policies' probabilities, or `None`."""
        return None if self._guard is None else self._guard.limits(self)

    @property
    def _guard(self) -> Guard | None:
        if (guard := self._stated["guard"]) == "auto":
            estimated = (self._estimates.environments[str(name)] for name in self.evidence)
            counted = any(each.dynamics or each.costs is not None for each in estimated)
            guard = "well-logged" if counted and "cost" in self.criterion.needs else None
        return None if guard in (None, NO_GUARD) else GUARDS.configured(guard)

    @property
    def first(self) -> Mdp:
        """The first environment. All have the same labels and the same available actions."""
        return next(iter(self.mdps.values()))

    @property
    def available(self) -> np.ndarray:
        """Whether each pair `[state, action]` can be chosen."""
        return self.first.available

    @property
    def weights(self) -> Mapping[Hashable, float]:
        """The weight of each environment's mismatch or cost in the objective."""
        return FrozenDict((name, mdp.weight) for name, mdp in self.mdps.items())

    @property
    def periods(self) -> int | None:
        """The `horizon` that was given, or `None`."""
        return self.first.periods

    @property
    def horizon(self) -> float:
        """The number of periods, or without them the most discounted steps of any policy."""
        return self.periods or max(mdp.horizon for mdp in self.mdps.values())

    @property
    def evidence(self) -> Mapping[Hashable, Evidence]:
        """How much data each expert rests on, for those that were estimated."""
        return FrozenDict((name, mdp.evidence) for name, mdp in self.mdps.items() if mdp.evidence)

    @property
    def estimates(self) -> Estimates:
        """What was estimated from the logs, with a fingerprint of all that it depends on."""
        names = map(str, self.evidence)
        return replace(
            self._estimates,
            environments={name: self._estimates.environments[name] for name in names},
            fingerprint=self.observations.fingerprint(),
        )

    @property
    def shared_cost(self) -> pd.DataFrame | None:
        """The cost that the estimator fitted, as a table of states × actions, if it fits one.

        Higher is worse. It is known only up to a constant and a potential function, so compare
        policies and not costs.
        """
        cost = self._estimates.shared_cost
        return None if cost is None else self.first.table(self.first.in_every_period(cost))

    def only(self, name: Hashable, *others: Hashable) -> "Problem":
        """Take one environment, or several, out of the problem.

        Args:
            name: The environment's label.
            *others: The labels of any further environments.

        Returns:
            A problem of those environments alone. Their experts stay as they were estimated among
            all, and the objective stays the same.

        Raises:
            InputError: If there is no such environment.
        """
        for each in (names := (name, *others)):
            if not isinstance(each, Hashable) or each not in self.mdps:
                raise unknown("environment", each, self.mdps)
        environments, stated = {each: self.environments[each] for each in names}, self._stated
        if _chosen_objective(stated["objective"], environments).name != self.objective:
            stated = {**stated, "objective": self.criterion}
        return self._with(
            environments=FrozenDict(environments),
            mdps=FrozenDict({each: self.mdps[each] for each in names}),
            observations=self.observations.only(*names),
            _stated=stated,
        )

    def _with(self, **fields: Any) -> "Problem":
        """Return a copy with other values in some fields, whose limits are then found afresh."""
        changed = copy.copy(self)
        vars(changed).pop("limits", None)
        assign(changed, **fields)
        return changed

    def replace(self, **changes: Any) -> "Problem":
        """Make a problem in which some of the constructor's arguments are changed.

        The experts are estimated again only if the logs, their dynamics, the discount, the
        features or the estimator change.

        Args:
            **changes: Any arguments of `Problem`. A new environment gets the first one's features.

        Returns:
            The new problem. This one stays as it is.

        Raises:
            InputError: If the new problem's data are inconsistent.

        Examples:
            >>> import pycal
            >>> pycal.instances.replacement().replace(epsilon=0.1, cost_class="ball").epsilon
            0.1
        """
        if set(changes) <= {"epsilon", "weights"}:  # nothing needs to be checked again
            changed = copy.copy(self)
            if "weights" in changes:
                weights = _checked_weights(changes["weights"], tuple(self.mdps))
                changed = self._with(mdps=_weighted(self.mdps, weights))
            assign(changed, epsilon=_checked_epsilon(changes.get("epsilon", self.epsilon)))
            return changed
        arguments = ("environments", "discount", "epsilon", "layout", "as_written")
        kept: dict[str, Any] = {name: getattr(self, name) for name in arguments}
        names = changes.get("environments", self.environments)
        if staying := [n for n in self.mdps if n in names or n in self.observations.steps]:
            kept["estimates"] = self.only(*staying).estimates  # Those without logs affect no other.
        kept["cost_class"] = self.first.cost
        kept["weights"] = {name: each for name, each in self.weights.items() if name in names}
        if changes.get("estimator") == self.estimator:  # Its name need not be registered.
            del changes["estimator"]
        own = self.observations.features
        if own and "features" not in changes:
            features = {name: own.get(name, next(iter(own.values()))) for name in names}
            # Other logs may show other states, so without dynamics the features go by label.
            by_label = not self.observations.dynamics
            kept["features"] = {
                n: each if by_label else each.matrix for n, each in features.items()
            }
            kept["feature_names"] = {name: each.names for name, each in features.items()}
        changed = Problem(**kept | dict(self._stated) | changes)
        before, after = self.observations, changed.observations
        new = {*after.states, *after.actions} - {*before.states, *before.actions}
        if new and own and "features" not in changes and by_label:
            raise InputError(f"{min(new, key=str)!r} has no features yet; give them as features=")
        return changed


def require_problem(caller: str, given: Any) -> None:
    """Refuse anything but a problem, such as a model, and name the function that needs one."""
    if not isinstance(given, Problem):
        raise InputError(f"{caller} needs a pycal.Problem; got {type(given).__name__}")


def _observed_as_before(
    given: Specification, chosen: ChosenEstimator, estimates: Estimates | None
) -> Observations | None:
    """Return the observations, if these estimates were made from the very same ones.

    Further environments without logs make no difference, as long as there are logs to predict them.
    """
    if estimates is None or not estimates.environments:
        return None
    known = chosen.estimator is not None
    if not (chosen.digest == estimates.settings if known else chosen.text == estimates.estimator):
        return None
    with suppress(InputError):  # observing afresh names the cause, if there still is one
        if (earlier := next(iter(estimates.environments.values())).dynamics) is not None:
            # The estimates of `only` also cover the states that other environments' logs showed.
            given = among(given, earlier.states, earlier.actions)
        observed = observe(given._replace(predict=True))  # `only` may have left out all logs.
        earlier_ones = (n for n in observed.predicted if str(n) in estimates.environments)
        covered = observed.only(*observed.steps, *earlier_ones) if observed.steps else observed
        return observed if covered.fingerprint() == estimates.fingerprint else None
    return None


def _mdp(
    name: Hashable,
    given: Specification,
    seen: Observations,
    estimates: Estimates,
    cost_class: CostClass,
    periods: int | None,
    discount: float,
) -> Mdp:
    """Join an environment's given data with what was estimated for it."""
    stated, found = given.environments[name], estimates.environments.get(str(name))
    dynamics = (found and found.dynamics) or seen.dynamics[name]
    dynamics = replace(dynamics, states=seen.states, actions=seen.actions) if found else dynamics
    if periods is not None:
        dynamics = dynamics.over_periods(periods, discount)
    expert, costs = (None, None) if found is None else (found.expert, found.costs)
    with blaming(name):
        if expert is None and not stated.predicted:
            expert = stated.given_expert(dynamics)
        elif expert is not None and periods is not None:
            policy = dynamics.in_every_period(expert.policy)
            measure = dynamics.occupation(policy)
            expert = Expert(measure, dynamics.end_occupation(measure), policy, expert.evidence)
        if (costs := costs if stated.cost is None else stated.cost) is not None:
            costs = dynamics.read_table(costs, "cost")
    logs = seen.steps[name].logs if name in seen.steps else None
    return assemble(name, dynamics, costs, expert, seen.features.get(name), cost_class, logs)


def _chosen_objective(choice: Any, environments: Mapping[Hashable, Environment]) -> Objective:
    if choice is None:
        priced = any(each.cost is not None for each in environments.values())
        no_expert = all(each.predicted for each in environments.values())
        choice = "cost" if priced and no_expert else "mismatch"
    if not isinstance(criterion := OBJECTIVES.resolve(choice), Objective):
        raise InputError(f"objective must be a name or a pycal.data.Objective; got {choice!r}")
    return criterion


def _refuse_missing_experts(objective: str, environments: Mapping[Hashable, Environment]) -> None:
    """Refuse an environment that has only costs, where there are no logs to predict its expert."""
    for name, environment in environments.items():
        if environment.predicted and environment.cost is not None:
            raise InputError(
                f"environment {name!r} has no expert, which the objective {objective} needs. "
                'To minimise the costs, give objective="cost"'
            )


def _refuse_missing_costs(objective: str, mdp: Mdp, given: Any) -> None:
    """Refuse an environment without costs, and a table that would leave a pair free."""
    if mdp.costs is None:
        cause = f"environment {mdp.name!r} has no cost, which the objective {objective} needs"
        raise InputError(cause, "cost")
    if isinstance(given, pd.DataFrame):
        missing = mdp.available & (mdp.read_table(given.notna(), "cost") == 0)
        with blaming(mdp.name):
            mdp.refuse_pairs(missing, mdp.costs, "the table of costs leaves it out", "cost")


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
