"""A Pyomo model as sparse arrays, which is the form that solvers take."""
