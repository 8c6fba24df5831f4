"""Two classifiers of the logged decisions: a logistic regression on splines, and boosted trees.

The default estimator blends them, and `choose_epsilon` uses each alone as a baseline. Both are
fitted to the counts of the cells `[environment, state]`, so their time does not grow with the rows.
scikit-learn is imported only when it is needed, as that takes about a second.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from threadpoolctl import get_cached_controller

from pycal.estimation.base import ESTIMATORS, Fit
from pycal.estimation.decisions import Decisions
from pycal.estimation.observations import Observations
from pycal.logs.state_columns import StateColumn

_FEW_VALUES = 4  # A numeric column with at most so many values is treated as categories.
_MOST_CATEGORIES = 255  # scikit-learn's trees take a column with more as numbers.
# The regression's products grow with the square of the columns. With more than a few columns, they
# are left out if the pairs of columns times the states are too many.
_FEW_COLUMNS, _MOST_PRODUCTS = 8, 500_000
_PRIOR_VARIANCE = 3  # This is that of each weight of the regression, or scikit-learn's `C`.
_INTERCEPT_SCALE = 10  # It leaves the intercepts nearly unpenalised.
_CURVATURE = 0.003  # This share of a term's sum of squares preconditions it best.
_UNSEEN = 1e-6  # This is the probability of an action that the training counts never show.


class Logit:
    """A multinomial logistic regression with an L2 penalty.

    Its terms are splines over the ranks of each numeric column, indicators of the other columns,
    and the products of any two columns' terms. Each environment can have terms of its own.

    The shared terms are computed once for each state, and not for each environment. That makes it
    several times faster than scikit-learn's regression on the same terms.

    Args:
        decisions: The decisions, whose states give the terms.
        own_scale: The size of each environment's own terms. At 0 there are none.
    """

    def __init__(self, decisions: Decisions, own_scale: float) -> None:
        self._decisions, self._pooled = decisions, not own_scale
        bases = [_basis(column) for column in decisions.columns]
        pairs = [*combinations(bases, 2)]
        if len(bases) > _FEW_COLUMNS and len(pairs) * bases[0].shape[0] > _MOST_PRODUCTS:
            pairs = []
        products = [0.5 * _used(_products(*pair)) for pair in pairs]
        ones = np.ones((bases[0].shape[0], 1))
        self._shared = sp.hstack([_INTERCEPT_SCALE * ones, *bases, *products], "csr")
        self._own = own_scale * sp.hstack([ones, *bases], "csr")

    def fit(self, counts: np.ndarray) -> np.ndarray:
        """Return the probabilities `[environment, state, action]` that the counts suggest."""
        cells = counts.sum(axis=0, keepdims=True) if self._pooled else counts
        environment, state = np.nonzero(cells.any(axis=2))
        seen, actions = cells[environment, state], cells.shape[2]
        of_state = sp.eye_array(cells.shape[1], format="csr")[state]
        own = _products(sp.eye_array(len(cells), format="csr")[environment], self._own[state])
        barred = np.where(self._decisions.uniform > 0, 0, -1e9)
        visits, shared_terms = seen.sum(axis=1, keepdims=True), self._shared.shape[1]
        to_state, to_shared, to_own = of_state.T, self._shared.T, own.T  # Transposing is slow.
        # Scaling each term by a guess of its curvature saves most of the iterations.
        curvature = [to_shared.power(2) @ (to_state @ visits), to_own.power(2) @ visits]
        scale = 1 / np.sqrt(1 / _PRIOR_VARIANCE + np.vstack(curvature) * _CURVATURE)

        def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            weights = scale * scaled.reshape(-1, actions)
            by_state = self._shared @ weights[:shared_terms] + barred
            logs = _log_softmax(by_state[state] + own @ weights[shared_terms:])
            errors = visits * np.exp(logs) - seen
            gradient = np.vstack([to_shared @ (to_state @ errors), to_own @ errors])
            loss = np.vdot(weights, weights) / (2 * _PRIOR_VARIANCE) - np.vdot(seen, logs)
            return float(loss), (scale * (gradient + weights / _PRIOR_VARIANCE)).ravel()

        start, options = np.zeros(scale.size * actions), {"maxiter": 300, "ftol": 1e-6}
        found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
        shared, each = np.split(scale * found.x.reshape(-1, actions), [shared_terms])
        logits = np.array([self._own @ weights for weights in np.split(each, len(cells))])
        chances = np.exp(_log_softmax(logits + self._shared @ shared + barred))
        return np.broadcast_to(self._decisions.restricted(chances + _UNSEEN), counts.shape)


class Trees:
    """Gradient-boosted trees over the state columns, and over the environment unless `pooled`."""

    def __init__(self, decisions: Decisions, pooled: bool = False) -> None:
        self._decisions, self._pooled = decisions, pooled
        columns = decisions.columns if pooled else decisions.cell_columns()
        self._inputs = np.column_stack([column.codes for column in columns])
        self._categorical = [not c.numeric and len(c.values) <= _MOST_CATEGORIES for c in columns]

    def fit(self, counts: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        """Return the probabilities for the counts, adding trees while the held-out counts gain."""
        from sklearn.ensemble import HistGradientBoostingClassifier

        shape = 1 if self._pooled else len(counts), *counts.shape[1:]
        counts, held_out = (
            each.sum(axis=0) if self._pooled else each.reshape(-1, shape[2])
            for each in (counts, held_out)
        )
        shown = counts.any(axis=0)
        chances = np.zeros(counts.shape) + counts.sum(axis=0) / max(counts.sum(), 1)
        training, testing = np.nonzero(counts), np.nonzero(held_out * shown)
        if shown.sum() > 1 and len(testing[0]):
            model: Any = HistGradientBoostingClassifier(
                learning_rate=0.15,
                max_iter=200,
                max_depth=4,
                min_samples_leaf=min(5, 1 + len(training[0]) // 25),  # A row is a whole cell.
                l2_regularization=5,
                early_stopping=True,
                n_iter_no_change=5,
                categorical_features=self._categorical,
                random_state=0,
            )
            # On tables this small, threads only get in the way.
            with get_cached_controller().limit(limits=1):
                model.fit(
                    self._inputs[training[0]],
                    training[1],
                    counts[training],
                    X_val=self._inputs[testing[0]],
                    y_val=testing[1],
                    sample_weight_val=held_out[testing],
                )
                chances[:, shown] = model.predict_proba(self._inputs)
        chances = self._decisions.restricted(chances.reshape(shape) + _UNSEEN)
        return np.broadcast_to(chances, self._decisions.counts.shape)

    def by_fold(self) -> Sequence[np.ndarray]:
        """Return the probabilities that are fitted without each fold in turn."""
        return [self.fit(self._decisions.counts - held, held) for held in self._decisions.folds]


class _OwnAndPooled(ABC):
    """An estimator that fits one model with the environment, and a second without it."""

    @abstractmethod
    def _policies(self, decisions: Decisions, pooled: bool) -> np.ndarray:
        """Fit one of the two models, and return its policies `[environment, state, action]`."""

    def fit(self, observations: Observations, own: bool = True, pooled: bool = True) -> Fit:
        """Estimate the experts.

        Args:
            observations: The logs, and each environment's dynamics.
            own: Whether to fit each environment's own policy.
            pooled: Whether to fit the one policy for all environments.

        Returns:
            The policies that were asked for.
        """
        decisions = Decisions(observations)
        policies = decisions.by_name(self._policies(decisions, False)) if own else {}
        for_all = decisions.restored(self._policies(decisions, True)[0]) if pooled else None
        return Fit(policies, pooled_policy=for_all)


@ESTIMATORS.register
@dataclass(frozen=True)
class LogisticRegression(_OwnAndPooled):
    """A logistic regression on splines, their products, and each environment's own terms."""

    name = "logistic-regression"

    def _policies(self, decisions: Decisions, pooled: bool) -> np.ndarray:
        return Logit(decisions, 0 if pooled else 0.3).fit(decisions.counts)


