"""From checked dynamics and logs to each environment's expert and features."""

from collections.abc import Hashable, Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pycal._utils.frozen import frozen_array
from pycal._utils.labels import Labels
from pycal.errors import InputError
from pycal.estimation import empirical
from pycal.estimation.empirical import Expert
from pycal.estimation.observe import Environments, Observed, blaming
from pycal.estimation.shared_cost.estimate import shared_cost_experts
from pycal.logs.state_encoding import Layout
from pycal.mdp.cost_class import CostClass
from pycal.mdp.dynamics import Dynamics, checked_policy, shares
from pycal.mdp.mdp import Mdp, checked_features, default_features

Features = dict[Hashable, tuple[sp.csr_array, Labels]]


class Experts(NamedTuple):
    """Each environment's expert, the cost that `shared-cost` fitted, and what it says of that."""

    by_name: dict[Hashable, Expert]
    shared_cost: np.ndarray | None
    notes: list[str]


def derive_features(observed: Mapping[Hashable, Observed], features: Any, names: Any) -> Features:
    """The user's features with their labels, for each environment that has any."""
    found = {}
    for name, (dynamics, _, evidence) in observed.items():
        own, labels = (x.get(name) if isinstance(x, Mapping) else x for x in (features, names))
        if own is not None:
            with blaming(name):
                estimated = evidence.get("estimated_dynamics", False)
                found[name] = checked_features(dynamics, own, labels, estimated)
    return found


def derive_experts(
    environments: Environments,
    observed: Mapping[Hashable, Observed],
    estimator: str,
    layout: Layout | None,
    features: Features,
) -> Experts:
    """Each expert's measure, from whichever form its environment holds."""
    logs = {name: each.steps for name, each in observed.items() if each.steps is not None}
    predicted = [name for name, each in environments.items() if each.predicted]
    if predicted and (not logs or estimator != "shared-cost"):
        raise InputError(
            f"environment {predicted[0]!r} has no expert, policy or demonstrations. Predicting "
            "its expert needs the estimator shared-cost, and demonstrations in another environment"
        )
    policies: dict[Hashable, np.ndarray] = {}
    cost, notes = None, list[str]()
    if logs and estimator == "shared-cost":
        dynamics = {name: observed[name].dynamics for name in (*logs, *predicted)}
        policies, cost, notes = shared_cost_experts(dynamics, logs, layout, _common(features))
    pooled: Any = sum(steps.counts(observed[name].dynamics) for name, steps in logs.items())
    found = {}
    for name, (own, steps, evidence) in observed.items():
        with blaming(name):
            if name in logs or name in predicted:
                expert = empirical.estimated_expert(
                    own, steps, pooled, policies.get(name), estimator
                )
                assert expert.evidence is not None
                found[name] = expert._replace(evidence=replace(expert.evidence, **evidence))
            elif environments[name].policy is not None:
                measure = own.occupation(checked_policy(own, environments[name].policy))
                found[name] = Expert(measure, own.end_occupation(measure))
            else:
                found[name] = empirical.given_expert(own, environments[name].expert)
    return Experts(found, cost, notes)


def _common(features: Features) -> sp.csr_array | None:
    """The mean of the environments' features, if they have the same labels."""
    if len({labels for _, labels in features.values()}) != 1:
        return None
    first, *others = (matrix for matrix, _ in features.values())
    return sp.csr_array(sum(others, first) / len(features))


def assemble(
    name: Hashable, observed: Observed, expert: Expert, features: Features, cost: CostClass
) -> Mdp:
    """Join the parts of one environment."""
    dynamics, steps, _ = observed
    if name in features:
        matrix, names = features[name]
        target = frozen_array(matrix.T @ expert.occupation.ravel())
    else:
        (matrix, target), names = default_features(dynamics, expert.occupation, expert.end), None
    policy = shares(expert.occupation, 0.0) if expert.policy is None else expert.policy
    return Mdp(
        **{field.name: getattr(dynamics, field.name) for field in fields(Dynamics)},
        name=name,
        expert=frozen_array(expert.occupation),
        expert_policy=frozen_array(policy),
        features=matrix,
        feature_names=names,
        target=target,
        cost=cost,
        weight=1.0,
        evidence=expert.evidence,
        demonstrations=None if steps is None else steps.logs,
    )
