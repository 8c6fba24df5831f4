"""Many solves at once: the trade-off in ε, cross-validation, and solver studies."""

from pycal.studies.benchmark.comparison import Study, compare
from pycal.studies.policy_report.build import Report, report
from pycal.studies.sweeps import Sweep, sweep
from pycal.studies.validation.cross_validation import Choice, choose_epsilon
from pycal.studies.validation.intervals import Spread, bootstrap

__all__ = [
    "Choice",
    "Report",
    "Spread",
    "Study",
    "Sweep",
    "bootstrap",
    "choose_epsilon",
    "compare",
    "report",
    "sweep",
]
