"""A study's summary as a LaTeX document, whose table can be copied into a paper."""

import pandas as pd

FIRST_LINE = "% pycal: the summary of a solver study"
_COLUMNS = {
    **{name: (name.capitalize(), "{:d}") for name in ("runs", "feasible", "solved", "proved")},
    "seconds": ("Time (s)", "{:.2f}"),
    "gap": ("Gap", "{:.1%}"),
    "primal_integral": ("PI", "{:.2f}"),
    "primal_dual_integral": ("PDI", "{:.2f}"),
}
_NAMED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
_NAMED |= {"<": "less", ">": "greater", "|": "bar"}
_GREEK = {"ε": r"\varepsilon", "γ": r"\gamma", "λ": r"\lambda", "μ": r"\mu", "π": r"\pi"}
_ACCENTED = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ"


def as_latex(summary: pd.DataFrame, setting: str) -> str:
    """It needs no package. `setting` says what the study ran on."""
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
    """pandas' own escaping leaves characters that stop pdflatex. Those become their code points."""

    def spelt(character: str) -> str:
        if character in _NAMED:
            return rf"\text{_NAMED[character]}{{}}"
        if character in _GREEK:
            return f"${_GREEK[character]}$"
        if character in "&%$#_{}":
            return "\\" + character
        known = " " <= character <= "~" or character in _ACCENTED
        return character if known else f"(U+{ord(character):04X})"

    return "".join(map(spelt, text)).replace("--", "-{}-")
