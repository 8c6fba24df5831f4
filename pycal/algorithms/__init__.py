"""pycal's own optimisation algorithms. They work on arrays, and none knows a `Job`."""
