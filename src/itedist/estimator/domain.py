"""Whether the training data support a prediction for a new row."""

import dataclasses
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from itedist.estimator.encoding import CategoricalEncoding, FeatureEncoder

STATUS_OK = "ok"
_RANGE_MARGIN = 0.5  # times the training range, on either side of it


class TrainingDomain:
    """The range of each feature in the encoded training rows `X`."""

    def __init__(self, encoder: FeatureEncoder, X: np.ndarray) -> None:
        self._encoder, self._has_nonzero = encoder, X.any(axis=0)
        minima, maxima = X.min(axis=0), X.max(axis=0)
        margins = _RANGE_MARGIN * (maxima - minima)
        self._lower, self._upper = minima - margins, maxima + margins

    def assess_rows(self, features: pd.DataFrame, in_overlap: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each new row's status, and a mask of the rows that get a prediction."""
        statuses, is_supported = np.full(len(features), "", object), np.ones(len(features), bool)
        problems = [*self._find_problems(features), ("outside the overlap population", ~in_overlap, True)]
        for text, mask, is_fatal in problems:
            statuses[mask] += f"; {text}"
            is_supported &= ~(mask & is_fatal)
        return np.array([status.removeprefix("; ") or STATUS_OK for status in statuses], object), is_supported

    def warn_of_extrapolation(self, X_new: np.ndarray, names: pd.Index) -> None:
        """Warn of the first numeric feature in which the encoded rows `X_new` are far outside the training range."""
        for name, encoding, columns in zip(names, self._encoder.encodings, self._encoder.column_indices, strict=True):
            if isinstance(encoding, CategoricalEncoding):
                continue
            if count := self._is_out_of_range(X_new[:, columns[0]], columns[0]).sum():
                message = f"The feature {name!r} is far outside its training range in {count:,} of {len(X_new):,} rows."
                warnings.warn(f"{message} See the status in predict_individuals().", stacklevel=4)
                return

    def _find_problems(self, features: pd.DataFrame) -> Iterator[tuple[str, np.ndarray, bool]]:
        """Yield each problem's description, the mask of its rows, and whether it rules out a prediction."""
        inputs = zip(self._encoder.encodings, self._encoder.column_indices, features.items(), strict=True)
        for encoding, columns, (name, column) in inputs:
            if isinstance(encoding, CategoricalEncoding):
                yield f"unknown level: {name}", encoding.match_levels(column) < 0, True
                continue
            values, is_missing = dataclasses.replace(encoding, has_indicator=True).transform(column).T
            yield f"outside the training range: {name}", self._is_out_of_range(values, columns[0]), True
            if not self._has_nonzero[columns[1:]].any():  # the fit has learned nothing from a missingness indicator
                yield f"imputed: {name}", is_missing == 1, False

    def _is_out_of_range(self, values: np.ndarray, column: int) -> np.ndarray:
        return (values < self._lower[column]) | (values > self._upper[column])
