"""A bound keeps its source and its ε, and a false one is never hidden."""

import math
from dataclasses import FrozenInstanceError, dataclass

import pytest

import pycal
from pycal.blocks.algebra import set_values
from pycal.data import Bound
from pycal.methods import Auto, Relaxation
from tests import oracle
from tests.problems import machines, opposites


@pytest.fixture(scope="module")
def honest():
    return pycal.solve(machines())


@dataclass
class Claims:
    """`auto`, and a bound that nothing proves."""

    value: float
    first: bool = False
    name = "claims"

    def run(self, job):
        if self.first:
            job.prove(self.value)
        Auto().run(job)
        job.prove(self.value)


@pytest.mark.parametrize("method", [Claims(1e6), Claims(1e6, True), Claims(math.inf)], ids=str)
def test_only_the_contradicted_bound_is_discarded(method, honest):
    with pytest.warns(RuntimeWarning, match="from claims.* is false") as caught:
        result = pycal.solve(machines(), method)
    assert len(caught) == 1
    assert (result.lower_bound, result.bounds) == (honest.lower_bound, honest.bounds)
    assert (result.status, result.bound_source) == ("feasible", "lifted bound")
    assert result.history["lower_bound"].max() == honest.lower_bound


def test_the_oracle_sees_a_bound_that_is_false_by_less_than_a_warning_needs():
    result = pycal.solve(opposites(0.2), Claims(12 + 1e-5))
    assert result.lower_bound == result.objective
    with pytest.raises(AssertionError, match="claims"):
        oracle.check_promises(result, opposites())


def test_a_bound_for_a_smaller_epsilon_is_not_taken():
    result = pycal.solve(machines(0.2), Claims(Bound(8.6, "elsewhere", up_to_epsilon=0.1)))
    assert "elsewhere" not in [bound.source for bound in result.bounds]
    result = pycal.solve(machines(0.2), Claims(Bound(8.6, "elsewhere", up_to_epsilon=0.3)))
    assert (result.lower_bound, result.bound_source) == (8.6, "elsewhere")


def test_the_order_of_steps_does_not_carry_a_bound_upward():
    class BoundFirst:
        name = "bound first"

        def run(self, job):
            Relaxation().run(job)
            Auto().run(job)

    for epsilon, result in pycal.sweep(machines(), [0.05, 0.2, 0.4], BoundFirst()).results.items():
        oracle.check_promises(result, machines())
        assert all(bound.up_to_epsilon >= epsilon for bound in result.bounds)


def test_a_step_is_not_swayed_by_values_left_in_the_model(honest):
    class Litter:
        name = "litter"

        def run(self, job):
            set_values(job.program.variables, job.program.values() + 0.37)
            Auto().run(job)

    littered = pycal.solve(machines(), Litter())
    assert (littered.objective, littered.bounds) == (honest.objective, honest.bounds)


def test_solutions_are_frozen():
    class Meddles:
        name = "meddles"

        def run(self, job):
            policies = job.problem.first.uniform[None].repeat(2, axis=0)
            solution = job.offer(policies, policies[0])
            policies[:] = 0
            with pytest.raises(ValueError, match="read-only"):
                solution.policies[0] = 0
            with pytest.raises(FrozenInstanceError):
                solution.objective = 0
            with pytest.raises(pycal.InputError, match="environment, state, action"):
                job.offer(policies[:1], policies[0])
            return "bored"

    result = pycal.solve(opposites(), Meddles())
    oracle.check_promises(result, opposites())
    assert result.stopped == "bored"
