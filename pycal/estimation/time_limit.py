"""A time limit on estimation, which the command line sets around reading a log."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


@contextmanager
def fitting_within(seconds: float | None) -> Iterator[None]:
    """Make the default estimator return its best fit so far once `seconds` have passed."""
    token = _deadline.set(math.inf if seconds is None else time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def out_of_time() -> bool:
    """Return whether the enclosing `fitting_within` has run out."""
    return time.monotonic() >= _deadline.get()
