"""Tables and pictures as a self-contained HTML page or for a notebook, and tables as text."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import pandas as pd

from pycal.data.display import as_notebook_output


class Section(NamedTuple):
    """One section of a page.

    Attributes:
        title: The heading.
        text: The paragraphs, separated by blank lines. Those that begin with "- " are shown first,
            as a numbered list.
        table: A table to show below the text.
        pictures: By caption, a function that is called as `draw(ax=...)` and returns the axes.
        details: By caption, further tables that the reader can unfold.
    """

    title: str
    text: str
    table: pd.DataFrame | None = None
    pictures: Mapping[str, Callable[..., Any]] | None = None
    details: Mapping[str, pd.DataFrame] | None = None


def render(title: str, sections: Sequence[Section], size: tuple[float, float] = (6.4, 4.8)) -> str:
    """Render the page, with pictures of this size in inches. All text in it is escaped."""
    import jinja2

    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True)
    return template.render(title=title, sections=sections, size=size, html=table_html, png=_png)


def fragment(sections: Sequence[Section], size: tuple[float, float] = (5.2, 3.9)) -> str:
    """Render sections without their details for a notebook, whose own styles then apply."""
    parts = []
    for title, text, table, pictures, _ in sections:
        parts += [f"<h4>{html.escape(title)}</h4>", "" if table is None else table_html(table)]
        parts += [f"<p>{html.escape(text)}</p>"] if text else []
        for caption, draw in (pictures or {}).items():
            source = f"data:image/png;base64,{_png(caption, draw, size)}"
            parts.append(f'<img alt="{html.escape(caption)}" width="360" src="{source}">')
    return as_notebook_output("".join(parts))


def table_html(table: pd.DataFrame) -> str:
    """Format a table as HTML, with rounded numbers and escaped text."""
    table = _rounded(table).rename(columns=lambda name: name.replace("_", " "))
    return table.to_html(index=False, border=0, na_rep="", float_format=_number)


def table_text(table: pd.DataFrame) -> str:
    """Format a table for a terminal, with rounded numbers."""
    return _rounded(table).to_string(index=False, na_rep="-", float_format=_number)


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    digits = {name: 2 for name in table if name.endswith(("seconds", "integral"))}
    counts = table.select_dtypes("Int64")  # pandas would print a missing count as <NA>
    table = table.assign(**counts.astype(str).where(counts.notna()))
    return table.round(digits | {"gap": 4, "peak_mb": 0})


def _number(value: float) -> str:
    return f"{round(value, 6) + 0:.5g}"


def _png(title: str, draw: Callable[..., Any], size: tuple[float, float]) -> str:
    from matplotlib.figure import Figure

    figure, buffer = Figure(size, layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots()).set_title(title, parse_math=False)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # glyphs that a font lacks
        figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode()
