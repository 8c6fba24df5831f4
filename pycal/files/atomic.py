"""Writing a set of files to a folder atomically: all or none, even if the process is killed.

The files are first written to a scratch folder. One rename then makes that folder the *journal*,
and from that moment the new set counts as saved. Its files are moved into place one by one. Readers
look in the journal first, and the next save finishes what a killed one left undone.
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

_OPENING = 2000  # This many bytes at the start of a file show whether pycal wrote it.


def check_writable(folder: Path) -> None:
    """Refuse a path at which no folder can be written, before any work is spent on its files."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write to {folder}: {nearest} is not a writable folder")


def check_own(folder: Path, marks: Mapping[str, str], what: str) -> None:
    """Refuse a folder in which saving would overwrite a file that pycal did not write.

    Args:
        folder: The folder that the files are to be written to.
        marks: For each file's name, a regular expression that matches the start of the file if
            pycal wrote it.
        what: What the files make up, such as "a result". The error message uses these words.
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
    """Return the path of the newest version of `name`, which is one of the set of files `names`."""
    waiting = _journal(folder, names) / name
    return waiting if waiting.exists() else folder / name


@contextmanager
def replacing(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a scratch folder. The files written to it then replace their namesakes in `folder`.

    `names` lists every file that the set can have. If the block raises an error, nothing changes.
    """
    check_writable(folder)
    journal, made = _journal(folder, names), not folder.exists()
    try:
        if any((folder / name).is_dir() for name in names):
            raise InputError(f"cannot write to {folder}: a subfolder is in a file's place")
        folder.mkdir(parents=True, exist_ok=True)
        finish_saving(folder, names)
        for abandoned in folder.glob(f"{journal.name}-*"):
            # The rename makes a save that is still running fail, and not commit half its files.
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
    """Return the path of the journal. Each set of files has its own, named after its last file."""
    return folder / f".pycal-{hashlib.sha256(names[-1].encode()).hexdigest()[:8]}"


def finish_saving(folder: Path, names: Sequence[str]) -> None:
    """Move the journal's files into place, if there is a journal.

    The last of the `names` is removed first and arrives last, so that another program never takes a
    mixture of old and new files for a complete set.
    """
    journal = _journal(folder, names)
    waiting = [name for name in names if (journal / name).exists()]
    if len(waiting) > 1:
        (folder / names[-1]).unlink(missing_ok=True)
    for name in waiting:
        (journal / name).replace(folder / name)
    if journal.exists():
        journal.rmdir()
