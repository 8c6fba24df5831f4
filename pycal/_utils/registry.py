"""Names for the parts that users can add to: cost classes, solvers and methods."""

from typing import Any, Generic, TypeVar

from pycal.errors import InputError, literal, unknown

T = TypeVar("T")
C = TypeVar("C", bound=type)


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


def named_settings(text: str) -> tuple[str, dict[str, Any]]:
    """A name, and the settings that follow it as `:key=value`."""
    name, *parts = text.split(":")
    settings = [part.partition("=") for part in parts]
    if not all(key and equals for key, equals, _ in settings):
        raise InputError(f"{text!r}: settings, if any, follow a name as :key=value")
    return name, {key: literal(value) for key, _, value in settings}
