"""Which files of a problem folder are read, and which must not be passed over in silence."""

from contextlib import suppress
from pathlib import Path

from pycal.errors import InputError
from pycal.files.atomic import current
from pycal.files.spreadsheets import COMPRESSED, SUFFIXES, WORKBOOKS, Wanted, read_table
from pycal.logs import demonstrations
from pycal.logs.columns import plain, resembles

TABLES = {
    "transitions": Wanted.named(
        ("state", "action", "next_state", "probability"), ("environment", "terminated")
    ),
    "initial": Wanted.named(("state", "probability"), ("environment",)),
    "expert": Wanted.named(("state", "action", "occupation"), ("environment",)),
    "demonstrations": Wanted.named(
        demonstrations.REQUIRED, ("environment", *demonstrations.OPTIONAL)
    ),
    "features": Wanted.named(("feature", "state", "action", "value"), ("environment",)),
}
FILES = (*(f"{name}.csv" for name in TABLES), "layout.json", "problem.toml")
_OTHER_DATA = (".json", ".npy", ".npz", ".pkl", ".feather", ".h5", ".zst", ".dat", ".xlsb", "")


def find_files(folder: Path, version_1: bool = False) -> dict[str, Path]:
    """The folder's files by their role, whatever their letter case. A table may be compressed.

    Format version 1 has no compressed tables, and ignores files that later ones would refuse.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a problem folder")
    waiting = (current(folder, FILES, name) for name in FILES)
    present = sorted(filter(Path.is_file, {*folder.iterdir(), *waiting}))
    paths = {}
    for name in FILES[:-2] + FILES[-1:] if version_1 else FILES:
        names = [name, *(name + suffix for suffix in COMPRESSED if not version_1)]
        matches = [path for path in present if path.name.lower() in names]
        if len(matches) > 1:
            raise InputError(f"{folder} has both {matches[0].name} and {matches[1].name}")
        if matches:
            paths[name.partition(".")[0]] = matches[0]
    for path in present:
        stray = not version_1 and path not in paths.values() and path.name[0] not in ".~"
        if stray and (role := _role_of(path, paths)):
            advice = f"join it to {paths[role].name}" if role in paths else f"save it as {role}.csv"
            raise InputError(f"{path.name} would not be read: {advice}, or move it")
    if "problem" not in paths:
        raise InputError(f"{folder} has no problem.toml; it needs a line such as: discount = 0.95")
    return paths


def refuse_missing(folder: Path, paths: dict[str, Path]) -> None:
    """Refuse a folder that lacks a table which it needs."""
    if "expert" not in paths and "demonstrations" not in paths:
        raise InputError(f"{folder} needs expert.csv or demonstrations.csv")
    for role in ("transitions", "initial"):
        if "expert" in paths and role not in paths:
            raise InputError(f"{folder} needs {role}.csv to go with expert.csv")


def _role_of(path: Path, read: dict[str, Path]) -> str | None:
    """The table that a file seems to be, by its name or by its header."""
    stem, suffix = plain(path.name.split(".")[0]), path.suffix.lower()
    for role, wanted in TABLES.items():
        if resembles(stem, role) and role not in read and suffix in SUFFIXES + _OTHER_DATA:
            return role
        exported = stem == role and suffix in (*WORKBOOKS, ".parquet")  # the CSV file's original
        if suffix in SUFFIXES and not exported:
            with suppress(Exception):  # a file that cannot be read as this table is none
                table = read_table(
                    path, Wanted(wanted.required, {"action": "action"}, as_written=True)
                )
                if role != "initial" or "action" not in table:  # or else it is a policy
                    return role
            if stem.startswith(role) and role not in read and suffix != ".txt":
                return role
    return None
