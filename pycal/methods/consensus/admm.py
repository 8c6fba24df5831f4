"""The coordinator's side of consensus ADMM. It sees only policies and scalars."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pycal.data import Bound, Solution
from pycal.engine.incumbent import Incumbent
from pycal.engine.monitor import Monitor
from pycal.mdp.dynamics import shares
from pycal.mdp.projection import Leeway, admissible_cross_policies, project
from pycal.methods.consensus.site import Agreement

Ask = Callable[[str, Callable[[int], tuple]], list[Any]]
"""Calls one method of every `Site`, with the arguments for each site's number."""

_SETTLE_EVERY = 10  # rounds between those in which the sites solve their exact LPs
_AGREED = 1e-4  # the copies agree once they are this near the centre, and it moves no further
# Where one of those two distances is so many times the other, a state's penalty changes by this
# factor, within these limits. They were tuned on benchmarks/consensus.py.
_IMBALANCE, _ADAPT, _PENALTIES = 5, 1.5, (1e-3, 1e5)


def negotiate(
    ask: Ask,
    incumbent: Incumbent,
    watch: Monitor,
    uniform: np.ndarray,
    agreement: Agreement,
    rounds: int,
) -> str:
    """Run ADMM, record the best policies and bounds met on the way, and say why it ended.

    States differ in weight by orders of magnitude, so each has its own penalty. It rises where the
    copies stay apart, and falls where they agree but the centre keeps moving.
    """
    budget = watch.budget
    watch.activity = "opening round"
    openings = np.array(ask("opening", lambda _: (budget.seconds,)))
    centre, prices = shares(openings.sum(axis=0), uniform), np.zeros_like(openings)
    penalty, limits = np.full_like(centre, agreement.unit), np.multiply(_PENALTIES, agreement.unit)

    def propose() -> np.ndarray:
        targets = centre - prices / penalty
        return np.array(ask("propose", lambda i: (targets[i], penalty, budget.seconds)))

    def settle() -> None:
        policies, scores = zip(*ask("respond", lambda _: (centre, budget.seconds)), strict=True)
        incumbent.keep(Solution(np.array(policies), centre, objective=sum(scores)))

    def prove() -> None:
        """Weak duality holds for any prices that sum to 0 over the sites, converged or not."""
        bounds = ask("bound", lambda i: (prices[i] - prices.mean(axis=0), budget.seconds))
        if None not in bounds:
            incumbent.prove(Bound(sum(bounds), "the sites' prices", agreement.epsilon))

    settle()
    prove()
    for number in range(1, rounds + 1):
        if incumbent.settled or budget.spent:
            break
        watch.activity = f"round {number}"
        copies, previous = propose(), centre
        centre = project((copies + prices / penalty).mean(axis=0), 0.0, 1.0 * (uniform > 0))
        prices += penalty * (copies - centre)
        apart = np.sqrt(((copies - centre) ** 2).mean(axis=0).sum(axis=1))
        moved = np.linalg.norm(centre - previous, axis=1)
        live = np.maximum(apart, moved) > _AGREED / 10
        direction = live * (1 * (apart > _IMBALANCE * moved) - (moved > _IMBALANCE * apart))
        penalty = (penalty * _ADAPT ** direction[:, None]).clip(*limits)

        agreed = max(apart.max(), moved.max()) < _AGREED
        if agreed or number % _SETTLE_EVERY == 0 or number == rounds or budget.spent:
            settle()
            if agreement.relaxed and not budget.spent:
                prove()
        if agreed:
            return "converged"
    return "round limit"


def choose_centre(
    ask: Ask, incumbent: Incumbent, available: np.ndarray, epsilon: float, weights: list[float]
) -> float:
    """Take the agreed centre or, if better, the nearest fit to the mean; return its score.

    A search among all centres that fit would need each site's gradients, which reveal more.
    """
    best = incumbent.best
    assert best is not None
    visited = (best.policies != best.centre).any(axis=2)  # elsewhere a policy may be a mere copy
    box = admissible_cross_policies(
        best.policies, np.ones_like(visited), Leeway(epsilon, epsilon), available
    )
    total = np.tensordot(weights, best.policies * visited[..., None], 1)
    mean = project(shares(total, best.centre), *box)
    agreed = sum(ask("score", lambda _: (best.centre,)))
    fitted = sum(ask("score", lambda _: (mean,)))
    if fitted < agreed:
        policies = ask("follow", lambda i: (best.policies[i], mean))
        incumbent.exchange(Solution(np.array(policies), mean, objective=best.objective))
    return min(agreed, fitted)