@ESTIMATORS.register
@dataclass(frozen=True)
class GradientBoosting(_OwnAndPooled):
    """The mean of three sets of boosted trees, each stopped early on a third of the episodes."""

    name = "gradient-boosting"

    def _policies(self, decisions: Decisions, pooled: bool) -> np.ndarray:
        return np.mean(Trees(decisions, pooled).by_fold(), axis=0)


def _basis(column: StateColumn) -> sp.csr_array:
    """Return cubic splines over a numeric column's ranks, or else indicators of its values."""
    from sklearn.preprocessing import SplineTransformer

    if column.numeric and len(column.values) > _FEW_VALUES:
        return sp.csr_array(SplineTransformer(n_knots=5).fit_transform(column.codes[:, None]))
    return sp.eye_array(len(column.values), format="csr")[column.codes]


def _products(left: sp.csr_array, right: sp.csr_array) -> sp.csr_array:
    """Multiply each column of one matrix by each column of another, row by row."""
    first = left.tocoo()
    second = right[first.row].tocoo()
    columns = first.col[second.row].astype(np.int64) * right.shape[1] + second.col
    entries = first.data[second.row] * second.data, (first.row[second.row], columns)
    return sp.csr_array(entries, (left.shape[0], left.shape[1] * right.shape[1]))


def _used(matrix: sp.csr_array) -> sp.csr_array:
    """Drop the columns that are 0 throughout."""
    _, columns = np.unique(matrix.indices, return_inverse=True)
    return sp.csr_array((matrix.data, columns, matrix.indptr))


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    """Do as SciPy's `log_softmax`, which is several times slower on a short last axis."""
    shifted = logits - reduce(np.maximum, np.moveaxis(logits, -1, 0))[..., None]
    return shifted - np.log(np.exp(shifted) @ np.ones((logits.shape[-1], 1)))
