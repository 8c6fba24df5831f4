"""The cross policy's own objective.

The model's objective does not mention the cross policy, so a solver returns any centre that fits.
Yet that is the policy to deploy in a new environment. Among the centres that fit the policies,
this step looks for the one with the least mismatch summed over all environments.
"""

import time
from itertools import chain, islice

import numpy as np
import pyomo.environ as pyo

from pycal.blocks import add_centrality, add_mismatch, add_occupation
from pycal.data.dynamics import UNVISITED
from pycal.evaluation.descent import descend
from pycal.evaluation.projection import fitting_centres, project
from pycal.evaluation.regions import OnePolicy
from pycal.methods.job import Job
from pycal.methods.ledger import Solution
from pycal.methods.steps import mean_policy
from pycal.solvers import Budget, Ipopt, compile_model
from pycal.transformations.base import share_bounds

_WORK = 1_500_000  # iterations x pairs
_GRACE = 0.5  # seconds, even after the time limit


def recentre(job: Job) -> None:
    """Give the best solution a better centre, if that harms neither feasibility nor objective."""
    best, stack, available = job.best, job.workspace.stack, job.problem.available
    if best is None or best is job.recentred:
        return
    job.activity = "choosing the cross policy"
    budget = job.budget
    if budget.seconds < _GRACE or budget.spent:
        budget = Budget(time.monotonic() + _GRACE)
    measures = stack.occupations(best.policies)
    visited = measures.sum(axis=2) > UNVISITED
    lower, upper = fitting_centres(best.policies, visited, job.leeway, available)
    if job.extended:
        least, most = np.transpose([share_bounds(v) for v in job.model.cross_policy.values()])
        lower[available] = lower[available].clip(least, most)
        upper[available] = upper[available].clip(least, most)

    # The score is not convex, so descend from the mean and from the best of the policies too.
    score, centre = stack.score(best.centre), best.centre
    allowance = int(np.clip(_WORK / measures.size, 20, 2000))
    starts = [project(mean_policy(measures, best.centre), lower, upper)]
    if allowance > 20 * len(measures):
        starts.append(min(project(best.policies, lower, upper), key=stack.score))
    region = OnePolicy(lower, upper)
    iterates = chain.from_iterable(descend(stack, region, each[None], 1e-3) for each in starts)
    with job.solving():
        for iterate in islice(iterates, allowance):
            if iterate.objective < score:
                score, centre = iterate.objective, iterate.point[0]
            if budget.spent:
                break
    if centre is not best.centre and not _adopt(job, best, centre, best.values) and job.extended:
        _recentre_in_model(job, best, (lower[available], upper[available]), budget)
    job.recentred = job.best


def _adopt(job: Job, best: Solution, centre: np.ndarray, values: list | None) -> bool:
    moved = job.verify(best.policies, centre, values)
    rounding = (1e-7 if job.extended else 1e-10) * max(1, abs(best.objective))
    if moved is None or moved.objective > best.objective + rounding:
        return False
    job.adopt(moved)
    return True


def _recentre_in_model(
    job: Job, best: Solution, box: tuple[np.ndarray, np.ndarray], budget: Budget
) -> None:
    """The same search by Ipopt, within the user's constraints and with the measures fixed."""
    job.load(best)
    model = job.model.clone()
    for variable, lower, upper in zip(model.cross_policy.values(), *box, strict=True):
        variable.bounds = (float(lower), float(upper))
    held = [variable for variable in model.pycal_variables if not variable.is_continuous()]
    for block in model.environment.values():
        held += [*block.occupation.values(), *block.visits.values()]
    for variable in held:
        variable.fix()
    objective = next(model.component_data_objects(pyo.Objective, active=True))
    objective.deactivate()

    search = model.pycal_recentring = pyo.Block()
    if not pyo.is_fixed(objective.expr):
        search.no_worse = pyo.Constraint(expr=objective.expr <= best.objective + 1e-8)
    search.deployed = pyo.Block(range(len(job.problem.mdps)))
    for block, mdp in zip(search.deployed.values(), job.problem.mdps.values(), strict=True):
        add_occupation(block, mdp)
        block.mismatch, block.same = pyo.Block(), pyo.Block()
        add_mismatch(block.mismatch, block)
        add_centrality(block.same, block, model.cross_policy, 0)
    search.score = pyo.Objective(expr=sum(b.mismatch.cost for b in search.deployed.values()))
    outcome = job.run(compile_model(model), Ipopt({"max_iter": 300}), budget)
    _, centre = job.workspace.read(model)
    stack = job.workspace.stack
    if outcome.point is not None:
        centre = project(centre, 0.0, 1.0 * job.problem.available)
        if stack.score(centre) < stack.score(best.centre):
            _adopt(job, best, centre, [each.value for each in model.pycal_variables])
