"""The one exception for bad input, and the checks that several layers share."""

import ast
import importlib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """The input cannot be used. The message names the cause and, where it can, the remedy.

    Attributes:
        part: The argument at fault, such as `"transitions"`, so that a reader can name the file.
    """

    def __init__(self, message: str, part: str | None = None) -> None:
        super().__init__(message)
        self.part = part


class RowError(InputError):
    """One about a logged decision. A reader that knows its line says that in place of `where`.

    Attributes:
        row: The decision's position in its source.
    """

    def __init__(self, where: str, cause: str, row: int) -> None:
        super().__init__(f"{where}: {cause}", "demonstrations")
        self.where, self.cause, self.row = where, cause, row

    def __reduce__(self) -> tuple:
        return RowError, (self.where, self.cause, self.row)


def unknown(kind: str, name: Any, valid: Iterable[Any]) -> InputError:
    """The error for a name that is not among the valid ones."""
    names = [str(each) for each in valid]
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return InputError(f"unknown {kind} {name!r}; choose from: {listed}")


def one_of(kind: str, name: Any, valid: tuple[str, ...]) -> None:
    """Refuse a name that is not among the valid ones."""
    if name not in valid:
        raise unknown(kind, name, valid)


def number(name: str, value: Any, least: float = 0.0, below: float = math.inf) -> float:
    """`value` as a float, if it is a number with `least <= value < below`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) < below:
        limit = "finite" if below == math.inf else f"below {below:g}"
        raise InputError(f"{name} must be a number, at least {least:g} and {limit}; got {value!r}")
    return float(value)


def count(name: str, value: Any, least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}; got {value!r}")
    return int(value)


def literal(value: Any) -> Any:
    """A setting that came as text, as the number that it spells. Anything else stays as it is."""
    try:
        return ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return value


def import_extra(name: str, extra: str | None = None) -> ModuleType:
    """Import an optional dependency. The extra that installs it has its name by default."""
    extra = extra or name
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"this needs the {extra} extra: run pip install '.[{extra}]' in pycal's source folder, "
            f"or pip install {name}"
        ) from error
