import numpy as np
import pandas as pd

from itedist.analysis.balance import compute_balance


def test_every_level_has_the_balance_of_its_indicator():
    rng = np.random.default_rng(0)
    levels, treatment, weights = rng.integers(120, size=2000), rng.integers(2, size=2000), rng.random((2, 2000))
    site = pd.Series(levels, dtype="category").mask(levels == 0)
    indicators = pd.DataFrame({f"site: {level}": np.where(levels, levels == level, np.nan) for level in range(1, 120)})
    actual = compute_balance(site.to_frame("site"), treatment, *weights).drop("site is missing")
    pd.testing.assert_frame_equal(
        actual, compute_balance(indicators, treatment, *weights).loc[indicators.columns].rename_axis("feature")
    )
