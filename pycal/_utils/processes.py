"""Threads and child processes."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def cores() -> int:
    """Return how many threads to use. `OMP_NUM_THREADS` limits them, and changes no result."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(limit), 1) if limit.isdigit() else os.cpu_count() or 1


def run_python(command: list[str], stop: Callable[[], bool], log: Path | None = None) -> int | None:
    """Run Python in a child process, with one thread and the import path of this process.

    The child has a session of its own, so Ctrl-C does not reach it. Its standard input is a pipe
    that closes when this process dies.

    Args:
        command: The arguments of the interpreter.
        stop: Once this returns true, the child is killed, with any process that it has started.
        log: The file for the child's output in UTF-8, which is otherwise discarded.

    Returns:
        The child's exit status, or `None` if it had to be killed.
    """
    env = os.environ | dict.fromkeys(_THREAD_LIMITS, "1")
    env["PYTHONPATH"] = os.pathsep.join(map(str, sys.path))
    env["PYTHONIOENCODING"] = "utf-8:backslashreplace"
    with Path(log or os.devnull).open("wb") as output:
        streams: dict = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
        command = [sys.executable, "-P", *command]
        with subprocess.Popen(command, env=env, start_new_session=True, **streams) as child:
            try:
                while child.poll() is None and not stop():
                    time.sleep(0.02)
                return child.returncode
            finally:
                if child.returncode is None:
                    kill_group(child.pid)


def kill_group(leader: int) -> None:
    """Kill a process that `run_python` started and, except on Windows, those that it started."""
    if sys.platform == "win32":
        os.kill(leader, signal.SIGTERM)
    else:
        os.killpg(leader, signal.SIGKILL)
