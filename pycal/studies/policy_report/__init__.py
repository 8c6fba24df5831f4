"""The policy report: `pycal.report`."""
