"""The subproblems of one environment, on its worker.

What the methods of `Site` return is all that leaves the worker.
"""

import logging
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pycal._utils.labels import Labels, positions
from pycal.blocks.algebra import pair_table
from pycal.data import Candidate, Problem
from pycal.engine.instance import Instance
from pycal.engine.job import Job
from pycal.engine.monitor import Monitor
from pycal.engine.scale import Scale, objective_unit
from pycal.errors import InputError
from pycal.files.problem_listing import FILES, find_settings
from pycal.files.problem_read import read_problem
from pycal.mdp.dynamics import UNVISITED, shares
from pycal.methods.bounds.relaxations import solve_decoupled
from pycal.methods.subproblems import solve_for_cross_policy
from pycal.solvers import Budget, Highs, Ipopt, Program
from pycal.standard_form.program import Products


class SiteSettings(NamedTuple):
    """A site's labels and settings.

    Its uniform policy shows which actions are available. `unit` and `resolution` are those of the
    `Scale` of its weighted mismatch.
    """

    name: Any
    states: Labels
    actions: Labels
    uniform: np.ndarray
    discount: float
    epsilon: float | None
    cost_class: str
    weight: float
    unit: float
    resolution: float


class Agreement(NamedTuple):
    """What all sites agree on.

    Attributes:
        states: The order of the states in every policy that is sent between machines.
        actions: The order of the actions.
        uniform: The uniform policy over the available actions.
        relaxed: Whether the sites solve the McCormick LP in place of the exact model.
        rounds: The most rounds of ADMM.
        epsilon: The largest distance ε of a policy from the cross policy.
        unit: The unit of the sites' weighted mismatches.
    """

    states: Labels
    actions: Labels
    uniform: np.ndarray
    relaxed: bool
    rounds: int
    epsilon: float
    unit: float


