"""What policies would cost beside the logged costs, scored on other episodes than they saw."""

from pycal.studies.savings.comparison import (
    Savings,
    compare_costs,
    estimate_savings,
    has_logged_costs,
)

__all__ = ["Savings", "compare_costs", "estimate_savings", "has_logged_costs"]
