import numpy as np

from itedist.estimation.inference import SamplingDesign
from itedist.estimation.stacking.series import select_series


def test_series_is_selected_only_for_nonlinear_feature(rng):
    X = rng.uniform(-1, 1, (1000, 10))
    target = 3 * X[:, 0] + np.cos(2 * np.pi * X[:, 4]) / 2 + rng.normal(size=1000)
    knots, columns = [np.linspace(-1, 1, 20)] * 10, np.column_stack([np.ones(1000), X])
    assert select_series(X, knots, columns, [target], SamplingDesign()) == [4]


def test_score_test_respects_familywise_level_with_clusters(rng):
    groups, knots = np.arange(100).repeat(5), [np.linspace(0, 1, 20)] * 5

    def count_rejections(design):
        samples = ((rng.random((100, 5))[groups], rng.normal(size=100)[groups]) for _ in range(100))
        return sum(bool(select_series(X, knots, np.ones((500, 1)), [target], design)) for X, target in samples)

    assert count_rejections(SamplingDesign(groups)) <= 10
    assert count_rejections(SamplingDesign()) > 80
