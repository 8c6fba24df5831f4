"""Each kind of file is read back by a real solver."""

import re
import subprocess

import pyscipopt
import pytest

import pycal
from pycal.engine.export import export
from tests.problems import needs, opposites, small_windy


@pytest.mark.parametrize("suffix", [".lp", ".mps", ".nl"])
@pytest.mark.parametrize(("cost_class", "optimum"), [("box", 12), ("ball", 6 * 2**0.5)])
def test_scip_solves_the_exact_model(tmp_path, suffix, cost_class, optimum):
    export(opposites(cost_class=cost_class), tmp_path / f"model{suffix}")
    scip = pyscipopt.Model()
    scip.hideOutput()
    scip.readProblem(str(tmp_path / f"model{suffix}"))
    scip.optimize()
    assert scip.getObjVal() == pytest.approx(optimum, rel=1e-4)


@pytest.mark.parametrize("suffix", [".lp", ".mps"])
@pytest.mark.parametrize("name", [pytest.param(n, marks=needs(n)) for n in ("glpk", "cbc")])
def test_glpk_and_cbc_solve_a_relaxation(tmp_path, suffix, name):
    file, report = tmp_path / f"model{suffix}", tmp_path / "report"
    export(small_windy(0.1), file, transform="pycal.mccormick")
    glpk = ["glpsol", "--lp" if suffix == ".lp" else "--freemps", file, "-o", report]
    subprocess.run(glpk if name == "glpk" else ["cbc", file, "solve", "solu", report], check=True)
    found = re.search(r"(?:Objective: .*=|objective value) (\S+)", report.read_text())[1]
    bound = pycal.solve(small_windy(0.1), "mccormick").lower_bound
    assert float(found) == pytest.approx(bound, abs=1e-6)
    assert bound > 0.1
