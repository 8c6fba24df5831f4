"""From what a user passes as `estimator=` to an `Estimator`, its text, and its settings' digest."""

import copy
import hashlib
from collections.abc import Mapping
from inspect import isclass, isroutine, signature
from numbers import Real
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from pycal._utils.registry import describe
from pycal.errors import InputError
from pycal.estimation.base import ESTIMATORS, Estimator
from pycal.estimation.classifier import Classifier, SklearnClassifier

EstimatorChoice = str | Estimator | SklearnClassifier
"""An estimator's name with any settings, an `Estimator`, or a scikit-learn classifier."""


class ChosenEstimator(NamedTuple):
    """A user's choice of estimator, as it was at the moment of choosing.

    Attributes:
        text: What `problem.estimator` shows and a folder stores. It may leave settings out.
        estimator: A private copy of the estimator. It is `None` for a name that is not registered,
            as a folder's stored estimates can be used without the estimator that made them.
        digest: A digest of all its settings, or the empty text if there is no estimator.
    """

    text: str
    estimator: Estimator | None
    digest: str

    @classmethod
    def of(cls, choice: "EstimatorChoice | ChosenEstimator") -> "ChosenEstimator":
        """Resolve a choice, and raise `InputError` if it is an object that is no estimator."""
        if isinstance(choice, ChosenEstimator):
            return choice
        if isinstance(choice, str) and choice.partition(":")[0] not in ESTIMATORS.classes:
            return cls(choice, None, "")
        found = copy.deepcopy(_found(choice))
        digest = hashlib.sha256(repr([found.name, _canonical(_settings(found))]).encode())
        return cls(choice if isinstance(choice, str) else _text(found), found, digest.hexdigest())

    def fresh(self) -> Estimator:
        """Return a copy to fit, so that a `fit` which changes its object changes nothing here."""
        return copy.deepcopy(self.estimator) or _found(self.text)


def _found(choice: Any) -> Estimator:
    if isinstance(choice, SklearnClassifier) and not hasattr(choice, "name"):
        return Classifier(choice)
    if hasattr(choice, "fit") and not hasattr(choice, "name"):
        raise InputError(f"the estimator {choice!r} needs a name", "estimator")
    try:
        return ESTIMATORS.configured(choice)
    except InputError as error:
        raise InputError(str(error), "estimator") from None


def _text(estimator: Estimator) -> str:
    """Write an estimator as `name:key=value`, with the settings that its class takes."""
    if hasattr(estimator, "__dataclass_fields__"):
        return describe(estimator)
    own, taken = _settings(estimator), signature(type(estimator)).parameters
    return ":".join([estimator.name, *(f"{key}={own[key]!r}" for key in taken if key in own)])


def _settings(value: Any) -> dict[str, Any]:
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    return {name: getattr(value, name) for name in names}


def _canonical(value: Any) -> Any:
    """Spell a setting out in full, so that equal settings print alike and others do not."""
    if isinstance(value, np.ndarray):
        return _canonical(value.tolist())
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, Mapping):
        return sorted(((str(key), _canonical(each)) for key, each in value.items()), key=str)
    if isinstance(value, list | tuple):
        return [*map(_canonical, value)]
    if not isclass(value) and not isroutine(value) and hasattr(value, "get_params"):
        return [type(value).__name__, _canonical(value.get_params(deep=False))]
    return cloudpickle.dumps(value)
