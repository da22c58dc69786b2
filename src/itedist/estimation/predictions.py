"""The predictions for new rows that a simulation study scores."""

from typing import Literal, Protocol, get_args

import numpy as np

# Also the keys that a user's method returns. A CATE has shape (rows,), and an interval (2, rows).
type PredictionName = Literal["test_cate", "test_cate_interval", "test_ite_interval"]
ARRAY_KEYS = ("effects", "cate", *get_args(PredictionName.__value__))  # the returned keys that are not estimands


class IntervalPredictor(Protocol):
    """Intervals for new rows, with shape (2, rows). They are NaN unless a subclass provides them."""

    def predict_cate_interval(self, X_new: np.ndarray, level: float) -> np.ndarray:
        """Return the confidence limits of each row's CATE."""
        return np.full((2, len(X_new)), np.nan)

    def predict_ite_interval(self, X_new: np.ndarray, level: float) -> np.ndarray:
        """Return the prediction limits of each row's individual effect."""
        return np.full((2, len(X_new)), np.nan)
