"""The protocol that methods follow, and the lookup of methods by name."""

from numbers import Real
from typing import Protocol

from pycal._utils.registry import Registry
from pycal.engine.job import Job
from pycal.errors import InputError
from pycal.solvers import SOLVERS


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
"""The methods by name. Add your own with the class decorator `METHODS.register`."""


def find_method(choice: Method | str) -> Method:
    """Turn a name with any settings into a method. A method object is returned unchanged."""
    if isinstance(choice, str) and choice in SOLVERS.classes and choice not in METHODS.classes:
        raise InputError(
            f"{choice} is a solver, not a method. To use it alone, give the method direct with the "
            f"solver {choice}, which as an arm of a study is direct,{choice}"
        )
    if isinstance(choice, Real):
        raise InputError(f"{choice} is not a method; did you mean epsilon={choice}?")
    return METHODS.configured(choice)
