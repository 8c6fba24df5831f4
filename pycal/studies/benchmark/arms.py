"""The ways of solving that a study compares."""

from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from itertools import product
from numbers import Number
from typing import Any, NamedTuple

from pycal.engine.method import describe, find_method
from pycal.errors import InputError
from pycal.methods import FirstOrder, Method, Relaxation
from pycal.solvers.external import check_solver_name, find_solver
from pycal.solvers.trial import try_out
from pycal.transformations import transformation


class Arm(NamedTuple):
    """A method with its solver, and what the two are called in a table."""

    method: Method
    solver: Any
    method_name: str
    solver_name: str

    @property
    def settings(self) -> str:
        """The plain attributes of a method that is no dataclass, which its name does not show."""
        own = {} if is_dataclass(self.method) else getattr(self.method, "__dict__", {})
        return ", ".join(
            f"{k}={v!r}" for k, v in own.items() if isinstance(v, str | Number | tuple)
        )


def arm_name(method: str, solver: str) -> str:
    """For an arm that the user did not name."""
    return method if solver == "default" else f"{method}/{solver}"


def checked_arms(arms: Any, methods: Any, solvers: Any) -> dict[str, Arm]:
    """Those that are listed, or else each method with each solver, by name."""
    if (arms is None) == (methods is None) or (arms is not None and solvers is not None):
        raise InputError("a study needs either arms, or methods with any solvers")
    if arms is None:
        found = [_arm(pair, needed=False) for pair in product(listed(methods), listed(solvers))]
    elif isinstance(arms, Mapping):
        return {str(name): _arm(each) for name, each in arms.items()}
    else:
        found = list(map(_arm, listed(arms)))
    named: dict[str, Arm] = {}
    for arm in found:
        name = arm_name(arm.method_name, arm.solver_name)
        if named.setdefault(name, arm).settings != arm.settings:
            raise InputError(f"two different arms are called {name}; give arms by name")
    return named


def listed(given: Any) -> list[Any]:
    """Several things, or one alone."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _arm(given: Any, needed: bool = True) -> Arm:
    """A solver that is not `needed` may be missing. Its runs are then rows that say so."""
    pair = given if isinstance(given, tuple | list) else (given, None)
    if len(pair) != 2:
        raise InputError(f"an arm is a method, or a pair of a method and a solver; got {given!r}")
    method, solver, solver_name = find_method(pair[0]), pair[1], check_solver_name(pair[1])
    if isinstance(method, Relaxation):
        transformation(method.transformation)
    if needed and isinstance(method, FirstOrder):
        method.check_solver(solver)
    if "threads=" in solver_name.lower() and "threads=1" not in solver_name.lower():
        raise InputError(f"{solver_name}: each run of a study has one thread")
    if solver is not None and (needed or ":" in solver_name):
        found = find_solver(solver)
        if getattr(found, "options", None):
            try_out(found)
    return Arm(method, solver, describe(method), solver_name)
