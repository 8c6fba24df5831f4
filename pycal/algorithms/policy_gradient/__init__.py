"""Projected policy gradient, with an augmented Lagrangian for linear constraints."""
