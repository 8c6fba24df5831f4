"""Judging policies on held-out logs: cross-validation and the bootstrap."""
