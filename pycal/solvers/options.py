"""The options that set a solver's time limit and its threads, in any solver's spelling.

Gurobi ignores case and underscores in a name, CBC ignores case and accepts abbreviations, and Pyomo
lets `OF_` precede an option of Ipopt. Names are therefore compared by their letters alone.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

from pycal.errors import InputError

_TIME_LIMIT = re.compile("timelimit|limitstime|tmlim|max(wall)?time|sec(o|on|ond|onds)?")


def time_options(options: Mapping[str, Any]) -> list[str]:
    """Return the names of the options that limit the time of a whole solve."""
    return [name for name in options if _TIME_LIMIT.fullmatch(_letters(name))]


def own_time_limit(options: Mapping[str, Any]) -> float:
    """Return the seconds that the options allow, which are infinite if they set no limit."""
    for name in time_options(options):
        if not _as_number(options[name]) >= 0:
            raise InputError(
                f"the option {name} must be a number of seconds, at least 0; got {options[name]!r}"
            )
    return min((_as_number(options[name]) for name in time_options(options)), default=math.inf)


def thread_options(options: Mapping[str, Any]) -> dict[str, float]:
    """Return the options that set a number of threads. A value that is no number becomes NaN."""
    return {name: _as_number(each) for name, each in options.items() if "thread" in _letters(name)}


def _letters(name: Any) -> str:
    return re.sub("[^a-z]", "", str(name).removeprefix("OF_").lower())


def _as_number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
