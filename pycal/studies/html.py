"""One self-contained page of tables and pictures."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import pandas as pd


class Section(NamedTuple):
    """A heading, paragraphs that blank lines separate, a table, pictures, and tables to unfold.

    Each picture is drawn by `draw(ax=...)`.
    """

    title: str
    text: str
    table: pd.DataFrame | None = None
    pictures: Mapping[str, Callable[..., Any]] | None = None
    details: Mapping[str, pd.DataFrame] | None = None


def render(title: str, sections: Sequence[Section], size: tuple[float, float] = (6.4, 4.8)) -> str:
    """The page, with pictures of this size in inches. All text in it is escaped."""
    import jinja2

    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    filled = [
        {
            "title": section.title,
            "paragraphs": filter(None, section.text.split("\n\n")),
            "details": [(name, table_html(t)) for name, t in (section.details or {}).items()],
            "table": None if section.table is None else table_html(section.table),
            "pictures": [
                (name, _png(name, draw, size)) for name, draw in (section.pictures or {}).items()
            ],
        }
        for section in sections
    ]
    return jinja2.Template(source, autoescape=True).render(title=title, sections=filled)


def table_html(table: pd.DataFrame) -> str:
    """A table with readable numbers and escaped text."""
    if not table.attrs.get("in_users_words"):
        table = _rounded(table).rename(columns=lambda name: name.replace("_", " "))
    return table.to_html(index=False, border=0, na_rep="", float_format=_figure)


def table_text(table: pd.DataFrame) -> str:
    """The same for a terminal."""
    return _rounded(table).to_string(index=False, na_rep="-", float_format=_figure)


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    digits = {name: 2 for name in table if name.endswith(("seconds", "integral"))}
    return table.round(digits | {"gap": 4, "peak_mb": 0})


def _figure(value: float) -> str:
    return f"{round(value, 6) + 0:.5g}"


def _png(title: str, draw: Callable[..., Any], size: tuple[float, float]) -> str:
    from matplotlib.figure import Figure

    figure, buffer = Figure(size, layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots()).set_title(title, parse_math=False)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # glyphs that a font lacks
        figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode()
