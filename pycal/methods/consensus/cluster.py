"""Sites on Dask workers: placing them, calling them, and replacing those that die."""

import contextlib
import logging
import os
import signal
import sys
import time
import types
import uuid
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from operator import methodcaller
from typing import Any

from pycal.data import Problem
from pycal.errors import InputError, import_extra
from pycal.methods.consensus.site import Agreement, Site

_DEATHS = 3
_SITES: dict[tuple[str, int], Site] = {}  # on a worker


class Sites:
    """Each site stays on one worker. A folder is only ever opened by a worker that has it.

    Args:
        client: A Dask client.
        sources: By name, a one-environment problem or the path of a folder on some worker.
        patience: How many seconds to wait for a worker that can take a site.
    """

    def __init__(self, client: Any, sources: Mapping[Hashable, Any], patience: float) -> None:
        self._client, self._patience, self._run = client, patience, uuid.uuid4().hex
        self._names, self._sources = list(sources), list(sources.values())
        self._homes: dict[int, str] = {}
        self._bystanders: set[str] = set()
        self.agreement: Agreement | None = None

    def ask(self, method: str, arguments: Callable[[int], tuple]) -> list[Any]:
        """Call one method of every `Site`, in parallel."""
        futures: dict[int, Any] = {}
        answers: dict[int, Any] = {}
        deaths, waiting_since = [0] * len(self._names), time.monotonic()
        while pending := [i for i in range(len(self._names)) if i not in answers]:
            if self._client.status != "running":
                raise ConnectionError("the connection to the scheduler is lost")
            if starting := [i for i in pending if i not in futures]:
                self._start(starting, futures, method, arguments)
                if homeless := [i for i in starting if i not in futures]:
                    self._check_patience(homeless[0], time.monotonic() - waiting_since)
                    time.sleep(0.2)
            check = time.monotonic() + 0.5
            while time.monotonic() < check and not all(f.done() for f in futures.values()):
                time.sleep(0.002)
            smooth = all(future.status == "finished" for future in futures.values())
            alive = self._homes.values() if smooth else self._client.nthreads()
            for i, future in list(futures.items()):
                with contextlib.suppress(TimeoutError):
                    if future.status == "finished":
                        answers[i] = self._unwrap(i, futures.pop(i).result(timeout=5))
                if i in futures and self._homes[i] not in alive:
                    futures.pop(i).cancel()
                    deaths[i], waiting_since = deaths[i] + 1, time.monotonic()
                    if deaths[i] > _DEATHS:
                        raise ConnectionError(f"site {self._names[i]} keeps killing its worker")
                elif i in futures and future.status in ("error", "cancelled"):
                    future.result()
        return [answers[i] for i in range(len(self._names))]

    def close(self) -> None:
        """Have the workers forget their sites."""
        with contextlib.suppress(Exception):  # the cluster may be what failed
            self._client.run(_forget, self._run, on_error="ignore")

    def _start(self, sites: list[int], futures: dict, method: str, arguments: Callable) -> None:
        alive = sorted(self._client.nthreads())
        for i in sites:
            source = None
            if self._homes.get(i) not in alive:
                if (home := self._find_home(i, alive)) is None:
                    continue
                self._homes[i], source = home, self._sources[i]
            call = methodcaller(method, *arguments(i))
            order = partial(_serve, (self._run, i), source, self.agreement, call)
            futures[i] = self._client.submit(order, workers=[self._homes[i]], pure=False)
        if len(self._homes) == len(self._names) and not self._bystanders:
            self._bystanders = set(alive)

    def _find_home(self, i: int, alive: list[str]) -> str | None:
        source, taken = self._sources[i], list(self._homes.values())
        if not isinstance(source, Problem):
            # A lost folder goes to a newcomer only, never to a worker that serves another site.
            alive = [worker for worker in alive if worker not in self._bystanders]
            if alive:  # with no workers named, Dask would ask them all
                has = self._client.run(os.path.isdir, source, workers=alive, on_error="ignore")
                alive = [worker for worker in alive if has.get(worker) is True]
        return min(alive, key=taken.count, default=None)

    def _check_patience(self, i: int, waited: float) -> None:
        if waited > self._patience and i in self._homes:
            raise ConnectionError(
                f"site {self._names[i]} is gone: no worker took it up within {self._patience:g} s"
            )
        if waited > self._patience:
            raise InputError(f"site {self._names[i]}: no worker has it, after {self._patience:g} s")

    def _unwrap(self, i: int, answer: Any) -> Any:
        if isinstance(answer, InputError):
            raise InputError(f"site {self._names[i]}: {answer}")
        return answer


def _serve(key: tuple, source: Any, agreement: Agreement | None, call: Callable) -> Any:
    try:
        if source is not None:
            _SITES[key] = Site(source)
        if agreement is not None and _SITES[key].agreement is None:
            _SITES[key].agree(agreement)
        return call(_SITES[key])
    except InputError as error:  # returned, so that the worker logs no traceback
        return InputError(str(error))


def _forget(run: str) -> None:
    for key in [key for key in _SITES if key[0] == run]:
        del _SITES[key]


@contextlib.contextmanager
def connect(scheduler: Any, workers: int) -> Iterator[Any]:
    """The user's client, one for a scheduler's address, or one for a new cluster on loopback."""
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
        # A spawned worker would run the user's script again, unless it finds none.
        script, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
        try:
            with (
                local_cluster(workers) as cluster,
                distributed.Client(cluster, set_as_default=False) as client,
            ):
                client.run(_ignore_ctrl_c)
                yield client
        finally:
            sys.modules["__main__"] = script


def local_cluster(workers: int) -> Any:
    """Worker processes with one thread each, listening on loopback only."""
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


def _ignore_ctrl_c() -> None:
    """Ctrl-C reaches the whole process group, but the workers are needed for a last round."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
