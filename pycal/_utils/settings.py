"""Objects with settings, which are written as text in the form `name:key=value`."""

from dataclasses import fields, is_dataclass, replace
from numbers import Number
from typing import Any, TypeVar

from pycal._utils.registry import Registry, named_settings
from pycal.errors import unknown

T = TypeVar("T")


def configured(registry: Registry[T], choice: T | str) -> T:
    """Return an object as it is, or make the one that a name with any settings describes."""
    name, changes = named_settings(choice) if isinstance(choice, str) else (choice, {})
    found: Any = registry.resolve(name)
    valid = [each.name for each in fields(found)] if is_dataclass(found) else []
    for key in changes.keys() - set(valid):
        raise unknown(f"setting of {name}", key, valid or ["none"])
    return replace(found, **changes) if changes else found


def describe(chosen: Any) -> str:
    """Return the name with the settings that are not the defaults, as `configured` reads it."""
    settings = [
        f"{each.name}={getattr(chosen, each.name)}"
        for each in (fields(chosen) if is_dataclass(chosen) else ())
        if each.repr and each.name != "name" and getattr(chosen, each.name) != each.default
    ]
    return ":".join([chosen.name, *settings])


def plain_attributes(chosen: Any) -> str:
    """List the settings of an object that is no dataclass, which `describe` does not show."""
    own = {} if is_dataclass(chosen) else getattr(chosen, "__dict__", {})
    return ", ".join(f"{k}={v!r}" for k, v in own.items() if isinstance(v, str | Number | tuple))
