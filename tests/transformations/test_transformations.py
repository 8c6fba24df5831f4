import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import given
from pyomo.core.expr import identify_variables

import pycal
from pycal.blocks.algebra import set_values
from pycal.mdp.projection import Leeway, within
from pycal.solvers import Highs, compile_model
from pycal.transformations import transformation
from tests import oracle
from tests.problems import EPSILONS, ROOT, SEEDS, machines, opposites, random_problem

RELAXATIONS = [
    ("mccormick", {}),
    ("mccormick", {"bounds": "tight"}),
    ("lifted", {}),
    ("lifted", {"lean": True}),
]


def value_after(model, name, **options):
    transformation(name).apply_to(model, **options)
    return Highs().solve(compile_model(model)).bound


@pytest.mark.parametrize("name", ["mccormick", "lifted", "inner", "fix_cross_policy"])
def test_plain_pyomo_solves_it_and_the_users_components_stay(name):
    model = pycal.build_model(opposites(0.2))
    model.cap = pyo.Constraint(expr=model.environment["north"].occupation[0, 0] <= 2)
    options = {"cross_policy": [[0.3, 0.7]]} if name == "fix_cross_policy" else {}
    copy = pyo.TransformationFactory(f"pycal.{name}").create_using(model, **options)
    assert "nonlinear" in compile_model(model).kinds
    pyo.TransformationFactory(f"pycal.{name}").apply_to(model, **options)
    for each in (model, copy):
        pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(each))
        assert each.cap.active
        assert each.cap.body() == pytest.approx(2)
    assert copy.objective() == pytest.approx(model.objective())


@given(SEEDS, EPSILONS)
def test_proposition_11_every_feasible_point_stays_feasible(seed, epsilon):
    problem, rng = random_problem(seed, epsilon, actions=3), np.random.default_rng(seed)
    available, leeway = problem.available, Leeway(epsilon, epsilon)
    cross_policy = within(rng.normal(size=(3, 3)), problem.first.uniform, Leeway(1, 1), available)
    measures, true = {}, 0
    for key, mdp in problem.mdps.items():
        policy = within(rng.normal(size=(3, 3)), cross_policy, leeway, available)
        measures[key] = oracle.occupation(mdp, policy)[available]
        true += oracle.mismatch(mdp, policy)
    for name, options in RELAXATIONS:
        model = pycal.build_model(problem)
        transformation(name).apply_to(model, **options)
        set_values(model.cross_policy.values(), cross_policy[available])
        model.cross_policy.fix()
        for key, block in model.environment.items():
            set_values(block.occupation.values(), measures[key])
            block.occupation.fix()
        bound = Highs().solve(compile_model(model)).bound
        assert bound == pytest.approx(true, abs=1e-6), (name, options)


@given(SEEDS, EPSILONS)
def test_the_relaxations_are_ordered_also_under_a_users_constraint(seed, epsilon):
    problem = random_problem(seed, epsilon, actions=3)

    def bound(name, options):
        model = pycal.build_model(problem)
        model.rule = pyo.Constraint(expr=next(iter(model.cross_policy.values())) >= 0.7)
        return value_after(model, name, **options)

    paper, tight, lifted = (bound(*relaxation) for relaxation in RELAXATIONS[:3])
    assert paper - 1e-7 <= tight <= lifted + 1e-7


def test_features_on_one_state_are_lifted_too():
    problem = machines(0.1)
    by_state = np.kron(np.eye(10), [[1, 0.5], [0.1, 1]])
    spanning = by_state + 1e-6 * np.roll(by_state, 2, axis=0)
    strong, weak = (
        value_after(pycal.build_model(problem.replace(features=f)), "lifted")
        for f in (by_state, spanning)
    )
    assert strong > 1.2 * weak


@given(SEEDS, EPSILONS)
def test_a_fixed_cross_policy_gives_the_exact_lps(seed, epsilon):
    problem = random_problem(seed, epsilon, actions=3)
    centre = problem.first.uniform
    exact = sum(oracle.best_near(mdp, centre, epsilon) for mdp in problem.mdps.values())
    value = value_after(pycal.build_model(problem), "fix_cross_policy", cross_policy=centre)
    assert value == pytest.approx(exact, abs=1e-6)


def test_epsilon_stays_mutable():
    model = transformation("lifted").create_using(pycal.build_model(opposites(0)))
    for epsilon in (0, 0.1, 0.5):
        model.epsilon = epsilon
        pyo.SolverFactory("highs").solve(model)
        assert model.objective() == pytest.approx(20 * (1 - 2 * epsilon))


def test_misuse_is_refused():
    model = pycal.build_model(opposites())
    with pytest.raises(pycal.InputError, match=r"pycal\.lifted"):
        transformation("pycal.nothing")
    with pytest.raises(pycal.InputError, match="choose from: bounds"):
        transformation("mccormick").apply_to(model, bound="tight")
    model.cross_policy[0, 0].setlb(0.6)
    with pytest.raises(pycal.InputError, match=r"cannot be fixed at 0\.5"):
        transformation("fix_cross_policy").apply_to(model, cross_policy=[[0.5, 0.5]])
    with pytest.raises(pycal.InputError, match="no cross policy"):
        transformation("inner").apply_to(model)
    transformation("mccormick").apply_to(model)
    for again in (transformation("lifted").apply_to, pycal.solve):
        with pytest.raises(pycal.InputError, match="already transformed"):
            again(model)


def test_lifted_rows_read_as_the_manual_states_them():
    model = transformation("lifted").create_using(pycal.build_model(machines()))
    block = model.environment["coast"].centrality.relaxation
    rows = list(block.component_data_objects(pyo.Constraint, active=True))
    assert all("wear" in row.name for row in rows)
    assert all("wear" in v.name for row in rows for v in identify_variables(row.expr))
    page = (ROOT / "docs/model.md").read_text()
    lean = transformation("lifted").create_using(pycal.build_model(machines()), lean=True)
    for family in lean.environment["coast"].centrality.relaxation.component_map(pyo.Constraint):
        assert f"`{family}[" in page
