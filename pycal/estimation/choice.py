"""From what a user passes as `estimator=` to an `Estimator`, and to the text that stands for it."""

from pycal._utils.registry import describe, plain_attributes
from pycal.errors import InputError
from pycal.estimation.base import ESTIMATORS, Estimator
from pycal.estimation.classifier import Classifier, SklearnClassifier

EstimatorChoice = str | Estimator | SklearnClassifier
"""An estimator's name with any settings, an `Estimator`, or a scikit-learn classifier."""


def find_estimator(choice: EstimatorChoice) -> Estimator:
    """Return the estimator that a user's choice describes."""
    if isinstance(choice, SklearnClassifier) and not hasattr(choice, "name"):
        return Classifier(choice)
    try:
        return ESTIMATORS.configured(choice)  # type: ignore[arg-type]
    except InputError as error:
        raise InputError(str(error), "estimator") from None


def describe_estimator(choice: EstimatorChoice) -> str:
    """Return the text that stands for an estimator.

    A name need not be registered, as a folder's stored estimates can be used without the estimator
    that made them.
    """
    if isinstance(choice, str):
        return choice
    found = find_estimator(choice)
    return ":".join(filter(None, [describe(found), plain_attributes(found)]))
