"""A way out of the long loops that build models, which take no budget as an argument."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_overdue: ContextVar[Callable[[], bool]] = ContextVar("overdue", default=lambda: False)


class _Overdue(BaseException):
    """Like `KeyboardInterrupt`, it must pass through handlers of ordinary errors."""


def check_deadline() -> None:
    """Leave the enclosing `until`, if there is one and its time has come."""
    if _overdue.get()():
        raise _Overdue


@contextmanager
def until(overdue: Callable[[], bool]) -> Iterator[None]:
    """Run a block, and leave it quietly at the first `check_deadline` at which it is overdue."""
    token = _overdue.set(overdue)
    try:
        with suppress(_Overdue):
            yield
    finally:
        _overdue.reset(token)
