"""Writing a set of files to a folder atomically: all or none, even if the process is killed.

The files are first written to a scratch folder. One rename then makes that folder the *journal*,
and from that moment the new set counts as saved. Its files are moved into place one by one. Readers
look in the journal first, and the next save finishes what a killed one left undone.
"""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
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
            with _before_any_change(folder), path.open("rb") as file:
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
    with _before_any_change(folder):
        if any((folder / name).is_dir() for name in names):
            raise InputError(f"cannot write to {folder}: a subfolder is in a file's place")
        folder.mkdir(parents=True, exist_ok=True)
        finish_saving(folder, names)
        for abandoned in folder.glob(f"{journal.name}-*"):
            # The rename makes a save that is still running fail, and not commit half its files.
            shutil.rmtree(abandoned.rename(abandoned.with_name(abandoned.name + "-")))
        # `tempfile` would make a private folder, and on Windows its files would stay private.
        scratch = folder / f"{journal.name}-{secrets.token_hex(8)}"
        scratch.mkdir()
        try:
            yield scratch
            scratch.rename(journal)
        except BaseException:
            shutil.rmtree(scratch, ignore_errors=True)
            if made and not any(folder.iterdir()):
                folder.rmdir()
            raise
    _move_into_place(folder, names, "The new version")


@contextmanager
def _before_any_change(folder: Path) -> Iterator[None]:
    """Turn a failure into an `InputError` that says that the folder is as it was."""
    try:
        yield
    except (OSError, UnicodeEncodeError) as error:
        raise InputError(
            f"cannot write to {folder}: {error}. Nothing was saved, and the folder is unchanged"
        ) from error


def _journal(folder: Path, names: Sequence[str]) -> Path:
    """Return the path of the journal. Each set of files has its own, named after its last file."""
    return folder / f".pycal-{hashlib.sha256(names[-1].encode()).hexdigest()[:8]}"


def finish_saving(folder: Path, names: Sequence[str]) -> None:
    """Complete any earlier save that was killed or that failed, before a new one starts."""
    _move_into_place(folder, names, "This save was not made. An earlier one")


def _move_into_place(folder: Path, names: Sequence[str], subject: str) -> None:
    """Move the journal's files into place, if there is a journal.

    The last of the `names` is removed first and arrives last, so that another program never takes a
    mixture of old and new files for a complete set. An error calls the new set `subject`.
    """
    journal = _journal(folder, names)
    waiting = [name for name in names if (journal / name).exists()]
    target = folder / names[-1]
    try:
        if len(waiting) > 1:
            target.unlink(missing_ok=True)
        for name in waiting:
            target = folder / name
            (journal / name).replace(target)
    except OSError as error:  # Windows cannot replace a file that another program has open.
        left = ", ".join(name for name in waiting if (journal / name).exists())
        raise InputError(
            f"cannot replace {target}: {error.strerror or error}. {subject} is saved whole, but "
            f"these of its files still wait in {journal}: {left}. Their namesakes in {folder} are "
            f"old or missing. Close any program that has {target.name} open, and save again"
        ) from error
    with suppress(OSError):  # There may be no journal, and the next save removes an empty one.
        journal.rmdir()
