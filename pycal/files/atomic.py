"""Writing several files to a folder, all or none, even if the process is killed.

A set of files is written to a scratch folder. One rename then makes that the *journal*, and from
that moment the new set counts. Its files are moved into place one by one. Readers look in the
journal first, and the next save finishes what a killed one left.
"""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from pycal.errors import InputError

_OPENING = 2000  # bytes in which a file of ours shows that it is


def check_writable(folder: Path) -> None:
    """Refuse a place where no folder can be, before any work is spent on it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write to {folder}: {nearest} is not a writable folder")


def check_own(folder: Path, marks: Mapping[str, str], what: str) -> None:
    """Refuse a folder in which one of these files is someone else's.

    Args:
        folder: Where they are to be written.
        marks: For each name, a pattern that the start of that file matches if it is ours.
        what: What they are part of, for the message.
    """
    check_writable(folder)
    for name, mark in marks.items():
        path, opening = folder / name, b""
        if path.is_file():
            with path.open("rb") as file:
                opening = file.read(_OPENING)
        if os.path.lexists(path) and not re.match(mark.encode(), opening, re.DOTALL):
            raise InputError(
                f"{folder} holds a {name} that is not part of {what}; use another folder"
            )


def current(folder: Path, names: Sequence[str], name: str) -> Path:
    """Where one of the set of files `names` is now."""
    waiting = _journal(folder, names) / name
    return waiting if waiting.exists() else folder / name


@contextmanager
def replacing(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a scratch folder, whose files then take their places in `folder`.

    `names` are all that the set can have. After an error inside the block, nothing has changed.
    """
    check_writable(folder)
    journal, made = _journal(folder, names), not folder.exists()
    try:
        if any((folder / name).is_dir() for name in names):
            raise InputError(f"cannot write to {folder}: a folder has the name of a file")
        folder.mkdir(parents=True, exist_ok=True)
        finish_saving(folder, names)
        for abandoned in folder.glob(f"{journal.name}-*"):
            # Renamed first, so that a save which is still at work fails, and commits no remnant.
            shutil.rmtree(abandoned.rename(abandoned.with_name(abandoned.name + "-")))
        scratch = Path(tempfile.mkdtemp(prefix=f"{journal.name}-", dir=folder))
        try:
            yield scratch
            scratch.rename(journal)
        except BaseException:
            shutil.rmtree(scratch, ignore_errors=True)
            if made and not any(folder.iterdir()):
                folder.rmdir()
            raise
        finish_saving(folder, names)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error}") from error


def _journal(folder: Path, names: Sequence[str]) -> Path:
    return folder / f".pycal-{hashlib.sha256(names[-1].encode()).hexdigest()[:8]}"


def finish_saving(folder: Path, names: Sequence[str]) -> None:
    """Move the journal's files into place, if there is one.

    The last name goes first and arrives last, so no other program sees a mixed set as whole.
    """
    journal = _journal(folder, names)
    waiting = [name for name in names if (journal / name).exists()]
    if len(waiting) > 1:
        (folder / names[-1]).unlink(missing_ok=True)
    for name in waiting:
        (journal / name).replace(folder / name)
    if journal.exists():
        journal.rmdir()
