"""The example notebook runs, and what a notebook displays keeps users' labels as text."""

import ast
import json
import tempfile

import numpy as np
import pytest

import pycal
from tests.problems import ROOT

pytestmark = pytest.mark.usefixtures("runs_in_this_process")


def test_the_notebook_runs_and_displays_each_step(tmp_path, monkeypatch):
    compare = pycal.compare
    monkeypatch.setattr(pycal, "compare", lambda *a, **k: compare(*a, **k | {"time_limit": 3600}))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    notebook = json.loads((ROOT / "examples/model_to_study.ipynb").read_text("utf-8"))
    names, shown = {}, []
    for cell in (each for each in notebook["cells"] if each["cell_type"] == "code"):
        assert (cell["outputs"], cell["execution_count"]) == ([], None)
        *statements, last = ast.parse("".join(cell["source"])).body
        exec(compile(ast.Module(statements, []), cell["id"], "exec"), names)
        shown.append(eval(ast.unparse(last), names)._repr_html_())
    assert all("<table" in each for each in shown)
    assert [each.count("<img") for each in shown] == [0, 0, 1, 3, 0]
    assert names["result"].value(names["model"].budget) == pytest.approx(7, abs=1e-5)
    assert names["study"].summary.loc[["SCIP alone", "global"], "proved"].tolist() == [1, 1]


def test_labels_stay_text(tmp_path):
    label = "<b>$x$"
    plant = pycal.Environment(np.ones((1, 2, 1)), [1], policy=[[1, 0]], cost=[[1, 2]])
    problem = pycal.Problem({label: plant}, 0.9, 0.2, states=[label], actions=[label, "other"])
    study = pycal.compare({label: problem}, [0.2], arms={label: ("local", "highs")}, out=tmp_path)
    result, grouping = pycal.solve(problem, "mccormick"), pycal.group_environments(problem, 1)
    for each in (problem, result, pycal.evaluate(result, problem), grouping, study):
        page = each._repr_html_()
        assert "&lt;b&gt;$x$" in page
        assert "<b>" not in page
        assert page.startswith('<div class="tex2jax_ignore mathjax_ignore">')
