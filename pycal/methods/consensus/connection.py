"""A Dask client: the user's, one for a scheduler's address, or one for a new local cluster."""

import logging
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from pycal._utils.deadline import check_deadline
from pycal._utils.processes import run_python
from pycal.errors import InputError, import_extra

_SECONDS_TO_START = 120
_WORKER = (
    *("-m", "distributed.cli.dask_worker", "--nthreads=1", "--memory-limit=0", "--no-nanny"),
    *("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"),
    "--death-timeout=20",
)


@contextmanager
def connect(scheduler: Any, workers: int) -> Iterator[Any]:
    """Yield a client. With no scheduler, `workers` local processes run until the block ends."""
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
        # This logger prints tracebacks for ended workers, even after the cluster has closed.
        logging.getLogger("distributed.batched").setLevel(logging.WARNING)
        with (
            distributed.LocalCluster(
                n_workers=0,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            ) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
            _local_workers(cluster.scheduler_address, workers),
        ):
            started = time.monotonic()
            while len(client.nthreads()) < workers:
                if time.monotonic() > started + _SECONDS_TO_START:
                    raise ConnectionError("the local workers did not start")
                check_deadline()
                time.sleep(0.02)
            yield client


@contextmanager
def _local_workers(address: str, count: int) -> Iterator[None]:
    """Keep `count` worker processes alive, and end them at once when the block ends.

    Dask's own worker processes would run the user's script again, change the caller's environment
    variables, die of Ctrl-C before the last round, and take seconds to close.
    """
    finished = threading.Event()

    def keep_one(scratch: str) -> None:
        while not finished.is_set():
            run_python([*_WORKER, f"--local-directory={scratch}", address], finished.is_set)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(count) as keepers:
        try:
            for _ in range(count):
                keepers.submit(keep_one, scratch)
            yield
        finally:
            finished.set()
