"""Solver studies: `pycal.compare`."""
