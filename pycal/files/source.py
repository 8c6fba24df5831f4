"""Reading any source: a problem folder, a log, or a Python file that builds a problem or model."""

import runpy
import sys
import traceback
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pycal.data import Problem
from pycal.errors import InputError
from pycal.files.logs import from_logs
from pycal.files.problem_read import read_problem
from pycal.files.spreadsheets import OTHER_PROGRAMS, STATA, SUFFIXES

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel


def is_log(path: str | PathLike) -> bool:
    """Return whether a path names a log, which is a single table in a file."""
    suffixes = (*SUFFIXES, STATA, *OTHER_PROGRAMS)
    return Path(path).suffix.lower() in suffixes and not Path(path).is_dir()


def read_source(path: str | PathLike, **log: Any) -> "Problem | ConcreteModel":
    """Read a problem or a model from any path that the command line accepts.

    Args:
        path: A problem folder, a log file, or a Python file with a function `build()`. A Python
            file is run, so read only one that you trust. It can import the modules beside it.
        **log: For a log file, the arguments of `from_logs`, which must include `discount`. A
            problem folder takes only `estimator`, and a Python file takes none.

    Returns:
        The `Problem` of a folder or a log. For a Python file it is whatever `build()` returns,
        which is a `Problem` or a Pyomo model.

    Raises:
        InputError: If the path does not exist or is none of these, if a log has no `discount`, if
            `log` is given for another source, or if the contents cannot be used. An exception in a
            Python file also becomes an `InputError`, which names the line.

    Examples:
        >>> from pycal.files import read_source
        >>> problem = read_source("models/machine_replacement.py")
        >>> list(problem.mdps)
        ['coast', 'inland', 'mountain']
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if is_log(path):
        if "discount" not in log:
            raise InputError(f"{path} is a log, which needs a discount, such as --discount 0.95")
        return from_logs(path, **log)
    if path.is_dir() and set(log) <= {"estimator"}:
        return read_problem(path, **log)
    if log:
        refused = "estimator" if set(log) == {"estimator"} else "discount, columns or bins"
        raise InputError(f"{path} is not a log, so it takes no {refused}")
    if path.suffix != ".py":
        raise InputError(
            f"{path} is not a problem folder, a log file or a Python file with build()"
        )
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
