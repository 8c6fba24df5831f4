"""One run of a study, in a process of its own."""

import contextlib
import json
import os
import re
import sys
import tempfile
import threading
import time
import traceback
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from pycal._utils.processes import kill_group, run_python
from pycal._utils.registry import describe
from pycal.engine.instance import Instance
from pycal.engine.job import Job
from pycal.engine.monitor import Monitor
from pycal.engine.plugins import outside_plugins, register_plugins
from pycal.engine.solve import result_of, run_method
from pycal.errors import InputError
from pycal.files.source import read_source
from pycal.solvers import Highs, Ipopt, Scip
from pycal.solvers.base import try_out
from pycal.studies.benchmark.credit import save_solver_share
from pycal.studies.benchmark.false_bounds import STRUCK_OUT

LOG = "solver.log"
"""The file in a run's folder that holds all that the run printed."""

_ENTRY = f"import sys; from {__name__} import serve; serve(sys.argv[1])"
# The warnings of a solve that discards bounds itself, because feasible policies refute them.
_DISCARDED = "the bound .* is false|.* removes a feasible point"


class Run(NamedTuple):
    """The arguments of one solve, and where to save its result."""

    source: Any
    epsilon: float
    method: Any
    solver: Any
    time_limit: float
    gap: float
    seed: int
    folder: Path


def run_apart(run: Run, patience: float, abandoned: threading.Event) -> dict[str, Any]:
    """Solve a run in a new process, and return its row of the study's table.

    A process that dies gives a row too. So does one that is killed, because it has outlasted
    `patience` seconds or because `abandoned` is set.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder, started = Path(scratch), time.monotonic()
        try:
            order = cloudpickle.dumps((outside_plugins(), run))
        except Exception as error:  # The user's objects may raise anything.
            return {"status": "refused", "message": f"it cannot be sent to a process: {error}"}
        (folder / "order").write_bytes(order)
        run.folder.mkdir(parents=True, exist_ok=True)

        def stop() -> bool:
            return abandoned.is_set() or time.monotonic() >= started + patience

        if (code := run_python(["-u", "-c", _ENTRY, scratch], stop, run.folder / LOG)) is None:
            message = f"ended after {patience:g} s"
            return {"status": "hung", "message": message, "seconds": patience}
        if (folder / "row").exists():
            return json.loads((folder / "row").read_bytes())
        last = (run.folder / LOG).read_text("utf-8", "replace").strip().rpartition("\n")[2]
        ending = f"killed by signal {-code}" if code < 0 else f"exit status {code}"
        seconds = time.monotonic() - started
        return {"status": "crashed", "message": f"{ending}. {last}".strip(), "seconds": seconds}


def _end_with_the_study(pipe: int) -> None:
    """Kill this process once the pipe from the study closes, as it does however the study dies."""
    os.read(pipe, 1)
    kill_group(os.getpid())


def serve(scratch: str) -> None:
    """In the new process, solve the run that `run_apart` left in a folder, and write its row."""
    threading.Thread(target=_end_with_the_study, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    plugins, run = cloudpickle.loads(Path(scratch, "order").read_bytes())
    register_plugins(plugins)
    Path(scratch, "row").write_text(json.dumps(attempt(run)), "utf-8")


def attempt(run: Run) -> dict[str, Any]:
    """Solve a run in this process, and return its row, which says so if the run raised an error."""
    started = time.monotonic()
    try:
        return _solve(run)
    except InputError as error:
        print(f"pycal: refused: {error}")
        return {"status": "refused", "message": str(error)}
    except Exception as error:  # A user's method or callback may raise anything.
        traceback.print_exc()
        message = f"{type(error).__name__}: {error}"
        return {"status": "crashed", "message": message, "seconds": time.monotonic() - started}


def _solve(run: Run) -> dict[str, Any]:
    source = read_source(run.source) if isinstance(run.source, Path) else run.source
    try_out(Highs({"threads": 1}))  # Later runs of HiGHS keep this number of threads.
    for solver in (Ipopt(), Scip()):
        solver.version()  # This loads the library, so that the run's time does not include that.
    monitor = Monitor(run.time_limit, run.gap, run.seed, tee=True)
    job = Job(Instance(source), run.epsilon, run.solver, monitor, describe(run.method))
    with warnings.catch_warnings(record=True, action="ignore") as false_bounds:
        warnings.filterwarnings("always", _DISCARDED, RuntimeWarning)
        run_method(run.method, job, explain=False)  # Finding a conflict is not the arm's work.
        result = result_of(job)
    result.save(run.folder)
    message = STRUCK_OUT + str(false_bounds[0].message) if false_bounds else ""
    if message:
        print(f"pycal: {message}")
    failed = result.status == "unknown" and not result.bounds
    if failed and result.stopped not in ("finished", "time limit"):
        message = message or f"no policies and no bound: {result.stopped}"
    names = ("status", "stopped", "objective", "lower_bound", "gap", "cross_objective", "seconds")
    return {
        **{name: getattr(result, name) for name in names},
        "resolution": result.resolution,
        "message": message,
        "found_by": result.found_by or "",
        "proved_by": result.bound_source or "",
        **result.statistics,
        **save_solver_share(job, run.folder),
        "build_seconds": result.seconds - result.solver_seconds,
        "solve_seconds": result.solver_seconds,
        "peak_mb": peak_megabytes(),
        **result.size,
        "versions": "; ".join(f"{name} {version}" for name, version in result.solvers.items()),
    }


def peak_megabytes() -> float | None:
    """The most memory that this process has held, or `None` where the system does not say."""
    with contextlib.suppress(OSError):  # On Linux, getrusage would count the parent's peak too.
        if found := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text("latin-1")):
            return int(found[1]) / 1024
    if sys.platform != "darwin":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2
