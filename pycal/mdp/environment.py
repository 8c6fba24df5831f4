"""One environment as the user states it."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import scipy.sparse as sp

from pycal._utils.frozen import Shared, assign, frozen_array, frozen_matrix
from pycal._utils.labels import Labels, aligned, checked_labels
from pycal.errors import InputError
from pycal.logs.demonstrations import as_demonstrations
from pycal.mdp.dynamics import END, Dynamics, Endings, checked

_LAYOUT = (
    "transitions must be an array [state, action, next_state], or a sparse matrix whose row "
    "s * A + a belongs to the pair"
)


@dataclass(frozen=True, eq=False)
class Environment(Shared):
    """The dynamics of one environment, and what its expert did there.

    Everything is copied. Layouts are checked here; values are checked by `Problem`, which knows
    the labels. pandas tables are aligned by label, and arrays by position.

    With dynamics and no expert, one is predicted from the other environments' demonstrations.

    Attributes:
        transitions: An array `[state, action, next_state]`, or a sparse matrix whose row
            `s * A + a` belongs to the pair. Left out, it is estimated from `demonstrations`.
        initial: The distribution of the first state. Left out, it is estimated likewise.
        expert: The expert's occupation measure `[state, action]`, of mass 1/(1 − discount).
        policy: In place of `expert`, the expert's probabilities `[state, action]`.
        demonstrations: In place of `expert`, a table with the columns `episode`, `step`, `state`,
            `action` and optionally `next_state` and `terminated`; or a sequence of episodes, each
            `(states, actions)` or `(states, actions, terminated)`.
        terminated: The probability `[state, action]` that the episode ends there, or `Endings`.
            With a row of `transitions` it sums to 1. A pair with neither is unavailable.
    """

    transitions: Any = field(default=None, repr=False)
    initial: Any = field(default=None, repr=False)
    expert: Any = field(default=None, repr=False)
    policy: Any = field(default=None, repr=False)
    demonstrations: Any = None
    terminated: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if sum(each is not None for each in (self.expert, self.policy, self.demonstrations)) > 1:
            raise InputError("an environment takes only one of expert, policy and demonstrations")
        if self.demonstrations is not None:
            assign(self, demonstrations=as_demonstrations(self.demonstrations))
        elif self.transitions is None or self.initial is None:
            raise InputError("transitions and initial can only be left out with demonstrations")
        if self.transitions is not None:
            assign(self, transitions=_as_matrix(self.transitions))
        elif self.terminated is not None:
            raise InputError("terminated goes with transitions; in logs it is a column")
        for name in ("initial", "expert", "policy", "terminated"):
            assign(self, **{name: _copy(getattr(self, name), name)})

    @property
    def predicted(self) -> bool:
        """Whether it has no expert of its own."""
        return self.expert is None and self.policy is None and self.demonstrations is None

    def dynamics(self, states: Labels, actions: Labels, discount: float, initial: Any) -> Dynamics:
        """The stated transitions, checked, with these labels and this initial distribution."""
        pairs, size = self.transitions.shape
        if (size, pairs // size) != (len(states), len(actions)):
            raise InputError(
                f"the transitions have {size} states and {pairs // size} actions, but the problem "
                f"has {len(states)} and {len(actions)}; {_LAYOUT}"
            )
        endings = self.terminated
        if endings is None:
            endings = Endings((), sp.csr_array((pairs, 0)))
        elif not isinstance(endings, Endings):
            ends = aligned(endings, "terminated", state=states, action=actions)
            endings = Endings((END,), sp.csr_array(ends.reshape(-1, 1)))
        if endings.probability.shape != (pairs, len(endings.labels)):
            raise InputError("Endings need one row for each pair, and one column for each label")
        start = aligned(initial, "initial", state=states)
        return checked(Dynamics(states, actions, discount, self.transitions, endings, start))


def _as_matrix(transitions: Any) -> sp.csr_array:
    given = transitions if sp.issparse(transitions) else frozen_array(transitions, "transitions")
    shape = given.shape
    by_state = len(shape) == 3 and shape[0] == shape[2]
    by_pair = len(shape) == 2 and sp.issparse(given)
    if 0 in shape or not (by_state or (by_pair and shape[0] % shape[1] == 0)):
        raise InputError(f"{_LAYOUT}; got the shape {shape}")
    return frozen_matrix(given.reshape((-1, shape[-1])))


def _copy(values: Any, name: str) -> Any:
    if values is None:
        return None
    if isinstance(values, Endings):
        return Endings(checked_labels(name, values.labels), frozen_matrix(values.probability))
    if isinstance(values, dict):
        values = pd.Series(list(values.values()), pd.Index(list(values), tupleize_cols=False))
    array = frozen_array(values, name)
    if isinstance(values, pd.Series | pd.DataFrame):
        return type(values)(array, *values.axes, copy=False)
    return array
