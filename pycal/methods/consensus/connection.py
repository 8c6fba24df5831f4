"""A Dask client: the user's, one for a scheduler's address, or one for a new local cluster."""

import logging
import os
import signal
import sys
import time
import types
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import Any
from unittest.mock import patch

from pycal.clock import check_clock
from pycal.errors import InputError, import_extra

_SECONDS_TO_START = 120


@contextmanager
def connect(scheduler: Any, workers: int) -> Iterator[Any]:
    """The client. Without a scheduler, so many workers run on loopback until the block ends."""
    distributed = import_extra("distributed")
    if isinstance(scheduler, distributed.Client):
        yield scheduler
    elif scheduler is not None:
        try:
            client = distributed.Client(scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"cannot reach the scheduler {scheduler}: {error}") from error
        with client:
            yield client
    else:
        with (
            patch.dict(os.environ),  # Dask sets variables such as OMP_NUM_THREADS for good
            _without_script(),
            local_cluster(0) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            cluster.scale(workers)
            started = time.monotonic()
            while len(client.nthreads()) < workers:
                if time.monotonic() > started + _SECONDS_TO_START:
                    raise ConnectionError("the local workers did not start")
                check_clock()
                time.sleep(0.02)
            yield client


def local_cluster(workers: int) -> Any:
    """Worker processes with one thread each, listening on loopback only."""
    with _deaf_to_ctrl_c():
        return import_extra("distributed").LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )


@contextmanager
def _without_script() -> Iterator[None]:
    """A spawned worker would run the user's script again, unless it finds none."""
    script, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Threads started inside never hear Ctrl-C, nor do the processes that they spawn.

    It reaches the whole process group, but the workers are needed for a last round.
    """
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting it later would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
