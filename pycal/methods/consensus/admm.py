"""The coordinator's side of consensus ADMM. It sees only policies and scalars."""

import numpy as np

from pycal.data import Bound, Solution
from pycal.engine.incumbent import Incumbent
from pycal.engine.monitor import Monitor
from pycal.mdp.dynamics import shares
from pycal.mdp.projection import Leeway, admissible_cross_policies, project
from pycal.methods.consensus.cluster import Sites
from pycal.methods.consensus.site import Agreement

_OFFER_EVERY = 10  # Every so many rounds, the sites solve their exact LPs for the cross policy.
_AGREED = 1e-4  # ADMM has converged once the primal and dual residuals are both below this.
# Where one residual is so many times the other, a state's penalty parameter changes by this factor,
# within these limits. They were tuned on benchmarks/consensus.py.
_IMBALANCE, _ADAPT, _PENALTIES = 5, 1.5, (1e-3, 1e5)


def run_admm(sites: Sites, agreement: Agreement, incumbent: Incumbent, watch: Monitor) -> str:
    """Run ADMM, record the best policies and bounds on the way, and return why it ended.

    States differ in weight by orders of magnitude, so each has its own penalty parameter, which is
    set by residual balancing. It rises where the sites' copies of the cross policy stay apart (the
    primal residual), and falls where they agree but the cross policy keeps moving (the dual one).
    """
    sites.agreement = agreement
    budget, ask, rounds = watch.budget, sites.ask, agreement.rounds
    watch.activity = "opening round"
    openings = np.array(ask("solve_alone", lambda _: (budget.seconds,)))
    cross, multipliers = shares(openings.sum(axis=0), agreement.uniform), np.zeros_like(openings)
    penalty, limits = np.full_like(cross, agreement.unit), np.multiply(_PENALTIES, agreement.unit)

    def proposal_arguments(site: int) -> tuple:
        return cross - multipliers[site] / penalty, penalty, budget.seconds

    def offer() -> None:
        policies, scores = zip(
            *ask("best_response", lambda _: (cross, budget.seconds)), strict=True
        )
        incumbent.keep(Solution(np.array(policies), cross, objective=sum(scores)), "ADMM")

    def prove() -> None:
        """Weak duality holds for any multipliers that sum to 0 over the sites, converged or not."""
        bounds = ask("bound", lambda i: (multipliers[i] - multipliers.mean(axis=0), budget.seconds))
        if None not in bounds:
            incumbent.prove(Bound(sum(bounds), "the sites' multipliers", agreement.epsilon))

    offer()
    prove()
    for number in range(1, rounds + 1):
        if incumbent.settled or budget.spent:
            break
        watch.activity = f"round {number}"
        watch.record(iterations=1)
        copies, previous = np.array(ask("proximal_step", proposal_arguments)), cross
        mean = (copies + multipliers / penalty).mean(axis=0)
        cross = project(mean, 0.0, 1.0 * (agreement.uniform > 0))
        multipliers += penalty * (copies - cross)
        primal = np.sqrt(((copies - cross) ** 2).mean(axis=0).sum(axis=1))
        dual = np.linalg.norm(cross - previous, axis=1)
        live = np.maximum(primal, dual) > _AGREED / 10
        direction = live * (1 * (primal > _IMBALANCE * dual) - (dual > _IMBALANCE * primal))
        penalty = (penalty * _ADAPT ** direction[:, None]).clip(*limits)

        agreed = max(primal.max(), dual.max()) < _AGREED
        if agreed or number % _OFFER_EVERY == 0 or number == rounds or budget.spent:
            offer()
            if agreement.relaxed and not budget.spent:
                prove()
        if agreed:
            return "converged"
    return "round limit"


def choose_cross_policy(sites: Sites, incumbent: Incumbent, weights: list[float]) -> float:
    """Keep the agreed cross policy, or the feasible one nearest the mean policy if that is better.

    A search among all feasible cross policies would need each site's gradients, which reveal more.

    Returns:
        The weighted mismatch of the chosen cross policy, summed over the sites.
    """
    best, ask, agreement = incumbent.best, sites.ask, sites.agreement
    assert best is not None
    assert agreement is not None
    visited = (best.policies != best.centre).any(axis=2)  # Elsewhere a policy may be a mere copy.
    leeway, available = Leeway(agreement.epsilon, agreement.epsilon), agreement.uniform > 0
    box = admissible_cross_policies(best.policies, np.ones_like(visited), leeway, available)
    total = np.tensordot(weights, best.policies * visited[..., None], 1)
    mean = project(shares(total, best.centre), *box)
    agreed = sum(ask("score", lambda _: (best.centre,)))
    fitted = sum(ask("score", lambda _: (mean,)))
    if fitted < agreed:
        policies = ask("fill_unvisited", lambda i: (best.policies[i], mean))
        incumbent.exchange(Solution(np.array(policies), mean, objective=best.objective))
    return min(agreed, fitted)
