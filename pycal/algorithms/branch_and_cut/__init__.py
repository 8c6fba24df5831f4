"""Branch-and-cut on the lifted relaxation, in one warm HiGHS instance.

A general solver tightens the envelope of each product μ = y π as it branches. This search also
tightens those of every factor of y, and bounds the factors by pushing the policies' box through
the flow rows, which is where its strength comes from.
"""
