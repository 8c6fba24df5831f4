"""Many solves at once: the trade-off in ε, cross-validation, and solver studies."""

from pycal.studies.comparison import Study, compare
from pycal.studies.tradeoff import Sweep, sweep
from pycal.studies.validation import Choice, choose_epsilon

__all__ = ["Choice", "Study", "Sweep", "choose_epsilon", "compare", "sweep"]
