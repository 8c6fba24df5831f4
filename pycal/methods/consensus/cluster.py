"""Sites on Dask workers: placing them, calling them, and replacing those that die."""

import contextlib
import os
import time
import uuid
from asyncio import CancelledError
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from operator import methodcaller
from typing import Any

from pycal._utils.deadline import check_deadline
from pycal.data import Problem
from pycal.errors import InputError, import_extra
from pycal.methods.consensus.site import Agreement, Site

_MAX_DEATHS = 3  # How often the worker of one site may die during one call.
_SITES: dict[tuple[str, int], Site] = {}  # On a worker, these are its sites by run and number.


class SchedulerLost(ConnectionError):
    """No site can be reached any more."""


class Sites:
    """The sites of one solve. Each stays on one worker, and only that worker opens its folder.

    Args:
        client: A Dask client.
        sources: For each site's name, a problem with one environment, or the path of a folder on
            some worker.
        patience: How many seconds to wait for a worker that can take a site.

    Attributes:
        agreement: What the sites agree on. It must be set before any call but that of `Site.card`.
    """

    def __init__(self, client: Any, sources: Mapping[Hashable, Any], patience: float) -> None:
        self._client, self._patience, self._run = client, patience, uuid.uuid4().hex
        self._names, self._sources = list(sources), list(sources.values())
        self._homes: dict[int, str] = {}
        self._bystanders: set[str] = set()
        self.agreement: Agreement | None = None

    def ask(self, method: str, arguments: Callable[[int], tuple]) -> list[Any]:
        """Call one method of every `Site` in parallel, with `arguments(i)` for site number i."""
        try:
            return self._ask(method, arguments)
        except (Exception, CancelledError) as error:  # A lost scheduler raises many kinds.
            # A request can fail a moment before the client sees that its own stream has closed.
            hung_up = isinstance(error, import_extra("distributed.comm").CommClosedError)
            if isinstance(error, InputError) or (self._connected() and not hung_up):
                raise
            raise SchedulerLost("the connection to the scheduler is lost") from error

    def _connected(self) -> bool:
        return self._client.status == "running" and not self._client.scheduler_comm.comm.closed()

    def _ask(self, method: str, arguments: Callable[[int], tuple]) -> list[Any]:
        """Wait for every answer, and repeat a call on another worker if its worker dies."""
        futures: dict[int, Any] = {}
        answers: dict[int, Any] = {}
        deaths, waiting_since = [0] * len(self._names), time.monotonic()
        while pending := [i for i in range(len(self._names)) if i not in answers]:
            check_deadline()
            if not self._connected():
                raise SchedulerLost
            if starting := [i for i in pending if i not in futures]:
                self._start(starting, futures, method, arguments)
            if homeless := [i for i in starting if i not in futures]:
                if time.monotonic() - waiting_since > self._patience:
                    raise self._give_up(homeless[0])
                time.sleep(0.2)
            check = time.monotonic() + 0.5
            while time.monotonic() < check and not all(f.done() for f in futures.values()):
                time.sleep(0.002)
            all_finished = all(future.status == "finished" for future in futures.values())
            alive = self._homes.values() if all_finished else self._client.nthreads()
            for i, future in list(futures.items()):
                with contextlib.suppress(TimeoutError):
                    if future.status == "finished":
                        answers[i] = futures.pop(i).result(timeout=5)
                if isinstance(answers.get(i), InputError):
                    raise InputError(f"site {self._names[i]}: {answers[i]}")
                if i in futures and self._homes[i] not in alive:
                    futures.pop(i).cancel()
                    deaths[i], waiting_since = deaths[i] + 1, time.monotonic()
                    if deaths[i] > _MAX_DEATHS:
                        raise ConnectionError(f"site {self._names[i]} keeps killing its worker")
                elif i in futures and future.status in ("error", "cancelled"):
                    future.result()
        return [answers[i] for i in range(len(self._names))]

    def close(self) -> None:
        """Have the workers forget their sites."""
        with contextlib.suppress(Exception):  # The cluster may be what failed.
            if self._connected():
                self._client.run(_forget, self._run, on_error="ignore", callback_timeout=1)

    def _start(self, sites: list[int], futures: dict, method: str, arguments: Callable) -> None:
        """Submit the call for each of these sites that has a worker, or can be given one."""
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
        """The least busy worker that can take site number i, if there is one."""
        source, taken = self._sources[i], list(self._homes.values())
        if not isinstance(source, Problem):
            # A lost folder goes to a newcomer only, never to a worker that serves another site.
            alive = [worker for worker in alive if worker not in self._bystanders]
            if alive:  # With no workers named, Dask would ask them all.
                has = self._client.run(os.path.isdir, source, workers=alive, on_error="ignore")
                alive = [worker for worker in alive if has.get(worker) is True]
        return min(alive, key=taken.count, default=None)

    def _give_up(self, i: int) -> Exception:
        """The error for a site that no worker has taken in time."""
        name, wait = self._names[i], f"{self._patience:g} s"
        if i in self._homes:
            return ConnectionError(f"site {name} is gone: no worker took it up within {wait}")
        return InputError(f"site {name}: no worker has it, after {wait}")


def _serve(key: tuple, source: Any, agreement: Agreement | None, call: Callable) -> Any:
    """On a worker, create the site if it is new there, and make the call."""
    try:
        if source is not None:
            _SITES[key] = Site(source)
        if agreement is not None and _SITES[key].agreement is None:
            _SITES[key].agree(agreement)
        return call(_SITES[key])
    except InputError as error:  # It is returned, so that the worker logs no traceback.
        return InputError(str(error))


def _forget(run: str) -> None:
    for key in [key for key in _SITES if key[0] == run]:
        del _SITES[key]
