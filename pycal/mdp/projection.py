"""Euclidean projections of policies. The last axis of each array runs over the actions."""

from typing import NamedTuple

import numpy as np


class Leeway(NamedTuple):
    """How far a policy's probabilities may be below and above those of the cross policy.

    Each limit is either the number ε or an array, which applies to every environment's policy.
    """

    below: np.ndarray | float
    above: np.ndarray | float


def project(rows: np.ndarray, lower: np.ndarray | float, upper: np.ndarray | float) -> np.ndarray:
    """Project each row onto the distributions p with `lower <= p <= upper`.

    The projection is clip(row − τ, lower, upper) for one shift τ in each row. Its sum is piecewise
    linear in τ, with a breakpoint wherever an entry meets a bound, so sorting the breakpoints finds
    τ exactly. A row whose upper bounds are all 0 becomes all zeros.
    """
    rows = rows - rows.max(axis=-1, keepdims=True)
    return (rows - projecting_shift(rows, lower, upper)[..., None]).clip(lower, upper)


def projecting_shift(
    rows: np.ndarray, lower: np.ndarray | float, upper: np.ndarray | float
) -> np.ndarray:
    """Return the shift τ of each row in `project`."""
    breakpoints = np.concatenate([rows - upper, rows - lower], axis=-1)
    free = np.where(breakpoints.argsort() < rows.shape[-1], 1, -1).cumsum(axis=-1)[..., :-1]
    breakpoints.sort()
    lengths = breakpoints[..., 1:] - breakpoints[..., :-1]
    falls = free * lengths
    excess = np.sum(upper * np.ones(rows.shape[-1]), axis=-1, keepdims=True) - 1
    left = excess - (falls.cumsum(axis=-1) - falls)
    covered = np.where(left > falls, lengths, np.maximum(left, 0) / np.maximum(free, 1))
    return breakpoints[..., 0] + covered.sum(axis=-1)


def within(
    policies: np.ndarray, cross_policy: np.ndarray, leeway: Leeway, available: np.ndarray
) -> np.ndarray:
    """Return the nearest policies that are within the leeway of a cross policy."""
    if not (np.any(leeway.below) or np.any(leeway.above)):
        return np.broadcast_to(cross_policy * available, policies.shape).copy()
    lower = np.maximum(cross_policy - leeway.below, 0)
    upper = np.minimum(cross_policy + leeway.above, 1)
    return project(policies, lower * available, upper * available)


def admissible_cross_policies(
    policies: np.ndarray, visited: np.ndarray, leeway: Leeway, available: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return lower and upper bounds on the cross policies that all these policies are close to.

    Close means within the leeway. A policy counts only in the states that it has `visited`.
    """
    lower = np.where(visited[..., None], policies - leeway.above, 0).max(axis=0).clip(0, 1)
    upper = np.where(visited[..., None], policies + leeway.below, 1).min(axis=0).clip(0, 1)
    return np.minimum(lower, upper) * available, upper * available
