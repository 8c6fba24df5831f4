"""Progress on standard error: shown only when asked for, on a terminal, and after a second."""

from typing import Any

from tqdm import tqdm


def progress_bar(wanted: bool, description: str, **style: Any) -> tqdm:
    """A tqdm bar that stays silent unless `wanted`, and always in a pipe."""
    return tqdm(desc=description, disable=None if wanted else True, delay=1, leave=False, **style)
