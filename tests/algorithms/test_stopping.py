"""First-order algorithms do not mistake a setback for convergence."""

from itertools import chain, islice

import numpy as np
import pytest

import pycal
from pycal.algorithms.aggregated_lp.relaxation import AggregatedLp
from pycal.algorithms.policy_gradient.descent import PolicyGradient
from pycal.algorithms.policy_gradient.feasible_sets import OnePolicy
from pycal.engine.instance import Instance
from pycal.methods.bounds import lagrangian
from pycal.methods.first_order import run_policy_gradient

PROBLEM = pycal.instances.windy(3, 4, 2, seed=1, discount=0.9).replace(epsilon=0)


def test_policy_gradient_moves_on_from_a_point_whose_rough_measures_flatter_it(monkeypatch):
    stack, uniform = Instance(PROBLEM).stack, PROBLEM.first.uniform
    optimiser = PolicyGradient(stack, OnePolicy(0 * uniform, 1.0 * stack.available), uniform[None])
    start = optimiser.current.mismatches.sum()
    monkeypatch.setattr(stack.system, "iterative", True)
    optimiser.evaluation = optimiser.evaluation._replace(value=-1.0)  # No real point scores this.
    *_, last = islice(optimiser.run(1e-3), 10)
    assert last.mismatches.sum() < start - 1e-3


def test_a_bound_may_fall_for_a_while_but_not_waver_for_ever(monkeypatch):
    dip = 0.02 - 0.5 * np.abs(np.sin(np.arange(60)))
    bounds = chain(dip, [0.05, -0.5] * 100)  # Asking for more raises an error.
    monkeypatch.setattr(AggregatedLp, "bound", lambda *_: next(bounds))

    class UntilStalled:
        name = "until-stalled"

        def run(self, job):
            lagrangian.bound_by_pdhg(job, run_policy_gradient(job))

    assert pycal.solve(PROBLEM, UntilStalled()).lower_bound == pytest.approx(0.05)
