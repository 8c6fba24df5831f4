"""What pycal assumes about the libraries that it depends on."""

import io
import subprocess
import sys
import warnings

import pytest
from pyomo.common.deprecation import deprecation_warning
from pyomo.common.log import LoggingIntercept

from tests.problems import ROOT

WITHOUT_CONTRIB = """
import sys
import pyomo.environ as pyo

for name in [name for name in sys.modules if name.startswith("pyomo.contrib")]:
    sys.modules[name] = None  # any import of it now fails

import pycal
from tests.problems import opposites

model = pycal.build_model(opposites(0.1))
model.cap = pyo.Constraint(expr=model.cross_policy[0, 0] <= 0.8)
print(round(pycal.solve(model, solver="pycal.ipopt").objective, 3))
"""


def test_importing_and_solving_need_nothing_experimental_from_pyomo():
    command = [sys.executable, "-c", WITHOUT_CONTRIB]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("16.0\n", "")


def test_pycal_ipopt_is_in_pyomos_newer_factory_too():
    from pyomo.contrib.solver.common.factory import SolverFactory

    from tests.solvers.test_contract import small_lp

    answer = SolverFactory("pycal.ipopt").solve(small_lp())
    assert (answer.solver_name, round(answer.incumbent_objective, 4)) == ("pycal.ipopt", 8)


@pytest.mark.parametrize("kind", [DeprecationWarning, PendingDeprecationWarning, FutureWarning])
def test_a_deprecation_warning_fails_a_test(kind):
    with pytest.raises(kind):
        warnings.warn("This will go.", kind, stacklevel=2)


def test_a_deprecation_that_pyomo_logs_is_seen_even_if_its_log_is_hidden(pyomo_deprecations):
    with LoggingIntercept(io.StringIO(), "pyomo"):
        deprecation_warning("This will go.", version="1.0")
    assert "This will go." in pyomo_deprecations.pop()
