"""Dynamic programming in all environments at once, for policies between lower and upper bounds."""

import numpy as np

from pycal.mdp.dynamics import tie_tolerance
from pycal.mdp.periods import PeriodSystem
from pycal.mdp.stacked import StackedMdp

_MAX_ITERATIONS = 200


def cheapest(values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return the distributions between the bounds that have the least expected value.

    The last axis runs over the actions. What the lower bounds leave goes to the cheapest actions.
    """
    order = values.argsort(axis=-1)
    room = np.take_along_axis(np.broadcast_to(upper - lower, values.shape), order, axis=-1)
    left = 1 - lower.sum(axis=-1, keepdims=True) - (room.cumsum(axis=-1) - room)
    added = np.empty_like(room)
    np.put_along_axis(added, order, left.clip(0, room), axis=-1)
    return lower + added


def best_within(
    stack: StackedMdp, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find each environment's policy of least cost between bounds `[environment, state, action]`.

    Returns:
        The policies, and for each environment a cost that no policy between the bounds is below.
        That cost allows for whatever the iterations left of the Bellman error.
    """
    lower, upper = (np.broadcast_to(each, stack.shape) for each in (lower, upper))
    system, policies = stack.system, cheapest(stack.costs, lower, upper)
    if isinstance(system, PeriodSystem):
        chosen, least, most = (each.reshape(system.shape) for each in (policies, lower, upper))
        for period, values in system.backward_induction(stack.costs.reshape(system.shape), chosen):
            chosen[:, period] = cheapest(values, least[:, period], most[:, period])
    for _ in range(_MAX_ITERATIONS):
        evaluated, step_costs = policies, np.einsum("isa,isa->is", stack.costs, policies)
        values = system.under(policies).values(step_costs.ravel()).reshape(stack.shape[:2])
        action_values = stack.costs + system.expected(values.ravel()).reshape(stack.shape)
        greedy = cheapest(action_values, lower, upper)
        gains = np.einsum("isa,isa->is", action_values, policies - greedy)
        rounding = tie_tolerance(system, stack.costs, values.ravel())
        improves = gains > (policies * rounding).sum(axis=2)
        if not improves.any():
            break
        policies = np.where(improves[..., None], greedy, policies)
    errors = (values - np.einsum("isa,isa->is", action_values, greedy)).max(axis=1).clip(0)
    starts = stack.initial.reshape(values.shape)
    return evaluated, np.einsum("is,is->i", starts, values) - stack.horizon * errors
