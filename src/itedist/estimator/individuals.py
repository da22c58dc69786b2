"""Predictions for new rows: the individual effect's interval under each assumption, and a table of all."""

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from itedist.estimation.prediction_intervals import NewRows
from itedist.estimator.results import FitResults

DEPENDENCES = ("any", "independent_outcomes", "independent_effect")
_CHUNK_SIZE = 10_000


def compute_ite_limits(results: FitResults, rows: NewRows, dependence: str, horizon: float | None) -> np.ndarray:
    """Return the individual effect's limits under `dependence`, with shape (2, rows)."""
    if dependence == "independent_effect":
        # "crf" has no variation beyond the CATE, which assumption 4 does not imply.
        distribution = results.moments if results.method == "crf" else results.distribution
        return rows.compute_independent_effect_limits(distribution.predict_effect_quantiles)
    if results.is_binary:
        return rows.compute_binary_limits(is_independent=dependence != "any")
    limits = rows.compute_union_limits() if dependence == "any" else rows.compute_independent_outcome_limits()
    return limits.clip(-horizon, horizon) if horizon else limits


def tabulate_predictions(
    results: FitResults, X_new: np.ndarray, level: float, horizon: float | None, progress: bool
) -> pd.DataFrame:
    """Return the CATE, every interval and the PEP of each row. Withheld columns are NaN."""
    chunks = []
    with tqdm(desc="Predicting", total=len(X_new), unit="row", mininterval=1, delay=1, disable=not progress) as bar:
        for X in np.split(X_new, range(_CHUNK_SIZE, len(X_new), _CHUNK_SIZE)):
            rows = NewRows(results.fit, X, level)
            columns = {"cate": rows.cate}
            columns["cate_lower"], columns["cate_upper"] = rows.compute_cate_limits()
            for dependence in DEPENDENCES:
                prefix, limits = "ite" if dependence == "any" else dependence, np.full((2, len(X)), np.nan)
                if dependence != "independent_effect" or not results.withheld:
                    limits = compute_ite_limits(results, rows, dependence, horizon)
                columns[f"{prefix}_lower"], columns[f"{prefix}_upper"] = limits
            columns["pep"] = np.full(len(X), np.nan) if results.withheld else results.distribution.predict_pep(X)
            chunks.append(pd.DataFrame(columns))
            bar.update(len(X))
    return pd.concat(chunks, ignore_index=True)
