"""The default estimator: several models, each believed as far as held-out decisions bear it out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import get_cached_controller

from pycal._utils.progress import counting, stage
from pycal.estimation.base import ESTIMATORS, Fit
from pycal.estimation.decisions import Decisions
from pycal.estimation.observations import Observations
from pycal.estimation.shared_cost.planning import PlanningModel
from pycal.estimation.shared_cost.shrinkage import (
    Blend,
    Cells,
    best_blend,
    stacking_weights,
    with_exceptions,
)
from pycal.estimation.supervised import Logit, Trees
from pycal.estimation.time_limit import out_of_time
from pycal.mdp.dynamics import shares

# Planning in estimated dynamics helps on small, well-logged problems. On larger ones it gained
# nothing, and took most of the time. The first limit is on environments × states × actions.
_MOST_PAIRS_TO_PLAN, _MOST_STATES_TO_PLAN = 2000, 200
_ENVIRONMENT_FOLDS = 4
_UNTESTED = Blend(trust=0.5)  # This serves a new environment where none can be held out.
_POOLED, _PLANNING = "a logistic regression for all environments", "planning for a shared cost"
_TREES = "boosted trees"


class Member(NamedTuple):
    """One model's policies `[environment, state, action]`, from all counts and fold by fold."""

    policies: np.ndarray
    by_fold: np.ndarray


@ESTIMATORS.register
@dataclass(frozen=True)
class SharedCost:
    """The default estimator, which fits all environments' logs together.

    Where the dynamics are given, it is maximum-causal-entropy inverse reinforcement learning with
    empirical Bayes: the experts plan for one cost, and their dynamics explain why they differ.
    Where the dynamics are estimated from the logs, it is a stacked ensemble of two logistic
    regressions and boosted trees, which that model joins if the problem is small or has features.
    The outcome is then shrunk toward the plain counts.
    """

    name = "shared-cost"

    @stage("estimating the experts", show=True)
    def fit(self, observations: Observations) -> Fit:
        decisions = Decisions(observations)
        counts, folds = decisions.counts, decisions.folds
        members: dict[str, Member] = {}
        planning = None
        # Threads are no faster here, and change the rounding.
        with get_cached_controller().limit(limits=1, user_api="blas"):
            if observations.estimated_dynamics:
                members = _classifiers(decisions)
            small = counts.size <= _MOST_PAIRS_TO_PLAN and counts.shape[1] <= _MOST_STATES_TO_PLAN
            if not members or ((small or observations.features) and not out_of_time()):
                planning = PlanningModel(decisions)
                by_fold = np.array([*map(planning.without, counting("check", folds))])
                members[_PLANNING] = Member(planning.policies, by_fold)
        cut_short = out_of_time()

        stacked, weights = _stacked([*members.values()], folds)
        blend = best_blend(counts, folds, stacked.by_fold)
        fitted = stacked.policies
        for column in decisions.columns if len(decisions.columns) > 1 else ():
            fitted = with_exceptions(fitted, counts, column.codes)
        policies = decisions.by_name(blend.policies(Cells.of(counts, fitted)))

        found = [*planning.findings(blend.trust)] if planning and weights[-1] >= 0.5 else []
        if len(members) > 1:
            found.append(_on_weights(dict(zip(members, weights, strict=True))))
        notes = [" ".join([*found, *_on_counts(blend, counts)])]
        if planning and observations.predicted:
            predicted, note = _predicted(planning, counts)
            policies |= decisions.by_name(predicted, observations.predicted)
            notes.append(note)
        if cut_short:
            notes.append(
                "The time limit cut the fit short, so the experts are the best fit so far."
            )

        pooled = _pooled_policy(members, folds) if _POOLED in members else None
        # An expert who plans for the cost −log π has the policy π, whatever the dynamics.
        cost = planning.cost if planning else -np.log(members[_POOLED].policies[0].clip(1e-300))
        pooled_policy = None if pooled is None else decisions.restored(pooled)
        boosted = decisions.by_name(members[_TREES].policies) if _TREES in members else {}
        tables = decisions.restored(cost), pooled_policy
        return Fit(policies, [*filter(None, notes)], *tables, boosted=boosted)


def _classifiers(decisions: Decisions) -> dict[str, Member]:
    """Fit the classifiers, the quickest first, for as long as the time limit allows."""
    counts, folds = decisions.counts, decisions.folds

    def logit(own_scale: float) -> Member:
        model = Logit(decisions, own_scale)
        return Member(model.fit(counts), np.array([model.fit(counts - held) for held in folds]))

    def trees() -> Member:
        by_fold = np.array(Trees(decisions).by_fold())
        return Member(by_fold.mean(axis=0), by_fold)

    fits: dict[str, Callable[[], Member]] = {
        _POOLED: lambda: logit(0),
        "a logistic regression with each environment's own terms": lambda: logit(1),
        _TREES: trees,
    }
    members: dict[str, Member] = {}
    for name in counting("classifier", fits):
        if not (members and out_of_time()):
            members[name] = fits[name]()
    return members


def _stacked(members: list[Member], folds: np.ndarray) -> tuple[Member, np.ndarray]:
    """Return the mixture of the members that best predicts the folds, and its weights."""
    weights = stacking_weights([each.by_fold for each in members], folds)
    parts = zip(*members, strict=True)
    return Member(*(np.tensordot(weights, np.array(part), 1) for part in parts)), weights


def _pooled_policy(members: dict[str, Member], folds: np.ndarray) -> np.ndarray:
    """Stack the members again, each averaged over the environments, into one policy for all."""
    sizes = shares(np.sqrt(folds.sum(axis=(0, 2, 3))), 0.0)
    averaged = [
        Member(*(np.einsum("e,...esa->...sa", sizes, part) for part in member))
        for member in members.values()
    ]
    return _stacked(averaged, folds.sum(axis=1))[0].policies


def _predicted(planning: PlanningModel, counts: np.ndarray) -> tuple[np.ndarray, str]:
    """Predict the experts that have no logs, mixing planning with pooling, and say how."""
    blend, reason = _UNTESTED, "which nothing can test"
    if len(counts) > 1:
        fold = np.arange(len(counts))[:, None, None] % _ENVIRONMENT_FOLDS
        held_out = np.array([counts * (fold == each) for each in np.unique(fold)])
        blend = best_blend(counts, held_out, np.array([*map(planning.without, held_out)]))
        reason = "as held-out environments advise"
    planned = planning.predicted()
    cells = Cells.of(np.concatenate([counts, 0 * planned]), np.vstack([planning.policies, planned]))
    return blend.policies(cells)[len(counts) :], (
        f"A predicted expert is {blend.trust:.0%} planning for that cost in its own dynamics, and "
        f"{1 - blend.trust:.0%} the pooled logs, {reason}."
    )


def _on_weights(weights: dict[str, float]) -> str:
    listed = ", ".join(f"{weight:.0%} {name}" for name, weight in weights.items())
    return f"The experts are a blend of models, weighted on held-out decisions: {listed}."


def _on_counts(blend: Blend, counts: np.ndarray) -> Iterator[str]:
    if blend.own_after < 1:
        yield "Where a state was logged, the logged frequencies are kept nearly as they are."
    elif blend.own_after < counts.sum(axis=2).max():
        yield f"After {blend.own_after:.0f} visits, a state's own frequencies outweigh the fit."
