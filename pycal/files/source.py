"""A problem folder, a log file, or a Python file that builds a problem or a model."""

import runpy
import sys
import traceback
from os import PathLike
from pathlib import Path
from typing import Any

from pycal.errors import InputError
from pycal.files.logs import from_logs
from pycal.files.problem_read import read_problem
from pycal.files.spreadsheets import SUFFIXES


def is_log(path: str | PathLike) -> bool:
    """Whether a source is a single table."""
    return Path(path).suffix.lower() in SUFFIXES and not Path(path).is_dir()


def read_source(path: str | PathLike, **log: Any) -> Any:
    """A folder's or a log's problem, or what a Python file's `build()` returns.

    That file can import its siblings. `log` holds the arguments of `from_logs`.
    """
    path = Path(path)
    if path.exists() and is_log(path):
        if "discount" not in log:
            raise InputError(f"{path} is a log, which needs a discount, such as --discount 0.95")
        return from_logs(path, **log)
    if log and path.exists():
        raise InputError(f"{path} is no log file, so it takes no discount, columns or bins")
    if path.is_dir():
        return read_problem(path)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.suffix != ".py":
        raise InputError(f"{path} is no problem folder, log file or Python file with a build()")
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
