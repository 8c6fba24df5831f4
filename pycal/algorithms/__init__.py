"""pycal's own optimisation algorithms.

    policy_gradient   projected policy gradient, which finds policies
    aggregated_lp     the aggregated relaxation and PDHG, which prove a bound at any size
    branch_and_cut    spatial branch-and-cut on the lifted relaxation, which proves optimality

They work on arrays, and none of them knows a `Job`. A module in `pycal.methods.heuristics` or
`pycal.methods.bounds` connects each of them to a solve.
"""
