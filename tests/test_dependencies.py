"""What pycal assumes about the libraries that it depends on."""

import subprocess
import sys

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
