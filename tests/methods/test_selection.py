"""`auto` leaves no cheap bound unused, and `global` gives the heuristics their turns."""

import numpy as np
import pyomo.environ as pyo
import pytest

import pycal
from pycal.blocks import add_centrality, add_deviation, add_policy
from pycal.data import Candidate
from pycal.engine.instance import Instance
from pycal.methods import Job, auto
from pycal.methods.heuristics.improvement import Improvement
from pycal.methods.subproblems import solve_for_cross_policy
from tests import oracle
from tests.problems import machines, opposites

pytestmark = pytest.mark.usefixtures("brief_tie_breaking", "few_stages")


def small():
    return pycal.instances.replacement(levels=4, environments=3).replace(epsilon=0.1)


def two_groups():
    def own_centre(block, environment, cross_policy, epsilon):
        add_policy(block, environment.mdp, "centre")
        add_centrality(block, environment, block.centre, epsilon)

    model = pycal.build_model(small(), centrality=own_centre)
    add_policy(model, model.problem.first, "second")
    model.apart, model.rows = pyo.Var(model.environments, within=pyo.Binary), pyo.ConstraintList()
    for name, block in model.environment.items():
        for pair in model.pairs:
            centre, apart = block.centrality.centre[pair], model.apart[name]
            model.rows.add(centre - model.cross_policy[pair] <= apart)
            model.rows.add(centre - model.second[pair] <= 1 - apart)
    return model


def euclidean():
    def ball(block, environment, cross_policy, epsilon):
        add_deviation(block, environment, cross_policy)
        block.rows = pyo.ConstraintList()
        for s, visits in environment.visits.items():
            block.rows.add(sum(d**2 for d in block.deviation[s, :]) <= 2 * epsilon**2 * visits**2)

    return pycal.build_model(small(), centrality=ball)


def priced_epsilon():
    model = pycal.build_model(small(), centrality=lambda b, e, c, _: add_deviation(b, e, c))
    model.radius, model.rows = pyo.Var(bounds=(0, 1)), pyo.ConstraintList()
    for block in model.environment.values():
        for s, a in model.pairs:
            model.rows.add(block.centrality.deviation[s, a] <= model.radius * block.visits[s])
    model.objective.expr += 40 * model.radius
    return model


@pytest.mark.parametrize(
    ("build", "solver"), [(two_groups, "highs"), (euclidean, "scip"), (priced_epsilon, "scip")]
)
def test_auto_proves_as_much_as_the_relaxation(monkeypatch, build, solver):
    monkeypatch.setattr(auto.IntegerSearch, "run", lambda *_, **__: False)
    relaxed, result = pycal.solve(build(), "relaxation", solver), pycal.solve(build())
    assert relaxed.lower_bound > 1
    assert 0.999 * relaxed.lower_bound <= oracle.best_bound(result) <= result.objective + 1e-5


def with_costs(epsilon):
    rng, environments = np.random.default_rng(0), {}
    for name in "abc":
        moves, cost = rng.dirichlet(np.full(3, 0.3), (3, 2)), rng.random((3, 2))
        environments[name] = pycal.Environment(moves, np.full(3, 1 / 3), cost=cost)
    return pycal.Problem(environments, 0.9, epsilon)


def test_known_costs_get_mccormick_where_the_lifted_lp_is_dear(tune):
    optimum = pycal.solve(with_costs(0.1), "global:formulation=paper")
    tight = pycal.solve(with_costs(0.1), "mccormick:bounds=tight")
    tune(max_pairs=0, tiny_variables=0)
    assert pycal.solve(with_costs(0.1)).lower_bound >= tight.lower_bound - 1e-6
    searched = pycal.solve(with_costs(0.1), "global")
    assert (optimum.status, searched.status) == ("optimal", "optimal")
    assert tight.lower_bound + 0.01 < oracle.best_bound(searched) <= optimum.objective + 1e-6


def test_further_starts_leave_a_poor_incumbent_and_then_take_less_time(
    monkeypatch, tune, skip_time
):
    """Each start is made to last a day, so the real time does not count."""
    day, starts, restart = 86_400, [], Improvement._restart
    monkeypatch.setattr(
        Improvement, "_restart", lambda i: (restart(i), starts.append(skip_time(day)))
    )
    tune(restart_share=0.2)
    job = Job(Instance(machines(0.2)))
    never = np.eye(2)[[0] * 10]
    job.offer(np.array([never] * 3), never)
    heuristics = Improvement(job, None)
    heuristics.take_turn(ahead=29 * day)
    assert job.best.objective == pytest.approx(pycal.solve(machines(0.2)).objective, rel=0.02)
    assert 2 <= len(starts) < 6  # The undiminished share would allow six.


def test_further_starts_never_give_ipopt_integer_variables(tune):
    """A large model gets no integer search if policy gradient happens to meet its constraints."""
    tune(max_pairs=0)
    model = pycal.build_model(opposites(0.2))
    model.extra = pyo.Var(within=pyo.Binary)
    model.even = pyo.Constraint(expr=(-0.01, model.cross_policy[0, 0] - model.extra / 2, 0.01))
    job = Job(Instance(model))
    assert auto.find_policies(job, None).integers is None
    heuristics = Improvement(job, None)
    for _ in range(4):
        heuristics._restart()
    assert job.best.objective == pytest.approx(12)


def test_no_solver_is_started_where_a_fixed_cross_policy_leaves_a_minlp():
    job = Job(Instance(two_groups()))
    uniform = job.problem.first.uniform
    assert solve_for_cross_policy(job, Candidate(np.array([uniform] * 3), uniform)) is None
    assert not job.watch.solvers


@pytest.mark.parametrize(
    ("changes", "refined"),
    [({}, False), ({"cost_class": "ball"}, True), ({"extend": True}, True)],
    ids=["plain", "ball", "constrained"],
)
def test_slow_solvers_are_left_out_only_where_they_add_little(tune, changes, refined):
    tune(max_refining_work=0)
    model = pycal.build_model(small().replace(cost_class=changes.get("cost_class", "box")))
    if "extend" in changes:
        model.least = pyo.Constraint(expr=next(iter(model.cross_policy.values())) <= 0.5)
    sources = {bound.source for bound in pycal.solve(model).bounds}
    assert ("lifted bound" in sources) == refined
    assert refined or "aggregated bound" in sources
