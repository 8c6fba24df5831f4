"""Digests of problems and methods, by which a resumed study notices that one has changed."""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from functools import partial
from numbers import Number
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from pycal._utils.frozen import rounded
from pycal.blocks.model import problem_of
from pycal.data import Problem
from pycal.engine.instance import Instance
from pycal.mdp.cost_class import COST_CLASSES


def fingerprint(source: Any) -> str:
    """Return a digest of a problem's numbers and labels, and of all that a model adds to it."""
    return _digest(_parts(source))


def settings_digest(method: Any) -> str:
    """Return a digest of a method's settings, with the contents of any lists and functions."""
    return _digest(_contents(_settings(method), ()))


def is_plain_imitation(problem: Problem) -> bool:
    """Return whether a problem has no costs, no other objective, no horizon and no guard."""
    return not any(True for _ in _beyond_imitation(problem))


def _digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):  # the last digits differ between machines
            digest.update((rounded(part.astype(float)) + 0.0).tobytes())
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


def _parts(source: Any) -> Iterator[Any]:
    problem = problem_of(source)
    yield problem.discount, problem.cost_class, problem.states, problem.actions, *problem.mdps
    if COST_CLASSES.names_another(problem.first.cost):
        yield type(problem.first.cost).__qualname__
    yield from ((name, weight) for name, weight in problem.weights.items() if weight != 1)
    for mdp in problem.mdps.values():
        yield from (mdp.initial, mdp.target, mdp.terminated)
        for matrix in (mdp.kernel, mdp.features):
            yield from (matrix.data, matrix.indices, matrix.indptr)
    yield from _beyond_imitation(problem)
    yield from Instance(source).description()


def _beyond_imitation(problem: Problem) -> Iterator[Any]:
    """Yield the costs, the objective, the horizon and the guard, or nothing where it has none."""
    for name, mdp in problem.mdps.items():
        if mdp.costs is not None:
            yield from (name, mdp.costs)
    if not problem.matches_experts:
        yield problem.objective
        yield from _contents(_settings(problem.criterion), ())
    if problem.periods is not None:
        yield "horizon", problem.periods
    if (limits := problem.limits) is not None:
        yield from (limits.lower, limits.upper, limits.held, limits.experts, limits.mean)
        yield limits.fixed


def _settings(chosen: Any) -> dict[str, Any]:
    """Return an object's public attributes, or a dataclass's fields that are not at the default.

    Text in a field that the object's name leaves out, such as a cluster's address, is no setting.
    """
    if not is_dataclass(chosen):
        return {k: v for k, v in getattr(chosen, "__dict__", {}).items() if not k.startswith("_")}
    held: Any = ((each, getattr(chosen, each.name, None)) for each in fields(chosen))
    return {
        each.name: value
        for each, value in held
        if each.init and (each.repr or not isinstance(value, str))
        if not (type(value) is type(each.default) and np.array_equal(value, each.default))
    }


def _contents(value: Any, within: tuple[int, ...]) -> Iterator[Any]:
    """Yield plain values that describe a setting, and are the same in every process."""
    if value is None or isinstance(value, str | bytes | Number | range | PurePath):
        yield value
    elif id(value) not in within:  # A function may refer to itself.
        yield "("
        for part in _members(value):
            yield from _contents(part, (*within, id(value)))
        yield ")"


def _members(value: Any) -> Iterable[Any]:
    """Return what a setting is made of. Python's and Pyomo's other objects count by class alone."""
    match value:
        case list() | tuple():
            return value
        case dict():
            return value.items()
        case set() | frozenset():
            return sorted(map(repr, value))
        case CodeType():
            return value.co_code, value.co_consts, value.co_names
        case FunctionType():
            closure = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
            defaults = value.__defaults__, value.__kwdefaults__
            return value.__code__, defaults, closure, _globals_of(value, value.__code__)
        case MethodType():
            return value.__func__, _settings(value.__self__)
        case partial():
            return value.func, value.args, value.keywords
        case type():
            return [value.__qualname__]
    if hasattr(value, "tolist") or hasattr(value, "to_numpy"):
        return [np.asarray(value).tolist()]
    packages = [each.__module__.partition(".")[0] for each in type(value).__mro__]
    if "pyomo" in packages or packages[0] in sys.stdlib_module_names:
        return [type(value)]
    return type(value), _settings(value), type(value).__call__ if callable(value) else None


def _globals_of(function: FunctionType, code: CodeType) -> list[Any]:
    """Return the constants and the functions of its own module that a function's code names."""
    found: list[Any] = []
    for value in map(function.__globals__.get, code.co_names):
        helper = isinstance(value, FunctionType) and value.__globals__ is function.__globals__
        if helper or isinstance(value, str | Number | tuple | list | dict | np.ndarray):
            found.append(value)
    nested = (each for each in code.co_consts if isinstance(each, CodeType))
    return found + [_globals_of(function, each) for each in nested]
