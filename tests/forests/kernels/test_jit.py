"""Portability of the compiled kernels, and their disk cache."""

import errno
import os
import subprocess
import sys

import numba
import pytest

from itedist.forests.kernels import jit
from itedist.forests.kernels.jit import compile_kernel

FIT_SCRIPT = """
import numpy as np
from itedist.forests.causal import NativeForest
from itedist.forests.kernels.ranking import RankedFeatures
from itedist.forests.regression import RegressionForest

rng, seed = np.random.default_rng(0), np.random.SeedSequence(0)
X, z = rng.normal(size=(600, 3)).round(1), rng.integers(2, size=600) - 0.5
y, features = X[:, 0] * z + rng.normal(size=600), RankedFeatures.from_matrix(X)
means = RegressionForest(features, y, 50, seed).predict()
slopes = NativeForest(features, y, z, 50, 2, seed).compute_slopes(y)
result_hex = np.array([means, slopes]).tobytes().hex()
"""


def double_value(value):
    return 2 * value


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def test_generic_cpu_target_gives_bit_identical_results():
    namespace = {}
    exec(FIT_SCRIPT, namespace)
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "0"}
    command = [sys.executable, "-c", f"{FIT_SCRIPT}print(result_hex)"]
    assert subprocess.check_output(command, env=environment, text=True).strip() == namespace["result_hex"]


def test_second_compilation_hits_cache(cache_directory):
    compile_kernel(double_value)(1)
    kernel = compile_kernel(double_value)
    assert (kernel(1), kernel.stats.cache_hits.total()) == (2, 1)


def test_cache_file_names_are_unique_per_cpu_and_signature(cache_directory, monkeypatch):
    """Files are deleted between compilations, because a shared file system may delay their visibility to a node."""
    file_names = []
    for cpu_name, argument in [("old", 1), ("new", 1), ("new", 1.0)]:
        kernel = compile_kernel(double_value)
        codegen_class = type(kernel.targetctx.codegen())
        monkeypatch.setattr(codegen_class, "magic_tuple", lambda _, name=cpu_name: ("x86_64", name, ""))
        kernel(argument)
        for path in list(cache_directory.rglob("*.nb?")):
            file_names.append(path.name)
            path.unlink()
    assert len(file_names) == len(set(file_names)) == 3


def test_changed_build_key_invalidates_cache(cache_directory, monkeypatch):
    compile_kernel(double_value)(1)
    monkeypatch.setattr(jit, "_BUILD_KEY", "edited")
    kernel = compile_kernel(double_value)
    assert (kernel(1), kernel.stats.cache_hits.total()) == (2, 0)


def test_kernel_runs_when_disk_is_full(cache_directory, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", raise_disk_full)
    assert compile_kernel(double_value)(1) == 2
