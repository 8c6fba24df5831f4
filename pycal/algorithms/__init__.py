"""pycal's own optimisation algorithms.

    policy_gradient   projected policy gradient, which finds policies
    pdhg              the primal-dual hybrid gradient method, which finds an LP's multipliers
    aggregated_lp     the aggregated relaxation, which proves a bound at any size
    multi_model       dynamic programming, coordinate descent and branch-and-bound for known costs
    branch_and_cut    spatial branch-and-cut on the lifted relaxation, which proves optimality

They work on arrays, and none of them knows a `Job`. A module in `pycal.methods.heuristics` or
`pycal.methods.bounds` connects each of them to a solve.
"""
