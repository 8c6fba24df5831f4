"""The protocol that methods follow, and the lookup of methods by name."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, Protocol

from pycal._utils.registry import Registry, named_settings
from pycal.engine.job import Job
from pycal.errors import unknown


class Method(Protocol):
    """An algorithm for the problem: any object with a `name` and a method `run`.

    Pass an instance as `method=`. To choose it by name, decorate its class with `METHODS.register`.
    If the class is a dataclass, its fields are settings, which may follow the name as in
    `mccormick:bounds=tight`. `Job` has an example.
    """

    @property
    def name(self) -> str:
        """The name by which `method=` and results refer to the method."""

    def run(self, job: Job) -> str | None:
        """Work on a job, handing policies to `job.offer` and proved bounds to `job.prove`.

        Args:
            job: The problem at one ε, with the budget and the best solution so far.

        Returns:
            A few words on why the method stopped, for `result.stopped`. It is `None` if the method
            finished or the time was up.
        """


METHODS: Registry[Method] = Registry("method")


def find_method(choice: Method | str) -> Method:
    """Return the method for a name with any settings, such as `mccormick:bounds=tight`.

    A method object is returned unchanged.
    """
    name, changes = named_settings(choice) if isinstance(choice, str) else (choice, {})
    method: Any = METHODS.resolve(name)
    valid = [each.name for each in fields(method)] if is_dataclass(method) else []
    for key in changes.keys() - set(valid):
        raise unknown(f"setting of {name}", key, valid or ["none"])
    return replace(method, **changes) if changes else method


def describe(method: Any) -> str:
    """Return a method's name with the settings that are not defaults, as `find_method` reads it."""
    settings = [
        f"{each.name}={getattr(method, each.name)}"
        for each in (fields(method) if is_dataclass(method) else ())
        if each.repr and each.name != "name" and getattr(method, each.name) != each.default
    ]
    return ":".join([method.name, *settings])
