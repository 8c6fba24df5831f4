"""Names for the parts that users can add to: cost classes, solvers and methods."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from pycal.errors import InputError

T = TypeVar("T")
C = TypeVar("C", bound=type)


def unknown(kind: str, name: Any, valid: Iterable[Any]) -> InputError:
    """The error for a name that is not among the valid ones."""
    names = [str(each) for each in valid]
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return InputError(f"unknown {kind} {name!r}; choose from: {listed}")


class Registry(Generic[T]):
    """Classes by their `name` attribute."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.classes: dict[str, Any] = {}

    def register(self, cls: C) -> C:
        """A class decorator. The class must be callable without arguments."""
        self.classes[getattr(cls, "name")] = cls  # noqa: B009
        return cls

    def resolve(self, choice: T | str) -> T:
        """A new instance for a name; an instance as it is."""
        if not isinstance(choice, str | type) and hasattr(choice, "name"):
            return choice
        if not isinstance(choice, str) or choice not in self.classes:
            raise unknown(self.kind, choice, sorted(self.classes))
        return self.classes[choice]()
