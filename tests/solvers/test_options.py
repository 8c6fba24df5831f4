"""Solvers obey their own options for time and threads, and no file that nobody named."""

import sys
import threading

import highspy
import pyomo.environ as pyo
import pytest
import threadpoolctl

import pycal
from pycal.solvers import Budget, Highs, Ipopt, Scip, compile_model, find_solver
from pycal.studies.benchmark.arms import checked_arms
from tests.problems import needs, opposites
from tests.solvers.test_contract import lifted_windy, market_split, small_lp

AMPLE = 1e6  # seconds that no test comes near


def choices(*texts):
    """Each of these choices of solver, where its solver is installed."""
    marks = {name: [needs(name)] for name in ("cbc", "glpk", "gurobi", "ipopt")}
    each = [pytest.param(text, marks=marks.get(text.split(":")[0], [])) for text in texts]
    return pytest.mark.parametrize("choice", each)


def endless_searches(seconds):
    names = "highs:time_limit", "appsi_highs:time_limit", "scip:limits/time", "glpk:tmlim"
    names += "scip_direct:limits/time", "cbc:sec", "cbc:SECONDS", "gurobi:time_limit"
    return choices(*(f"{name}={seconds}" for name in (*names, "gurobi:TIMELIMIT")))


@endless_searches(0.2)
def test_a_solvers_own_time_limit_shortens_the_budget(choice):
    """No machine finishes this search in a second."""
    outcome = find_solver(choice).solve(compile_model(market_split()), Budget().at_most(AMPLE))
    assert not outcome.stopped.conclusive


@endless_searches(AMPLE)
def test_a_solvers_own_time_limit_does_not_extend_the_budget(choice):
    outcome = find_solver(choice).run(compile_model(market_split()), Budget().at_most(0.2))
    assert outcome.stopped == "time limit"


@choices("highs:time_limit=1e-9", "pycal.ipopt:max_wall_time=1e-9", "pycal.ipopt:max_cpu_time=1e-9")
def test_a_solvers_own_time_limit_stops_an_lp(choice):
    assert find_solver(choice).solve(lifted_windy()).stopped == "time limit"


@choices("highs:time_limit=soon", "scip:limits/time=-1", "cbc:seconds=None")
def test_a_time_limit_that_is_no_time_is_refused(choice):
    with pytest.raises(pycal.InputError, match="number of seconds"):
        find_solver(choice).solve(compile_model(small_lp()))


@pytest.mark.parametrize("name", ["highs", "appsi_highs"])
def test_highs_changes_its_number_of_threads(name):
    for threads in (2, 3, 1):
        solver = find_solver(f"{name}:threads={threads}")
        assert solver.solve(compile_model(small_lp())).objective == pytest.approx(8)
        probe = highspy.Highs()  # it runs only if it asks for the number that the pool has
        probe.setOptionValue("threads", threads)
        probe.addVar(0, 1)
        assert probe.run() == highspy.HighsStatus.kOk


def test_the_config_of_a_pyomo_solver_is_obeyed_or_refused():
    solver = pyo.SolverFactory("highs")
    solver.config.threads, solver.config.time_limit = 2, 7
    assert find_solver(solver).options == {"threads": 2, "time_limit": 7}
    with pytest.raises(pycal.InputError, match="one thread"):
        checked_arms([("mccormick", solver)], None, None)
    solver = pyo.SolverFactory("scip_direct")
    solver.config.threads = 2
    with pytest.raises(pycal.InputError, match=r"config\.threads"):
        find_solver(solver)


@pytest.mark.parametrize(
    "solver",
    [
        "highs:threads=12",
        "highs:threads=0",
        "highs:threads='10'",
        "cbc:thread=2",
        "gurobi:THREADS=100",
        "scip:lp/threads=1:parallel/maxnthreads=4",
        Highs({"threads": 16}),
        Scip({"lp/threads": 11}),
    ],
    ids=str,
)
def test_a_study_refuses_other_numbers_of_threads(solver):
    with pytest.raises(pycal.InputError, match="one thread"):
        checked_arms(None, ["mccormick"], [solver])


def test_a_study_takes_one_thread():
    assert len(checked_arms(None, ["mccormick"], ["highs:threads=1", "scip:lp/threads=1"])) == 2


@choices("pycal.ipopt", "ipopt")
def test_ipopt_reads_an_options_file_only_if_it_is_named(choice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ipopt.opt").write_text("max_iter 0\n")
    program = compile_model(small_lp())
    assert find_solver(choice).solve(program).stopped == "optimal"
    named = find_solver(f"{choice}:option_file_name=ipopt.opt")
    assert named.solve(program).stopped == "iteration limit"


def test_no_other_way_to_ipopt_reads_a_stray_options_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ipopt.opt").write_text("max_iter 0\noutput_file steered.txt\n")
    pyo.assert_optimal_termination(pyo.SolverFactory("pycal.ipopt").solve(small_lp()))
    program = compile_model(pycal.build_model(opposites()))
    assert Scip().solve(program).stopped == "optimal"  # SCIP has an Ipopt of its own
    assert [path.name for path in tmp_path.iterdir()] == ["ipopt.opt"]


def test_ipopt_runs_with_one_thread_of_its_own_blas():
    Ipopt().version()
    blas = threadpoolctl.ThreadpoolController().select(prefix="libcasadi-tp-openblas")
    if sys.platform != "linux" and not blas.info():
        pytest.skip("casadi ships no OpenBLAS here")
    seen = []

    class Watching(threading.Event):
        def is_set(self):  # Ipopt's callback asks this in each iteration.
            seen.append(blas.info()[0]["num_threads"])

    with blas.limit(limits=2):
        Ipopt().solve(compile_model(pycal.build_model(opposites())), Budget(interrupt=Watching()))
        assert blas.info()[0]["num_threads"] == 2
    assert seen.count(1) > 3
