"""Tables of the features that modify the effect."""

import functools
import math
from collections.abc import Hashable

import numpy as np
import pandas as pd

from itedist.estimation.fit import ForestFit
from itedist.estimation.intervals import Estimate
from itedist.estimation.modifiers import Feature, assign_profile_bins, compute_importances, compute_modifier_p_value
from itedist.estimation.wald import adjust_holm
from itedist.estimator.encoding import FeatureEncoder, NumericEncoding
from itedist.estimator.features import MISSING_LABEL, decode_features
from itedist.estimator.validation import check_choice

_MIN_BIN_ARM_SIZE = 5  # rows of each arm, or clusters, for a confidence interval


class Modifiers:
    """The input columns `names` of `fit` as effect modifiers. Each result is computed on first access."""

    def __init__(self, fit: ForestFit, encoder: FeatureEncoder, names: pd.Index) -> None:
        self._fit, self._encoder, self._names = fit, encoder, names

    @functools.cached_property
    def features(self) -> list[Feature]:
        return decode_features(self._encoder, self._fit.data.features)

    @functools.cached_property
    def importances(self) -> np.ndarray:
        return compute_importances(self._fit, self.features)

    @functools.cached_property
    def ranking(self) -> pd.DataFrame:
        fit = self._fit
        p_values = np.array([compute_modifier_p_value(fit.scores, feature, fit.design) for feature in self.features])
        columns = {"importance": self.importances, "p_value": p_values, "adjusted_p_value": adjust_holm(p_values)}
        return pd.DataFrame(columns, self._names).sort_values(["importance", "p_value"], ascending=[False, True])

    def tabulate_profile(self, name: Hashable, bin_count: int) -> pd.DataFrame:
        """Return the ATE and the mean CATE in each level or quantile bin of the column `name`."""
        check_choice("column", name, self._names)
        index, fit = self._names.get_loc(name), self._fit
        feature, encoding = self.features[index], self._encoder.encodings[index]
        bins, records = assign_profile_bins(feature, bin_count, fit.design), []
        for code in sorted(np.unique(bins), key=lambda code: code < 0):
            mask = bins == code
            if feature.levels is not None or code < 0:
                label, position = MISSING_LABEL if feature.levels is None else feature.levels[code], math.nan
            else:
                assert isinstance(encoding, NumericEncoding)
                values = feature.values[mask]
                label = " to ".join(dict.fromkeys(_format_value(encoding, v) for v in (values.min(), values.max())))
                is_number = encoding.kind != "times" and encoding.ordered_levels is None
                position = float(np.median(values)) if is_number else math.nan
            mean_cate = fit.design.mean(mask * fit.cate) / fit.design.mean(mask)
            records.append((label, *_estimate_bin_effect(fit, mask), mean_cate, position, mask.sum()))
        columns = ["group", "estimate", "lower", "upper", "mean_cate", "median", "rows"]
        return pd.DataFrame(records, columns=columns).set_index("group").rename_axis(str(name))


def _estimate_bin_effect(fit: ForestFit, mask: np.ndarray) -> Estimate:
    """Return the mean score of the rows in `mask`, or NaN if they are too few for a confidence interval."""
    data = fit.data.take(np.flatnonzero(mask))
    sizes = data.treatment.sum(), (1 - data.treatment).sum(), data.design.count_units(len(data.treatment))
    if min(sizes) < _MIN_BIN_ARM_SIZE:
        return Estimate(math.nan)
    return data.design._replace(level=fit.design.level).estimate_mean(fit.scores[mask])


def _format_value(encoding: NumericEncoding, value: float) -> str:
    if encoding.ordered_levels is not None:
        return encoding.ordered_levels[int(value)]
    if encoding.is_duration:
        return str(pd.Timedelta(seconds=round(value))).removesuffix(" 00:00:00")
    if encoding.kind == "times":
        return str(np.datetime64(int(value), "s").astype("M8[D]"))
    return np.format_float_positional(value, 4 if abs(value) < 1e4 else None, fractional=False, trim="-")
