import numpy as np
import pytest
from simulation.scenarios import build_process

from itedist.exceptions import InputError
from itedist.simulation.sampling import Draw

VARIABLES = {"z": "mvnormal(3)", "noise": "normal(0, 1)"}


@pytest.mark.parametrize(
    "formula",
    ["z + normal(0, 1)", "2 * uniform() * z[:2]", "mvnormal(2) > normal()", "sum(where(bernoulli(0.5), exp(z), 0))"],
)
def test_vector_with_inline_scalar_draw_is_refused(tmp_path, formula):
    with pytest.raises(InputError, match=r"variables.x: .* all components .* `noise: .* `normal\(.*, 1\)`"):
        build_process(tmp_path, VARIABLES | {"x": formula})


@pytest.mark.parametrize(
    "formula", ["z[0] + normal()", "max(z) + sum(z) + normal()", "z + mvnormal(3)", "z * normal(z)"]
)
def test_unambiguous_formula_is_accepted(tmp_path, formula):
    assert build_process(tmp_path, VARIABLES | {"x": formula}).formulas["variables.x"] == formula


@pytest.mark.parametrize(("formula", "correlation"), [("z + noise", 0.5), ("normal(z, 1)", 0)])
def test_suggested_spellings_give_shared_and_independent_noise(tmp_path, formula, correlation):
    features = Draw(build_process(tmp_path, VARIABLES | {"x": formula}), 20_000, [0])["variables.x"]
    assert np.corrcoef(features)[0, 1] == pytest.approx(correlation, abs=0.03)
