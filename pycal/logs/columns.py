"""Finding a table's columns by their headings."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pycal.errors import InputError

_OTHER_NAMES = {
    "terminated": "done|terminal|isterminal|ended",
    "environment": "env",
    "next_state": "next|nextobs|newstate",
}
_MORE_NAMES = {  # a table that is read as written may have these
    "terminated": "(is|has|episode|ep)?(done|terminal|terminat(ed?|ion)|ended|finished|"
    "absorb(ing|ed)|gameover)s?(flag|state)?|(is|episode|ep)(end|last|final|over)|"
    "endflag|endofepisode",
    "next_state": "next(state|obs|observation)s?|(state|obs)next|sprime",
    "environment": "env(ironment)?(s|id|name)",
}


def plain(heading: Any) -> str:
    """A column's heading without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(heading)).lower()


def find_columns(
    headings: Sequence[Any],
    required: Mapping[str, str],
    optional: Mapping[str, str] | None = None,
    as_written: bool = False,
) -> dict[str, int]:
    """The position of the heading for each name. Others are ignored, unless they look misspelt.

    Letter case and punctuation count only where they alone tell two headings apart.
    """
    wanted, found = {**required, **(optional or {})}, {}
    texts, keys = [str(each).strip() for each in headings], list(map(plain, headings))
    for name, heading in wanted.items():
        places = [i for i, key in enumerate(keys) if key == plain(heading)]
        if len(places) > 1 and name != heading and texts.count(heading) == 1:
            places = [texts.index(heading)]
        if len(places) > 1:
            raise InputError(f"there are two columns called {heading}")
        if places:
            found[name] = places[0]
        elif name in required:
            role = "" if name == heading else f", for the {name.split()[0]},"
            present = ", ".join(filter(None, texts))
            raise InputError(f"the column {heading}{role} is missing; the columns are: {present}")
    for name in (name for name in wanted if name not in found):
        usual = [_OTHER_NAMES.get(name, ""), _MORE_NAMES.get(name, "") * (not as_written)]
        for i, key in enumerate(keys):
            alike = key and (re.fullmatch("|".join(usual), key) or resembles(key, plain(name)))
            if alike and i not in found.values():
                raise InputError(
                    f"the column {texts[i]!r} may be meant as {name}: call it so, or something "
                    f"unlike it. For a single log, {name}=None or --column {name}= says it is not"
                )
    return found


def resembles(text: str, name: str) -> bool:
    """Whether `text` is within a slip of the hand of `name`."""
    return difflib.SequenceMatcher(None, text, name).ratio() >= 0.85
