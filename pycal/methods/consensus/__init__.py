"""Consensus ADMM on Dask, with each environment in a worker."""
