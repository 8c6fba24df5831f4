"""Consensus ADMM on Dask, with each environment in a worker."""

from pycal.methods.consensus.method import Consensus, solve_sites

__all__ = ["Consensus", "solve_sites"]
