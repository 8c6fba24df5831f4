"""Cross apprenticeship learning as an algebraic modelling library on Pyomo."""

# This comes first, so that Ctrl-C during the slow imports below ends the command quietly.
try:
    from pycal._utils import startup as _startup
except KeyboardInterrupt:  # It came even sooner, and the same module must report it.
    from pycal._utils import startup as _startup

    raise

with _startup.importing():
    from importlib.metadata import version as _version

    from pycal import instances, plots, simulation
    from pycal.blocks import build_model
    from pycal.data import Environment, Problem, Result
    from pycal.engine.solve import solve
    from pycal.errors import InputError
    from pycal.evaluation import evaluate, simulate
    from pycal.files.gymnasium import from_gymnasium
    from pycal.files.logs import from_logs
    from pycal.files.problem_read import read_problem
    from pycal.files.problem_write import write_problem
    from pycal.files.result_folder import read_result
    from pycal.inverse import infer_cost
    from pycal.methods.consensus.method import solve_sites
    from pycal.methods.new_environment import new_environment_policy
    from pycal.methods.simple_rule import simple_rule
    from pycal.studies import bootstrap, choose_epsilon, compare, group_environments, report, sweep

__version__ = _version("pycal")

__all__ = [
    "Environment",
    "InputError",
    "Problem",
    "Result",
    "bootstrap",
    "build_model",
    "choose_epsilon",
    "compare",
    "evaluate",
    "from_gymnasium",
    "from_logs",
    "group_environments",
    "infer_cost",
    "instances",
    "new_environment_policy",
    "plots",
    "read_problem",
    "read_result",
    "report",
    "simple_rule",
    "simulate",
    "simulation",
    "solve",
    "solve_sites",
    "sweep",
    "write_problem",
]
