"""Finding the files of a problem folder. A table that would go unread is an error."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pycal.errors import InputError
from pycal.files import migration
from pycal.files.atomic import current
from pycal.files.spreadsheets import COMPRESSED, SUFFIXES, WORKBOOKS, Wanted, read_table
from pycal.logs import demonstrations
from pycal.logs.columns import plain, resembles

TABLES = {
    "transitions": Wanted.named(
        ("state", "action", "next_state", "probability"), ("environment", "terminated")
    ),
    "initial": Wanted.named(("state", "probability"), ("environment",)),
    "expert": Wanted.named(("state", "action", "occupation"), ("environment", "period")),
    "demonstrations": Wanted.named(
        demonstrations.REQUIRED, ("environment", *demonstrations.OPTIONAL)
    ),
    "features": Wanted.named(("feature", "state", "action", "value"), ("environment",)),
    "costs": Wanted.named(("state", "action", "cost"), ("environment", "period")),
}
FILES = (*(f"{name}.csv" for name in TABLES), "estimates.npz", "layout.json", "problem.toml")
_OTHER_DATA = (".json", ".npy", ".npz", ".pkl", ".feather", ".h5", ".zst", ".dat", ".xlsb", "")


def find_settings(folder: Path) -> Path:
    """Return the path of a problem folder's `problem.toml`, whatever its letter case."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a problem folder")
    if (path := _named(_listed(folder), "problem.toml")) is None:
        raise InputError(f"{folder} has no problem.toml; it needs a line such as: discount = 0.95")
    return path


def find_files(folder: Path, settings: dict[str, Any], version: int) -> dict[str, Path]:
    """Return the folder's files by role, and refuse a table that would otherwise go unread."""
    present = migration.problem_files(_listed(folder), FILES, version)
    paths = {name.partition(".")[0]: path for name in FILES if (path := _named(present, name))}
    if not migration.reads_costs(settings, version):
        paths.pop("costs", None)
    # Beside experts, other tables of costs may be meant for `pycal evaluate --cost`.
    matching = "objective" not in settings and paths.keys() & {"expert", "demonstrations"}
    roles = [role for role in TABLES if role != "costs" or not matching]
    for path in present:
        stray = path not in paths.values() and path.name[0] not in ".~"
        if stray and (role := _role_of(path, paths, roles)):
            advice = f"join it to {paths[role].name}" if role in paths else f"save it as {role}.csv"
            raise InputError(f"{path.name} would not be read: {advice}, or move it")
    if not paths.keys() & {"expert", "demonstrations", "costs"} and "objective" not in settings:
        raise InputError(f"{folder} needs expert.csv or demonstrations.csv, or else costs.csv")
    for role in ("transitions", "initial"):
        if ("expert" in paths or "demonstrations" not in paths) and role not in paths:
            other = "expert.csv" if "expert" in paths else "costs.csv"
            raise InputError(f"{folder} needs {role}.csv to go with {other}")
    return paths


def _listed(folder: Path) -> list[Path]:
    """List the files, together with any that an interrupted save has yet to move into place."""
    waiting = (current(folder, FILES, name) for name in FILES)
    return sorted(filter(Path.is_file, {*folder.iterdir(), *waiting}))


def _named(present: list[Path], name: str) -> Path | None:
    """Find the file of that name, in any letter case and compressed or not."""
    names = [name + suffix for suffix in ("", *COMPRESSED)]
    matches = [path for path in present if path.name.lower() in names]
    if len(matches) > 1:
        raise InputError(f"{matches[0].parent} has both {matches[0].name} and {matches[1].name}")
    return matches[0] if matches else None


def _role_of(path: Path, read: dict[str, Path], roles: list[str]) -> str | None:
    """Return the role that a file seems to have, going by its name or its header, or `None`."""
    stem, suffix = plain(path.name.split(".")[0]), path.suffix.lower()
    for role in roles:
        if resembles(stem, role) and role not in read and suffix in SUFFIXES + _OTHER_DATA:
            return role
        # A workbook or Parquet file of the same name is taken for the source of the CSV file.
        exported = stem == role and suffix in (*WORKBOOKS, ".parquet")
        if suffix in SUFFIXES and not exported:
            with suppress(Exception):  # A file that cannot be read as this table is not this table.
                probe = Wanted(TABLES[role].required, {"action": "action"}, as_written=True)
                table = read_table(path, probe)
                if role != "initial" or "action" not in table:  # With actions, it is a policy.
                    return role
            if stem.startswith(role) and role not in read and suffix != ".txt":
                return role
    return None
