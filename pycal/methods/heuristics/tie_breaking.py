"""Choosing among solutions that have the same objective.

The model's objective does not mention the cross policy, so a solver returns any cross policy that
is within ε of the policies. Yet that is the policy to deploy in a new environment. So
`choose_cross_policy` looks for the one that does best if all environments follow it.

Nor does the objective notice what a policy does in rarely visited states. There `follow_experts`
makes it act as the expert does.
"""

from collections import deque
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pyomo.environ as pyo

from pycal.algorithms.policy_gradient.descent import Iterate, PolicyGradient
from pycal.algorithms.policy_gradient.feasible_sets import OnePolicy
from pycal.blocks.algebra import set_values
from pycal.blocks.centrality import share_bounds
from pycal.blocks.model import add_deployed, assembly_of
from pycal.blocks.objectives import CostObjective, total_mismatch
from pycal.data import Solution
from pycal.engine.extensions import Additions
from pycal.engine.job import Job
from pycal.engine.linear_form import plain_form
from pycal.mdp.dynamics import UNVISITED, shares
from pycal.mdp.projection import admissible_cross_policies, project
from pycal.methods import tuning
from pycal.methods.heuristics.known_costs import lower_other_costs
from pycal.methods.heuristics.policy_gradient import score as score_of
from pycal.methods.heuristics.rounding import Rules
from pycal.solvers import Budget, Ipopt, compile_model
from pycal.standard_form.compiler import the_objective

# A search for the cross policy has stalled once this many steps gain less than this share.
_PATIENCE, _STALLED = 60, 1e-3
_ALLOWANCE = 1e-5  # Following the experts may make the objective worse by this share.
# The total occupation of the states that follow the experts, in allowances. Each is tried in turn.
_OCCUPATIONS = (1e4, 1e3, 100, 10, 1, 0.01)


def choose_cross_policy(job: Job, unless: Solution | None = None) -> Solution | None:
    """Improve the cross policy of the best solution, at no cost in feasibility or objective.

    It returns the best solution. Pass that as `unless` later, to act only if it has been beaten.
    """
    if job.best is not unless:
        lower_other_costs(job)
    best, stack, available = job.best, job.instance.stack, job.problem.available
    if best is None or best is unless:
        return best
    if job.additions.integers and not job.budget.spent and Rules(job).fix_cross_policy:
        return best
    if not job.instance.has_cross_policy:
        follow_experts(job)
        return job.best
    job.watch.activity = "choosing the cross policy"
    budget = job.budget.at_most(job.budget.seconds / 4)  # A bound may follow, and needs time too.
    if budget.seconds < tuning.CURRENT.grace_seconds or budget.spent:
        budget = Budget().at_most(tuning.CURRENT.grace_seconds)
    measures = stack.occupations(best.policies)
    visited = measures.sum(axis=2) > UNVISITED
    lower, upper = admissible_cross_policies(best.policies, visited, job.verifier.leeway, available)
    if (guarded := job.verifier.bounds) is not None:
        least, most = guarded.for_cross_policy(job.verifier.leeway)
        lower, upper = lower.clip(least, most), upper.clip(least, most)
    if job.additions.bounds:
        least, most = np.transpose([share_bounds(v) for v in job.model.cross_policy.values()])
        lower[available] = lower[available].clip(least, most)
        upper[available] = upper[available].clip(least, most)

    mean = shares(np.tensordot(stack.weights, best.policies * visited[..., None], 1), best.centre)
    cross = project(mean, lower, upper)
    # Under a guard that holds probabilities, a search would exploit the errors that it guards
    # against. Policy gradient cannot follow an objective that only the model can score.
    followed = job.problem.matches_experts or isinstance(job.problem.criterion, CostObjective)
    if followed and not Additions.none(job.problem).uses_epsilon:
        cross = _descend(job, best, cross, OnePolicy(lower, upper), budget)
    refused = cross is not best.centre and not _adopt(job, best, cross, best.values)
    by_ipopt = job.additions and job.problem.matches_experts and not tuning.is_large(job)
    if refused and by_ipopt and not budget.spent:
        budget = budget.at_most(max(tuning.seconds_taken(job), tuning.CURRENT.tie_seconds))
        _choose_with_ipopt(job, best, np.array([lower, upper])[:, available], budget)
    follow_experts(job)
    return job.best


