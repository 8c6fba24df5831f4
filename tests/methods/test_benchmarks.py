"""The figures of the benchmark data, which were found without pycal."""

import subprocess
import sys
from itertools import islice

import pandas as pd
import pytest

import pycal
from pycal.algorithms import pdhg
from pycal.cli import main
from pycal.instances.suites import SUITES
from tests import oracle
from tests.problems import SHARED, shared, small_windy

CROSS_SCORES = {1: 31, 0.6: 80, 0.4: 61, 0.2: 51}
BUS_ROW = 14  # The last of the small rows, which is solved on the command line.


def check_reference_row(place, auto=None):
    """Check three methods against a row. `auto` is that method's result, if it is known already."""
    row = pd.read_csv(shared("reference.csv")).iloc[place]
    problem = pycal.read_problem(shared(row.problem), row.epsilon)
    relaxed, local = (pycal.solve(problem, method) for method in ("mccormick", "local"))
    auto = pycal.solve(problem) if auto is None else auto
    for result in (relaxed, local, auto):
        oracle.check_promises(result, problem)
    if pd.notna(row.mccormick_bound):
        assert relaxed.lower_bound == pytest.approx(row.mccormick_bound, abs=1e-5)
    assert local.objective <= 1.003 * row.best_objective
    assert auto.objective <= 1.001 * row.best_objective
    assert not auto.lower_bound < row.lifted_bound - 1e-6
    if row.problem == "windy-70" and row.epsilon in CROSS_SCORES:
        assert auto.cross_objective <= CROSS_SCORES[row.epsilon]


@pytest.mark.parametrize("place", range(BUS_ROW))
def test_a_reference_row(place):
    check_reference_row(place)


@pytest.mark.usefixtures("brief_tie_breaking")
@pytest.mark.parametrize(("epsilon", "best"), [(0.3, 1.08450), (0.1, 2.69317)])
def test_global_proves_windy_12_and_keeps_its_history(epsilon, best):
    result = pycal.solve(small_windy(epsilon), "global")
    assert (result.status, result.objective) == ("optimal", pytest.approx(best, abs=1e-4))
    assert result.stopped == "gap closed"
    history = result.history.dropna()
    assert len(history) > 10
    assert history["objective"].is_monotonic_decreasing
    assert history["lower_bound"].is_monotonic_increasing
    assert history["gap"].iloc[-1] == result.gap


def test_the_bus_records_end_to_end(tmp_path):
    folder = str(shared("bus-engines"))
    assert main(["solve", folder, "--epsilon", "0.01", "--out", str(tmp_path)]) == 0
    command = [sys.executable, "-B", SHARED / "tools/reference.py", folder, tmp_path, "0.01"]
    objective, violation = map(float, subprocess.check_output(command).split()[1::2])
    assert objective == pytest.approx(pycal.read_result(tmp_path).objective, abs=1e-6)
    assert objective <= 25.6
    assert violation <= 1e-9
    check_reference_row(BUS_ROW, pycal.read_result(tmp_path))


@pytest.mark.parametrize(
    ("name", "objective", "lifted"),
    [("windy-700", 26.646, 9.853388), ("windy-70-x64", 277.376, None)],
)
def test_large_problems(monkeypatch, name, objective, lifted):
    iterate = pdhg.iterate
    monkeypatch.setattr(pdhg, "iterate", lambda *arguments: islice(iterate(*arguments), 30))
    problem = SUITES["large"][name]().replace(epsilon=0.2)
    result = pycal.solve(problem)
    oracle.check_promises(result, problem)
    assert result.objective <= 1.01 * objective
    assert 0.2 * objective < result.lower_bound <= (lifted or objective)
