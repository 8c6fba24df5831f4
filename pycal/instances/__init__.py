"""Seeded families of problems, and three named suites.

The same arguments give the same problem in every release. Each family has exact experts, or with
`episodes=` their logs, which are counted by the estimator `frequencies`. ε is left to the solve.
"""

from pycal.instances.gridworlds import windy
from pycal.instances.operations import inventory, replacement
from pycal.instances.random_dynamics import random_sparse
from pycal.instances.suites import suite

__all__ = ["inventory", "random_sparse", "replacement", "suite", "windy"]
