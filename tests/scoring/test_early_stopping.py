import subprocess
import sys
from math import comb

import numpy as np
import pytest

from itedist.scoring.early_stopping import _compute_miss_probabilities, can_stop


@pytest.mark.parametrize(("drawn_count", "total", "required_count"), [(39, 40, 1), (39, 199, 5), (979, 1000, 25)])
def test_miss_probabilities_match_exact_combinatorial_formula(drawn_count, total, required_count):
    remaining_count = total - drawn_count
    expected = [
        sum(
            comb(count + extra, extra) * comb(total - count - extra, remaining_count - extra)
            for extra in range(min(required_count - count, remaining_count + 1))
        )
        / comb(total + 1, remaining_count)
        for count in range(drawn_count + 1)
    ]
    assert _compute_miss_probabilities(drawn_count, total, 0.025) == pytest.approx(expected, abs=1e-10)


def test_stopping_rule_follows_the_level():
    values = np.linspace(0, 1, 199)[None]  # 3 of them lie below the true value
    assert [can_stop(values, np.array([0.012]), 999, level) for level in (0.8, 0.97)] == [True, False]
    assert not can_stop(values[:, :39], np.array([100.0]), 999, 0.99)  # too few resamples for that interval


def test_import_does_not_load_scipy_stats():
    code = "import sys, itedist.scoring.early_stopping; assert 'scipy.stats' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
