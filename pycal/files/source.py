"""A problem folder, or a Python file that builds a problem or a model."""

import runpy
import sys
import traceback
from os import PathLike
from pathlib import Path
from typing import Any

from pycal.errors import InputError
from pycal.files.read import read_problem


def read_source(path: str | PathLike) -> Any:
    """The folder's problem, or what the file's `build()` returns. It can import its siblings."""
    path = Path(path)
    if path.is_dir():
        return read_problem(path)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.suffix != ".py":
        raise InputError(f"{path} is neither a problem folder nor a Python file with a build()")
    sys.path.insert(0, str(path.parent))
    try:
        build = runpy.run_path(str(path)).get("build")
        if not callable(build):
            raise InputError("it has no function build()")
        return build()
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{path}{''.join(lines[-1:])}: {kind}{error}") from error
    finally:
        sys.path.remove(str(path.parent))
