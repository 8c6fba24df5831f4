"""One run of a study, in a process of its own."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from pycal.engine.plugins import outside_plugins, register_plugins
from pycal.engine.solve import solve
from pycal.errors import InputError
from pycal.files.source import read_source
from pycal.solvers import Highs, Ipopt, Scip
from pycal.solvers.trial import try_out

_ENTRY = "import sys; from pycal.studies.benchmark.worker import serve; serve(sys.argv[1])"
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Run(NamedTuple):
    """The arguments of one solve, and where to save its result."""

    source: Any
    epsilon: float
    method: Any
    solver: Any
    time_limit: float
    seed: int
    folder: Path


def run_apart(run: Run, patience: float, abandoned: threading.Event) -> dict[str, Any]:
    """The run's row. A process that dies, or outlasts `patience` seconds, gives one too.

    The process is ended, too, once `abandoned` is set.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder, started = Path(scratch), time.monotonic()
        try:
            order = cloudpickle.dumps((outside_plugins(), run))
        except Exception as error:  # whatever the user's objects raise
            return {"status": "refused", "message": f"it cannot be sent to a process: {error}"}
        (folder / "order").write_bytes(cloudpickle.dumps((sys.path, order)))
        if (code := _wait_for(folder, started + patience, abandoned)) is None:
            message = f"ended after {patience:g} s"
            return {"status": "hung", "message": message, "seconds": patience}
        if (folder / "row").exists():
            return json.loads((folder / "row").read_text())
        last = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
        ending = f"killed by signal {-code}" if code < 0 else f"exit status {code}"
        seconds = time.monotonic() - started
        return {"status": "crashed", "message": f"{ending}. {last}".strip(), "seconds": seconds}


def _wait_for(scratch: Path, deadline: float, abandoned: threading.Event) -> int | None:
    """The exit status of a new process that serves the order, unless it had to be ended."""
    command = [sys.executable, "-P", "-c", _ENTRY, str(scratch)]
    with (
        (scratch / "log").open("wb") as log,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=os.environ | dict.fromkeys(_THREADS, "1"),
            start_new_session=True,
        ) as process,
    ):
        try:
            while process.poll() is None and time.monotonic() < deadline:
                if abandoned.wait(0.02):
                    break
            return process.returncode
        finally:
            if process.returncode is None:
                _end(process.pid)


def _end(leader: int) -> None:
    """End a run's process, and any solver that it has started."""
    if sys.platform == "win32":
        os.kill(leader, signal.SIGTERM)
    else:
        os.killpg(leader, signal.SIGKILL)


def _end_with_the_study(pipe: int) -> None:
    """Only the study holds the other end of the pipe, which closes however the study dies."""
    os.read(pipe, 1)
    _end(os.getpid())


def serve(scratch: str) -> None:
    """The other side of `run_apart`."""
    threading.Thread(target=_end_with_the_study, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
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
    try_out(Highs({"threads": 1}))  # HiGHS keeps the threads of its first solve
    for solver in (Ipopt(), Scip()):
        solver.version()  # so that no run's time includes loading a library
    settings: dict = {"epsilon": run.epsilon, "time_limit": run.time_limit, "seed": run.seed}
    result = solve(source, run.method, run.solver, **settings)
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
