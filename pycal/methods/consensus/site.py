"""One environment, on its worker. What these methods return is all that leaves it."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pycal.data import Problem
from pycal.data.dynamics import UNVISITED, shares
from pycal.data.labels import Labels, positions
from pycal.errors import InputError
from pycal.files.read import read_problem
from pycal.methods.job import Job
from pycal.methods.steps import solve_at_centre
from pycal.methods.workspace import Workspace
from pycal.solvers import Budget, Highs, Ipopt, Program, compile_model
from pycal.solvers.program import Products


class Card(NamedTuple):
    """How a site introduces itself. Its uniform policy shows which actions are available."""

    name: Any
    states: Labels
    actions: Labels
    uniform: np.ndarray
    discount: float
    epsilon: float | None
    cost_class: str


class Terms(NamedTuple):
    """What all sites agree on. Policies travel in this order of states and actions."""

    states: Labels
    actions: Labels
    epsilon: float
    relaxed: bool


class Site:
    """The subproblems of one environment, which has its own copy of the cross policy."""

    def __init__(self, source: Problem | str) -> None:
        self.problem = source if isinstance(source, Problem) else read_problem(source)
        if len(self.problem.mdps) != 1:
            raise InputError(f"a site has one environment, but this has {len(self.problem.mdps)}")
        self.mdp = self.problem.first
        self._warm = False

    def card(self) -> Card:
        """Labels and settings."""
        mdp, problem = self.mdp, self.problem
        settings = mdp.discount, problem.epsilon, problem.cost_class
        return Card(mdp.name, mdp.states, mdp.actions, mdp.uniform, *settings)

    def agree(self, terms: Terms) -> None:
        """Take the terms on. Every method below needs them."""
        self.terms, self.job = terms, Job(Workspace(self.problem), terms.epsilon)
        self._cells = np.ix_(
            positions(terms.states, self.mdp.states), positions(terms.actions, self.mdp.actions)
        )

    def opening(self, seconds: float) -> np.ndarray:
        """The best policy for this environment alone, with empty rows where it never goes."""
        program = self.job.program.convex_part()
        assert program is not None
        solved = self.job.run(program, Highs(), Budget().at_most(seconds)).stopped == "optimal"
        measure = self.job.workspace.read(self.job.model)[0][0] if solved else self.mdp.expert
        return self._shared(shares(measure, 0.0, UNVISITED))

    def propose(self, target: np.ndarray, penalty: np.ndarray, seconds: float) -> np.ndarray:
        """The copy c that minimises the mismatch + Σ penalty/2 · (c − target)²."""
        program, weight = self._program, self._own(penalty)
        count = np.arange(len(weight))
        squares = Products(0 * count, count, count, weight / 2)
        products = Products(*map(np.append, program.products, squares))
        priced = replace(_priced(program, -weight * self._own(target)), products=products)
        outcome = (Ipopt.warm() if self._warm else Ipopt()).solve(priced, Budget().at_most(seconds))
        self._warm = outcome.objective is not None
        if outcome.point is not None:
            program.load(outcome.point)
        copy = np.zeros(self.mdp.shape)
        copy[self.mdp.available] = program.values()[: len(weight)]
        return self._shared(copy)

    def respond(self, centre: np.ndarray, seconds: float) -> tuple[np.ndarray, float]:
        """The best policy within ε of a centre, and its true mismatch."""
        job = Job(self.job.workspace, self.terms.epsilon, time_limit=seconds)
        before, centre = self._program.values(), centre[self._cells]
        measures, _ = job.workspace.read(self._program.model)
        for measure in (self.mdp.expert, measures[0]):  # these stand in when there is no time left
            job.offer(shares(measure, centre, UNVISITED)[None], centre)
        solve_at_centre(job, centre)
        self._program.load(before)
        assert job.best is not None
        return self._shared(job.best.policies[0]), job.best.objective

    def follow(self, policy: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """The policy, as a copy of the centre wherever it never goes."""
        solution = self.job.verify(policy[self._cells][None], centre[self._cells])
        assert solution is not None
        return self._shared(solution.policies[0])

    def bound(self, prices: np.ndarray, seconds: float) -> float | None:
        """A proved least value of the relaxed mismatch + prices · c."""
        program = _priced(self._relaxation, self._own(prices))
        return Highs().solve(program, Budget().at_most(seconds)).bound

    def score(self, policy: np.ndarray) -> float:
        """A policy's mismatch here."""
        return self.mdp.mismatch(policy[self._cells])

    @cached_property
    def _relaxation(self) -> Program:
        model = self.job.transformed("pycal.mccormick")
        return compile_model(model, first=model.cross_policy.values())

    @cached_property
    def _program(self) -> Program:
        if self.terms.relaxed:
            return self._relaxation
        return compile_model(self.job.model, first=self.job.model.cross_policy.values())

    def _own(self, table: np.ndarray) -> np.ndarray:
        return table[self._cells][self.mdp.available]

    def _shared(self, table: np.ndarray) -> np.ndarray:
        shared = np.empty_like(table)
        shared[self._cells] = table
        return shared


def _priced(program: Program, prices: np.ndarray) -> Program:
    """The program with a linear cost on its first columns."""
    cells = np.zeros(len(prices), dtype=int), np.arange(len(prices))
    return replace(
        program, matrix=program.matrix + sp.csr_array((prices, cells), program.matrix.shape)
    )
