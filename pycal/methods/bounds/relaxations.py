"""Lower bounds from relaxations that one call of a solver settles, the cheapest first."""

import math
from dataclasses import replace

import numpy as np

from pycal.data import Bound, Candidate
from pycal.engine.extensions import range_of
from pycal.engine.job import Job
from pycal.methods.heuristics.known_costs import plan_alone
from pycal.methods.subproblems import solve_and_offer, solve_for_cross_policy, starting_at
from pycal.solvers import Highs, Outcome, Program, Solver
from pycal.standard_form.compiler import the_objective

_ALONE = "each environment alone"


def prove_trivial_bound(job: Job) -> None:
    """Prove the bound 0, which holds if the cost class contains the zero weights.

    No LP bounds a nonlinear objective, so its trivial bound comes from the variables' ranges. Known
    costs have the wait-and-see bound, in which each environment takes its own best policy.
    """
    stack = job.instance.stack
    if job.instance.minimises_costs:
        weights, constants = job.instance.cost_sums
        least = float(np.max(weights @ plan_alone(job)[1] - constants))
        job.prove(Bound(least, _ALONE, math.inf if job.problem.limits is None else job.epsilon))
    if job.additions.objective == "nonlinear":
        job.prove(range_of(the_objective(job.model).expr)[0], "the variables' ranges")
    nearest_to_zero = stack.project_weights(np.zeros(len(stack.target)))
    if job.additions.keep_objective and not nearest_to_zero.any():
        job.prove(Bound(0.0, "the trivial bound", up_to_epsilon=math.inf))


def solve_decoupled(job: Job) -> Candidate | None:
    """Solve without centrality, and return the policies around their mean.

    That gives a bound, and also the optimum if the policies happen to be close to each other.
    """
    job.watch.activity = _ALONE
    memory = job.instance.memory
    program, outcome = memory.get(_ALONE) or (job.program, _solve_convex(job, job.program, _ALONE))
    if outcome is None or outcome.point is None:
        return None
    holds_for_all = not (job.additions or job.additions.uses_epsilon)
    if outcome.bound is not None and holds_for_all and not job.budget.spent:
        memory[_ALONE] = program, outcome
        job.prove(Bound(outcome.bound, _ALONE, up_to_epsilon=math.inf))
    found = replace(job.recover(program, outcome.point), centre=job.problem.first.uniform)
    candidate = found.around_mean(job.instance.stack.weights)
    job.offer(candidate, source=_ALONE)
    return candidate


def bound_by_mccormick(job: Job) -> None:
    """Prove the bound of the McCormick LP, with tight bounds on the visits."""
    job.watch.activity = "McCormick bound"
    _solve_convex(job, whole_relaxation(job, lifted=False), "pycal.mccormick")


def whole_relaxation(job: Job, lifted: bool) -> Program:
    """Compile the lifted or the tight McCormick relaxation, with all that the model adds.

    For a cross policy of zeros and ones, either is exact.
    """
    name, options = ("pycal.lifted", {}) if lifted else ("pycal.mccormick", {"bounds": "tight"})
    return job.compile(job.transformed(name, **options))


def bound_by_solver(
    job: Job, program: Program, solver: Solver, source: str, seconds: float = math.inf
) -> Outcome:
    """Let a solver search a relaxation or an exact program, and take its bounds and its points.

    The user's own solver is credited by its name, and any other by `source`.
    """
    source = solver.name if solver is job.solver else source

    def on_point(point: np.ndarray) -> None:
        job.offer(job.recover(program, point), source=source)

    def offer_and_improve(job: Job, candidate: Candidate) -> None:
        job.offer(candidate, source=source)
        if not job.done:
            solve_for_cross_policy(job, candidate)

    job.watch.activity = source
    budget = replace(job.proving(source), cutoff=job.incumbent.cutoff(), on_point=on_point)
    program, budget = starting_at(job, program, job.best), budget.at_most(seconds)
    return solve_and_offer(job, program, solver, budget, source, offer_and_improve)


def _solve_convex(job: Job, program: Program, source: str) -> Outcome | None:
    """Prove the bound of a program's convex part. A nonconvex objective leaves no such part."""
    if (relaxed := program.convex_part()) is None:
        return None
    outcome = job.solve(relaxed, Highs(), job.proving(source))
    job.prove_from(outcome, source)
    return outcome
