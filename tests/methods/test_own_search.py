"""Branch-and-cut with a user's relaxation and cuts, against SCIP and against planted faults."""

import math
from functools import cache

import pyomo.environ as pyo
import pytest

import pycal
from pycal.blocks import add_deviation
from pycal.evaluation import tight_bounds
from pycal.methods import Global
from pycal.transformations import add_envelope, replace_products
from tests import oracle
from tests.problems import script

pytestmark = pytest.mark.usefixtures("brief_tie_breaking", "few_stages")
BOXES = []


def plants():
    moves = [[[0.9, 0.1], [1, 0]], [[0, 1], [1, 0]]]
    experts = {"a": [[1, 0], [0.5, 0.5]], "b": [[0.2, 0.8], [0, 1]]}
    environments = {k: pycal.Environment(moves, [1, 0], policy=p) for k, p in experts.items()}
    return pycal.Problem(environments, 0.9, 0.1)


@cache
def by_scip():
    result = pycal.solve(plants(), Global("paper"))
    assert result.status == "optimal"
    return result.objective


def register(name):
    def add(function):
        members = {"_apply_to": lambda self, model: function(model)}
        pyo.TransformationFactory.register(name)(type("Own", (pyo.Transformation,), members))

    return add


register("tests.bare")(replace_products)


@register("tests.envelopes")
def _(model):
    BOXES.append(model.cross_policy[0, 0].bounds)
    for coupling in replace_products(model):
        add_envelope(coupling, tight_bounds(coupling.environment.mdp))


@register("tests.reads_bounds")
def _(model):
    BOXES.append(model.cross_policy[0, 0].bounds)
    for coupling in replace_products(model):
        rows = coupling.block.relaxation.rows = pyo.ConstraintList()
        products = coupling.block.relaxation.product.values()
        for product, share, visits in zip(products, coupling.centre, coupling.visits, strict=True):
            rows.add(product >= share.lb * visits)


@register("tests.faulty")
def _(model):
    replace_products(model)
    model.helper = pyo.Var(bounds=(0.9, 1))
    model.mistake = pyo.Constraint(expr=model.cross_policy[0, 0] >= model.helper)


@register("tests.faulty_in_a_box")
def _(model):
    """It is valid while the lower bounds are 0, as they are at the root."""
    for coupling in replace_products(model):
        rows = coupling.block.relaxation.mistake = pyo.ConstraintList()
        products = coupling.block.relaxation.product.values()
        for product, share, visits in zip(products, coupling.centre, coupling.visits, strict=True):
            rows.add(product >= 1.5 * share.lb * visits)


@register("tests.curved")
def _(model):
    replace_products(model)
    model.curve = pyo.Constraint(expr=model.cross_policy[0, 0] ** 2 <= 1)


@pytest.mark.parametrize("relaxation", ["pycal.mccormick", "tests.bare", "piecewise"])
def test_the_search_closes_the_gap_that_the_relaxation_leaves(relaxation):
    script("examples/piecewise_mccormick.py")
    result = pycal.solve(plants(), Global(relaxation=relaxation), gap=0.02)
    assert (result.status, result.bound_source) == ("optimal", f"branch-and-cut on {relaxation}")
    assert result.statistics.root_bound < 0.9 * by_scip()
    assert oracle.best_bound(result) <= by_scip() + 1e-6
    assert result.statistics.nodes > 1
    assert result.statistics.iterations > 0


@pytest.mark.parametrize(("name", "rebuilt"), [("envelopes", False), ("reads_bounds", True)])
def test_a_relaxation_is_built_again_at_each_node_if_it_reads_the_bounds(name, rebuilt):
    BOXES.clear()
    result = pycal.solve(plants(), Global(relaxation=f"tests.{name}"), gap=0.05)
    assert result.status == "optimal"
    assert oracle.best_bound(result) <= by_scip() + 1e-6
    assert (len(set(BOXES)) > 2) == rebuilt  # The second box is the one that tells.


@pytest.mark.parametrize("relaxation", ["pycal.mccormick", "pycal.lifted"])
def test_it_closes_the_gap_of_another_centrality(relaxation):
    """With two actions, total variation is the usual centrality."""
    centrality = script("examples/other_centrality.py")["total_variation"]
    model = pycal.build_model(plants(), centrality=centrality)
    result = pycal.solve(model, Global(relaxation=relaxation), gap=0.02)
    assert result.status == "optimal"
    assert oracle.best_bound(result) <= by_scip() + 1e-6


def test_cuts_are_asked_for_at_the_nodes_and_raise_the_bound():
    example, seen = script("examples/own_search.py"), set()

    def separate(relaxed):
        environment = relaxed.environment["a"]
        assert sum(each.value for each in environment.visits.values()) == pytest.approx(10)
        seen.add(relaxed.cross_policy[0, 0].value)
        return example["separate"](relaxed)

    methods = (Global(relaxation="my.relaxation", cuts=cuts) for cuts in (None, separate))
    without, result = (pycal.solve(plants(), method, gap=0.02) for method in methods)
    assert without.statistics.root_bound + 0.05 < result.statistics.root_bound
    assert 0.98 * by_scip() <= oracle.best_bound(result) <= by_scip() + 1e-6
    assert len(seen) > 5


def test_tangent_cuts_enforce_a_convex_constraint_that_the_search_leaves_out():
    model = pycal.build_model(plants().replace(epsilon=1))
    model.cap = pyo.Constraint(expr=model.environment["b"].occupation[0, 1] ** 2 <= 16)

    def tangent(relaxed):
        used = relaxed.environment["b"].occupation[0, 1]
        return 2 * used.value * used - used.value**2 <= 16 if used.value > 4 else None

    with pytest.raises(pycal.InputError, match="leaves out the nonlinear constraint cap"):
        pycal.solve(model, Global(relaxation="pycal.mccormick"))
    result, local = (pycal.solve(model, method) for method in (Global(cuts=tangent), "local"))
    assert (result.status, result.objective) == ("optimal", pytest.approx(local.objective, 1e-4))
    assert result.objective > 1


