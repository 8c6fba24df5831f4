"""Each expert's policy: the fit, as far as held-out decisions bear it out."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from pycal._utils.progress import progress_bar
from pycal.estimation import base
from pycal.estimation.base import ESTIMATORS
from pycal.estimation.observations import Observations, Steps
from pycal.estimation.shared_cost.design import Design, Part, parts_for
from pycal.estimation.shared_cost.fitting import (
    FIRST_ROUNDS,
    LATER_ROUNDS,
    REFIT_ROUNDS,
    Fit,
    Fitter,
)
from pycal.estimation.shared_cost.shrinkage import Blend, Fold, best_blend
from pycal.estimation.shared_cost.soft_bellman import Planner
from pycal.logs.state_encoding import Layout
from pycal.mdp.dynamics import Dynamics, shares

_ENVIRONMENT_FOLDS = 4
_NEGLIGIBLE = 1e-5  # a smaller probability becomes 0, unless the action was logged there
_CLEAR = 5  # a difference in log-loss that is worth telling of
_UNTESTED = Blend(trust=0.5)  # for a new environment, where there is none to hold out


class Estimate(NamedTuple):
    """What the estimator found. Policies are `[environment, state, action]`.

    Attributes:
        policies: Of the environments that have logs.
        predicted: Of those that have none.
        cost: The shared cost and the habit together, `[state, action]`.
        notes: What was found, in plain words.
    """

    policies: np.ndarray
    predicted: np.ndarray
    cost: np.ndarray
    notes: list[str]


def estimate(
    logged: Sequence[Dynamics], folds: np.ndarray, unlogged: Sequence[Dynamics], parts: list[Part]
) -> Estimate:
    """From the logs' counts, dealt into `folds` as `[fold, environment, state, action]`."""
    counts, design = folds.sum(axis=0), Design(parts, len(logged))
    places = np.arange(len(logged))[:, None, None] % _ENVIRONMENT_FOLDS
    apart = [counts * (places == each) for each in np.unique(places) if unlogged and logged[1:]]
    rounds = 2 * FIRST_ROUNDS + LATER_ROUNDS + REFIT_ROUNDS * (1 + len(folds) + len(apart))
    with (
        threadpool_limits(1, "blas"),  # threads are no faster here, and would change the rounding
        progress_bar(True, "estimating the experts", total=rounds) as bar,
    ):
        fitter = Fitter(design, Planner(logged), bar.update)
        fit = fitter.fit(counts)

        def tested(held_out: Sequence[np.ndarray]) -> Blend:
            fits = (fitter.chances(fitter.refit(fit, counts - held)) for held in held_out)
            return best_blend([Fold(counts - h, f, h) for h, f in zip(held_out, fits, strict=True)])

        home, new = tested(list(folds)), tested(apart) if apart else _UNTESTED

    fitted, (cost, habit, _) = fitter.chances(fit), design.split(fit.weights)
    cost, habit = design.cost @ cost, design.habit @ habit
    predicted = fitted[:0]
    if unlogged:
        planner = Planner(unlogged)
        plan = planner.plan(np.tile(cost, len(unlogged)))
        aimed, _ = planner.softmax(plan.action_values - habit.reshape(counts.shape[1:]))
        every = np.concatenate([fitted, fitter.chances(fit._replace(aimed=aimed))])
        predicted = new.policies(np.concatenate([counts, 0 * aimed]), every)[len(logged) :]
    return Estimate(
        _restrained(home.policies(counts, fitted), counts),
        _restrained(predicted, 0 * predicted),
        (cost + habit).reshape(counts.shape[1:]),
        [" ".join(_findings(fitter, fit, counts, home)), *(_on_trust(new) if unlogged else ())],
    )


