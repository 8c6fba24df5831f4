"""What a method is."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, Protocol

from pycal._utils.registry import Registry, named_settings
from pycal.engine.job import Job
from pycal.errors import unknown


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
    name, changes = named_settings(choice) if isinstance(choice, str) else (choice, {})
    method: Any = METHODS.resolve(name)
    valid = [each.name for each in fields(method)] if is_dataclass(method) else []
    for key in changes.keys() - set(valid):
        raise unknown(f"setting of {name}", key, valid or ["none"])
    return replace(method, **changes) if changes else method


def describe(method: Any) -> str:
    """The name with the settings that are not the defaults, as `find_method` reads it."""
    settings = [
        f"{each.name}={getattr(method, each.name)}"
        for each in (fields(method) if is_dataclass(method) else ())
        if each.repr and each.name != "name" and getattr(method, each.name) != each.default
    ]
    return ":".join([method.name, *settings])
