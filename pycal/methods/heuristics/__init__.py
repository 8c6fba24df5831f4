"""The parts of methods that find policies.

A new heuristic is a function here that takes a `Job` and calls `job.offer`. Its mathematics, if
that needs only arrays, goes in `pycal.algorithms`.

    nlp               starting points, and solvers on the exact model
    policy_gradient   projected policy gradient, at any size
    known_costs       dynamic programming and coordinate descent, for known costs
    integer_search    large-neighbourhood search, for models with integer variables
    neighbourhoods    the moves and the starts of that search
    screening         its estimates of candidates, from policies that are evaluated on arrays
    improvement       further starts, in turns with the search for a bound
    rounding          the nearest point that obeys a user's rules on the cross policy
    tie_breaking      the choice among solutions that have the same objective
"""
