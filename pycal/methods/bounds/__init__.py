"""The parts of methods that prove lower bounds.

A new bound is a function here that takes a `Job` and calls `job.prove`. Its mathematics, if that
needs only arrays, goes in `pycal.algorithms`. From the cheapest to the strongest:

    relaxations      the trivial bound, each environment alone, and the McCormick LP and MILP
    lagrangian       the aggregated relaxation by PDHG, at any size
    branch_and_cut   the lifted relaxation, with cuts and branching
    multi_model      the search over one policy for all environments, for known costs at ε = 0

`selection` chooses among them. `own_search` is branch-and-cut with a user's relaxation and cuts,
which `validity` tests.
"""
