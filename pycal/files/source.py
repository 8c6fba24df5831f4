"""Reading any source: a problem folder, a log, or a Python file that builds a problem or model."""

import runpy
import sys
import traceback
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pycal._utils.progress import stage
from pycal.data import Problem
from pycal.errors import InputError
from pycal.files.logs import from_logs
from pycal.files.problem_read import read_problem
from pycal.files.spreadsheets import OTHER_PROGRAMS, STATA, SUFFIXES

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

OF_ANY_PROBLEM = ("estimator", "objective", "horizon", "guard")
"""The settings that `read_source` can change in a problem from any source."""


def is_log(path: str | PathLike) -> bool:
    """Return whether a path names a log, which is a single table in a file."""
    suffixes = (*SUFFIXES, STATA, *OTHER_PROGRAMS)
    return Path(path).suffix.lower() in suffixes and not Path(path).is_dir()


def read_source(path: str | PathLike, **log: Any) -> "Problem | ConcreteModel":
    """Read a problem or a model from any path that the command line accepts.

    Args:
        path: A problem folder, a log file, or a Python file with a function `build()`. A Python
            file is run, so read only one that you trust. It can import the modules beside it.
        **log: For a log file, the arguments of `from_logs`, which must include `discount`. Any
            other problem takes `estimator`, `objective`, `horizon` and `guard`.

    Returns:
        The `Problem` of a folder or a log. For a Python file it is whatever `build()` returns,
        which is a `Problem` or a Pyomo model.

    Raises:
        InputError: If the path does not exist or is none of these, if a log has no `discount`, if
            `log` does not suit the source, or if the contents cannot be used. An exception in a
            Python file also becomes an `InputError`, which names the line.

    Examples:
        >>> from pycal.files import read_source
        >>> problem = read_source("models/machine_replacement.py")
        >>> list(problem.mdps)
        ['coast', 'inland', 'mountain']
    """
    with stage(f"reading {Path(path).absolute().name}"):
        return _read(Path(path), log)


def _read(path: Path, log: dict[str, Any]) -> "Problem | ConcreteModel":
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if is_log(path):
        if "discount" not in log:
            raise InputError(f"{path} is a log, which needs a discount, such as --discount 0.95")
        return from_logs(path, **log)
    if log.keys() - OF_ANY_PROBLEM:
        raise InputError(f"{path} is not a log, so it takes no discount, columns or bins")
    if path.is_dir():
        return read_problem(path, **log)
    if path.suffix != ".py":
        raise InputError(
            f"{path} is not a problem folder, a log file or a Python file with build()"
        )
    built = _built(path)
    if log and not isinstance(built, Problem):
        raise InputError(f"{path} builds a model, so its {min(log)} can be set only in that file")
    return built.replace(**log) if log else built


def _built(path: Path) -> Any:
    """Run a Python file, and return what its function `build` does."""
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
