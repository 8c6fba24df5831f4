import logging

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
    plugin = PyomoDeprecations()
    logging.setLogRecordFactory(plugin.record)
    config.pluginmanager.register(plugin)
