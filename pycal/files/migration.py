"""Converting folders of earlier format versions to the form that the readers expect.

In version 1, labels were taken literally, and a folder had no layout and no compressed tables. A
result did not list its bounds by source, and a study had no arms. Version 2 stored no estimates,
compared numeric labels by their value, and knew fewer spellings of missing values and dates.
Version 3 had no costs, and a result did not say what found it or what work that took.
Only this module knows how the versions differ.
"""

import hashlib
import re
from collections.abc import Collection, Hashable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pycal._utils.spellings import Changes, SpellingRule, as_number, merged_spellings
from pycal.data import Problem
from pycal.data.result import RESOLUTION
from pycal.errors import InputError
from pycal.logs.dates import NO_DATES

FORMAT_VERSION = 4
"""The version in which problem, result and study folders are written."""

_MISSING_IN_VERSION_2 = ("na", "n/a", "#n/a", "nan", "<na>", "nat", "null", "-", "?", ".")
_DATE_IN_VERSION_2 = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d)?|[0-3]?\d[0-3]\d(19|20)\d\d")


def version_of(stored: dict[str, Any], where: str | Path) -> int:
    """Return the format version that the settings state, or else the current one.

    A version that this release does not know is refused.
    """
    version = stored.get("format_version", FORMAT_VERSION)
    if version not in range(1, FORMAT_VERSION + 1):
        advice = "upgrade pycal" if isinstance(version, int) else "write a whole number, unquoted"
        raise InputError(f"{where} has the unknown format_version {version!r}; {advice}")
    return version


def problem_settings(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the settings of `problem.toml` as they would be written today."""
    return {"as_written": version == 1} | stored


def problem_files(present: list[Path], known: tuple[str, ...], version: int) -> list[Path]:
    """Return the files that may hold a part of the problem. Version 1 ignored unknown names."""
    if version > 1:
        return present
    return [path for path in present if path.name.lower() in known and path.suffix != ".json"]


def reads_costs(settings: dict[str, Any], version: int) -> bool:
    """Return whether a folder's costs count. Up to version 3 they were the user's own extras.

    No such folder was stored with an objective, so one that has been given one is read as today.
    """
    return version > 3 or "objective" in settings


def spelling_rule(version: int) -> SpellingRule:
    """Return the function that says which of a folder's labels are the same, or are missing."""
    return merged_spellings if version > 2 else _merged_by_value


def _merged_by_value(
    labels: Iterable[Hashable], kept: Collection[Hashable] = (), declared: bool = False
) -> Changes:
    """Do the work of `merged_spellings` as version 2 did, which changed only columns of numbers."""
    by_value: dict[Any, list[Hashable]] = {}
    for label in dict.fromkeys([*kept, *labels]):
        if as_number(label) is None and str(label).lower() not in _MISSING_IN_VERSION_2:
            return {}
        by_value.setdefault(as_number(label), []).append(label)
    changes: Changes = dict.fromkeys(by_value.pop(None, []))
    real = set(kept)
    for same in by_value.values():
        best = min(same, key=lambda label: (label not in real, len(str(label))))
        changes |= {label: best for label in same if label != best}
    return {label: new for label, new in changes.items() if label not in real and by_value}


def date_format(steps: Collection[Hashable], version: int) -> str | None:
    """Return `NO_DATES` for steps that a folder's version took as plain numbers, or else `None`."""
    if version > 2 or any(as_number(step) is None for step in steps):
        return None
    return None if all(_DATE_IN_VERSION_2.fullmatch(str(step)) for step in steps) else NO_DATES


def result_summary(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the contents of `summary.json` as they would be written today."""
    if version < 4:
        stored = {"costs": {}, "found_by": None, "statistics": {}, "conflict": None} | stored
    if version > 1:
        return stored
    labels = {kind: _Integers() for kind in stored.get("integer_labels", ())}
    missing = {"bounds": [], "resolution": RESOLUTION, "notes": [], "layout": None}
    return missing | {"labels": labels} | stored


class _Integers(dict):
    """A mapping from the text of any integer label to its Python spelling.

    A result now lists the spelling of each label that is not text. Version 1 recorded only which
    kinds of label were all integers.
    """

    def get(self, text: Any, default: Any = None) -> str:
        return str(int(text))


def study_state(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the contents of `study.json` as they would be written today.

    The stored keys keep their order, because the first one marks the file as a study's.
    """
    rows = []
    for row in stored["rows"]:
        arm = row["method"] + ("" if row["solver"] == "default" else f"/{row['solver']}")
        rows.append({"arm": arm, "repeat": 0} | row)
    earlier = {row["problem"] for row in rows if stored.get("format_version", 1) in (1, 2)}
    added = {"fingerprints": {}, "earlier_estimators": sorted(earlier)}
    missing = {key: value for key, value in added.items() if key not in stored}
    return stored | missing | {"rows": rows, "format_version": FORMAT_VERSION}


def may_be_estimated_anew(state: dict[str, Any], name: str, problem: Problem) -> bool:
    """Return whether a change in estimation can explain why a study's problem has a new digest.

    Experts are estimated differently than in format versions 1 and 2. The exceptions are the
    estimators `frequencies` and `discounted-visits` on a problem whose dynamics are given.
    """
    counted = problem.estimator in ("frequencies", "discounted-visits")
    unchanged = not problem.evidence or (counted and bool(problem.observations.dynamics))
    return name in state["earlier_estimators"] and not unchanged


def fits_first_digest(
    state: dict[str, Any], name: str, problem: Problem, file: Path | None
) -> bool:
    """Check a problem against the digest that a study of version 1 holds for it, if it has one.

    That digest covers some of the problem's numbers, and the text of the Python file that built it.
    """
    if name not in state.get("problems", ()):
        return True
    digest = hashlib.sha256(f"{problem.discount} {problem.cost_class}".encode())
    digest.update(b"" if set(problem.weights.values()) == {1} else b"it had no weights")
    digest.update(b"" if file is None else file.read_bytes())
    for mdp in problem.mdps.values():
        for part in (mdp.transitions.data, mdp.transitions.indices, mdp.initial, mdp.target):
            digest.update(np.asarray(part, dtype=float).round(8).tobytes())
    return digest.hexdigest() == state["problems"][name]
