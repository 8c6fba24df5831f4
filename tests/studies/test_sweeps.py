import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import pycal
from pycal.engine import instance
from tests import oracle
from tests.problems import machines, opposites


@pytest.mark.usefixtures("brief_tie_breaking")
@pytest.mark.parametrize(
    ("method", "extended", "models"),
    [
        ("auto", False, 2),
        ("auto", True, 0),
        ("mccormick", False, 5),
        ("mccormick", True, 0),
        ("first-order", False, 0),
    ],
)
def test_a_sweep_never_rises_and_keeps_its_models(monkeypatch, method, models, extended):
    """`auto` needs the exact and the lifted model once. `mccormick` transforms one for each ε."""
    built, build = [], instance.build_model
    monkeypatch.setattr(instance, "build_model", lambda p, **k: built.append(p) or build(p, **k))
    source = build(machines()) if extended else machines()
    sweep = pycal.sweep(source, [0.4, 0, 1, 0.1, 0.11], method)
    table = sweep.table.sort_values("epsilon")
    assert len(built) == models
    assert list(sweep.results) == [0.4, 0, 1, 0.1, 0.11]
    assert table["objective"].is_monotonic_decreasing
    assert table["lower_bound"].is_monotonic_decreasing
    for epsilon, result in sweep.results.items():
        oracle.check_promises(result, machines())
        assert np.trace(sweep.scores[epsilon]) == pytest.approx(result.objective)


def test_a_kept_search_proves_each_point_afresh():
    table = pycal.sweep(opposites(), [0, 0.1, 0.3], "global").table
    assert table["lower_bound"].tolist() == pytest.approx([20, 16, 8], rel=2e-4)


def test_nothing_is_handed_on_where_epsilon_also_tightens():
    model = pycal.build_model(opposites())
    model.cap = pyo.Constraint(
        expr=model.environment["north"].occupation[0, 0] <= 10 - 10 * model.epsilon
    )
    table = pycal.sweep(model, [0.4, 1]).table
    assert table["objective"].tolist() == pytest.approx([8, 20], abs=1e-5)
    assert table["lower_bound"].tolist() == pytest.approx([8, 20], rel=1e-3)


def test_the_report_is_self_contained_and_escaped(tmp_path):
    problem = opposites(states=["<script>"], actions=["$\\frac$", "日本"])
    problem = problem.replace(
        environments=dict(zip(["=1+1", "<b>"], problem.environments.values(), strict=True))
    )
    pycal.sweep(problem, [0.1, 1]).save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 5
    assert "<script>" not in page
    assert pd.read_csv(tmp_path / "sweep.csv")["objective"].tolist() == pytest.approx(
        [16, 0], abs=1e-6
    )
    assert "'=1+1" in (tmp_path / "scores.csv").read_text()
