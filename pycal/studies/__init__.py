"""Many solves at once: the trade-off in ε, cross-validation, and solver studies."""

from pycal.studies.comparison import Study, compare
from pycal.studies.signoff import Report, report
from pycal.studies.spread import Spread, bootstrap
from pycal.studies.tradeoff import Sweep, sweep
from pycal.studies.validation import Choice, choose_epsilon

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
