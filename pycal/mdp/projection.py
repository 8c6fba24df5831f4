"""Euclidean projections of policies. The last axis runs over actions."""

from typing import NamedTuple

import numpy as np


class Leeway(NamedTuple):
    """How far each policy may be below and above the centre: ε, or one array for all policies."""

    below: np.ndarray | float
    above: np.ndarray | float


def project(rows: np.ndarray, lower: np.ndarray | float, upper: np.ndarray | float) -> np.ndarray:
    """The nearest distributions with `lower <= p <= upper`; all 0 where `upper` is.

    The answer is clip(rows − τ) for one τ a row. Its sum is piecewise linear in τ, with a corner
    wherever an entry meets a bound, so sorting the corners finds τ exactly.
    """
    rows = rows - rows.max(axis=-1, keepdims=True)
    corners = np.concatenate([rows - upper, rows - lower], axis=-1)
    order = corners.argsort(axis=-1)
    corners = np.take_along_axis(corners, order, axis=-1)
    free = np.where(order < rows.shape[-1], 1, -1).cumsum(axis=-1)[..., :-1]
    lengths = np.diff(corners, axis=-1)
    falls = free * lengths
    excess = np.broadcast_to(upper, rows.shape).sum(axis=-1, keepdims=True) - 1
    left = excess - (falls.cumsum(axis=-1) - falls)
    covered = np.where(left > falls, lengths, np.maximum(left, 0) / np.maximum(free, 1))
    shift = corners[..., 0] + covered.sum(axis=-1)
    return np.clip(rows - shift[..., None], lower, upper)


def within(
    policies: np.ndarray, centre: np.ndarray, leeway: Leeway, available: np.ndarray
) -> np.ndarray:
    """The nearest policies that are within the leeway of the centre."""
    lower, upper = np.maximum(centre - leeway.below, 0), np.minimum(centre + leeway.above, 1)
    return project(policies, lower * available, upper * available)


def admissible_cross_policies(
    policies: np.ndarray, visited: np.ndarray, leeway: Leeway, available: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The box of centres that all policies fit, counting only the states that each visits."""
    lower = np.where(visited[..., None], policies - leeway.above, 0).max(axis=0).clip(0, 1)
    upper = np.where(visited[..., None], policies + leeway.below, 1).min(axis=0).clip(0, 1)
    return np.minimum(lower, upper) * available, upper * available
