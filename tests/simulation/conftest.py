import pytest

from itedist.simulation import truth


@pytest.fixture
def reduced_truth_rows(monkeypatch):
    """Use 1,000,000 rows, so that the Monte Carlo error of a true value is about the effect's SD / 1000."""
    monkeypatch.setattr(truth, "MAX_TRUTH_ROWS", 1_000_000)
