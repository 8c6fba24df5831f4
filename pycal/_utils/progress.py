"""Progress on standard error.

Code says what it is doing with `stage` and `counting`, which print nothing themselves. While
progress is shown, a thread reports the stages that are open, from the outermost to the innermost. A
terminal gets one line, which is redrawn. A file or a pipe gets plain lines, at growing intervals.
"""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import TextIO, TypeVar

from tqdm import tqdm

T = TypeVar("T")
Words = str | Callable[[], str]


@dataclass(frozen=True)
class Pace:
    """How often progress is shown. All times are in seconds.

    Attributes:
        refresh: The time between two looks at the open stages.
        terminal_delay: Work that ends sooner shows nothing on a terminal.
        file_delay: Work that ends sooner writes nothing to a file.
        shortest: The least time between two lines in a file, or a tenth of the time so far.
        longest: The most time between two lines in a file, even if nothing has changed.
    """

    refresh: float = 0.25
    terminal_delay: float = 1.0
    file_delay: float = 5.0
    shortest: float = 2.0
    longest: float = 30.0


PACE = Pace()


class Display:
    """The open stages, and the stream on which they are shown."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._terminal = stream, stream.isatty()
        self._started = time.monotonic()
        self._stages: dict[object, Words] = {}
        self._lock = threading.RLock()
        self._line: tqdm | None = None
        self._written, self._written_at = "", -math.inf

    @contextmanager
    def stage(self, words: Words) -> Iterator[None]:
        """Hold a stage open. The last one to close clears the line, so that output can follow."""
        self._stages[key := object()] = words
        try:
            yield
        finally:
            with self._lock:
                del self._stages[key]
                if self._line is not None and not self._stages:
                    self._line.close()
                    self._line = None

    def refresh(self, elapsed: float) -> None:
        """Show the open stages, if that is due `elapsed` seconds after the start."""
        with self._lock:
            parts = [each() if callable(each) else each for each in self._stages.copy().values()]
            text = "".join(each if each.isprintable() else " " for each in ": ".join(parts))
            if not text or elapsed < (PACE.terminal_delay if self._terminal else PACE.file_delay):
                return
            line = f"{tqdm.format_interval(elapsed)} {text}"
            pause = max(elapsed / 10, PACE.shortest) if text != self._written else math.inf
            if self._terminal:
                if self._line is None:
                    self._line = tqdm(file=self._stream, bar_format="{desc}", leave=False)
                self._line.set_description_str(line)
            elif elapsed - self._written_at >= min(pause, PACE.longest):
                print(f"pycal: {line}", file=self._stream, flush=True)
                self._written, self._written_at = text, elapsed

    def refresh_until(self, finished: threading.Event) -> None:
        """Keep refreshing. A stream that fails ends the display, and not the work."""
        with suppress(OSError, ValueError):
            while not finished.wait(PACE.refresh):
                self.refresh(time.monotonic() - self._started)


_display: Display | None = None


@contextmanager
def showing_progress(in_files: bool = False) -> Iterator[None]:
    """Show the stages inside the block, if standard error is a terminal or `in_files` is set."""
    global _display
    if _display is not None or sys.stderr is None or not (in_files or sys.stderr.isatty()):
        yield
        return
    _display, finished = Display(sys.stderr), threading.Event()
    thread = threading.Thread(target=_display.refresh_until, args=[finished], daemon=True)
    try:
        thread.start()
        yield
    finally:
        _display = None
        finished.set()
        thread.join()


@contextmanager
def stage(words: Words, show: bool = False) -> Iterator[None]:
    """Name what a block or a decorated function does, such as `"estimating the experts"`.

    Args:
        words: A few words, or a function that returns them and may be called from another thread.
        show: Whether to show progress on a terminal, even if no caller has asked for it.
    """
    with (
        showing_progress() if show else nullcontext(),
        nullcontext() if _display is None else _display.stage(words),
    ):
        yield


def counting(
    noun: str, items: Iterable[T], total: int | None = None, show: bool = False
) -> Iterator[T]:
    """Yield the items inside a stage that counts them, such as `"fold 2 of 5"`."""
    total = len(items) if total is None and isinstance(items, Sized) else total
    number = 1
    with stage(
        lambda: f"{noun} {min(number, total)} of {total}" if total else f"{noun} {number}", show
    ):
        for item in items:
            yield item
            number += 1