def _restrained(policies: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Where a state was logged n times, the actions never taken there get at most 3/n together."""
    taken, visits = counts > 0, counts.sum(axis=2, keepdims=True)
    policies = shares(np.where(taken | (policies >= _NEGLIGIBLE), policies, 0), 0.0)
    invented = (policies * ~taken).sum(axis=2, keepdims=True)
    allowed = np.minimum(invented, 3 / np.maximum(visits, 1))
    return shares(policies * ~taken, 0.0) * allowed + shares(policies * taken, 0.0) * (1 - allowed)


def _findings(fitter: Fitter, fit: Fit, counts: np.ndarray, home: Blend) -> Iterator[str]:
    def worth(*names: str) -> float:
        """How much larger the logs' log-loss is without the parts of these roles or kinds."""
        chosen = np.array([p.role in names or p.kind in names for p in fitter.design.parts])
        without = fitter.at(fit, fit.weights * ~chosen[fitter.design.part])
        return fitter.log_loss(without, counts) - fitter.log_loss(fit, counts)

    own = worth("own")
    if len(counts) == 1:
        yield "One cost was fitted to the expert's decisions."
    elif own > max(_CLEAR, worth("cost", "habit")):
        yield "The experts differ more than their dynamics explain, and share little."
    elif own > _CLEAR:
        yield "The experts share part of a cost, and each also has ways of its own."
    elif home.trust < 0.5 or worth("cost") <= _CLEAR:
        yield "The experts act much alike everywhere, so their logs are mostly pooled."
    else:
        yield "One cost that the experts share explains their decisions, given each one's dynamics."
    if worth("order") > _CLEAR:
        yield "Neighbouring states are treated alike, which fills in between them."
    if worth("feature") > _CLEAR:
        yield "The features explain some of that cost."
    if fit.slips >= 0.01:
        yield f"About {fit.slips:.0%} of the decisions look random."
    if home.own_after < 1:
        yield "Where a state was logged, the logged frequencies are kept nearly as they are."
    elif home.own_after < counts.sum(axis=2).max():
        yield f"After {home.own_after:.0f} visits, a state's own frequencies outweigh the fit."


def _on_trust(new: Blend) -> list[str]:
    reason = "as held-out environments advise" if new is not _UNTESTED else "which nothing can test"
    return [
        f"A predicted expert is {new.trust:.0%} planning for that cost in its own dynamics, and "
        f"{1 - new.trust:.0%} the pooled logs, {reason}."
    ]


_FOLDS = 3


@ESTIMATORS.register
@dataclass(frozen=True)
class SharedCost:
    """Maximum-causal-entropy inverse reinforcement learning, with empirical Bayes."""

    name = "shared-cost"

    def fit(self, observations: Observations) -> base.Fit:
        names = *observations.steps, *observations.predicted
        dynamics = {name: observations.dynamics[name] for name in names}
        own = list(observations.features.values())
        features = None
        if len({each.names for each in own}) == 1:
            features = sum(
                (each.on(dynamics[names[0]]) for each in own[1:]), own[0].on(dynamics[names[0]])
            ) / len(own)
        policies, cost, notes = _fit(dynamics, observations.steps, observations.layout, features)
        return base.Fit(policies, notes, cost)


def _fit(
    dynamics: Mapping[Hashable, Dynamics],
    logs: Mapping[Hashable, Steps],
    layout: Layout | None,
    features: sp.csr_array | None,
) -> tuple[dict[Hashable, np.ndarray], np.ndarray, list[str]]:
    """A policy for each environment, whether it has logs or not; the shared cost; and notes."""
    first = next(iter(dynamics.values()))
    states, actions = _by_text(first.states), _by_text(first.actions)
    pairs = np.add.outer(states * len(actions), actions).ravel()

    def in_order(given: Dynamics) -> Dynamics:
        return replace(
            given,
            states=tuple(given.states[s] for s in states),
            actions=tuple(given.actions[a] for a in actions),
            transitions=given.transitions[pairs][:, states],
            endings=given.endings._replace(probability=given.endings.probability[pairs]),
            initial=given.initial[states],
        )

    logged, unlogged = sorted(logs, key=str), [name for name in dynamics if name not in logs]
    folds = np.stack([_dealt(logs[name], first.shape)[:, pairs] for name in logged], axis=1)
    found = estimate(
        [in_order(dynamics[name]) for name in logged],
        folds.reshape(*folds.shape[:2], *first.shape),
        [in_order(dynamics[name]) for name in unlogged],
        parts_for(in_order(first), layout, None if features is None else features[pairs]),
    )
    back = np.ix_(states.argsort(), actions.argsort())
    policies = zip([*logged, *unlogged], [*found.policies, *found.predicted], strict=True)
    return {name: policy[back] for name, policy in policies}, found.cost[back], found.notes


def _by_text(labels: Sequence[Hashable]) -> np.ndarray:
    return np.argsort([str(label) for label in labels])


def _dealt(steps: Steps, shape: tuple[int, int]) -> np.ndarray:
    """Counts `[fold, pair]`, by whole episodes if there are enough, and else by single steps.

    Episodes of one name stay together, so a bootstrap's copies never test each other.
    """
    episode, first = steps.logs.episode, steps.logs.first
    names = [str(label) for label in episode.labels[episode.codes[first]]]
    distinct, rank = np.unique(names, return_inverse=True)
    fold = rank[first.cumsum() - 1]
    if len(distinct) < _FOLDS:
        time = np.arange(len(fold)) - np.flatnonzero(first)[first.cumsum() - 1]
        fold = fold + np.random.default_rng(0).integers(_FOLDS, size=time.max() + 1)[time]
    return np.array([steps.counts(shape, fold % _FOLDS == k).ravel() for k in range(_FOLDS)])
