"""The transfer of the plugins that users have registered to another process."""

from typing import Any

import pyomo.environ as pyo

from pycal.data import COST_CLASSES
from pycal.data.guards import GUARDS
from pycal.data.objective import OBJECTIVES
from pycal.engine.method import METHODS
from pycal.estimation import ESTIMATORS
from pycal.solvers import SOLVERS

_REGISTRIES: dict[str, Any] = {
    each.kind: each for each in (COST_CLASSES, ESTIMATORS, GUARDS, METHODS, OBJECTIVES, SOLVERS)
}


def outside_plugins() -> list[tuple[str, str, type]]:
    """Return the kind, name and class of everything registered by neither pycal nor Pyomo."""
    factory = pyo.TransformationFactory
    found = [("transformation", name, factory.get_class(name)) for name in factory]
    for kind, registry in _REGISTRIES.items():
        found += [(kind, name, cls) for name, cls in registry.classes.items()]
    return [each for each in found if each[2].__module__.split(".")[0] not in ("pycal", "pyomo")]


def register_plugins(plugins: list[tuple[str, str, type]]) -> None:
    """Register the plugins that `outside_plugins` found in another process."""
    for kind, name, cls in plugins:
        if kind in _REGISTRIES:
            _REGISTRIES[kind].register(cls)
        else:
            pyo.TransformationFactory.register(name)(cls)