class Site:
    """The subproblems of one environment, which has its own copy of the cross policy."""

    def __init__(self, source: Problem | str) -> None:
        self.problem = source if isinstance(source, Problem) else _read_privately(source)
        if len(self.problem.mdps) != 1:
            raise InputError(f"a site has one environment, but this has {len(self.problem.mdps)}")
        if not self.problem.matches_experts:
            raise InputError(f"consensus cannot honour the objective {self.problem.objective}")
        if self.problem.guard:
            raise InputError(f"consensus cannot honour the guard {self.problem.guard}")
        self.mdp = self.problem.first
        self._expert = shares(self.mdp.expert, 0.0, UNVISITED)
        self.agreement: Agreement | None = None
        self._latest: np.ndarray | None = None  # The last proposal, from which the next starts.
        self._warm = False

    def settings(self) -> SiteSettings:
        """Report the site's labels and settings."""
        mdp, problem = self.mdp, self.problem
        settings = mdp.discount, problem.epsilon, problem.cost_class
        unit = objective_unit(problem)
        scale = mdp.weight, unit, Scale.of(problem, unit).resolution
        return SiteSettings(mdp.name, mdp.states, mdp.actions, mdp.uniform, *settings, *scale)

    def agree(self, agreement: Agreement) -> None:
        """Adopt the order of labels, the ε and the formulation. Every method below needs them."""
        self.agreement = agreement
        self.job = Job(Instance(self.problem), agreement.epsilon)
        states = positions(agreement.states, self.mdp.states)
        self._cells = np.ix_(states, positions(agreement.actions, self.mdp.actions))

    def solve_alone(self, seconds: float) -> np.ndarray:
        """The best policy for this environment alone, with rows of zeros where it never goes."""
        alone = solve_decoupled(self._job_for(seconds))
        return self._to_agreed(alone.policies[0] if alone else self._expert)

    def proximal_step(self, target: np.ndarray, penalty: np.ndarray, seconds: float) -> np.ndarray:
        """The copy c of the cross policy that minimises mismatch + Σ penalty/2 · (c − target)²."""
        program, penalty = self._program, self._to_local(penalty)
        columns = np.arange(len(penalty))  # The copy of the cross policy comes first.
        squares = Products(row=0 * columns, left=columns, right=columns, weight=penalty / 2)
        products = Products(*map(np.append, program.products, squares))
        start = program.start if self._latest is None else self._latest
        program = _with_linear_cost(program, -penalty * self._to_local(target))
        program = replace(program, products=products, start=start)
        solver = Ipopt.warm() if self._warm else Ipopt()
        outcome = solver.solve(program, Budget().at_most(seconds))
        self._warm = outcome.objective is not None
        self._latest = program.values() if outcome.point is None else outcome.point
        return self._to_agreed(pair_table(self.mdp, self._latest[columns]))

    def best_response(self, cross: np.ndarray, seconds: float) -> tuple[np.ndarray, float]:
        """The best policy within ε of a cross policy, and its true weighted mismatch."""
        job, cross = self._job_for(seconds), cross[self._cells]
        # The expert's policy and the last proposal stand in when there is no time left.
        expert = Candidate(self._expert[None], cross)
        job.offer(expert)
        if self._latest is not None:
            job.offer(replace(job.recover(self._program, self._latest), centre=cross))
        solve_for_cross_policy(job, expert)
        assert job.best is not None
        return self._to_agreed(job.best.policies[0]), job.best.objective

    def fill_unvisited(self, policy: np.ndarray, cross: np.ndarray) -> np.ndarray:
        """The given policy, with a copy of the cross policy in the states that it never visits."""
        solution = self.job.verify(policy[self._cells][None], cross[self._cells])
        assert solution is not None
        return self._to_agreed(solution.policies[0])

    def bound(self, multipliers: np.ndarray, seconds: float) -> float | None:
        """A proved lower bound on the relaxed mismatch + multipliers · c, over all copies c."""
        program = _with_linear_cost(self._relaxation, self._to_local(multipliers))
        return Highs().solve(program, Budget().at_most(seconds)).bound

    def score(self, policy: np.ndarray) -> float:
        """The weighted mismatch of a policy in this environment."""
        return self.mdp.weight * self.mdp.mismatch(policy[self._cells])

    @cached_property
    def _relaxation(self) -> Program:
        model = self.job.transformed("pycal.mccormick")
        return self.job.compile(model, first=model.cross_policy.values())

    @cached_property
    def _program(self) -> Program:
        if self.agreement and self.agreement.relaxed:
            return self._relaxation
        return self.job.compile(self.job.model, first=self.job.model.cross_policy.values())

    def _job_for(self, seconds: float) -> Job:
        return Job(self.job.instance, self.job.epsilon, watch=Monitor(seconds))

    def _to_local(self, table: np.ndarray) -> np.ndarray:
        """The entries of a table for the available pairs, in the order of this site's labels."""
        return table[self._cells][self.mdp.available]

    def _to_agreed(self, table: np.ndarray) -> np.ndarray:
        """A table of this site, in the agreed order of the labels."""
        shared = np.empty_like(table)
        shared[self._cells] = table
        return shared


def _read_privately(folder: str) -> Problem:
    """Read a site's folder. An error may quote data, so only its file and line are passed on."""
    find_settings(Path(folder))  # Its errors name files, and quote nothing from them.
    try:
        return read_problem(folder)
    except Exception as error:
        logging.getLogger("distributed.worker").error("pycal cannot read %s: %s", folder, error)
        name = re.search("|".join(map(re.escape, FILES)), str(error), re.IGNORECASE)
        line = re.match(r"\S+,? (?:.*?\(at )?line (\d+)", str(error))
        where = (name[0] if name else "its data") + (f", line {line[1]}," if name and line else "")
    raise InputError(
        f"{where} cannot be used. The cause stays in that worker's log, as it may quote the data; "
        "pycal solve on the folder, at the site, shows it too"
    )


def _with_linear_cost(program: Program, cost: np.ndarray) -> Program:
    """The program with a further linear cost on its first columns."""
    return program.with_cost(program.cost + np.pad(cost, (0, len(program.cost) - len(cost))))
