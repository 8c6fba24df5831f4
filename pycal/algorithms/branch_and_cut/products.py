"""The products that a lifted model relaxes, as matrices over the columns of its program."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from pyomo.repn import generate_standard_repn

from pycal.algorithms.branch_and_cut.bound_tightening import Quantity, Ranges
from pycal.blocks.algebra import without_gc
from pycal.solvers import Program, compile_model
from pycal.transformations.lifted import Lifting


class Factor(NamedTuple):
    """A nonnegative quantity g that the policy of one state multiplies.

    Attributes:
        weight: Its coefficient in the visits y(s), which are the weighted sum of the factors.
        composition: The coefficients of g, as a sum of quantities whose ranges are known.
        value: The expression for g in the model's variables.
        products: The expression that stands for g · π(s,b), for each action b.
    """

    weight: float
    composition: dict[Quantity, float]
    value: Any
    products: list[Any]


def factors_of(lifting: Lifting, s: Hashable) -> Iterator[Factor]:
    """The factors of one state: 1, the matched parts and excesses, and y(s) itself."""
    block, factors, mdp = lifting.block, lifting.factors, lifting.mdp
    actions, inflow = mdp.choices[s], mdp.inflow[s]
    start = mdp.initial[mdp.states.index(s)]
    yield Factor(start, {("one", None): 1}, 1, [block.policy[s, b] for b in actions])
    for k in factors.excess[s]:
        products = [lifting.excess_times(k, s, b) for b in actions]
        yield Factor(inflow.get(k, 0), {("excess", k): 1}, lifting.excess(k), products)
    for k in factors.matched[s]:
        products = [block.matched_times[*k, s, b] for b in actions]
        yield Factor(inflow.get(k, 0), {("matched", k): 1}, lifting.matched(k), products)
    if pooled := factors.pooled[s]:
        value = sum(inflow[k] * lifting.excess(k) for k in pooled)
        products = [block.pooled_times[s, b] for b in actions]
        yield Factor(1, {("excess", k): inflow[k] for k in pooled}, value, products)
    measures = [lifting.coupling.environment.occupation[s, b] for b in actions]
    yield Factor(0, {("visits", s): 1}, sum(measures), measures)


class Terms:
    """The terms of a lifted model: one product g · π(s,b) for each factor g and each action b.

    Column 0 of `program` is the constant 1, so a matrix times a point gives values. The policies
    come next, then the cross policy, then the bounded integer variables. Together they are the
    first `boxed` columns, on which the search branches.

    Attributes:
        program: The convex part of the model.
        integer: Which of the boxed columns must be integral.
        policy_column: For each term, the column of its π(s,b).
        factor: For each term, a row that gives g.
        product: For each term, a row that gives what stands for g · π(s,b).
        square: For each pair, a row that gives what stands for μ(s,b) π(s,b) = y(s) π(s,b)².
        weight: A matrix `[pair, term]`. At a true point, a square is Σ weight · g · π(s,b)².
        centrality: Which of the program's constraints are those of centrality.
        optional: Which of the program's constraints are the lifted inequalities.
    """

    @without_gc
    def __init__(self, model: Any, compile: Callable[..., Program] = compile_model) -> None:
        liftings = Lifting.all_in(model)
        one = pyo.Var(bounds=(1, 1))
        one.construct()
        policies = [variable for each in liftings for variable in each.block.policy.values()]
        boxed = [one, *policies, *(v for each in liftings for v in each.coupling.centre)]
        boxed += [v for v in model.component_data_objects(pyo.Var) if is_bounded_integer(v)]
        compiled = compile(model, first=boxed)
        program = compiled.convex_part()
        assert program is not None
        self.program, self.boxed = program, len(set(map(id, boxed)))
        self.integer = compiled.integer[: self.boxed]
        near = [row for each in liftings for row in each.block.near.values()]
        self.centrality = program.rows_among(near)
        self.optional = program.rows_among(row for each in liftings for row in each.inequalities)

        factors: list[tuple[int, Factor]] = []  # Each has its environment's position.
        terms: list[tuple[int, int]] = []  # Each is the number of a factor and of a pair.
        squares: list[Any] = []
        for environment, lifting in enumerate(liftings):
            for s, actions in lifting.mdp.choices.items():
                pairs = range(len(squares), len(squares) + len(actions))
                squares += (lifting.measure_times((s, b), s, b) for b in actions)
                for factor in factors_of(lifting, s):
                    terms += ((len(factors), pair) for pair in pairs)
                    factors.append((environment, factor))
        self._factor_of, pair_of = np.transpose(terms)
        self._policy = program.columns(policies)
        self.policy_column = self._policy[pair_of]
        self.factor = _matrix(program, [each.value for _, each in factors])[self._factor_of]
        self.product = _matrix(program, [term for _, each in factors for term in each.products])
        self.square = _matrix(program, squares)
        weights = np.array([each.weight for _, each in factors])[self._factor_of]
        self.weight = sp.csr_array((weights, (pair_of, np.arange(len(terms)))))
        self.weight.eliminate_zeros()
        self.ranges = Ranges(liftings, [(position, each.composition) for position, each in factors])

    def factor_ranges(self, box: np.ndarray, visits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tighten the bounds on the visits in a box, and bound each term's factor there."""
        visits, ranges = self.ranges.within(box[:, self._policy].T, visits)
        return visits, ranges[self._factor_of].T

    def errors(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each boxed column, the total error of its products and the sum of their factors."""
        factor = self.factor @ point
        error = np.abs(self.product @ point - point[self.policy_column] * factor)
        errors = np.bincount(self.policy_column, error, self.boxed)
        return errors, np.bincount(self.policy_column, factor, self.boxed)


def is_bounded_integer(variable: Any) -> bool:
    """Whether the search can branch on a variable until it is integral."""
    return variable.is_integer() and None not in variable.bounds


def _matrix(program: Program, expressions: Sequence[Any]) -> sp.csr_array:
    """A row for each linear expression, with its constant in column 0."""
    variables: list[Any] = []
    values: list[float] = []
    ends, one = [0], program.variables[0]
    for expression in expressions:
        parts = generate_standard_repn(expression, quadratic=False)
        variables += (one, *parts.linear_vars)
        values += (parts.constant, *parts.linear_coefs)
        ends.append(len(values))
    shape = len(expressions), len(program.variables)
    matrix = sp.csr_array((values, program.columns(variables), ends), shape, dtype=float)
    matrix.eliminate_zeros()
    return matrix
