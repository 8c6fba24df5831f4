"""One run of a study, in a process of its own."""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from pycal.errors import InputError
from pycal.files.source import read_source
from pycal.solving.plugins import outside_plugins, register_plugins
from pycal.solving.solve import solve

_ENTRY = "import sys; from pycal.studies.run import serve; serve(sys.argv[1])"


class Run(NamedTuple):
    """The arguments of one solve, and where to save its result."""

    source: Any
    epsilon: float
    method: Any
    solver: Any
    time_limit: float
    folder: Path


def run_apart(run: Run, patience: float) -> dict[str, Any]:
    """The run's row. A process that dies, or outlasts `patience` seconds, gives one too."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, started = Path(scratch), time.monotonic()
        try:
            order = cloudpickle.dumps((outside_plugins(), run))
        except Exception as error:  # whatever the user's objects raise
            return {"status": "refused", "message": f"it cannot be sent to a process: {error}"}
        (folder / "order").write_bytes(cloudpickle.dumps((sys.path, order)))
        with (folder / "log").open("wb") as log:
            command = [sys.executable, "-P", "-c", _ENTRY, scratch]
            try:
                code = subprocess.run(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=patience
                ).returncode
            except subprocess.TimeoutExpired:
                message = f"ended after {patience:g} s"
                return {"status": "hung", "message": message, "seconds": patience}
        if (folder / "row").exists():
            return json.loads((folder / "row").read_text())
        last = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
        ending = f"killed by signal {-code}" if code < 0 else f"exit status {code}"
        seconds = time.monotonic() - started
        return {"status": "crashed", "message": f"{ending}. {last}".strip(), "seconds": seconds}


def serve(scratch: str) -> None:
    """The other side of `run_apart`."""
    sys.path[:], order = cloudpickle.loads(Path(scratch, "order").read_bytes())
    plugins, run = cloudpickle.loads(order)
    register_plugins(plugins)
    try:
        row = _solve(run)
    except InputError as error:
        row = {"status": "refused", "message": str(error)}
    Path(scratch, "row").write_text(json.dumps(row))


def _solve(run: Run) -> dict[str, Any]:
    source = read_source(run.source) if isinstance(run.source, Path) else run.source
    result = solve(source, run.method, run.solver, epsilon=run.epsilon, time_limit=run.time_limit)
    result.save(run.folder)
    names = ("status", "stopped", "objective", "lower_bound", "gap", "cross_objective", "seconds")
    return {
        **{name: getattr(result, name) for name in names},
        "build_seconds": result.seconds - result.solver_seconds,
        "solve_seconds": result.solver_seconds,
        "peak_mb": peak_megabytes(),
        **result.size,
        "versions": "; ".join(f"{name} {version}" for name, version in result.solvers.items()),
    }


def peak_megabytes() -> float | None:
    """The most memory that this process has held."""
    with contextlib.suppress(OSError):  # on Linux, getrusage would count the parent's peak too
        if found := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return int(found[1]) / 1024
    if sys.platform != "darwin":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2
