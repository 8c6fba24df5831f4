"""The linear system I − γ P_π of a problem with a finite horizon.

Its states are `(period, state)`, and each period leads only to the next. So the visits follow from
one forward pass and the values from one backward pass, with no factorisation. The transitions of
one period serve for all.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse as sp

from pycal.mdp.linear_system import Flow


class PeriodSystem:
    """The counterpart of `FlowSystem` for a finite horizon.

    Args:
        kernels: The transitions of one period, for each environment. The system's states are those
            of all the environments, one environment after another.
        discount: The discount factor γ.
        periods: The number of periods.

    Attributes:
        shape: The numbers of environments, periods, states in one period, and actions.
        onward: The discounted transitions of one period, in all environments.
    """

    iterative = False

    def __init__(self, kernels: Sequence[sp.csr_array], discount: float, periods: int) -> None:
        pairs, states = kernels[0].shape
        self.shape = len(kernels), periods, states, pairs // states
        self.size = len(kernels) * periods * states
        self.onward = sp.csr_array(discount * sp.block_diag(kernels, format="csr"))
        self._arriving = sp.csr_array(self.onward.T)

    def under(self, policy: np.ndarray) -> Flow:
        """Prepare the system for a policy `[state, action]` in each environment."""
        policy = policy.reshape(self.shape)

        def solve(rhs: np.ndarray, transposed: str, guess: object) -> np.ndarray:
            """Find visits for "N" and values for "T". One pass is exact, so it needs no guess."""
            found = rhs.reshape(*self.shape[:3], -1).astype(float)
            (self._forward if transposed == "N" else self._backward)(policy, found)
            return found.reshape(rhs.shape)

        return Flow([solve])

    def expected(self, values: np.ndarray) -> np.ndarray:
        """Return the discounted value that each pair expects in the next period, as a vector."""
        environments, periods, states, _ = self.shape
        later = np.zeros((environments, states, periods))
        later[..., :-1] = values.reshape(self.shape[:3])[:, 1:].transpose(0, 2, 1)
        expected = self.onward @ later.reshape(-1, periods)
        return expected.reshape(environments, -1, periods).transpose(0, 2, 1).ravel()

    def backward_induction(
        self, cost: np.ndarray, policy: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Go back through the periods, and yield each with its action values.

        Both arguments have the system's `shape`. The caller sets the policy of the period that was
        yielded, and the values of the earlier periods follow from that choice.
        """
        values = np.zeros(self.onward.shape[1])
        for period in reversed(range(self.shape[1])):
            action_values = cost[:, period] + (self.onward @ values).reshape(cost[:, period].shape)
            yield period, action_values
            values = np.einsum("isa,isa->is", action_values, policy[:, period]).ravel()

    def _forward(self, policy: np.ndarray, visits: np.ndarray) -> None:
        for period in range(self.shape[1] - 1):
            measures = policy[:, period, ..., None] * visits[:, period, :, None]
            arriving = self._arriving @ measures.reshape(-1, visits.shape[-1])
            visits[:, period + 1] += arriving.reshape(visits[:, period].shape)

    def _backward(self, policy: np.ndarray, values: np.ndarray) -> None:
        for period in reversed(range(self.shape[1] - 1)):
            later = self.onward @ values[:, period + 1].reshape(-1, values.shape[-1])
            later = later.reshape(*policy[:, period].shape, -1)
            values[:, period] += np.einsum("isa,isak->isk", policy[:, period], later)
