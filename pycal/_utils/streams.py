"""Printing to a terminal or a pipe whose encoding lacks some characters, as cp1252 lacks ε."""

import codecs
import io
import sys


def spell_out_missing_characters() -> None:
    """Make the standard streams spell out a character that they cannot encode, and never fail."""
    codecs.register_error("pycal.spell_out", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="pycal.spell_out")


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    """Write ε by its name, and any other character by its code, so that labels stay distinct."""
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].replace("ε", "epsilon")
    return text.encode("ascii", "backslashreplace").decode(), error.end
