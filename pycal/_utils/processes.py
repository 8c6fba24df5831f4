"""Threads and child processes."""

import os


def cores() -> int:
    """How many threads to use at once. `OMP_NUM_THREADS` limits them, and changes no result."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(limit), 1) if limit.isdigit() else os.cpu_count() or 1
