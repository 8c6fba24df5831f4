"""The export of a model to a file that other solvers can read."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

from pyomo.opt import ProblemFormat

from pycal.blocks.algebra import without_gc
from pycal.engine.instance import Instance
from pycal.engine.job import Job
from pycal.errors import InputError, unknown
from pycal.files.atomic import replacing
from pycal.standard_form.compiler import compile_model

_FORMATS = {".lp": ProblemFormat.cpxlp, ".mps": ProblemFormat.mps, ".nl": ProblemFormat.nl}


@without_gc
def export(
    source: Any, path: str | PathLike, epsilon: float | None = None, transform: str | None = None
) -> None:
    """Write a problem or a model as `.lp`, `.mps` or `.nl`, after a transformation if one is named.

    In `.lp` and `.mps` files, the names show the user's labels. They are reduced to letters and
    digits and are numbered, so that no label can collide with another or be read as the format's
    syntax.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in _FORMATS:
        raise unknown("file type", path.suffix, _FORMATS)
    job = Job(Instance(source), epsilon)
    model = job.model if transform is None else job.transformed(transform)
    model.name = model.name.encode("ascii", "replace").decode()  # Pyomo writes it in a comment.
    names: dict[int, str] = {}

    def label(component: Any) -> str:
        if id(component) not in names:
            words = re.sub(r"[^A-Za-z0-9]+", "_", component.name).strip("_")
            names[id(component)] = f"x{len(names) + 1}_{words[:200]}"
        return names[id(component)]

    options: dict[str, Any] = {} if suffix == ".nl" else {"labeler": label}
    if suffix == ".mps":
        options["skip_objective_sense"] = True  # minimising is the default, and GLPK rejects it
    with replacing(path.parent, [path.name]) as scratch:
        file = scratch / path.name
        try:
            model.write(str(file), format=_FORMATS[suffix], io_options=options)
        except (ValueError, RuntimeError):
            if compile_model(model).general and suffix != ".nl":
                advice = "hold linear and quadratic terms only; write an .nl file"
                raise InputError(f"{suffix} files {advice}") from None
            raise
        if suffix == ".lp":  # SCIP reads no square with spaces in it
            file.write_text(file.read_text().replace(" ^ 2", "^2"))
