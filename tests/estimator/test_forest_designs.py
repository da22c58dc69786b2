import numpy as np
import pandas as pd
import pytest
from helpers import simulate_observations
from scipy.special import expit

from itedist import ExtendedCausalForest
from itedist.estimation.methods.registry import METHODS

Y, T, X = simulate_observations(600)[:3]
GROUPS = np.arange(600) % 40
WEIGHTS = np.random.default_rng(1).uniform(0.5, 3, 600)


def fit_model(y=Y, t=T, x=X, method="debiased", forest="native", nuisances=None, **design):
    return ExtendedCausalForest(forest, method, n_estimators=100, nuisances=nuisances).fit(y, t, X=x, **design)


@pytest.mark.parametrize("method", ["debiased", "mixture"])
def test_clustered_duplicate_rows_leave_precision_unchanged(method):
    original = fit_model(method=method)
    copies = fit_model(Y.repeat(4), T.repeat(4), X.repeat(4, axis=0), method, groups=np.arange(600).repeat(4))
    assert copies.ate_se_ == pytest.approx(original.ate_se_, rel=0.2)
    assert copies.calibration().mean_se == pytest.approx(original.calibration().mean_se, rel=0.2)
    widths = [np.diff(model.summary(0).loc["sd"].to_numpy()[1:])[0] for model in (original, copies)]
    assert widths[1] == pytest.approx(widths[0], rel=0.3)
    margins = [model.pep_bounds().lower - model.pep_bounds().lower_limit for model in (original, copies)]
    assert margins[1] == pytest.approx(margins[0], rel=0.3)


@pytest.mark.parametrize("method", METHODS)
def test_weights_recover_population_estimands(method):
    rng = np.random.default_rng(0)
    x, t, (hidden, noise) = rng.normal(size=(30_000, 2)), rng.random(30_000) < 0.5, rng.normal(size=(2, 30_000))
    probability = 0.2 + 0.6 * expit(2 * (x[:, 0] if method == "crf" else hidden))
    rows = rng.random(30_000) < probability
    y = noise + t * (0.5 + (x[:, 0] if method == "crf" else hidden))
    model = fit_model(y[rows], t[rows], x[rows], method, sample_weight=1 / probability[rows])
    assert fit_model(y[rows], t[rows], x[rows], "crf").ate_ > 0.8
    assert (model.ate_, model.sd_, model.pep_) == pytest.approx((0.5, 1, 0.691), abs=0.07)


def test_estimates_ignore_weight_scale_and_zero_weight_rows():
    weights = WEIGHTS * (np.arange(600) >= 50)
    model = fit_model(method="mixture", sample_weight=weights)
    rest = fit_model(Y[50:], T[50:], X[50:], "mixture", sample_weight=1e6 / 7 * weights[50:])
    pd.testing.assert_frame_equal(model.summary(), rest.summary(), rtol=1e-6)
    assert (model.att_, *model.pep_bounds()) == pytest.approx((rest.att_, *rest.pep_bounds()))
    assert np.isnan(model.cate_).tolist() == (weights == 0).tolist()


def test_known_propensity_is_used_without_trimming():
    propensity = expit(3 * X[:, 0])
    model = fit_model(t=np.random.default_rng(0).random(600) < propensity, method="mixture", propensity=propensity)
    assert model.in_overlap_.all()
    assert np.array_equal(model.propensity_, propensity)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": GROUPS, "forest": "econml"}, "cannot draw whole clusters: use the forest 'native'"),
        ({"groups": GROUPS, "t": GROUPS < 3}, "too few clusters in an arm: 3 treated"),
        ({"groups": np.where(GROUPS, GROUPS, np.nan)}, "row 0 is missing"),
        ({"sample_weight": -WEIGHTS}, "0 or more"),
        ({"sample_weight": 0 * WEIGHTS}, "every weight is 0"),
        ({"sample_weight": np.where(np.arange(600), 1, 1e6)}, "effective sample size of 1.0"),
        ({"propensity": 1}, "above 0 and below 1"),
        ({"propensity": 0.7}, "inconsistent with the data"),
        ({"t": X[:, 0] + X[::-1, 0] > 0, "propensity": expit(-X[:, 0])}, "inconsistent with the data"),
    ],
)
def test_fit_rejects_invalid_design(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit_model(**arguments)