def _descend(
    job: Job, best: Solution, mean: np.ndarray, box: OnePolicy, budget: Budget
) -> np.ndarray:
    """Return the cross policy of least score that policy gradient finds in a box.

    The score is not convex, so it starts from the mean policy, and from the best policy too.
    """
    stack = job.instance.stack

    def deployed(cross: np.ndarray) -> float:
        return job.instance.score(stack.occupations(cross))

    if (box.upper - box.lower).max() < 1e-12:
        return best.centre
    score, cross, starts = deployed(best.centre), best.centre, [mean]
    steps = int(np.clip(tuning.CURRENT.tie_work / best.policies.size, 20, 2000))
    if steps > 20 * len(best.policies):
        starts.append(min(project(best.policies, box.lower, box.upper), key=deployed))
    form = plain_form(job.instance)

    def until_stalled(start: np.ndarray) -> Iterator[tuple[float, Iterate]]:
        least = deque([np.inf], _PATIENCE)
        for iterate in PolicyGradient(stack, box, start[None], linear=form).run(1e-3):
            yield (value := score_of(job, iterate)), iterate
            least.append(min(least[-1], value))
            if least[0] - least[-1] <= _STALLED * abs(value) + job.incumbent.resolution:
                return

    with job.watch.solving():
        for value, iterate in islice(chain.from_iterable(map(until_stalled, starts)), steps):
            if value < score:
                score, cross = value, iterate.point[0]
            if budget.spent:
                break
    return cross


def _adopt(job: Job, best: Solution, cross: np.ndarray, values: np.ndarray | None) -> bool:
    """Give the best solution this cross policy if that is harmless, and return whether it was."""
    moved = job.verify(best.policies, cross, values)
    rounding = (1e-7 if job.additions else 1e-10) * job.incumbent.size
    if moved is None or moved.objective > best.objective + rounding:
        return False
    job.incumbent.exchange(moved)
    return True


def _choose_with_ipopt(job: Job, best: Solution, box: np.ndarray, budget: Budget) -> None:
    """Choose the cross policy within a box and the user's constraints, with the measures fixed."""
    model = job.instance.copy_at(job.epsilon)
    variables = assembly_of(model).tracked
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

    search = model.pycal_tie_breaking = pyo.Block()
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
        cross = project(found.centre, 0.0, 1.0 * job.problem.available)
        if stack.score(cross) < stack.score(best.centre):
            _adopt(job, best, cross, found.values)


def follow_experts(job: Job) -> None:
    """Act as the experts do, within ε, in as many rarely visited states as the objective allows."""
    best, stack, incumbent = job.best, job.instance.stack, job.incumbent
    if best is None or not job.problem.evidence or not job.problem.matches_experts:
        return
    experts = np.array([mdp.expert_policy for mdp in job.problem.mdps.values()])
    measures = stack.expert, stack.occupations(best.policies)
    visits = np.max(measures, axis=0).sum(axis=2)
    anywhere = np.maximum(visits, stack.occupations(best.centre).sum(axis=2)).max(axis=0)
    allowance = _ALLOWANCE * abs(best.objective) + incumbent.resolution / 10
    if incumbent.status == "optimal":
        allowance = min(allowance, incumbent.room())
    ranked, tried = np.sort(visits, axis=None), None
    for occupation in _OCCUPATIONS:
        small = ranked.cumsum() <= occupation * allowance / job.verifier.scale.objective
        if not small.any() or (tried is not None and job.budget.spent):
            return
        if (cutoff := ranked[small][-1]) == tried:
            continue
        rare = (visits <= cutoff) & experts.any(axis=2)
        mean = shares(np.tensordot(stack.weights, experts, 1), best.centre)
        cross = np.where((anywhere <= cutoff)[:, None], mean, best.centre)
        moved = job.verify(np.where(rare[..., None], experts, best.policies), cross, best.values)
        if moved is not None and moved.objective <= best.objective + allowance:
            incumbent.exchange(moved)
            return
        tried = cutoff
