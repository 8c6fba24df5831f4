"""One environment as the user states it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from pycal._utils.frozen import Shared, assign, frozen_array, frozen_matrix
from pycal._utils.labels import Labels, aligned, checked_labels
from pycal.errors import InputError
from pycal.logs.demonstrations import Demonstrations, as_demonstrations
from pycal.mdp.checks import checked, checked_policy
from pycal.mdp.dynamics import END, Dynamics, Endings, shares
from pycal.mdp.mdp import Expert

_LAYOUT = (
    "transitions must be an array [state, action, next_state], or a sparse matrix whose row "
    "s * A + a belongs to the pair"
)


@dataclass(frozen=True, eq=False, init=False)
class Environment(Shared):
    """The dynamics of one environment, with what its expert did there, or its costs, or both.

    Give at most one of `expert`, `policy` and `demonstrations`. With none of them, the expert is
    predicted from the other environments' demonstrations, if they have any. Every argument is
    copied. pandas tables are aligned by label, and arrays by position. Shapes are checked here, and
    values are checked by `Problem`, which knows the labels.

    Args:
        transitions: An array `[state, action, next_state]`, or a sparse matrix whose row
            `s * A + a` belongs to the pair. If left out, it is estimated from `demonstrations`.
        initial: The distribution of the first state. If left out, it is estimated from
            `demonstrations`.
        expert: The expert's occupation measure `[state, action]`, of mass 1/(1 − discount).
        policy: The expert's probabilities `[state, action]`.
        demonstrations: A table with the columns `episode`, `step`, `state`, `action` and optionally
            `next_state`, `terminated` and `cost`; or a sequence of episodes, each of which is
            `(states, actions)` or `(states, actions, terminated)`.
        terminated: The probability `[state, action]` that the episode ends there, or `Endings`.
            It sums to 1 with the pair's transitions. A pair with neither is unavailable.
        cost: The cost `[state, action]` of each step. A reward is a negative cost. With a finite
            horizon it may be `[period, state, action]`, and so may `expert` and `policy`.

    Raises:
        InputError: If an argument has the wrong shape, or the arguments do not go together.

    Examples:
        >>> import pycal
        >>> moves = [[[0.9, 0.1], [1, 0]], [[0, 1], [1, 0]]]
        >>> plant = pycal.Environment(moves, initial=[1, 0], policy=[[1, 0], [0, 1]])
        >>> plant.transitions.shape
        (4, 2)
    """

    transitions: sp.csr_array = field(repr=False)
    initial: Any = field(repr=False)
    expert: Any = field(repr=False)
    policy: Any = field(repr=False)
    demonstrations: Demonstrations | None
    terminated: Any = field(repr=False)
    cost: Any = field(repr=False)

    def __init__(
        self,
        transitions: ArrayLike | sp.sparray | None = None,
        initial: ArrayLike | pd.Series | dict | None = None,
        expert: ArrayLike | pd.DataFrame | None = None,
        policy: ArrayLike | pd.DataFrame | None = None,
        demonstrations: pd.DataFrame | Iterable[tuple] | Demonstrations | None = None,
        terminated: ArrayLike | pd.DataFrame | Endings | None = None,
        cost: ArrayLike | pd.DataFrame | None = None,
    ) -> None:
        if sum(each is not None for each in (expert, policy, demonstrations)) > 1:
            raise InputError("an environment takes only one of expert, policy and demonstrations")
        if demonstrations is not None:
            demonstrations = as_demonstrations(demonstrations)
        elif transitions is None or initial is None:
            raise InputError("transitions and initial can only be left out with demonstrations")
        if transitions is not None:
            transitions = _as_matrix(transitions)
        elif terminated is not None:
            raise InputError("terminated goes with transitions; in logs it is a column")
        arrays = {"initial": initial, "expert": expert, "policy": policy, "terminated": terminated}
        arrays["cost"] = cost
        assign(self, **{name: _copy(values, name) for name, values in arrays.items()})
        assign(self, transitions=transitions, demonstrations=demonstrations)

    @property
    def predicted(self) -> bool:
        """Whether the environment has no expert of its own, so that one may be predicted."""
        return self.expert is None and self.policy is None and self.demonstrations is None

    def dynamics(self, states: Labels, actions: Labels, discount: float, initial: Any) -> Dynamics:
        """Check the stated transitions, with these labels and this initial distribution."""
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

    def given_expert(self, dynamics: Dynamics) -> Expert:
        """Check the stated policy or measure against the checked dynamics, and return it."""
        if self.policy is None:
            return _checked_measure(dynamics, self.expert)
        measure = dynamics.occupation(checked_policy(dynamics, self.policy))
        return Expert(measure, dynamics.end_occupation(measure), shares(measure, 0.0))


def _checked_measure(dynamics: Dynamics, given: Any) -> Expert:
    measure = dynamics.read_table(given, "expert")
    noise = 1e-9 * np.abs(measure).max()  # a measure from a linear solve has entries like -1e-17
    dynamics.refuse_pairs(measure < -noise, measure, "the expert's occupation is {}", "expert")
    cause = "the expert's occupation is {}, but the action is unavailable"
    dynamics.refuse_pairs((measure > noise) & ~dynamics.available, measure, cause, "expert")
    measure = np.maximum(measure, 0) * dynamics.available

    end, ends, discount = dynamics.end_occupation(measure), dynamics.terminated, dynamics.discount
    found = (1 - discount) * measure.sum() + discount * (measure * ends).sum()  # 1 for any policy
    # Where episodes end by chance, one episode's relative mass has a standard deviation of at
    # most `spread`. Half of that is three standard errors of a mean over 36 episodes.
    spread = discount * np.sqrt((measure * ends * np.maximum(1 - ends, 0)).sum())
    if abs(found - 1) > 0.01 + spread / 2:
        cause = (
            f"has mass {measure.sum() + end:.6g}, where 1/(1 - discount) = {dynamics.horizon:.6g} "
            "is expected. If it is normalised to 1, divide it by 1 - discount"
            if discount < 1
            else f"ends {found:.6g} times, where at a discount of 1 it must end once"
        )
        raise InputError(
            f"the expert's measure {cause}. If it was counted from cut-off episodes, give the "
            "demonstrations instead, so that they are completed",
            "expert",
        )
    return Expert(measure, end, shares(measure, 0.0))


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
