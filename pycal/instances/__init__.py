"""Seeded families of problems, and four named suites of them.

The same arguments give the same problem in every release. Each family gives its experts' exact
policies, or with `episodes=` their logs, from which the estimator `frequencies` estimates them.
The exception is `fishery`, which has known costs and no experts.
The problems have no ε, so give one when you solve.
"""

from pycal.instances.fisheries import fishery
from pycal.instances.gridworlds import windy
from pycal.instances.operations import inventory, replacement
from pycal.instances.random_dynamics import random_sparse
from pycal.instances.suites import suite

__all__ = ["fishery", "inventory", "random_sparse", "replacement", "suite", "windy"]
