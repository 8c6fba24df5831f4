"""The aggregated LP as the saddle-point problem that PDHG takes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from pycal._utils.deadline import check_deadline
from pycal.algorithms.aggregated_lp.relaxation import AggregatedLp
from pycal.algorithms.pdhg import SaddleLp
from pycal.blocks.cost_classes import is_unit_box
from pycal.mdp.dynamics import UNVISITED, shares

# The expected size of a variable relative to its state's visits, the expected size of a value
# relative to a unit of cost, and the fewest visits that count relative to the median. They were
# tuned on benchmarks/large.py.
_VARIABLES, _VALUES, _FEWEST_VISITS = 0.3, 5, 0.3


def saddle_problem(lp: AggregatedLp, policies: np.ndarray, cross: np.ndarray) -> SaddleLp:
    """The problem over μ, d, f, π and π_c, in that order, starting at the given policies."""
    measures = lp.stack.occupations(policies)
    measure, matrix = measures.ravel()[lp.pairs], _matrix(lp)
    point = [measure, np.maximum(lp.cap - measure[lp.split], 0), 0 * measure]
    point += [policies.ravel()[lp.pairs], cross[lp.stack.available]]
    return SaddleLp(
        np.concatenate([lp.cost, lp.value, 0 * measure, 0 * measure, lp.cross_cost], dtype="f4"),
        matrix,
        partial(_proximal, lp),
        [] if is_unit_box(lp.stack.cost) else lp.stack.parts,
        np.concatenate(point, dtype="f4"),
        _first_duals(lp, measures, matrix.shape[0]),
        _sizes(lp, measures, matrix.shape[0]),
    )


def _matrix(lp: AggregatedLp) -> sp.csr_array:
    """The constraint matrix, with the families that `relaxation` lists."""
    stack, pairs, cross = lp.stack, len(lp.pairs), len(lp.cross_cost)
    each, onward = np.arange(pairs), lp.onward.astype("f4")
    one, total = _columns(each, pairs), _columns(lp.state, len(stack.initial))
    short = _columns(lp.split, pairs)
    rows = {
        "mismatch": {"μ": lp.features.T, "d": _columns(lp.feature, len(lp.target), lp.value)},
        "flow": {"μ": onward.T - total},
        "lacking": {"π": _columns(each, pairs, lp.matched[lp.state]), "μ": -one, "f": -one},
        "starting": {"π": _columns(each, pairs, stack.initial[lp.state]), "μ": -one},
        "own": {"f": total, "d": -total @ short},
        "arriving": {"f": total, "d": -onward.T @ short},
        "centrality": {"π": one, "π_c": -_columns(each % cross, cross).T},
        "policy": {"π": total},
        "cross": {"π_c": _columns(lp.state[:cross], stack.shape[1])},
    }
    widths = {"μ": pairs, "d": len(lp.split), "f": pairs, "π": pairs, "π_c": cross}

    def family(name: str) -> sp.csr_array:
        check_deadline()
        height = lp.rows[name].stop - lp.rows[name].start
        blocks = (rows[name].get(variable, (height, width)) for variable, width in widths.items())
        return sp.hstack([sp.csr_array(block, dtype="f4") for block in blocks], "csr")

    return sp.vstack(list(map(family, lp.rows)), "csr")


def _columns(rows: np.ndarray, height: int, values: Any = 1.0) -> sp.csr_array:
    """A matrix whose columns each have one entry, in these rows."""
    entries, starts = np.full(len(rows), values, "f4"), np.arange(len(rows) + 1, dtype="i4")
    return sp.csc_array((entries, rows.astype("i4"), starts), (height, len(rows))).tocsr()


def _first_duals(lp: AggregatedLp, measures: np.ndarray, count: int) -> np.ndarray:
    """The multipliers to start from. Those of the flow constraints are the experts' values.

    A policy that strays from its expert falls short most in the states where the expert ends up.
    So the cost weight of a split pair starts at −1 in the states that are visited latest, and near
    0 in the earliest. The values would take hundreds of iterations to find that level themselves.
    """
    stack, rows, duals, cost = lp.stack, lp.rows, np.zeros(count, "f4"), np.zeros(lp.stack.shape)
    experts = shares(stack.expert, shares(1.0 * stack.available, 0.0))
    flow, visits = stack.system.under(experts), stack.expert.sum(axis=2).ravel()
    times = (flow.visits(visits) / (visits + UNVISITED)).reshape(stack.shape[:2])
    lateness = (times / (times.max(axis=1, keepdims=True) + UNVISITED)).ravel()[lp.state[lp.split]]
    weights = stack.project_weights(np.sign(stack.residual(measures)))
    weights[lp.feature] = -lateness
    cost.flat[lp.pairs] = lp.cost + lp.features @ weights
    values = flow.values((experts * cost).sum(axis=2).ravel())
    duals[rows["mismatch"]], duals[rows["flow"]] = weights, values
    duals[rows["arriving"]][lp.state[lp.split]] = lp.value * (1 - lateness)
    advantage = (cost.flat[lp.pairs] + lp.onward @ values - values[lp.state]).clip(0)
    duals[rows["lacking"]] = np.minimum(advantage, duals[rows["arriving"]][lp.state])
    duals[rows["starting"]] = advantage - duals[rows["lacking"]]
    return duals


def _sizes(lp: AggregatedLp, measures: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The expected size of each variable, and of each of the `count` multipliers."""
    visits = np.maximum(lp.stack.expert.sum(axis=2), measures.sum(axis=2))
    visits = np.maximum(visits, _FEWEST_VISITS * np.median(visits[visits > 0]).clip(1e-8))
    by_pair, ones, duals = visits.ravel()[lp.state], np.ones(len(lp.pairs)), np.ones(count, "f4")
    variables = by_pair, by_pair[lp.split], by_pair, ones, ones[: len(lp.cross_cost)]
    duals[lp.rows["flow"]], duals[lp.rows["centrality"]] = _VALUES, by_pair
    duals[lp.rows["policy"]], duals[lp.rows["cross"]] = visits.ravel(), visits.sum(axis=0)
    return _VARIABLES * np.concatenate(variables, dtype="f4"), duals


def _proximal(lp: AggregatedLp, steps: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The dual update: each multiplier moves by the violation of its constraint.

    The multipliers of the mismatch are the cost weights, which are projected onto the cost class W.
    """
    stack, rows, live = lp.stack, lp.rows, lp.stack.available.any(axis=1)
    lower, upper = np.full(len(steps), -np.inf, "f4"), np.zeros(len(steps), "f4")
    equations = {"mismatch": lp.target, "flow": -stack.initial, "cross": live}
    for name, rhs in (equations | {"policy": np.tile(live, stack.shape[0])}).items():
        lower[rows[name]] = upper[rows[name]] = rhs
    lower[rows["centrality"]], upper[rows["centrality"]] = -min(lp.epsilon, 1), min(lp.epsilon, 1)
    lower *= steps
    upper *= steps

    def step(duals: np.ndarray) -> np.ndarray:
        within = np.maximum(duals, lower)
        duals -= np.minimum(within, upper, out=within)
        duals[rows["mismatch"]] = stack.project_weights(duals[rows["mismatch"]])
        return duals

    return step
