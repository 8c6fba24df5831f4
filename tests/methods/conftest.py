"""Fixtures that keep the methods' tests independent of the machine's speed."""

import math
import time
from dataclasses import replace

import pytest

from pycal.algorithms.branch_and_cut.tree import Search
from pycal.methods import global_, tuning
from pycal.methods.bounds import selection
from pycal.solvers import Scip


class BriefScip(Scip):
    def __init__(self, options=None):
        super().__init__((options or {}) | {"limits/totalnodes": 10})


@pytest.fixture(autouse=True)
def tune(monkeypatch):
    """Let the steps whose results are checked run to their end. `tune(...)` changes more."""

    def change(**settings):
        monkeypatch.setattr(tuning, "CURRENT", replace(tuning.CURRENT, **settings))

    limits = "min_bound_seconds", "milp_seconds", "feasibility_seconds", "tie_seconds"
    change(**dict.fromkeys(limits, math.inf), restart_share=0)
    return change


@pytest.fixture
def few_nodes(monkeypatch):
    """Stop both of `global`'s searches after a number of nodes."""
    run = Search.run

    def run_briefly(search, enough, visit, nodes, memory):
        run(search, enough, visit, min(nodes, 10), memory)

    monkeypatch.setattr(Search, "run", run_briefly)
    for module in (global_, selection):
        monkeypatch.setattr(module, "Scip", BriefScip)


@pytest.fixture
def skip_time(monkeypatch):
    """`skip_time(seconds)` puts the clock forward."""
    real, skipped = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: real() + sum(skipped))
    return skipped.append
