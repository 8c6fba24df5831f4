"""Keeping the numerical libraries to one thread."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


def one_thread(api: str | None = None) -> AbstractContextManager:
    """Limit the libraries of `"blas"` or `"openmp"`, or by default all of them, inside a block."""
    return _controller(len(sys.modules)).limit(limits=1, user_api=api)


@lru_cache(maxsize=1)
def _controller(modules: int) -> ThreadpoolController:
    """Find the loaded libraries. That is slow, so it is done again only after further imports."""
    return ThreadpoolController()
