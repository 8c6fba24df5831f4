"""What a method is."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, Protocol

from pycal.errors import InputError, literal, unknown
from pycal.registry import Registry
from pycal.solving.job import Job


class Method(Protocol):
    """Anything with a name that can work on a job. Register a class in `METHODS` to name it."""

    @property
    def name(self) -> str:
        """What results call it."""

    def run(self, job: Job) -> str | None:
        """Hand policies to `job.offer`, and proved bounds to `job.prove`.

        Returns:
            Why it stopped, for `result.stopped`; `None` if it finished or the time was up.
        """


METHODS: Registry[Method] = Registry("method")


def find_method(choice: Method | str) -> Method:
    """A method itself, or one from its name with any settings: `mccormick:centre=cross`."""
    name, *settings = choice.split(":") if isinstance(choice, str) else (choice,)
    method: Any = METHODS.resolve(name)
    valid = [each.name for each in fields(method)] if is_dataclass(method) else []
    changes = {}
    for setting in settings:
        key, equals, text = str(setting).partition("=")
        if not equals or not valid:
            raise InputError(f"{choice!r}: a method's settings, if any, follow as :key=value")
        if key not in valid:
            raise unknown(f"setting of {name}", key, valid)
        changes[key] = literal(text)
    return replace(method, **changes) if changes else method


def describe(method: Any) -> str:
    """The name with the settings that are not the defaults, as `find_method` reads it."""
    settings = [
        f"{each.name}={getattr(method, each.name)}"
        for each in (fields(method) if is_dataclass(method) else ())
        if each.repr and each.name != "name" and getattr(method, each.name) != each.default
    ]
    return ":".join([method.name, *settings])
