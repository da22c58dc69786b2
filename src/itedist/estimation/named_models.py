"""scikit-learn estimators by class name. A name is looked up in scikit-learn's registry, and never imported."""

import warnings
from typing import Any

import numpy as np

from itedist.exceptions import InputError, format_suggestion


def build_named_model(model: str, params: dict[str, Any]) -> Any:
    """Return an instance of the scikit-learn regressor or classifier called `model`."""
    from sklearn.utils import all_estimators  # slow, and most studies name no model

    classes = dict(all_estimators(["regressor", "classifier"]))
    name = model.rpartition(".")[2] if model.startswith("sklearn.") else model
    if name not in classes:
        raise InputError(f"{model!r} is not a scikit-learn regressor or classifier{format_suggestion(name, classes)}")
    try:
        return classes[name](**params)
    except TypeError as error:
        raise InputError(str(error)) from None


def check_model(model: Any, binary: bool) -> None:
    """Fit `model` to synthetic data, so that an invalid parameter is reported before any job starts."""
    from sklearn.base import is_classifier

    if is_classifier(model) and not (binary and hasattr(model, "predict_proba")):
        expected = "a classifier that gives probabilities" if binary else "a regressor"
        raise InputError(f"the model must be {expected}; got {type(model).__name__}")
    X = np.random.default_rng(0).random((200, 3))
    try:
        with warnings.catch_warnings(action="ignore"):
            model.fit(X, 1.0 * (X[:, 0] > 0.5))
    except (ValueError, TypeError) as error:
        raise InputError(str(error)) from None
