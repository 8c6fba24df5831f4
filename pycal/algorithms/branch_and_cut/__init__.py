"""Spatial branch-and-cut on the lifted relaxation, in one warm-started HiGHS instance.

The lifted relaxation applies the reformulation-linearisation technique (RLT). A general solver
tightens the envelope of each product μ = y π as it branches. This search also tightens the
envelopes of every factor of y, and it bounds those factors by propagating the policies' box through
the flow constraints. That is where its strength comes from.

It can search any other relaxation that `replace_products` began. It then branches on the cross
policy, and tightens the envelope of each product π_c y.

    products           the products that a model relaxes, as matrices
    bound_tightening   bounds on their factors, for policies in a box
    cuts               the cutting planes
    separation         the cutting planes that a user's function returns
    nodes              the LP of one node
    tree               the choice of nodes and of branching variables
"""
