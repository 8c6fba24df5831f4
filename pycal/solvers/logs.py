"""The logs of the solvers that Pyomo reaches, and the counts that only those logs tell."""

import io
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyomo.opt import OptSolver

_NUMBER = r"(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)"
# For each solver, the patterns whose last match in its log gives a field of `Outcome`.
_PATTERNS = {
    "cbc": {
        "nodes": r"^Enumerated nodes: +(\d+)",
        "iterations": r"^(?:Total iterations: +|Optimal objective \S+ - )(\d+)",
        "root_bound": rf"At root node, .* objective from \S+ to {_NUMBER} ",
    },
    "glpk": {"nodes": r"^\+.*\(\d+; (\d+)\)$", "iterations": r"^[ *+#] *(\d+): "},
    "gurobi": {
        "nodes": r"^Explored (\d+) nodes",
        "iterations": r"(?:nodes \(|[Ss]olved (?:model )?in |Stopped in )(\d+) (?:simplex )?iter",
        "root_bound": rf"^[ H*] +0 +\d+ .* {_NUMBER} +\S+ +\S+ +\d+s$",
    },
    "ipopt": {"iterations": r"^Number of Iterations\.*: (\d+)"},
}


@contextmanager
def logging_to(log: io.StringIO, name: str, interface: Any, tee: bool) -> Iterator[dict[str, Any]]:
    """Yield the arguments of Pyomo's `solve` that fill `log`, and print it too if `tee` is set.

    The log stays empty for a solver whose log `work_in` cannot read.
    """
    if "gurobi" in name:
        yield {"tee": [log, sys.stdout] if tee else [log]}
    elif isinstance(interface, OptSolver) and name in _PATTERNS:
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch, "log")).touch()
            yield {"tee": tee, "logfile": str(file)}
            log.write(file.read_text("latin-1"))
    else:
        yield {"tee": tee}


def work_in(log: str, name: str) -> dict[str, Any]:
    """Return whichever of the nodes, the iterations and the root bound a solver's log tells."""
    patterns = next((each for key, each in _PATTERNS.items() if key in name), {})
    return {
        field: (float if field == "root_bound" else int)(found[-1])
        for field, pattern in patterns.items()
        if (found := re.findall(pattern, log, re.MULTILINE))
    }
