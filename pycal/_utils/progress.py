"""Progress bars on standard error. They appear only on request, on a terminal, after a second."""

from typing import Any

from tqdm import tqdm


def progress_bar(wanted: bool, description: str, **style: Any) -> tqdm:
    """Return a tqdm bar, which is silent unless it is `wanted` and writes to a terminal."""
    return tqdm(desc=description, disable=None if wanted else True, delay=1, leave=False, **style)
