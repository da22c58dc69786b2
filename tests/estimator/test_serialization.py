import io
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import simulate_observations

from itedist import ExtendedCausalForest
from itedist.estimation.methods.registry import METHODS
from itedist.estimation.nuisances import Nuisances
from itedist.forests.registry import FORESTS

Y, T, X = simulate_observations(400)[:3]
FEATURES = pd.DataFrame(
    {
        "number": np.where(np.arange(400) % 20, X[:, 0], np.nan),
        "band": pd.qcut(X[:, 1], 3),
        "sex": np.where(X[:, 2], "female", "male"),
        "date": pd.date_range("2020-01-01", periods=400),
    },
    index=[f"p{row}" for row in range(400)],
)


def list_pickled_classes(model):
    """Return the (module, name) of every class or function that the pickle of `model` names, apart from NumPy's."""
    names = set()

    class TracingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module, name))
            return super().find_class(module, name)

    TracingUnpickler(io.BytesIO(pickle.dumps(model))).load()
    return {(module, name) for module, name in names if module.partition(".")[0] != "numpy"}


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize("method", METHODS)
def test_pickle_names_only_public_class_and_loads_without_refit(forest, method, monkeypatch):
    model = ExtendedCausalForest(forest, method, n_estimators=60).fit(Y, T, X=FEATURES)
    assert list_pickled_classes(model) == {("itedist", "ExtendedCausalForest")}
    pickled = pickle.dumps(model)
    with monkeypatch.context() as patch:
        patch.setattr(Nuisances, "features", property(lambda _: pytest.fail("a model was fitted again")))
        restored = pickle.loads(pickled)
        pd.testing.assert_frame_equal(restored.summary(0), model.summary(0), check_exact=True)
        assert restored.pep_bounds() == model.pep_bounds()
    assert np.array_equal(restored.effect(FEATURES), model.effect(FEATURES))
    assert np.array_equal(restored.effect_variance(FEATURES), model.effect_variance(FEATURES))


def test_pickle_keeps_training_index():
    restored = pickle.loads(pickle.dumps(ExtendedCausalForest(method="crf", n_estimators=60).fit(Y, T, X=FEATURES)))
    with pytest.raises(ValueError, match="different orders"):
        restored.subgroups(FEATURES["sex"][::-1], 0)


def test_newer_format_is_rejected():
    state = ExtendedCausalForest().__getstate__()
    with pytest.raises(ValueError, match="from a newer itedist"):
        ExtendedCausalForest().__setstate__(state | {"format_version": state["format_version"] + 1})
