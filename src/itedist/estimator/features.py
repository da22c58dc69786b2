"""The input columns of a fitted model, recovered from their encoded columns."""

import numpy as np

from itedist.estimation.modifiers import Feature
from itedist.estimator.encoding import ColumnEncoding, FeatureEncoder, LevelCodeEncoding, OneHotEncoding

MISSING_LABEL = "(missing)"
_INFREQUENT_LABEL = "(other)"


def decode_features(encoder: FeatureEncoder, X: np.ndarray) -> list[Feature]:
    """Return each input column of the encoded rows `X`."""
    pairs = zip(encoder.encodings, encoder.column_indices, strict=True)
    return [_decode_feature(encoding, columns, X[:, columns]) for encoding, columns in pairs]


def _decode_feature(encoding: ColumnEncoding, columns: np.ndarray, block: np.ndarray) -> Feature:
    if isinstance(encoding, LevelCodeEncoding):
        return Feature(columns, block[:, 0].astype(int), [level or MISSING_LABEL for level in encoding.levels])
    if not isinstance(encoding, OneHotEncoding):
        return Feature(columns, np.where(block[:, 1:].any(axis=1), np.nan, block[:, 0]))
    infrequent = set(encoding.infrequent_indices)
    levels = [level or MISSING_LABEL for index, level in enumerate(encoding.levels) if index not in infrequent]
    levels += [_INFREQUENT_LABEL] if infrequent else []
    return Feature(columns, block[:, 0].astype(int) if len(levels) == 2 else block.argmax(axis=1), levels)
