"""No constraint of the lifted model, no cut and no range may exclude true policies."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

import pycal
from pycal.algorithms.branch_and_cut.cuts import Cuts
from pycal.algorithms.branch_and_cut.nodes import NodeLp
from pycal.algorithms.branch_and_cut.products import Terms
from pycal.mdp.projection import Leeway, within
from pycal.solvers import Budget
from pycal.transformations import transformation
from pycal.transformations.lifted import Lifting
from tests import oracle
from tests.problems import SEEDS, random_problem

EPSILON = 0.3


def lifted(seed):
    problem = random_problem(seed, EPSILON, states=4, actions=3)
    return problem, transformation("lifted").create_using(pycal.build_model(problem), lean=True)


def true_point(problem, model, program, rng):
    """Random feasible policies, with each variable set from what docs/model.md says it is."""
    available = problem.available
    cross = within(rng.normal(size=available.shape), 0.0 * available, Leeway(1, 1), available)
    values = {id(model.cross_policy[k]): cross[k] for k in problem.first.pairs}
    for block, lifting in zip(model.environment.values(), Lifting.all_in(model), strict=True):
        mdp, relaxation = block.mdp, lifting.block
        policy = within(rng.normal(size=cross.shape), cross, Leeway(EPSILON, EPSILON), available)
        measure = oracle.occupation(mdp, policy)
        residual = oracle.features(mdp).T @ (measure - mdp.expert).ravel() / mdp.unit
        shortfall = dict(zip(mdp.feature_labels, np.maximum(-residual, 0), strict=True))
        matched = 0 * measure
        for k, cap in lifting.factors.cap.items():
            matched[k] = min(measure[k], cap)
        excess = measure - matched
        pooled = {
            s: sum(mdp.inflow[s][k] * excess[k] for k in pairs)
            for s, pairs in lifting.factors.pooled.items()
        }
        families = [
            (block.occupation, measure),
            (block.visits, measure.sum(axis=1)),
            (block.mismatch.shortfall, shortfall),
            (relaxation.policy, policy),
            (relaxation.matched_times, np.multiply.outer(matched, policy)),
            (relaxation.excess_times, np.multiply.outer(excess, policy)),
            (relaxation.pooled_times, {(s, b): pooled[s] * policy[s, b] for s, b in mdp.pairs}),
        ]
        values |= {id(v): table[key] for family, table in families for key, v in family.items()}
        for (*j, s, b), variable in relaxation.shortfall_times.items():
            values[id(variable)] = shortfall[j[0] if len(j) == 1 else tuple(j)] * policy[s, b]
    return np.array([1, *(values[id(each)] for each in program.variables[1:])])


def box_around(point, terms, rng):
    reach = rng.choice([0, 0.02, 0.3, 1], (2, terms.boxed)) * [[-1], [1]]
    reach[:, 0] = 0
    return (point[: terms.boxed] + reach).clip(0, 1)


@given(SEEDS)
def test_true_policies_satisfy_every_lifted_row_with_exact_products(seed):
    problem, model = lifted(seed)
    terms = Terms(model)
    point = true_point(problem, model, terms.program, np.random.default_rng(seed))
    assert terms.program.objective_at(point) is not None
    assert terms.errors(point)[0] == pytest.approx(0, abs=1e-9)
    factor, policy = terms.factor @ point, point[terms.policy_column]
    assert terms.square @ point == pytest.approx(terms.weight @ (factor * policy**2), abs=1e-9)


@given(SEEDS)
def test_the_ranges_of_a_box_hold_its_policies(seed):
    (problem, model), rng = lifted(seed), np.random.default_rng(seed)
    terms = Terms(model)
    point = true_point(problem, model, terms.program, rng)
    factor, visits = terms.factor @ point, terms.ranges.visits
    box, widest = box_around(point, terms, rng), None
    for _ in range(30):  # as down a branch, where each box starts from its parent's visits
        visits, (least, most) = terms.factor_ranges(box, visits)
        assert (least - 1e-9 <= factor).all()
        assert (factor <= most + 1e-9).all()
        widest = (most - least).max() if widest is None else widest
        box = (box + point[: terms.boxed]) / 2
    assert (most - least).max() <= 0.05 * widest + 1e-9


@given(SEEDS)
def test_cuts_remove_the_point_that_they_are_made_for_and_no_true_one(seed):
    (problem, model), rng = lifted(seed), np.random.default_rng(seed)
    terms = Terms(model)
    point = true_point(problem, model, terms.program, rng)
    box = box_around(point, terms, rng)
    _, ranges = terms.factor_ranges(box, terms.ranges.visits)
    for _ in range(10):
        false = np.abs(point + rng.normal(0, 0.5, len(point)) * (np.arange(len(point)) > 0))
        cuts = Cuts(terms).violated(false, box, ranges)
        assert cuts.shape[0] > 0
        assert (cuts @ false < 0).all()
        assert (cuts @ point >= -1e-9).all()


@given(SEEDS)
def test_a_node_keeps_the_policies_in_its_box(seed):
    (problem, model), rng = lifted(seed), np.random.default_rng(seed)
    terms = Terms(model)
    point, nodes = (
        true_point(problem, model, terms.program, rng),
        NodeLp(terms, terms.program, Budget()),
    )
    box = box_around(point, terms, rng)
    assert nodes.propagate(box)
    assert (box[0] - 1e-9 <= point[: terms.boxed]).all()
    assert (point[: terms.boxed] <= box[1] + 1e-9).all()
    node = nodes.solve(replace(nodes.start, box=box), 5, np.inf)
    assert -np.inf < node.bound <= terms.program.objective_at(point) + 1e-7
    assert (node.cuts @ point >= -1e-9).all()


def test_an_empty_box_is_noticed():
    terms = Terms(lifted(1)[1])
    nodes = NodeLp(terms, terms.program, Budget())
    box = nodes.start.box.copy()
    box[1, 1:] = 0.2  # no state's probabilities can sum to 1
    assert not nodes.propagate(box)
