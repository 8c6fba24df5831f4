"""Settings and fixtures for all tests.

This file imports pycal only inside fixtures, so that the checks for deprecations see that import.
"""

import compileall
import json
import logging
import os
import signal
import threading
from itertools import islice

import cloudpickle
import matplotlib
import pytest
from hypothesis import HealthCheck, Phase, settings

matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # a smaller seed is no simpler a problem
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_works():
    """A process that was started in the background inherits an ignored SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def brief_tie_breaking(monkeypatch):
    """Stop the choice of the cross policy after a dozen steps from each start, and not thousands.

    It suits any test that does not ask how well the cross policy scores.
    """
    from pycal.methods.heuristics import tie_breaking

    class Brief(tie_breaking.PolicyGradient):
        def run(self, tolerance):
            return islice(super().run(tolerance), 12)

    monkeypatch.setattr(tie_breaking, "PolicyGradient", Brief)


@pytest.fixture
def few_stages(monkeypatch):
    """Stop each run of policy gradient early, for a test of what the solvers then find or prove."""
    monkeypatch.setattr("pycal.algorithms.policy_gradient.descent._MAX_STAGES", 2)


@pytest.fixture
def no_lifted_bound(monkeypatch):
    """Leave out branch-and-cut, for a test that looks only at the policies."""
    monkeypatch.setattr("pycal.methods.bounds.branch_and_cut.branch_and_cut", lambda *_, **__: None)


@pytest.fixture
def runs_in_this_process(monkeypatch):
    """Solve a study's runs here, one at a time, as a new process takes seconds to start.

    Each run is still pickled, and its row still passes through JSON.
    """
    from pycal.studies.benchmark import comparison, worker

    lock = threading.Lock()

    def run_here(run, *_):
        with lock:
            return json.loads(json.dumps(worker.attempt(cloudpickle.loads(cloudpickle.dumps(run)))))

    monkeypatch.setattr(comparison, "run_apart", run_here)
    monkeypatch.setattr(worker, "try_out", lambda _: None)  # It would fix HiGHS's threads for good.


def pytest_sessionstart(session):
    """Compile pycal once, or with PYTHONDONTWRITEBYTECODE each child process would compile it."""
    compileall.compile_dir(session.config.rootpath / "pycal", quiet=2)


class PyomoDeprecations:
    """A plugin that fails a test in which Pyomo logs a deprecation, as it gives no warning.

    It sees each log record as it is made, because pycal hides Pyomo's log from handlers while a
    solver runs. A deprecation during the imports fails the first test.
    """

    def __init__(self):
        self.messages, self.make_record = [], logging.getLogRecordFactory()

    def record(self, *arguments, **settings):
        record = self.make_record(*arguments, **settings)
        if str(record.msg).startswith("DEPRECATED"):
            self.messages.append(record.getMessage())
        return record

    @pytest.fixture(autouse=True)
    def pyomo_deprecations(self):
        yield self.messages
        messages, self.messages = self.messages, []
        if messages:
            pytest.fail("\n".join(messages), pytrace=False)


def pytest_configure(config):
    """Register the check as a plugin, so that it covers the examples in docstrings too."""
    # The workers inherit this. Their idle BLAS threads would spin, and slow each other down.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    plugin = PyomoDeprecations()
    logging.setLogRecordFactory(plugin.record)
    config.pluginmanager.register(plugin)
