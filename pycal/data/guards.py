"""Guards, which keep the policies near the experts where the model cannot be trusted."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from pycal._utils.registry import Registry
from pycal.errors import InputError, count
from pycal.estimation.outcomes import known_outcomes
from pycal.mdp.dynamics import shares
from pycal.mdp.limits import Limits

if TYPE_CHECKING:
    from pycal.data.problem import Problem


class Guard(Protocol):
    """A rule that limits the policies' probabilities. `Problem(guard=...)` chooses one."""

    name: str

    def limits(self, problem: "Problem") -> Limits:
        """Return the limits for this problem."""

    def note(self, problem: "Problem") -> str:
        """Say in plain words what the limits of this problem are."""


GUARDS: Registry[Guard] = Registry("guard")
"""The guards by name."""

NO_GUARD = "none"
"""The text that stands for `guard=None` in files and on the command line."""


@GUARDS.register
@dataclass(frozen=True)
class WellLogged:
    """The guard `"well-logged"`: only well-logged actions may depart from the expert.

    An optimiser exploits every error in dynamics or costs that were estimated from a few steps. So
    an action keeps the expert's probability in a state, unless that environment's logs show its
    outcome there often enough. An ending that was only inferred is no such outcome.

    Attributes:
        steps: How many logged steps make an action well logged in a state.
        may_fall: Whether a thinly logged action may give up probability to well-logged ones. It
            never gains any. An action whose outcome no log shows keeps the expert's in any case.
    """

    steps: int = 5
    may_fall: bool = False

    name = "well-logged"

    def __post_init__(self) -> None:
        count("steps", self.steps)
        if not isinstance(self.may_fall, bool):
            raise InputError(f"may_fall must be True or False; got {self.may_fall!r}")

    def limits(self, problem: "Problem") -> Limits:
        seen, held = known_outcomes(problem.observations), []
        for name, mdp in problem.mdps.items():
            trusted = mdp.in_every_period(seen[name] >= self.steps) if name in seen else False
            held.append(mdp.available & ~np.asarray(trusted) & (mdp.evidence is not None))
        available, thin = problem.available, np.array(held)
        known = np.any([counts.any(axis=0) for counts in seen.values()], axis=0)
        falls = thin & known & (available & ~thin).any(axis=2, keepdims=True) & self.may_fall
        return Limits(0.0 * available, 1.0 * available, thin, *_experts(problem), falls)

    def note(self, problem: "Problem") -> str:
        assert problem.limits is not None
        free = problem.available & ~problem.limits.fixed
        free &= free.sum(axis=2, keepdims=True) > 1
        measures = np.array([mdp.expert for mdp in problem.mdps.values()])
        share = measures[free.any(axis=2)].sum() / measures.sum()
        verbs = ("gain on", "get at most") if self.may_fall else ("depart from", "keep")
        return (
            "Minimising a cost exploits every error in what was estimated from the logs. So an "
            f"action may {verbs[0]} the expert only where it is well logged, which is at least "
            f"{self.steps} times in that state and environment, with a known outcome. That leaves "
            f"a choice in {share:.0%} of the experts' decisions. The other actions {verbs[1]} the "
            "expert's probability, moved toward the experts' mean as far as ε requires."
        )


@GUARDS.register
@dataclass(frozen=True)
class WithinExperts:
    """The guard `"within-experts"`: no probability is outside the range of the experts' own.

    Matching occupations can stop an action in one state, to make up visits elsewhere. This guard
    closes such holes. It holds for the cross policy too.
    """

    name = "within-experts"

    def limits(self, problem: "Problem") -> Limits:
        experts, mean = _experts(problem)
        silent = ~np.any([mdp.expert_policy for mdp in problem.mdps.values()], axis=(0, 2))
        lower = np.where(silent[:, None], 0, experts.min(axis=0))
        upper = np.where(silent[:, None], problem.available, experts.max(axis=0))
        return Limits(lower, upper, np.zeros(experts.shape, bool), experts, mean)

    def note(self, problem: "Problem") -> str:
        return "Every probability stays between the least and the most that any expert gives it."


def _experts(problem: "Problem") -> tuple[np.ndarray, np.ndarray]:
    """Return the experts' policies and their weighted mean, which fills any row that they lack."""
    if not any(mdp.has_expert for mdp in problem.mdps.values()):
        raise InputError("a guard keeps the policies near the experts, but there are none", "guard")
    experts = np.array([mdp.expert_policy for mdp in problem.mdps.values()])
    mean = shares(np.tensordot(list(problem.weights.values()), experts, 1), problem.first.uniform)
    return np.where(experts.any(axis=2, keepdims=True), experts, mean), mean
