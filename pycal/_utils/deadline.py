"""Deadlines for long loops, such as those that build models, which take no time limit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_overdue: ContextVar[Callable[[], bool]] = ContextVar("overdue", default=lambda: False)


class _Overdue(BaseException):
    """Leaves an `until` block. Like `KeyboardInterrupt`, it passes through `except Exception`."""


def check_deadline() -> None:
    """Leave the enclosing `until` block, if there is one and its deadline has passed."""
    if _overdue.get()():
        raise _Overdue


@contextmanager
def until(overdue: Callable[[], bool]) -> Iterator[None]:
    """Run a block, and leave it quietly at the first `check_deadline` where `overdue()` is true."""
    token = _overdue.set(overdue)
    try:
        with suppress(_Overdue):
            yield
    finally:
        _overdue.reset(token)
