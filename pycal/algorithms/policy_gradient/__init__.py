"""Projected policy gradient, with an augmented Lagrangian for linear constraints.

descent                the iterations
feasible_sets          the projections that keep policies within ε of the cross policy
augmented_lagrangian   the user's linear objective and constraints
"""
