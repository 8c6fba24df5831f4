"""Any scikit-learn classifier as the estimator of the experts."""

from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from pycal.errors import InputError
from pycal.estimation.base import Fit
from pycal.estimation.decisions import Decisions
from pycal.estimation.observations import Observations
from pycal.logs.state_columns import StateColumn

_MOST_INDICATORS = 100  # A column with more categories is given as their codes.


@runtime_checkable
class SklearnClassifier(Protocol):
    """A scikit-learn classifier or pipeline. It must also have `predict_proba`."""

    def get_params(self) -> dict[str, Any]:
        """Return the settings, as scikit-learn's `clone` needs them."""

    def fit(self, inputs: pd.DataFrame, labels: np.ndarray) -> object:
        """Learn the labels from the inputs."""


@dataclass(frozen=True)
class Classifier:
    """Fits a copy of a classifier to the logged decisions, and asks it about every state.

    The classifier gets a pandas table with a row for each decision. A numeric state column keeps
    its name, and holds the value or the middle of its bin. The other columns and the environment
    come as indicators of 0 and 1, with names such as `shift=night`. If it fails on those, it
    gets them as categories under their own names. The fitted copy is not kept.

    Args:
        model: The classifier. Any `random_state` that it leaves open is set to 0.

    Raises:
        InputError: If the classifier gives no probabilities.
    """

    model: SklearnClassifier = field(repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.model, type):
            raise InputError(f"give the estimator as an object: {self.model.__name__}()")
        if not hasattr(self.model, "predict_proba"):
            raise InputError(
                f"the classifier {self.name} gives no probabilities, as it has no predict_proba. "
                "Wrap it in scikit-learn's CalibratedClassifierCV",
                "estimator",
            )

    @property
    def name(self) -> str:
        """The classifier as scikit-learn prints it."""
        return " ".join(repr(self.model).split())

    def fit(self, observations: Observations) -> Fit:
        decisions = Decisions(observations)
        counts = decisions.counts.reshape(-1, decisions.counts.shape[2])
        chances = np.tile(1.0 * counts.any(axis=0), (len(counts), 1))
        if np.count_nonzero(counts.any(axis=0)) > 1:
            columns, actions = decisions.cell_columns(), sorted(observations.actions, key=str)
            try:
                chances = self._predict([*map(_as_numbers, columns)], counts, actions)
            except InputError:  # A pipeline may encode the text columns itself, by their names.
                chances = self._predict([*map(_as_logged, columns)], counts, actions)
        # A decision that was logged must stay possible, whatever the classifier says.
        chances = np.where(chances > 0, chances, counts / (counts.sum(axis=1, keepdims=True) + 10))
        policies = decisions.restricted(chances.reshape(decisions.counts.shape))
        return Fit(decisions.by_name(policies), [f"The experts were estimated by {self.name}."])

    def _predict(self, columns: list, counts: np.ndarray, actions: list) -> np.ndarray:
        """Fit a copy to a row for each decision, and return its probabilities `[cell, action]`."""
        from sklearn.base import clone

        inputs = pd.concat(columns, axis=1)
        model, chances = clone(self.model), np.zeros(counts.shape)
        unset = [key for key, value in model.get_params().items() if value is None]
        model.set_params(**{key: 0 for key in unset if key.endswith("random_state")})
        # A stratified split needs each class twice, so an action that was logged once is repeated.
        repeats = counts * (1 + (counts.sum(axis=0) == 1))
        cells = np.arange(counts.size).repeat(repeats.ravel().astype(int))
        rows, taken = np.divmod(np.random.default_rng(0).permutation(cells), counts.shape[1])
        whole = all(isinstance(action, int) for action in actions)
        classes = np.array(actions if whole else [*map(str, actions)])
        try:
            model.fit(inputs.iloc[rows].reset_index(drop=True), classes[taken])
            chances[:, pd.Index(classes).get_indexer(model.classes_)] = model.predict_proba(inputs)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"the classifier {self.name} failed on the columns {[*inputs]}: {error}"
            ) from error
        return chances


def _as_logged(column: StateColumn) -> pd.DataFrame:
    """Express a column as numbers if it is numeric, and as categories otherwise."""
    cells = column.values[column.codes]
    return pd.DataFrame({column.name: cells if column.numeric else pd.Categorical(cells)})


def _as_numbers(column: StateColumn) -> pd.DataFrame:
    """Express a column in numbers, which every classifier takes."""
    if column.numeric:
        return _as_logged(column)
    if len(column.values) > _MOST_INDICATORS:
        return pd.DataFrame({column.name: column.codes})
    names = [f"{column.name}={value}" for value in column.values]
    return pd.DataFrame(np.eye(len(names))[column.codes], columns=names)
