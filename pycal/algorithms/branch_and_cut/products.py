"""The products that a model relaxes, as matrices over the columns of its program."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from pyomo.repn import generate_standard_repn

from pycal.algorithms.branch_and_cut.bound_tightening import Quantity, Ranges
from pycal.blocks.algebra import without_gc
from pycal.blocks.centrality import Coupling
from pycal.blocks.model import assembly_of
from pycal.mdp.visit_bounds import tight_bounds
from pycal.solvers import Program, compile_model
from pycal.transformations.lifted import Lifting


class Factor(NamedTuple):
    """A nonnegative quantity g that a policy multiplies in one state.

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
    """The terms of a relaxed model, each of which is a factor g times a probability p.

    A lifted coupling has a term g · π(s,b) for each factor g and each action b. Any other coupling
    has the terms y(s) · π_c(s,b), which `replace_products` relaxed.

    Column 0 of `program` is the constant 1, so a matrix times a point gives values. Any lifted
    policies come next, then the cross policy, then the bounded integer variables. Together they are
    the first `boxed` columns, on which the search branches.

    Args:
        model: A model after `replace_products`, whose objective is linear.
        compile: The function that compiles it, given the variables that are to be `first`.
        cross_products: Whether the lifted couplings have the terms y(s) · π_c(s,b) too. Without
            them, exact terms imply only the built-in centrality.

    Attributes:
        program: The convex part of the model.
        integer: Which of the boxed columns must be integral.
        auxiliary: Which of those belong to the relaxation, and not to the exact model.
        policy_column: For each term, the column of its p.
        factor: For each term, a row that gives g.
        product: For each term, a row that gives what stands for g · p.
        square: For each lifted pair, a row that gives what stands for μ(s,b) π(s,b) = y(s) π(s,b)².
        weight: A matrix `[pair, term]`. At a true point, a square is Σ weight · g · π(s,b)².
        centrality: Which of the program's constraints are those of lifted centrality.
        optional: Which of the program's constraints are the lifted inequalities.
    """

    @without_gc
    def __init__(
        self,
        model: Any,
        compile: Callable[..., Program] = compile_model,
        cross_products: bool = False,
    ) -> None:
        couplings, liftings = Coupling.all_in(model), Lifting.all_in(model)
        one = pyo.Var(bounds=(1, 1))
        one.construct()
        boxed = [one, *(variable for each in liftings for variable in each.block.policy.values())]
        boxed += [variable for each in couplings for variable in each.centre]
        boxed += [v for v in model.component_data_objects(pyo.Var) if is_bounded_integer(v)]
        compiled, self.boxed = compile(model, first=boxed), len(set(map(id, boxed)))
        program = compiled.convex_part()
        assert program is not None
        # The cuts take the boxed columns for probabilities, so those must not be scaled.
        units = np.append(np.ones(self.boxed), program.units[self.boxed :])
        self.program = program = replace(program, units=units)
        self.integer = compiled.integer[: self.boxed]
        exact = program.columns(assembly_of(model).tracked)
        self.auxiliary = self.integer & ~np.isin(np.arange(self.boxed), exact)
        near = [row for each in liftings for row in each.block.near.values()]
        self.centrality = program.rows_among(near)
        self.optional = program.rows_among(row for each in liftings for row in each.inequalities)

        lifting_of = {id(each.coupling): each for each in liftings}
        factors: list[tuple[int, Factor]] = []  # Each has its coupling's position.
        terms: list[tuple[int, Any, int]] = []  # Each is a factor's number, p and a pair's number.
        squares: list[Any] = []
        environments, policies, leeways = [], [], []
        for position, coupling in enumerate(couplings):
            mdp, lifting = coupling.environment.mdp, lifting_of.get(id(coupling))
            for s, actions in mdp.choices.items():
                if lifting is not None:
                    pairs = list(enumerate(actions, len(squares)))
                    squares += (lifting.measure_times((s, b), s, b) for b in actions)
                    for factor in factors_of(lifting, s):
                        terms += ((len(factors), lifting.block.policy[s, b], k) for k, b in pairs)
                        factors.append((position, factor))
                if lifting is None or cross_products:
                    terms += ((len(factors), coupling.cross_policy[s, b], 0) for b in actions)
                    products = [coupling.block.product[s, b] for b in actions]
                    visits = Factor(0, {("visits", s): 1}, coupling.environment.visits[s], products)
                    factors.append((position, visits))
            if lifting is None:
                environments.append((mdp, dict[Any, float](), tight_bounds(mdp)))
                policies += coupling.centre
                leeways.append(coupling.leeway())
            else:
                environments.append((mdp, lifting.factors.cap, lifting.visit_bounds))
                policies += lifting.block.policy.values()
                leeways.append(np.zeros((2, len(mdp.pairs))))
        factor_of, multipliers, pair_of = zip(*terms, strict=True)
        self._factor_of, self.policy_column = np.array(factor_of), program.columns(multipliers)
        self._policy, self._leeway = program.columns(policies), np.hstack(leeways) * [[-1], [1]]
        self.factor = _matrix(program, [each.value for _, each in factors])[self._factor_of]
        self.product = _matrix(program, [term for _, each in factors for term in each.products])
        self.square = _matrix(program, squares)
        weights = np.array([each.weight for _, each in factors])[self._factor_of]
        used = np.flatnonzero(weights)
        cells = np.array(pair_of)[used], used
        self.weight = sp.csr_array((weights[used], cells), (len(squares), len(terms)))
        self.ranges = Ranges(environments, [(i, each.composition) for i, each in factors])

    def factor_ranges(self, box: np.ndarray, visits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tighten the bounds on the visits in a box, and bound each term's factor there.

        A policy that is no variable is as near the cross policy as built-in centrality holds it.
        """
        policies = (box[:, self._policy] + self._leeway).clip(0, 1)
        visits, ranges = self.ranges.within(policies.T, visits)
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
