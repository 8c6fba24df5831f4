"""The arms of a solver study. An arm is a method together with a solver."""

import re
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any, NamedTuple

from pycal._utils.registry import describe, plain_attributes
from pycal.engine.method import find_method
from pycal.errors import InputError
from pycal.methods import FirstOrder, Global, Method, Relaxation
from pycal.solvers import Solver
from pycal.solvers.base import try_out
from pycal.solvers.external import check_solver_name, find_solver, name_and_options
from pycal.solvers.options import thread_options
from pycal.studies.benchmark.fingerprints import settings_digest
from pycal.transformations import transformation

ArmSpec = Method | str | tuple[Method | str, Solver | str | None]
"""An arm as the user gives it: a method, or a pair of a method and a solver."""


class Arm(NamedTuple):
    """A method and its solver, with the names that they have in tables."""

    method: Method
    solver: Any
    method_name: str
    solver_name: str

    @property
    def settings(self) -> str:
        """The simple attributes of a method that is not a dataclass, as its name omits them."""
        return plain_attributes(self.method)

    @property
    def digest(self) -> str:
        """A digest of all the method's settings, even those that are lists or functions."""
        return settings_digest(self.method)


def arm_name(method: str, solver: str) -> str:
    """Make a name for an arm that the user did not name."""
    return method if solver == "default" else f"{method}/{solver}"


def checked_arms(arms: Any, methods: Any, solvers: Any) -> dict[str, Arm]:
    """Return the arms by name: those that were given, or else each method with each solver."""
    if (arms is None) == (methods is None) or (arms is not None and solvers is not None):
        raise InputError("a study needs either arms, or methods with any solvers")
    if arms is None:
        found = [_arm(pair, needed=False) for pair in product(as_list(methods), as_list(solvers))]
    elif isinstance(arms, Mapping):
        return {str(name): _arm(each) for name, each in arms.items()}
    else:
        found = list(map(_arm, as_list(arms)))
    named: dict[str, Arm] = {}
    for arm in found:
        name = arm_name(arm.method_name, arm.solver_name)
        if named.setdefault(name, arm).digest != arm.digest:
            raise InputError(f"two different arms are called {name}; give arms by name")
    return named


def as_list(given: Any) -> list[Any]:
    """Return the items of an iterable as a list, or a list of one string or other object."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _arm(given: Any, needed: bool = True) -> Arm:
    """Check one arm. Unless it is `needed`, its solver may be missing, and its runs will say so."""
    pair = given if isinstance(given, tuple | list) else (given, None)
    if len(pair) != 2:
        raise InputError(f"an arm is a method, or a pair of a method and a solver; got {given!r}")
    method, solver = find_method(pair[0]), pair[1]
    solver_name = check_solver_name(solver)
    if isinstance(method, Relaxation):
        transformation(method.transformation)
    if isinstance(method, Global) and method.relaxation is not None:
        transformation(method.relaxation)
    if needed and isinstance(method, FirstOrder):
        method.check_solver(solver)
    options = {} if solver is None else name_and_options(solver)[1]
    if any(threads != 1 for threads in thread_options(options).values()):
        raise InputError(f"{solver_name}: each run of a study has one thread")
    if solver is not None and (needed or options):
        found = find_solver(solver)
        if getattr(found, "options", None):
            try_out(found)
    name = re.sub(r" at 0x\w+", "", describe(method))  # An address differs in each process.
    return Arm(method, solver, name, solver_name)
