"""Cross apprenticeship learning as an algebraic modelling library on Pyomo."""

from pycal.blocks import build_model
from pycal.data import Environment, Problem, Result
from pycal.errors import InputError
from pycal.files.gymnasium import from_gymnasium
from pycal.files.read import read_problem
from pycal.files.results import read_result
from pycal.files.write import write_problem
from pycal.methods.solve import solve
