"""Writing several files to a folder, all or none."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pycal.errors import InputError


def check_writable(folder: Path) -> None:
    """Refuse a place where no folder can be, before any work is spent on it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write to {folder}: {nearest} is not a writable folder")


@contextmanager
def replacing(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a scratch folder, whose files then take the place of `names` in `folder`.

    The last of `names` marks a whole set: it is the first to go and the last to arrive. After
    an error the folder is as it was.
    """
    check_writable(folder)
    home = folder if folder.exists() else folder.parent
    moves: list[tuple[Path, Path]] = []
    try:
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".pycal-", dir=home) as scratch:
            new = Path(scratch, "new")
            new.mkdir()
            yield new
            if not folder.exists():
                new.rename(folder)
                return
            plan = [(folder / name, Path(scratch, name)) for name in reversed(names)]
            plan += [(new / name, folder / name) for name in names]
            if any(source.is_dir() for source, _ in plan):
                raise InputError(f"cannot write to {folder}: a folder has the name of a file")
            try:
                for source, target in plan:
                    if source.exists():
                        moves.append((source, target))
                        source.replace(target)
            except BaseException:
                for source, target in reversed(moves):
                    if not source.exists():
                        target.replace(source)
                raise
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error}") from error
