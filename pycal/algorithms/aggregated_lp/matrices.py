"""The pooled LP in the form that the primal-dual iterations take."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from pycal._utils.deadline import check_deadline
from pycal.algorithms.aggregated_lp.pdhg import Saddle
from pycal.algorithms.aggregated_lp.relaxation import AggregatedLp
from pycal.mdp.dynamics import shares

# What the variables and the values are expected to be, beside a state's visits and a unit of cost,
# and the fewest visits that count, beside the median. They were tuned on benchmarks/large.py.
_VARIABLES, _VALUES, _FEWEST_VISITS = 0.2, 5, 0.3


def saddle_of(lp: AggregatedLp, policies: np.ndarray, centre: np.ndarray) -> Saddle:
    """The variables are μ, d, f, π and π_c in turn, and start at these policies."""
    measures = lp.stack.occupations(policies)
    measure, matrix = measures.ravel()[lp.pairs], _matrix(lp)
    point = [measure, np.maximum(lp.cap - measure[lp.split], 0), 0 * measure]
    point += [policies.ravel()[lp.pairs], centre[lp.stack.available]]
    return Saddle(
        np.concatenate([lp.cost, lp.value, 0 * measure, 0 * measure, lp.centre_cost]),
        matrix,
        partial(_proximal, lp),
        [] if lp.stack.cost.name == "box" else lp.stack.parts,
        np.concatenate(point),
        _first_duals(lp, measures, matrix.shape[0]),
        _sizes(lp, measures, matrix.shape[0]),
    )


def _matrix(lp: AggregatedLp) -> sp.csr_array:
    stack, pairs, centre = lp.stack, len(lp.pairs), len(lp.centre_cost)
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
        "near": {"π": one, "π_c": -_columns(each % centre, centre).T},
        "policy": {"π": total},
        "centre": {"π_c": _columns(lp.state[:centre], stack.shape[1])},
    }
    widths = {"μ": pairs, "d": len(lp.split), "f": pairs, "π": pairs, "π_c": centre}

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
    """Most split pairs fall short in the end, so their weights start at −1, with the experts'
    values for that cost. From weights of 0, the values take ten times as long to get there."""
    stack, duals, cost = lp.stack, np.zeros(count), np.zeros(lp.stack.shape)
    weights = stack.project_weights(np.sign(stack.residual(measures)))
    weights[lp.feature] = -1
    cost.flat[lp.pairs] = lp.cost + lp.features @ weights
    experts = shares(stack.expert, shares(1.0 * stack.available, 0.0))
    duals[lp.rows["mismatch"]] = weights
    duals[lp.rows["flow"]] = stack.system.under(experts).values(
        (experts * cost).sum(axis=2).ravel()
    )
    return duals


def _sizes(lp: AggregatedLp, measures: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    visits = np.maximum(lp.stack.expert.sum(axis=2), measures.sum(axis=2))
    visits = np.maximum(visits, _FEWEST_VISITS * np.median(visits[visits > 0]).clip(1e-8))
    by_pair, ones, duals = visits.ravel()[lp.state], np.ones(len(lp.pairs)), np.ones(count)
    variables = by_pair, by_pair[lp.split], by_pair, ones, ones[: len(lp.centre_cost)]
    others = {"flow": _VALUES, "near": by_pair, "policy": visits.ravel(), "centre": visits.sum(0)}
    for name, sizes in others.items():
        duals[lp.rows[name]] = sizes
    return _VARIABLES * np.concatenate(variables), duals


def _proximal(lp: AggregatedLp, steps: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A dual moves by as much as its row is outside its bounds. The weights stay in W."""
    stack, rows, live = lp.stack, lp.rows, lp.stack.available.any(axis=1)
    lower, upper = np.full(len(steps), -np.inf, "f4"), np.zeros(len(steps), "f4")
    equations = {"mismatch": lp.target, "flow": -stack.initial, "centre": live}
    for name, sides in (equations | {"policy": np.tile(live, stack.shape[0])}).items():
        lower[rows[name]] = upper[rows[name]] = sides
    lower[rows["near"]], upper[rows["near"]] = -min(lp.epsilon, 1), min(lp.epsilon, 1)
    lower, upper = steps * lower, steps * upper

    def step(duals: np.ndarray) -> np.ndarray:
        duals -= np.minimum(np.maximum(duals, lower), upper)
        duals[rows["mismatch"]] = stack.project_weights(duals[rows["mismatch"]])
        return duals

    return step
