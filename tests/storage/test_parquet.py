"""Detection of damaged data files and fit files."""

import errno

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import simulate_observations

from itedist.exceptions import InputError
from itedist.storage import checksums, parquet
from itedist.storage.parquet import DataFile, FitMetadata, FitRow, StoredEstimate, read_fits, write_data, write_fits

OBSERVATIONS = simulate_observations(20)._replace(propensity=np.full(20, 0.4))
FIT_ROWS = [
    FitRow(replicate, -1, "ate", StoredEstimate(0.5 + replicate, 0, 9, curve=[0.25, 0.5]), FitMetadata(1, 2, "{}"))
    for replicate in range(3)
]


def write_data_file(path):
    write_data(path, [(0, "overflow"), (1, OBSERVATIONS)], 3, False, (-1, 1, 5))


def assert_data_is_intact(path):
    np.testing.assert_equal(DataFile(path).read_observations(1), OBSERVATIONS)


def write_fit_file(path):
    write_fits(path, FIT_ROWS)


def assert_fits_are_intact(path):
    assert parquet.to_fit_rows(read_fits(path)) == FIT_ROWS


@pytest.fixture(
    params=[(write_data_file, assert_data_is_intact), (write_fit_file, assert_fits_are_intact)], ids=["data", "fits"]
)
def stored_file(request, tmp_path):
    """Return the path of a new file, and a function that reads it and checks its content."""
    write_file, assert_intact = request.param
    write_file(path := tmp_path / "0-3.parquet")
    assert_intact(path)
    return path, assert_intact


def remove_checksum(path):
    """Rename the checksum's label, so that the file is like one from an earlier release."""
    path.write_bytes(path.read_bytes().replace(b"itedist.sha256", b"unrelated.name"))


def test_bit_flip_in_any_byte_is_reported(stored_file, monkeypatch):
    monkeypatch.setattr(checksums, "_CHUNK_BYTES", 1000)
    path, assert_intact = stored_file
    rng = np.random.default_rng(0)
    with path.open("rb+", buffering=0) as file:
        for offset, byte in enumerate(path.read_bytes()):
            file.seek(offset)
            file.write(bytes([byte ^ 1 << rng.integers(8)]))
            with pytest.raises(InputError, match=r"0-3\.parquet: the file is damaged"):
                assert_intact(path)
            file.seek(offset)
            file.write(bytes([byte]))
    assert_intact(path)


@pytest.mark.parametrize("length", [0, 5, 500, -1])
def test_truncated_file_is_reported(stored_file, length):
    path, assert_intact = stored_file
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match="the file is damaged"):
        assert_intact(path)


def test_file_without_checksum_opens(stored_file):
    path, assert_intact = stored_file
    remove_checksum(path)
    assert_intact(path)


def test_damaged_metadata_is_reported_without_checksum(tmp_path):
    write_data_file(path := tmp_path / "0-2.parquet")
    remove_checksum(path)
    path.write_bytes(path.read_bytes().replace(b'{"groups"', b'z"groups"'))
    with pytest.raises(InputError, match="the file is damaged"):
        DataFile(path)


def test_file_with_checksum_is_standard_parquet(stored_file):
    path, _ = stored_file
    assert pd.read_parquet(path)["replicate"].max() >= 1
    assert b"itedist.sha256" in pq.read_metadata(path).metadata


def test_system_error_is_not_reported_as_damage(stored_file, monkeypatch):
    def raise_system_error(*_, **__):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(pq, "ParquetFile", raise_system_error)
    path, assert_intact = stored_file
    with pytest.raises(OSError, match="Too many open files"):
        assert_intact(path)
