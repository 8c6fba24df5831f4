"""A study's summary and its runs as LaTeX documents, whose tables can be copied into a paper."""

import re
from typing import Any

import pandas as pd

from pycal.studies.benchmark.measures import CASE

SUMMARY_LINE = "% pycal: the summary of a solver study"
INSTANCES_LINE = "% pycal: the runs of a solver study, by instance"

_Columns = dict[str, tuple[str, str]]  # the title and the format of each column
_SUMMARY: _Columns = {
    "arm": ("Arm", "{}"),
    **{name: (name.capitalize(), "{:d}") for name in ("runs", "feasible", "solved", "proved")},
    "not_run": ("Not run", "{:d}"),
    "seconds": ("Time (s)", "{:.2f}"),
    "gap": ("Gap", "{:.1%}"),
    "primal_integral": ("PI", "{:.2f}"),
    "primal_dual_integral": ("PDI", "{:.2f}"),
}
_INSTANCES: _Columns = {
    "problem": ("Instance", "{}"),
    "epsilon": ("ε", "{:g}"),
    "arm": ("Arm", "{}"),
    "repeat": ("Seed", "{:d}"),
    "status": ("Status", "{}"),
    "objective": ("Objective", "{:.6g}"),
    "lower_bound": ("Bound", "{:.6g}"),
    "gap": ("Gap", "{:.2%}"),
    "nodes": ("Nodes", "{:d}"),
    "seconds": ("Time (s)", "{:.2f}"),
}
_ESCAPES = {character: "\\" + character for character in "&%$#_{}"}
_ESCAPES |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_ESCAPES |= {"ε": r"$\varepsilon$", "γ": r"$\gamma$", "λ": r"$\lambda$"}
_ESCAPES |= {"μ": r"$\mu$", "π": r"$\pi$"}
_ACCENTED = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ"


def as_latex(summary: pd.DataFrame, setting: str) -> str:
    """Return a LaTeX document that needs no package. `setting` says what the study ran on."""
    idle = summary["not_run"].any()
    columns = {name: each for name, each in _SUMMARY.items() if name != "not_run" or idle}
    header, *body = _rows(summary.reset_index(names="arm"), columns)
    caption = (
        "Time is a shifted geometric mean. PI and PDI are the mean primal and primal-dual "
        f"integrals. {setting}"
    )
    lines = [SUMMARY_LINE, r"\documentclass{article}", r"\begin{document}", r"\begin{table}"]
    lines += [r"\small\makebox[\textwidth]{%"]  # This centres a table that is wider than the text.
    lines += [rf"\begin{{tabular}}{{{_alignment(columns)}}}", r"\hline"]
    lines += [header, r"\hline", *body, r"\hline", r"\end{tabular}}"]
    lines += [rf"\caption{{{_escaped(caption)}}}", r"\end{table}", r"\end{document}", ""]
    return "\n".join(lines)


def instances_as_latex(runs: pd.DataFrame, setting: str) -> str:
    """Return a LaTeX document with a row for each run of `measures`, grouped by problem and ε."""
    repeated = runs["repeat"].any()
    columns = {name: each for name, each in _INSTANCES.items() if name != "repeat" or repeated}
    late = runs["status"].mask(runs["late"] & (runs["stopped"] != ""), "late")
    lines = [INSTANCES_LINE, r"\documentclass{article}", r"\usepackage[margin=2cm]{geometry}"]
    lines += [r"\usepackage{longtable}", r"\begin{document}", r"\small"]
    lines += [rf"\begin{{longtable}}{{{_alignment(columns)}}}"]
    caption = f"The runs, by instance. {setting}"
    header = [r"\hline", _rows(runs[:0], columns)[0], r"\hline"]
    lines += [rf"\caption{{{_escaped(caption)}}} \\", *header, r"\endfirsthead"]
    lines += [*header, r"\endhead"]
    for _, case in runs.assign(status=late).groupby(CASE, sort=False):
        named_once = {name: case[name].where(case.index == case.index[0]) for name in CASE}
        lines += [*_rows(case.assign(**named_once), columns)[1:], r"\hline"]
    return "\n".join([*lines, r"\end{longtable}", r"\end{document}", ""])


def _alignment(columns: _Columns) -> str:
    return "".join("l" if form == "{}" else "r" for _, form in columns.values())


def _rows(table: pd.DataFrame, columns: _Columns) -> list[str]:
    """Return the header and the rows of a table in LaTeX."""
    titles, forms = zip(*columns.values(), strict=True)
    rows = [[_escaped(title) for title in titles]]
    for values in table[list(columns)].itertuples(index=False):
        rows.append([_cell(value, form) for value, form in zip(values, forms, strict=True)])
    return [" & ".join(f"{{{cell}}}" for cell in row) + r" \\" for row in rows]


def _cell(value: Any, form: str) -> str:
    text = "" if pd.isna(value) else _escaped(form.format(value))
    return text if form == "{}" else text.replace("-", "$-$")


def _escaped(text: str) -> str:
    """Escape text for LaTeX, writing a character that pdflatex lacks as its code point.

    The escaping in pandas is not enough, because it leaves such characters in.
    """
    text = "".join(_ESCAPES.get(character, character) for character in text)
    text = re.sub(f"[^ -~{_ACCENTED}]", lambda found: f"(U+{ord(found[0]):04X})", text)
    return text.replace("--", "-{}-")
