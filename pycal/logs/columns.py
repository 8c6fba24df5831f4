"""Finding a table's columns by their headings.

A column's *name* is what pycal calls it, such as `state`. Its *heading* is what the user's table
calls it, such as `Mileage`.
"""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pycal._utils.spellings import spelling
from pycal.errors import InputError

# These patterns match the headings that people often use in place of an optional column's name.
_COMMON_SYNONYMS = {
    "terminated": "done|terminal|isterminal|ended",
    "environment": "env",
    "next_state": "next|nextobs|newstate",
}
_RARER_SYNONYMS = {  # These are allowed in a table that is read as written.
    "terminated": "(is|has|episode|ep)?(done|terminal|terminat(ed?|ion)|ended|finished|"
    "absorb(ing|ed)|gameover)s?(flag|state)?|(is|episode|ep)(end|last|final|over)|"
    "endflag|endofepisode",
    "next_state": "next(state|obs|observation)s?|(state|obs)next|sprime",
    "environment": "env(ironment)?(s|id|name)",
}


def plain(heading: Any) -> str:
    """Return a heading in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", spelling(heading)).lower()


def find_columns(
    headings: Sequence[Any],
    required: Mapping[str, str],
    optional: Mapping[str, str] | None = None,
    as_written: bool = False,
    remedy: str = "",
) -> dict[str, int]:
    """Return the position of each wanted column, by name.

    Letter case and punctuation count only where nothing else tells two headings apart. Other
    columns are ignored. But one that looks like an absent optional column is refused, because
    ignoring a column such as `done` would silently change the meaning of the log. An absent cost
    or period is exempt, as whatever needs one says so.

    Args:
        headings: The table's headings, in order.
        required: The heading for each name whose column must be there.
        optional: The heading for each name whose column may be absent.
        as_written: Whether to refuse only the commonest synonyms of an absent column.
        remedy: What to add to the message that a required column is missing.
    """
    wanted, found = {**required, **(optional or {})}, {}
    texts, keys = [str(each).strip() for each in headings], list(map(plain, headings))
    for name, heading in wanted.items():
        matches = [i for i, key in enumerate(keys) if key == plain(heading)]
        if len(matches) > 1 and name != heading and texts.count(heading) == 1:
            matches = [texts.index(heading)]
        if len(matches) > 1:
            raise InputError(f"there are two columns called {heading}")
        if matches:
            found[name] = matches[0]
        elif name in required:
            role = "" if name == heading else f", for the {name.split()[0]},"
            present = ", ".join(filter(None, texts))
            cause = f"the column {heading}{role} is missing; the columns are: {present}"
            raise InputError(f"{cause}. {remedy}" if remedy else cause)
    for name in (name for name in wanted if name not in (*found, "cost", "period")):
        rarer = "" if as_written else _RARER_SYNONYMS.get(name, "")
        synonyms = f"{_COMMON_SYNONYMS.get(name, '')}|{rarer}"
        for i, key in enumerate(keys):
            alike = key and (re.fullmatch(synonyms, key) or resembles(key, plain(name)))
            if alike and i not in found.values():
                raise InputError(
                    f"the column {texts[i]!r} may be meant as {name}: if so, rename it {name}. "
                    f"If not, give it a different heading or, for a single log, "
                    f"pass {name}=None or --column {name}="
                )
    return found


def resembles(text: str, name: str) -> bool:
    """Return whether `text` is so close to `name` that it may be a typing error."""
    return difflib.SequenceMatcher(None, text, name).ratio() >= 0.85
