"""The methods, one family a file. Each is an object that carries its settings."""

from pycal.engine.extensions import Additions
from pycal.engine.job import Job
from pycal.engine.method import METHODS, Method
from pycal.methods.auto import Auto
from pycal.methods.consensus.method import Consensus
from pycal.methods.first_order import FirstOrder
from pycal.methods.global_ import Global
from pycal.methods.inner import Inner
from pycal.methods.local import Local
from pycal.methods.relaxation import McCormick, Relaxation

__all__ = [
    "METHODS",
    "Additions",
    "Auto",
    "Consensus",
    "FirstOrder",
    "Global",
    "Inner",
    "Job",
    "Local",
    "McCormick",
    "Method",
    "Relaxation",
]
