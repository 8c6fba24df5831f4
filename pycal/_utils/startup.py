"""A quick start, and Ctrl-C without a traceback from the moment that the `pycal` command starts.

Both `pycal` and `python -m pycal` import the whole package, and Pyomo with it, before `main` can
catch anything. The package therefore imports this module first. In any other program it leaves
Ctrl-C alone.
"""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = "pycal: interrupted"


@contextmanager
def importing() -> Iterator[None]:
    """Pause the garbage collector, which would otherwise take a third of the imports' time.

    The command also exempts all that was imported from later collections, such as that at its exit.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if _is_the_command():
            gc.freeze()
        if collecting:
            gc.enable()


@contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C raise `KeyboardInterrupt` inside the block, so that a command can clean up."""
    guarded = signal.getsignal(signal.SIGINT) is _exit_at_once
    if guarded:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        if guarded:
            signal.signal(signal.SIGINT, _exit_at_once)


def _exit_at_once(*_: object) -> None:
    """End the process. An exception would not do, as some libraries swallow it while they load."""
    try:
        os.write(2, f"{INTERRUPTED}\n".encode())
    finally:
        os._exit(1)


def _report_uncaught(kind: type[BaseException], error: BaseException, *traceback: object) -> None:
    """Print a traceback unless Ctrl-C caused the error, which a library may have wrapped."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, KeyboardInterrupt):
            _exit_at_once()
        cause = cause.__context__
    sys.__excepthook__(kind, error, error.__traceback__)


def _is_the_command() -> bool:
    """Tell whether this process was started as `pycal` or as `python -m pycal`."""
    program = os.path.basename(sys.argv[0]) if sys.argv else ""
    if program == "-m" and len(sys.argv) <= len(sys.orig_argv):
        # Python is still looking for the module, whose name may be joined to the flag: -mpycal.
        module = sys.orig_argv[-len(sys.argv)]
        return (module.partition("m")[2] if module.startswith("-") else module) == "pycal"
    return program.lower() in ("pycal", "pycal.exe", "pycal-script.py")


if _is_the_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    sys.excepthook = _report_uncaught
    signal.signal(signal.SIGINT, _exit_at_once)