def on_the_cross_policy(relaxed):
    return [relaxed.cross_policy[0, 0] <= 1, relaxed.cross_policy[0, 0] >= 0.9]


def on_a_lifted_variable(relaxed):
    products = relaxed.environment["a"].centrality.relaxation.matched_times
    return [sum(products.values()) <= 1]


@pytest.mark.parametrize(
    ("method", "source", "constraint"),
    [
        (Global(cuts=on_the_cross_policy), "a cut of on_the_cross_policy", "0.9  <=  cross_policy"),
        (Global(cuts=on_a_lifted_variable), "a cut of on_a_lifted_variable", "matched_times"),
        (Global(relaxation="tests.faulty"), "the relaxation tests.faulty", "mistake"),
        (
            Global(relaxation="tests.faulty_in_a_box"),
            "the relaxation tests.faulty_in_a_box",
            "mistake.*a node's bounds",
        ),
    ],
)
def test_what_removes_a_feasible_point_is_named_and_proves_nothing(method, source, constraint):
    with pytest.warns(RuntimeWarning, match=f"{source} removes a feasible point.*{constraint}"):
        result = pycal.solve(plants(), method)
    assert (result.status, result.stopped) == ("feasible", f"{source} removes a feasible point")
    assert result.history["lower_bound"].max() == pytest.approx(0, abs=1e-6)
    assert oracle.best_bound(result) == pytest.approx(0, abs=1e-6)


def test_a_faulty_cut_deep_in_the_tree_takes_the_earlier_bounds_with_it():
    calls = []

    def late(relaxed):
        calls.append(1)
        return on_the_cross_policy(relaxed) if len(calls) == 40 else []

    with pytest.warns(RuntimeWarning, match="a cut of late removes a feasible point"):
        result = pycal.solve(plants(), Global(cuts=late), gap=0.003)
    assert (result.status, result.lower_bound) == ("feasible", pytest.approx(0, abs=1e-6))


@pytest.mark.parametrize("faulty_at", [0.1, 0.11])
def test_cuts_that_are_faulty_at_one_epsilon_prove_nothing_in_a_sweep(faulty_at):
    def cuts(relaxed):
        return on_the_cross_policy(relaxed) if relaxed.epsilon.value == faulty_at else []

    with pytest.warns(RuntimeWarning, match="removes a feasible point"):
        results = pycal.sweep(plants(), [0.1, 0.11], Global(cuts=cuts), gap=0.05).results
    for result in results.values():
        assert (result.status, result.lower_bound) == ("feasible", pytest.approx(0, abs=1e-6))


def test_an_error_in_the_function_is_the_error_of_the_solve():
    with pytest.raises(KeyError, match="my own mistake"):
        pycal.solve(plants(), Global(cuts=lambda _: {}["my own mistake"]))


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (lambda share: 3, "is no inequality"),
        (lambda share: "cuts", "returned cuts, which is no inequality"),
        (lambda share: [share.value <= 2], "not in their values"),
        (lambda share: [share + 1], "is no inequality"),
        (lambda share: [share < 2], "cannot be a constraint"),
        (lambda share: [share**2 <= 1], "is not linear"),
        (lambda share: [math.nan * share <= 1], "not finite"),
        (lambda _: [pycal.build_model(plants()).cross_policy[0, 0] <= 1], "not in the relaxed"),
    ],
)
def test_a_bad_return_is_refused(monkeypatch, returned, message):
    monkeypatch.setattr("pycal.methods.auto.find_policies", lambda *_: (None, None, None))
    with pytest.raises(pycal.InputError, match=message):
        pycal.solve(plants(), Global(cuts=lambda relaxed: returned(relaxed.cross_policy[0, 0])))


@pytest.mark.parametrize(
    ("settings", "solver", "message"),
    [
        ({"relaxation": "nothing"}, None, "unknown transformation"),
        ({"relaxation": replace_products}, None, "must be the name"),
        ({"relaxation": "pycal.inner"}, None, "no relaxation"),
        ({"relaxation": "tests.curved"}, None, "nonlinear constraint curve"),
        ({"cuts": "separate"}, None, "must be a function"),
        ({"cuts": print, "formulation": "paper"}, None, "takes no relaxation or cuts"),
        ({"cuts": print}, "scip", "leave the solver out"),
    ],
)
def test_bad_settings_are_refused(settings, solver, message):
    with pytest.raises(pycal.InputError, match=message):
        pycal.solve(plants(), Global(**settings), solver)


def test_an_integer_variable_needs_bounds_unless_it_is_fixed():
    model, method = pycal.build_model(plants().replace(epsilon=1)), Global(relaxation="mccormick")
    model.crews = pyo.Var(within=pyo.Integers)
    model.cap = pyo.Constraint(expr=model.environment["b"].occupation[0, 1] <= model.crews)
    with pytest.raises(pycal.InputError, match="integrality of crews, which has no bounds"):
        pycal.solve(model, method)
    model.crews.fix(4)
    assert pycal.solve(model, method).status == "optimal"


def test_a_nonlinear_objective_is_refused():
    model = pycal.build_model(plants(), centrality=lambda b, e, c, _: add_deviation(b, e, c))
    model.objective.expr += model.cross_policy[0, 0] ** 2
    with pytest.raises(pycal.InputError, match="needs a linear objective"):
        pycal.solve(model, Global(relaxation="pycal.mccormick"))
