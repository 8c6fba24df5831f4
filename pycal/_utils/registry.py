"""Registries of what users can add and choose by name: such as methods and solvers.

A name may be followed by settings, in the form `name:key=value`.
"""

from dataclasses import fields, is_dataclass
from inspect import signature
from numbers import Number
from typing import Any, Generic, TypeVar

import numpy as np

from pycal.errors import InputError, literal, unknown

T = TypeVar("T")
C = TypeVar("C", bound=type)


class Registry(Generic[T]):
    """A collection of classes, each of which is found by its `name` attribute.

    Args:
        kind: What the classes are, such as `"method"`. Error messages use this word.

    Attributes:
        classes: The registered classes, by name.
    """

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.classes: dict[str, Any] = {}

    def register(self, cls: C) -> C:
        """Make a class available under its name. Use this as a class decorator.

        Args:
            cls: A class that has a `name` attribute and can be called without arguments. It
                replaces any class that was registered under the same name before.

        Returns:
            The class itself, unchanged.

        Raises:
            AttributeError: If the class has no `name`.
        """
        self.classes[getattr(cls, "name")] = cls  # noqa: B009
        return cls

    def resolve(self, choice: T | str) -> T:
        """Return the object that a user's choice stands for.

        Args:
            choice: A registered name, or an instance that has a `name` attribute.

        Returns:
            A new instance of the class that has this name, or the given instance itself.

        Raises:
            InputError: If `choice` is neither. The message lists the registered names.
        """
        if isinstance(choice, type):
            raise InputError(f"give the {self.kind} as an object, such as {choice.__name__}()")
        if not isinstance(choice, str) and hasattr(choice, "name"):
            return choice
        if not isinstance(choice, str) or choice not in self.classes:
            raise unknown(self.kind, choice, sorted(self.classes))
        return self.classes[choice]()

    def names_another(self, chosen: Any) -> bool:
        """Return whether an object's name is registered for another class, such as its parent."""
        registered = self.classes.get(chosen.name, type(chosen))
        return registered.__qualname__ != type(chosen).__qualname__

    def configured(self, choice: T | str) -> T:
        """Resolve a choice whose name may have settings, as in `mccormick:bounds=tight`.

        Args:
            choice: A registered name with any settings, or an instance. The settings are the
                parameters of its class.

        Returns:
            A new instance with these settings, or the given instance itself.

        Raises:
            InputError: If the name or a setting is unknown.
        """
        if not isinstance(choice, str):
            return self.resolve(choice)
        name, settings = named_settings(choice)
        if name not in self.classes:
            raise unknown(self.kind, name, sorted(self.classes))
        parameters = signature(self.classes[name]).parameters
        for key in settings.keys() - parameters.keys():
            raise unknown(f"setting of {name}", key, parameters or ["none"])
        try:
            return self.classes[name](**settings)
        except TypeError as error:
            raise InputError(f"cannot make the {self.kind} {choice!r}: {error}") from error


def named_settings(text: str) -> tuple[str, dict[str, Any]]:
    """Split text of the form `name:key=value:key=value` into the name and its settings."""
    name, *assignments = text.split(":")
    settings = [each.partition("=") for each in assignments]
    if not all(key and equals for key, equals, _ in settings):
        raise InputError(f"{text!r}: write each setting after the name, as :key=value")
    return name, {key: literal(value) for key, _, value in settings}


def describe(chosen: Any) -> str:
    """Return an object's name and its non-default settings, as `configured` reads it."""
    settings = [
        f"{each.name}={_text_of(getattr(chosen, each.name))}"
        for each in (fields(chosen) if is_dataclass(chosen) else ())
        if each.repr and each.name != "name"
        if not np.array_equal(getattr(chosen, each.name), each.default)  # type: ignore[arg-type]
    ]
    return ":".join([chosen.name, *settings])


def _text_of(setting: Any) -> str:
    """Return a setting as text. A function gets its name, as its address changes between runs."""
    name = getattr(setting, "__name__", type(setting).__name__)
    return name if callable(setting) else str(setting)


def plain_attributes(chosen: Any) -> str:
    """List the settings of an object that is no dataclass, which `describe` does not show."""
    own = {} if is_dataclass(chosen) else getattr(chosen, "__dict__", {})
    return ", ".join(f"{k}={v!r}" for k, v in own.items() if isinstance(v, str | Number | tuple))
