"""A study's summary as a LaTeX document, whose table can be copied into a paper."""

import re

import pandas as pd

FIRST_LINE = "% pycal: the summary of a solver study"
_COLUMNS = {
    **{name: (name.capitalize(), "{:d}") for name in ("runs", "feasible", "solved", "proved")},
    "seconds": ("Time (s)", "{:.2f}"),
    "gap": ("Gap", "{:.1%}"),
    "primal_integral": ("PI", "{:.2f}"),
    "primal_dual_integral": ("PDI", "{:.2f}"),
}
_ESCAPES = {character: "\\" + character for character in "&%$#_{}"}
_ESCAPES |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_ESCAPES |= {"ε": r"$\varepsilon$", "γ": r"$\gamma$", "λ": r"$\lambda$"}
_ESCAPES |= {"μ": r"$\mu$", "π": r"$\pi$"}
_ACCENTED = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ"


def as_latex(summary: pd.DataFrame, setting: str) -> str:
    """Return a LaTeX document that needs no package. `setting` says what the study ran on."""
    rows = [["Arm", *(title for title, _ in _COLUMNS.values())]]
    for arm in summary.itertuples():
        figures = [(getattr(arm, name), form) for name, (_, form) in _COLUMNS.items()]
        rows.append([arm.Index, *("" if pd.isna(x) else form.format(x) for x, form in figures)])
    header, *body = (" & ".join(f"{{{_escaped(cell)}}}" for cell in row) + r" \\" for row in rows)
    caption = (
        "Time is a shifted geometric mean. PI and PDI are the mean primal and primal-dual "
        f"integrals. {setting}"
    )
    lines = [FIRST_LINE, r"\documentclass{article}", r"\begin{document}", r"\begin{table}"]
    lines += [r"\centering\small", rf"\begin{{tabular}}{{l{'r' * len(_COLUMNS)}}}", r"\hline"]
    lines += [header, r"\hline", *body, r"\hline", r"\end{tabular}"]
    lines += [rf"\caption{{{_escaped(caption)}}}", r"\end{table}", r"\end{document}", ""]
    return "\n".join(lines)


def _escaped(text: str) -> str:
    """Escape text for LaTeX, writing a character that pdflatex lacks as its code point.

    The escaping in pandas is not enough, because it leaves such characters in.
    """
    text = "".join(_ESCAPES.get(character, character) for character in text)
    text = re.sub(f"[^ -~{_ACCENTED}]", lambda found: f"(U+{ord(found[0]):04X})", text)
    return text.replace("--", "-{}-")
