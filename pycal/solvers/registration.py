"""The registration of the name `pycal.ipopt` with Pyomo's two solver factories.

The solver itself is built on `pyomo.contrib.solver`, which may change without notice. It is
imported only when a factory is asked for it, so that such a change cannot break `import pycal`.
"""

from contextlib import suppress
from typing import Any

import pyomo.environ as pyo

from pycal.solvers.ipopt import Ipopt

_DESCRIPTION = "Ipopt from the casadi wheel"


def register_ipopt() -> None:
    """Make `SolverFactory("pycal.ipopt")` work."""
    with suppress(Exception):  # The newer factory is experimental too.
        from pyomo.contrib.solver.common.factory import SolverFactory

        SolverFactory.register(Ipopt.name, doc=_DESCRIPTION)(_newer_interface, _older_interface)
    pyo.SolverFactory.register(Ipopt.name, doc=_DESCRIPTION)(_older_interface)


def _newer_interface(**settings: Any) -> Any:
    from pycal.solvers.pyomo_ipopt import PyomoIpopt

    return PyomoIpopt(**settings)


def _older_interface(**settings: Any) -> Any:
    from pycal.solvers.pyomo_ipopt import LegacyIpopt

    return LegacyIpopt(**settings)
