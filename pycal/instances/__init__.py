"""Seeded families of problems, and three named suites of them.

The same arguments give the same problem in every release. Each family gives its experts' exact
policies, or with `episodes=` their logs, from which the estimator `frequencies` estimates them.
The problems have no ε, so give one when you solve.
"""

from pycal.instances.gridworlds import windy
from pycal.instances.operations import inventory, replacement
from pycal.instances.random_dynamics import random_sparse
from pycal.instances.suites import suite

__all__ = ["inventory", "random_sparse", "replacement", "suite", "windy"]
