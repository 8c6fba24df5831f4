"""Studies that take many solves: sweeps over ε, validation, reports and solver comparisons."""

from pycal.studies.benchmark.comparison import Study, compare
from pycal.studies.grouping import Grouping, group_environments
from pycal.studies.policy_report.build import report
from pycal.studies.policy_report.findings import Report
from pycal.studies.sweeps import Sweep, sweep
from pycal.studies.validation.cross_validation import Choice, choose_epsilon
from pycal.studies.validation.intervals import Spread, bootstrap

__all__ = [
    "Choice",
    "Grouping",
    "Report",
    "Spread",
    "Study",
    "Sweep",
    "bootstrap",
    "choose_epsilon",
    "compare",
    "group_environments",
    "report",
    "sweep",
]
