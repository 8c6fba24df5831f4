"""A study's summary, against values worked by hand."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from pycal import plots
from pycal.studies.benchmark.latex import as_latex, instances_as_latex
from pycal.studies.benchmark.measures import measures, summarise

NONE = np.nan


@pytest.fixture
def runs():
    """The time limit is 10 s. The best objectives are 8 for p and 4 for q."""
    rows = [
        ("p", "a", "optimal", 8, 8, 0, 3, [(1, 10, None), (2, 8, 4), (3, 8, 8)]),
        ("q", "a", "feasible", 5, 1, 0.8, 10.5, [(2, 5, None), (6, 5, 1), (10.5, 5, 1)]),
        ("p", "b", "crashed", NONE, NONE, NONE, 0.2, None),
        ("q", "b", "feasible", 4, NONE, NONE, 1, [(1, 4, None)]),
        ("p", "bound", "unknown", NONE, 6, NONE, 0, [(0, None, 6)]),
        ("q", "bound", "unknown", NONE, NONE, NONE, 4, [(4, None, None)]),
    ]
    names = ["problem", "arm", "status", "objective", "lower_bound", "gap", "seconds", "result"]
    table = pd.DataFrame(rows, columns=names).assign(epsilon=0.2, time_limit=10.0)
    return measures(table, [history and (history, 1e-6) for history in table["result"]])


def test_the_summary(runs):
    summary = summarise(runs)
    assert summary.iloc[:, :4].to_numpy().tolist() == [[2, 2, 1, 1], [2, 1, 1, 0], [2, 0, 0, 0]]
    assert summary["seconds"].tolist() == pytest.approx(np.sqrt([4 * 11, 11 * 2, 1 * 11]) - 1)
    assert summary["gap"].tolist() == pytest.approx([0.4, 1, 1])
    primal = [(1 + 0.2) + (2 + 8 * 0.2), 10 + 1, 10 + 10]
    assert summary["primal_integral"].tolist() == pytest.approx(np.divide(primal, 2))
    whole = [(2 + 0.5) + (6 + 4 * 0.8), 10 + 10, 10 + 10]
    assert summary["primal_dual_integral"].tolist() == pytest.approx(np.divide(whole, 2))


def test_a_late_run_counts_with_what_it_had_at_the_limit(runs):
    table = runs.loc[:0, :"time_limit"].assign(seconds=50.0)
    late = summarise(measures(table, [([(2, 10, 5), (50, 8, 8)], 1e-6)])).iloc[0]
    assert late[["proved", "seconds", "gap"]].tolist() == pytest.approx([0, 10, 0.5])


def test_an_arm_that_only_bounds_shows_in_the_bounds_profile_alone(runs):
    def curves(plot, *arguments):
        ax = plot(runs, *arguments, ax=Figure().subplots())
        names = [text.get_text() for text in ax.get_legend().get_texts()]
        return dict(zip(names, (line.get_xydata().tolist() for line in ax.lines), strict=True))

    assert runs["good_seconds"].tolist() == pytest.approx(
        [2, NONE, NONE, 1, NONE, NONE], nan_ok=True
    )
    assert list(curves(plots.profiles, "good_seconds")) == ["a", "b"]
    assert list(curves(plots.profiles, "proof_seconds", None)) == ["a"]
    assert curves(plots.bounds)["bound"] == [[0, 0], [25, 0.5], [75, 0.5], [100, 0.5]]


ESCAPED = {
    r"[a_1] & 5% \input{x} ~^#$": r"[a\_1] \& 5\% \textbackslash{}input\{x\} "
    r"\textasciitilde{}\textasciicircum{}\#\$",
    "<ε|é>\n": r"\textless{}$\varepsilon$\textbar{}é\textgreater{}(U+000A)",
    "*--日": "*-{}-(U+65E5)",
}


@pytest.fixture
def latex(runs):
    return as_latex(summarise(runs).set_axis(list(ESCAPED)), "A #1 processor.")


def test_labels_stay_text_in_latex(latex):
    """The braces stop a leading [ or * from being read as an option of the line break before."""
    for escaped in ESCAPED.values():
        assert f"\n{{{escaped}}} & {{2}} & " in latex
    assert r"A \#1 processor." in latex


@pytest.fixture
def instances(runs):
    problems = dict(zip("pq", ESCAPED, strict=False))
    runs = runs.replace({"problem": problems, "arm": {"a": "*--日"}, "objective": {8: -8e-7}})
    nodes = pd.array([12, *[None] * 5], "Int64")
    return instances_as_latex(runs.assign(repeat=0, stopped="", nodes=nodes), "A #1 processor.")


def test_the_table_by_instance_names_each_instance_once(instances):
    p, q, arm = ESCAPED.values()
    rows = [line.replace("} & {", "|")[1:-4] for line in instances.splitlines() if " & " in line]
    assert rows[2:] == [
        f"{p}|0.2|{arm}|optimal|$-$8e$-$07|8|0.00\\%|12|3.00",
        "||b|crashed|||||0.20",
        "||bound|unknown||6|||0.00",
        f"{q}|0.2|{arm}|feasible|5|1|80.00\\%||10.50",
        "||b|feasible|4||||1.00",
        "||bound|unknown|||||4.00",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("document", ["latex", "instances"])
def test_the_tables_compile(document, request, tmp_path):
    (tmp_path / "summary.tex").write_text(request.getfixturevalue(document), encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "summary.tex"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 0
