"""Independent checks of the bounds and verdicts that solvers claim."""
