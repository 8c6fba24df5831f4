"""A cost class, a solver, a relaxation and a method that are written outside the package."""

from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest
import scipy.optimize

import pycal
from pycal.data import CostClass, Shortfall
from pycal.estimation import ESTIMATORS, Fit
from pycal.methods import Relaxation
from pycal.solvers import Outcome, Solver
from pycal.transformations import Reformulation, replace_products
from tests import oracle
from tests.problems import machines, opposites


class Excess(CostClass):
    """Only exceeding the expert costs. Its names are those of `box`, and mean something else."""

    name, sign = "excess", 1

    def worst_weights(self, residual):
        return self.sign * (self.sign * residual > 0) * 1.0

    def project(self, weights):
        return self.sign * (self.sign * weights).clip(0, 1)

    def state(self, block, mdp):
        block.shortfall = pyo.Var(block.features, within=pyo.NonNegativeReals)
        block.covered = pyo.Constraint(
            block.features, rule=lambda b, j: b.shortfall[j] >= self.sign * b.scaled[j]
        )
        return sum(block.shortfall.values())

    def assign(self, block, residual):
        return [(v, max(self.sign * residual[j], 0)) for j, v in block.shortfall.items()]

    def constrain(self, block):
        block.weight.setlb(min(self.sign, 0))
        block.weight.setub(max(self.sign, 0))


class Lack(Excess):
    """Only falling short costs, and it says so."""

    name, sign = "lack", -1

    def shortfalls(self, block, mdp):
        return [Shortfall(j, block.shortfall[j], block.covered[j]) for j in block.features]


def test_a_cost_class_is_lifted_by_what_it_declares_and_not_by_its_names():
    """All measures have one mass, so either class is exactly half of `box`."""
    box = pycal.solve(machines(), "relaxation"), pycal.solve(machines())
    excess, lack = (machines().replace(cost_class=each) for each in (Excess(), Lack()))
    assert pycal.solve(lack, "relaxation").lower_bound == pytest.approx(box[0].lower_bound / 2)
    assert pycal.solve(excess, "relaxation").lower_bound < 0.9 * box[0].lower_bound / 2
    for problem in (excess, lack):
        result = pycal.solve(problem)
        assert result.objective == pytest.approx(box[1].objective / 2, rel=1e-3)
        assert max(bound.value for bound in result.bounds) <= box[1].objective / 2


class Scipy(Solver):
    name, kinds = "scipy", frozenset({"linear"})

    def version(self):
        return scipy.__version__

    def run(self, program, budget):
        rows = program.matrix[1:], program.row_lower[1:], program.row_upper[1:]
        found = scipy.optimize.milp(
            program.cost, bounds=(program.lower, program.upper), constraints=rows
        )
        return Outcome("optimal", found.x, bound=found.fun + program.offset)


def test_a_solver():
    method = "mccormick:bounds=tight"
    result, ours = (pycal.solve(machines(), method, solver) for solver in (Scipy(), None))
    oracle.check_promises(result, machines())
    assert ours.lower_bound > 0.01
    assert result.lower_bound == pytest.approx(ours.lower_bound)
    assert (list(result.solvers), result.bound_source) == (["scipy"], "pycal.mccormick")
    with pytest.raises(pycal.InputError, match="scipy cannot solve nonlinear"):
        pycal.solve(machines(), "local", Scipy())


@pyo.TransformationFactory.register("tests.loose")
class Loose(Reformulation):
    def _apply_to(self, model):
        replace_products(model)

    def recover(self, model, read):
        return replace(super().recover(model, read), centre=np.array([[0.9, 0.1]]))


def test_a_relaxation_has_its_own_way_back():
    result = pycal.solve(opposites(0.2), Relaxation("tests.loose", centre="cross"))
    oracle.check_promises(result, opposites())
    assert result.cross_policy.to_numpy() == pytest.approx(np.array([[0.9, 0.1]]))
    assert result.bound_source == "tests.loose"


def test_a_method_that_works_on_a_pyomo_model():
    class Fixed:
        name = "fixed"

        def run(self, job):
            model = job.transformed("pycal.fix_cross_policy", cross_policy=[[0.5, 0.5]])
            program = job.compile(model)
            job.offer(job.recover(program, job.solve(program).point))

    assert pycal.solve(opposites(0.2), Fixed()).objective == pytest.approx(12)


def test_a_study_takes_a_registered_estimator_to_its_processes(tmp_path, monkeypatch):
    class Even:
        name = "even"

        def fit(self, observations):
            return Fit({name: np.full((1, 2), 0.5) for name in observations.steps})

    monkeypatch.setitem(ESTIMATORS.classes, "even", Even)
    source = tmp_path / "logged.py"
    source.write_text(
        "import pandas as pd, pycal\n"
        "def build():\n"
        "    rows = {'environment': list('aaabbb'), 'state': 0, 'action': [0, 0, 0, 1, 1, 1]}\n"
        "    logs = pd.DataFrame(rows).assign(episode=1)\n"
        "    return pycal.from_logs(logs, discount=0.9, estimator='even')\n"
    )
    row = pycal.compare([source], [0], ["mccormick"], out=tmp_path / "study").table.iloc[0]
    assert row["objective"] == pytest.approx(0, abs=1e-6), row["message"]
