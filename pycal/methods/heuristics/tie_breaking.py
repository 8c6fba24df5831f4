"""The cross policy's own objective.

The model's objective does not mention the cross policy, so a solver returns any centre that fits.
Yet that is the policy to deploy in a new environment. Among the centres that fit the policies,
this step looks for the one with the least mismatch, summed over environments by weight.
"""

import time
from itertools import chain, islice

import numpy as np
import pyomo.environ as pyo

from pycal.algorithms.policy_gradient.descent import Descent
from pycal.algorithms.policy_gradient.feasible_sets import OnePolicy
from pycal.blocks.algebra import set_values
from pycal.blocks.centrality import share_bounds
from pycal.blocks.deployed import add_deployed
from pycal.blocks.metadata import find_metadata
from pycal.blocks.model import Assembly, total_mismatch
from pycal.data import Solution
from pycal.engine.job import Job
from pycal.mdp.dynamics import UNVISITED, shares
from pycal.mdp.projection import admissible_cross_policies, project
from pycal.methods.heuristics.rounding import Rules
from pycal.methods.tuning import is_large
from pycal.solvers import Budget, Ipopt, compile_model
from pycal.standard_form.compiler import the_objective

_WORK = 1_500_000  # iterations × pairs, which is about a second on the windy benchmarks
_SECONDS_IN_MODEL = 2  # for Ipopt's search, or as long as the solve has taken so far
_GRACE = 0.5  # seconds, even after the time limit


def choose_cross_policy(job: Job, unless: Solution | None = None) -> Solution | None:
    """Give the best solution a better centre, if that harms neither feasibility nor objective.

    It returns the best solution. Pass that as `unless` later, to act only if it has been beaten.
    """
    best, stack, available = job.best, job.instance.stack, job.problem.available
    if best is None or best is unless:
        return best
    if job.additions.integers and not job.budget.spent and Rules(job).settle_centre:
        return best
    job.watch.activity = "choosing the cross policy"
    budget = job.budget.at_most(job.budget.seconds / 2)  # a bound may follow
    if budget.seconds < _GRACE or budget.spent:
        budget = Budget(time.monotonic() + _GRACE)
    measures = stack.occupations(best.policies)
    visited = measures.sum(axis=2) > UNVISITED
    lower, upper = admissible_cross_policies(best.policies, visited, job.verifier.leeway, available)
    if job.additions.bounds:
        least, most = np.transpose([share_bounds(v) for v in job.model.cross_policy.values()])
        lower[available] = lower[available].clip(least, most)
        upper[available] = upper[available].clip(least, most)

    # The score is not convex, so descend from the mean and from the best of the policies too.
    score, centre = stack.score(best.centre), best.centre
    allowance = int(np.clip(_WORK / measures.size, 20, 2000))
    mean = shares(np.tensordot(stack.weights, best.policies * visited[..., None], 1), best.centre)
    starts = [project(mean, lower, upper)]
    if allowance > 20 * len(measures):
        starts.append(min(project(best.policies, lower, upper), key=stack.score))
    region = OnePolicy(lower, upper)
    iterates = chain.from_iterable(Descent(stack, region, each[None]).run(1e-3) for each in starts)
    with job.watch.solving():
        for iterate in islice(iterates, allowance):
            if (value := stack.weights @ iterate.mismatches) < score:
                score, centre = value, iterate.point[0]
            if budget.spent:
                break
    refused = centre is not best.centre and not _adopt(job, best, centre, best.values)
    if refused and job.extended and not budget.spent and not is_large(job):
        budget = budget.at_most(max(time.monotonic() - job.watch.started, _SECONDS_IN_MODEL))
        _recentre_in_model(job, best, (lower[available], upper[available]), budget)
    follow_experts(job)
    return job.best


def _adopt(job: Job, best: Solution, centre: np.ndarray, values: np.ndarray | None) -> bool:
    moved = job.verify(best.policies, centre, values)
    rounding = (1e-7 if job.additions else 1e-10) * job.incumbent.size
    if moved is None or moved.objective > best.objective + rounding:
        return False
    job.incumbent.exchange(moved)
    return True


def _recentre_in_model(
    job: Job, best: Solution, box: tuple[np.ndarray, np.ndarray], budget: Budget
) -> None:
    """The same search by Ipopt, within the user's constraints and with the measures fixed."""
    model = job.instance.copy_at(job.epsilon)
    variables = find_metadata(model, Assembly)[0].tracked
    set_values(variables, job.instance.values(best))
    for variable, lower, upper in zip(model.cross_policy.values(), *box, strict=True):
        variable.bounds = (float(lower), float(upper))
    held = [v for v in variables if not v.is_continuous() and v.value is not None]
    for block in model.environment.values():
        held += [*block.occupation.values(), *block.visits.values()]
    for variable in held:
        variable.fix()
    objective = the_objective(model)
    objective.deactivate()

    search = model.pycal_recentring = pyo.Block()
    if not pyo.is_fixed(objective.expr):
        unit = job.verifier.scale.objective
        search.no_worse = pyo.Constraint(expr=(objective.expr - best.objective) / unit <= 1e-8)
    search.deployed = pyo.Block(range(len(job.problem.mdps)))
    for block, mdp in zip(search.deployed.values(), job.problem.mdps.values(), strict=True):
        add_deployed(block, mdp, model.cross_policy)
    search.score = pyo.Objective(expr=total_mismatch(search.deployed.values()))
    program, stack = compile_model(model), job.instance.stack
    point = job.solve(program, Ipopt({"max_iter": 300}), budget).point
    if point is not None:
        found = job.recover(program, point)
        centre = project(found.centre, 0.0, 1.0 * job.problem.available)
        if stack.score(centre) < stack.score(best.centre):
            _adopt(job, best, centre, found.values)


_ALLOWANCE = 1e-5  # how much worse the objective may get, relatively
_REACHES = (1e4, 1e3, 100, 10, 1, 0.01)  # the occupation to hand over, in allowances; most first


def follow_experts(job: Job) -> None:
    """Act as the experts do, within ε, in as many faint states as the objective does not notice."""
    best, stack, incumbent = job.best, job.instance.stack, job.incumbent
    if best is None or not job.problem.evidence:
        return
    experts = np.array([mdp.expert_policy for mdp in job.problem.mdps.values()])
    measures = stack.expert, stack.occupations(best.policies)
    visits = np.max(measures, axis=0).sum(axis=2)
    anywhere = np.maximum(visits, stack.occupations(best.centre).sum(axis=2)).max(axis=0)
    allowance = _ALLOWANCE * abs(best.objective) + incumbent.resolution / 10
    if incumbent.status == "optimal":
        allowance = min(allowance, incumbent.room())
    ranked, tried = np.sort(visits, axis=None), None
    for reach in _REACHES:
        within = ranked.cumsum() <= reach * allowance / job.verifier.scale.objective
        if not within.any() or (tried is not None and job.budget.spent):
            return
        if (limit := ranked[within][-1]) == tried:
            continue
        faint = (visits <= limit) & experts.any(axis=2)
        mean = shares(np.tensordot(stack.weights, experts, 1), best.centre)
        centre = np.where((anywhere <= limit)[:, None], mean, best.centre)
        moved = job.verify(np.where(faint[..., None], experts, best.policies), centre, best.values)
        if moved is not None and moved.objective <= best.objective + allowance:
            incumbent.exchange(moved)
            return
        tried = limit
