"""Models that a release pickled, with their outputs in that release. Never regenerate the archives."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

NEW_ROWS, MODELS = pickle.loads(lzma.decompress((Path(__file__).parent / "format_1/models.pickle.xz").read_bytes()))

# The archive contains only builtins. New rows and models are keyed by model name, and a model is (pickle, record).
# A record has the constructor's `parameters`, the `inputs` of fit, the `resample_counts` and the `expected` outputs.
FORMAT_2_NEW_ROWS, FORMAT_2_MODELS = pickle.loads(
    lzma.decompress((Path(__file__).parent / "format_2/models.pickle.xz").read_bytes())
)
FITTED_ATTRIBUTES = [
    *("ate_", "ate_se_", "att_", "att_se_", "sd_", "pep_", "two_valued_", "n_features_in_"),
    *("cate_", "effect_mean_", "effect_variance_", "row_pep_", "propensity_", "in_overlap_"),
]
BOUNDS_FIELDS = ["lower", "upper", "lower_limit", "upper_limit"]
CALIBRATION_FIELDS = ["mean", "mean_se", "mean_p", "differential", "differential_se", "differential_p"]


@pytest.mark.parametrize("name", sorted(set(MODELS) - {"unfitted"}))
def test_format_1_model_reproduces_stored_outputs(name):
    pickled, expected = MODELS[name]
    model, new = pickle.loads(pickle.dumps(pickle.loads(pickled))), pd.DataFrame(NEW_ROWS)
    actual = {"effect": model.effect(new), "summary": model.summary(expected["resamples"], n_jobs=1)}
    if not model.two_valued_:
        actual |= {"effect_variance": model.effect_variance(new), "density": model.density([0, 1])}
        actual |= {"remainder": model.heterogeneity().remainder}
    for key, values in actual.items():
        np.testing.assert_allclose(values, expected[key], rtol=1e-12, err_msg=key)
    assert model.population() == expected["population"]
    assert model.pep_bounds().lower < model.pep_bounds().upper
    assert abs(model.att_ - model.ate_) < 2 * model.att_se_


def test_format_1_bootstrap_is_kept_and_resumed():
    stored, recomputed = (pickle.loads(MODELS["debiased"][0]) for _ in range(2))
    assert len(stored.results_.resamples) == 39
    recomputed.results_.resamples = []
    np.testing.assert_allclose(stored.summary(45, n_jobs=1), recomputed.summary(45, n_jobs=1), rtol=1e-12)


def test_format_1_unfitted_model_keeps_method():
    assert clone(pickle.loads(MODELS["unfitted"][0])).get_params().items() >= {("method", "debiased")}


def build_features(stored):
    """Build X from a list of rows (an array), or from a dict of `columns`, `dtypes` and `index` (a DataFrame)."""
    if isinstance(stored, list):
        return np.array(stored)
    dtypes = {
        name: pd.CategoricalDtype(dtype, ordered=True) if isinstance(dtype, list) else dtype
        for name, dtype in stored["dtypes"].items()
    }
    return pd.DataFrame(stored["columns"], index=stored["index"]).astype(dtypes)


def compute_outputs(model, new_features, resample_counts):
    """Return the outputs of the public API by name."""
    outputs = {name: getattr(model, name) for name in FITTED_ATTRIBUTES}
    for resample_count in resample_counts:
        summary = model.summary(resample_count, n_jobs=1, progress=False)
        outputs[f"summary({resample_count})"] = summary.loc[["ate", "sd", "pep"], ["estimate", "lower", "upper"]]
        outputs[f"summary({resample_count}).resamples"] = summary.attrs["resamples"]
    outputs["population"] = model.population()
    outputs["effect"] = model.effect(new_features)
    for method, fields in [
        ("pep_bounds", BOUNDS_FIELDS),
        ("harm_bounds", BOUNDS_FIELDS),
        ("calibration", CALIBRATION_FIELDS),
    ]:
        result = getattr(model, method)()
        outputs |= {f"{method}.{field}": getattr(result, field) for field in fields}
    if not model.two_valued_:
        result = model.heterogeneity()
        for field in ("verdict", "remainder", "cate_variance", "share_explained", "sd"):
            outputs[f"heterogeneity.{field}"] = getattr(result, field)
        outputs["effect_variance"] = model.effect_variance(new_features)
        outputs["density"] = model.density([-1, 0, 1, 3])
        outputs["quantile"] = model.quantile([0.1, 0.5, 0.9])
    return outputs


@pytest.mark.parametrize("repickle", [False, True], ids=["loaded", "repickled"])
@pytest.mark.parametrize("name", sorted(set(FORMAT_2_MODELS) - {"unfitted"}))
def test_format_2_model_reproduces_stored_outputs(name, repickle):
    pickled, record = FORMAT_2_MODELS[name]
    model = pickle.loads(pickled)
    if repickle:
        model = pickle.loads(pickle.dumps(model))
    assert model.get_params().items() >= record["parameters"].items()
    outputs = compute_outputs(model, build_features(FORMAT_2_NEW_ROWS[name]), record["resample_counts"])
    assert outputs.keys() == record["expected"].keys()
    for key, expected in record["expected"].items():
        if isinstance(expected, str):
            assert outputs[key] == expected, key
        else:
            np.testing.assert_allclose(outputs[key], expected, rtol=1e-12, err_msg=key)


def test_format_2_unfitted_model_keeps_parameters():
    pickled, record = FORMAT_2_MODELS["unfitted"]
    model = pickle.loads(pickled)
    for restored in (model, pickle.loads(pickle.dumps(model)), clone(model)):
        assert restored.get_params().items() >= record["parameters"].items()
        with pytest.raises(NotFittedError):
            restored.summary()
