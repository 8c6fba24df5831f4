"""The exception for bad input, and the checks of arguments that several layers share."""

import ast
import importlib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """The input cannot be used. The message names the cause and, where it can, the remedy.

    It is a `ValueError`. The command line prints its message without a traceback.

    Args:
        message: What is wrong, and what the user can do about it.
        part: The name of the argument at fault, if there is one.

    Attributes:
        part: The name of the argument at fault, such as `"transitions"`, or `None`. The reader of a
            problem folder uses it to name the file that the argument came from.
    """

    def __init__(self, message: str, part: str | None = None) -> None:
        super().__init__(message)
        self.part = part


class RowError(InputError):
    """An error in one logged decision.

    A reader that knows the decision's line in a file reports that line in place of `where`.

    Attributes:
        where: The episode and the step of the decision, in words.
        cause: What is wrong with the decision.
        row: The decision's position in the table that it came from.
    """

    def __init__(self, where: str, cause: str, row: int) -> None:
        super().__init__(f"{where}: {cause}", "demonstrations")
        self.where, self.cause, self.row = where, cause, row

    def __reduce__(self) -> tuple:
        return RowError, (self.where, self.cause, self.row)


def unknown(kind: str, name: Any, valid: Iterable[Any]) -> InputError:
    """Return the error for a name that is not valid. It lists the first 20 valid names."""
    names = [str(each) for each in valid]
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return InputError(f"unknown {kind} {name!r}; choose from: {listed}")


def one_of(kind: str, name: Any, valid: tuple[str, ...]) -> None:
    """Raise an `InputError` if `name` is not among the valid names."""
    if name not in valid:
        raise unknown(kind, name, valid)


def number(name: str, value: Any, least: float = 0.0, below: float = math.inf) -> float:
    """Return `value` as a float. Refuse it unless it is a number with `least <= value < below`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) < below:
        limit = "finite" if below == math.inf else f"below {below:g}"
        raise InputError(f"{name} must be a number, at least {least:g} and {limit}; got {value!r}")
    return float(value)


def seconds_allowed(time_limit: Any) -> float:
    """Check a time limit, and return it in seconds. No limit is an infinite one."""
    return math.inf if time_limit in (None, math.inf) else number("time_limit", time_limit)


def count(name: str, value: Any, least: int = 1) -> int:
    """Return `value` as an int. Refuse it unless it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}; got {value!r}")
    return int(value)


def literal(value: Any) -> Any:
    """Read text that spells a Python literal, such as a number. Return anything else unchanged."""
    try:
        return ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return value


def import_extra(name: str, extra: str | None = None) -> ModuleType:
    """Import an optional dependency, or raise an `InputError` that says how to install it.

    `extra` names the extra of pycal that installs it. By default that is the module's name.
    """
    extra = extra or name
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"this needs the {extra} extra: run pip install '.[{extra}]' in pycal's source folder, "
            f"or pip install {name}"
        ) from error
