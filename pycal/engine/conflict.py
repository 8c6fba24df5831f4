"""Explaining infeasibility, by a minimal set of the user's constraints and bounds that clash.

A Farkas certificate of an LP relaxation narrows the candidates, where there is one. A deletion
filter then drops whole groups of them while the rest stay infeasible, and halves each group that
it cannot drop. The members that are kept are proved infeasible at every step, so the search can
stop at any time.
"""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from pycal._utils.deadline import check_deadline, until
from pycal.data import Conflict
from pycal.engine.instance import Instance
from pycal.engine.job import Job
from pycal.engine.subsets import Member, Subset, Subsets
from pycal.errors import InputError
from pycal.solvers import Budget

# Without a time limit, the explanations of a solve or a sweep share this time. One may take longer,
# up to the time that its own solve took.
_SECONDS = 30
_SHARE = 1 / 2  # of the time that is left, for any one question


@dataclass
class _Findings:
    """What the explanations of one model have found, which a sweep keeps from one ε to the next.

    Attributes:
        verdicts: The subsets that were settled, each with its ε and whether it is feasible.
        conflict: The latest conflict.
        at_every_epsilon: Whether some members were proved to clash whatever ε is.
        seconds: The time that the explanations have taken.
    """

    verdicts: list[tuple[Subset, float, bool]] = field(default_factory=list)
    conflict: Subset | None = None
    at_every_epsilon: bool = False
    seconds: float = 0.0


_FINDINGS: WeakKeyDictionary[Instance, _Findings] = WeakKeyDictionary()


def find_conflict(job: Job) -> Conflict | None:
    """Return the user's constraints and bounds that clash, if their model is infeasible."""
    if job.incumbent.status != "infeasible" or not job.additions:
        return None
    job.watch.activity, started = "finding the conflict", time.monotonic()
    findings, budget = _FINDINGS.setdefault(job.instance, _Findings()), job.budget
    if budget.deadline == math.inf:
        budget = budget.at_most(max(_SECONDS - findings.seconds, started - job.watch.started))
    search = _Search(job, findings, replace(budget, tee=False))
    try:
        with until(lambda: budget.spent is not None):
            if search.objective_is_the_cause():
                return None
            for step in (search.narrow, search.ask_about_epsilon, search.filter):
                with suppress(InputError):  # A solver or a relaxation may refuse the model.
                    step()
    except KeyboardInterrupt:
        budget.interrupt.set()
    findings.conflict = search.kept
    findings.seconds += time.monotonic() - started
    members = sorted(search.kept)
    names, variables = [m.name for m in members], [m.name for m in members if m.is_variable]
    return Conflict(names, search.minimal, search.larger_epsilon_helps, variables)


def inherited_conflict(larger: Job) -> Conflict | None:
    """Return the conflict of a job for use at a smaller ε, where fewer members may clash."""
    if (found := larger.conflict) is None:
        return None
    return Conflict(found, False, found.larger_epsilon_helps, found.variables)


class _Search:
    """The search for one conflict.

    Attributes:
        kept: Members that are proved infeasible together.
        minimal: Whether they were shown to be feasible without any one of them.
        larger_epsilon_helps: Whether the whole model is feasible at a larger ε, if that is known.
    """

    def __init__(self, job: Job, findings: _Findings, budget: Budget) -> None:
        self.job, self.findings, self.budget, self.subsets = job, findings, budget, Subsets(job)
        self.kept, self.minimal = self.subsets.members, False
        self.larger_epsilon_helps: bool | None = None
        findings.verdicts.append((self.kept, job.epsilon, False))

    def objective_is_the_cause(self) -> bool:
        """Return whether all members can hold, though only where the objective is undefined."""
        if 0 not in self.job.program.general:  # Only a term such as a logarithm may be undefined.
            return False
        return bool(self.subsets.is_feasible(self.kept, self.job.epsilon, self._share()))

    def narrow(self) -> None:
        """Keep only the conflict of an earlier ε, or else the members that a certificate uses."""
        earlier = self.findings.conflict
        if len(self.kept) <= 1 or (earlier is not None and self._keep_only(earlier) is False):
            return
        for subset, at_every_epsilon in self.subsets.suspects(self._share()):
            self.findings.at_every_epsilon |= at_every_epsilon
            if self._keep_only(subset) is False:
                return

    def ask_about_epsilon(self) -> None:
        """Find out whether the whole model is feasible at a larger ε.

        If only the built-in centrality mentions ε, the answer is that for ε = 1. Otherwise a larger
        ε may allow fewer policies, so a failure at a few values settles nothing.
        """
        job, findings = self.job, self.findings
        monotone = not job.additions.uses_epsilon
        known = monotone and self._known(self.subsets.members, 1) is not None
        if not (known or findings.at_every_epsilon):
            findings.at_every_epsilon = self.subsets.never_holds(self.kept, self._share())
        if findings.at_every_epsilon:
            self.larger_epsilon_helps = False
        elif monotone:
            self.larger_epsilon_helps = self._is_feasible(self.subsets.members, 1)
        else:
            larger = (each for each in (1, (job.epsilon + 1) / 2, 2) if each > job.epsilon)
            if any(self._is_feasible(self.subsets.members, each) for each in larger):
                self.larger_epsilon_helps = True

    def filter(self) -> None:
        """Drop every member without which the others stay infeasible.

        The constraints go first, because bounds make the remaining models easier to solve.
        """
        variables = sorted(each for each in self.kept if each.is_variable)
        constraints = sorted(each for each in self.kept if not each.is_variable)
        groups, unsettled = _halves(variables) + _halves(constraints), False
        while groups:
            group = groups.pop()
            feasible = self._keep_only(self.kept.difference(group))
            if feasible is not False and len(group) > 1:
                groups += _halves(group)
            unsettled |= feasible is None and len(group) == 1
        self.minimal = not unsettled

    def _keep_only(self, subset: Subset) -> bool | None:
        """Return whether a subset is feasible, and keep only that subset if it is not."""
        feasible = self._is_feasible(subset, self.job.epsilon)
        if feasible is False:
            self.kept = subset
        return feasible

    def _is_feasible(self, subset: Subset, epsilon: float) -> bool | None:
        if (feasible := self._known(subset, epsilon)) is None:
            check_deadline()
            feasible = self.subsets.is_feasible(subset, epsilon, self._share())
            if feasible is not None:
                self.findings.verdicts.append((subset, epsilon, feasible))
        return feasible

    def _known(self, subset: Subset, epsilon: float) -> bool | None:
        """Infer a verdict from earlier ones. Fewer members allow more, and so may a larger ε."""
        monotone = not self.job.additions.uses_epsilon
        for settled, at, feasible in self.findings.verdicts:
            follows = at == epsilon or (monotone and (at < epsilon) == feasible)
            if follows and (subset <= settled if feasible else subset >= settled):
                return feasible
        return None

    def _share(self) -> Budget:
        return self.budget.at_most(_SHARE * self.budget.seconds)


def _halves(group: list[Member]) -> list[list[Member]]:
    """Split a group for a stack, so that its first half is taken first."""
    middle = len(group) // 2
    return [half for half in (group[middle:], group[:middle]) if half]
