import shutil

import pytest
from filelock import FileLock
from helpers import TINY_STUDY
from in_process import run_study


@pytest.fixture(scope="session")
def shared_run_directory(tmp_path_factory, worker_id):
    """One completed run of TINY_STUDY, shared by all test processes."""
    root = tmp_path_factory.getbasetemp()
    directory = (root if worker_id == "master" else root.parent) / "shared run"
    with FileLock(f"{directory}.lock"):
        if not directory.exists():
            directory.mkdir()
            run_study(directory, TINY_STUDY)
    return directory


@pytest.fixture
def fitted_directory(shared_run_directory, tmp_path):
    """A working directory with a copy of the completed run."""
    return shutil.copytree(shared_run_directory, tmp_path / "a copy")


@pytest.fixture
def unfitted_directory(shared_run_directory, tmp_path):
    """A working directory with no fits. It has the true values, which take a second to compute."""
    truths = "results/tiny/store/truths"
    shutil.copytree(shared_run_directory / truths, tmp_path / "unfitted" / truths)
    return tmp_path / "unfitted"
