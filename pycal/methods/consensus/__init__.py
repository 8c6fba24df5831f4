"""Consensus ADMM (the alternating direction method of multipliers) on Dask.

A site is one environment together with the worker that holds it.

    method       `Consensus` and `solve_sites`
    admm         the coordinator's iterations
    site         the subproblems that each site solves
    cluster      placing the sites on workers, and calling them
    connection   the Dask client, and the local cluster
"""
