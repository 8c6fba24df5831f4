import csv
import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyomo.environ as pyo
import pytest
from hypothesis import given, settings, strategies

import pycal
from pycal.files import result_folder
from tests.files.test_problem_folders import write
from tests.problems import opposites

STORED = Path(__file__).parent


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("labels", ["text", [0, 1], [True, False], [(1, "a"), 0.5]])
def test_a_result_reads_back_whole(tmp_path, labels):
    problem = (
        pycal.read_problem(write(tmp_path), 0.2) if labels == "text" else opposites(actions=labels)
    )
    result = pycal.solve(problem, "mccormick")
    result.save(tmp_path / "new/out")
    read = pycal.read_result(tmp_path / "new/out")
    assert list(read.policies) == list(result.policies)
    for name, policy in result.policies.items():
        pd.testing.assert_frame_equal(read.policies[name], policy, check_exact=True)
    pd.testing.assert_frame_equal(read.cross_policy, result.cross_policy, check_exact=True)
    for name in vars(result).keys() - {"policies", "cross_policy"}:
        assert getattr(read, name) == getattr(result, name)


def test_no_cell_is_a_formula_and_no_label_is_markup(tmp_path):
    result = pycal.solve(opposites(states=["<b>"], actions=["=A1", "'+x"]), "mccormick")
    result.save(tmp_path)
    with (tmp_path / "policies.csv").open() as file:
        assert not any(cell[0] in "=+-@" for row in csv.reader(file) for cell in row)
    assert list(pycal.read_result(tmp_path).cross_policy) == ["=A1", "'+x"]
    assert "&lt;b&gt;" in result._repr_html_()


def test_a_failed_save_leaves_the_earlier_result(tmp_path, monkeypatch):
    pycal.solve(opposites(0.1), "mccormick").save(tmp_path)
    before = contents(tmp_path)

    def fail(*_):
        raise OSError("disk full")

    monkeypatch.setattr(result_folder, "write_csv", fail)
    with pytest.raises(pycal.InputError, match="disk full"):
        pycal.solve(opposites(0.3), "mccormick").save(tmp_path)
    assert contents(tmp_path) == before


def test_saving_replaces_a_result_and_nothing_else(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    model = pycal.build_model(opposites())
    model.impossible = pyo.Constraint(expr=model.cross_policy[0, 0] >= 2)
    infeasible = pycal.solve(model, "mccormick")
    infeasible.save(tmp_path)
    assert pycal.read_result(tmp_path).status == "infeasible"
    pycal.solve(opposites(), "mccormick").save(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(pycal.InputError, match="has no policies"):
        infeasible.save(tmp_path)
    assert contents(tmp_path) == before
    assert before["notes.txt"] == b"mine"
    (tmp_path / "summary.json").write_text('{"format_version": 1}')
    with pytest.raises(pycal.InputError, match="not part of a result"):
        infeasible.save(tmp_path)


@settings(max_examples=60)
@given(strategies.text("a1 \r\n\t\0\x1c\x85\ufeff\ud800\"',;=#\\", min_size=1, max_size=4))
def test_a_label_reads_back_or_is_refused(tmp_path_factory, label):
    try:
        problem = opposites(states=[label], actions=["x" + label + "x", "y"])
    except pycal.InputError:
        return
    folder = tmp_path_factory.mktemp("labels")
    pycal.solve(problem, "mccormick").save(folder / "result")
    pycal.write_problem(problem, folder / "problem")
    policy, read = (
        pycal.read_result(folder / "result").cross_policy,
        pycal.read_problem(folder / "problem"),
    )
    assert (tuple(policy.index), tuple(policy)) == (problem.states, problem.actions)
    assert (read.states, read.actions) == (problem.states, problem.actions)


def test_damaged_and_later_results_are_refused(tmp_path):
    pycal.solve(opposites(), "mccormick").save(tmp_path)
    lines = (tmp_path / "policies.csv").read_text().splitlines(keepends=True)
    (tmp_path / "policies.csv").write_text("".join(lines[:-1]))
    with pytest.raises(pycal.InputError, match="lacks rows"):
        pycal.read_result(tmp_path)
    (tmp_path / "summary.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(pycal.InputError, match="upgrade"):
        pycal.read_result(tmp_path)


@pytest.mark.parametrize("version", sorted(each.name for each in STORED.glob("version*")))
def test_folders_of_every_format_version_open(version):
    problem = pycal.read_problem(STORED / "version1/problem")
    result = pycal.read_result(STORED / version / "result")
    assert (result.bound_source is None) == (version == "version1")
    scores = pycal.evaluate(result, problem).mismatch
    assert sum(scores.loc[name, name] for name in problem.mdps) == pytest.approx(result.objective)
    assert result.evidence == problem.evidence


def test_a_bound_of_zero_is_printed_as_no_useful_bound():
    result = pycal.solve(opposites(0.2), "mccormick")
    useless = replace(result, lower_bound=0.0)
    assert "no useful bound" in repr(useless)
    assert "gap" not in repr(useless)
    assert "no useful bound" not in repr(replace(useless, objective=0.0))
