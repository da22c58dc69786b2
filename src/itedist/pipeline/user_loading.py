"""Loading of a study's methods, estimands and nuisance models from the store's copies of the user's files."""

import functools
import shutil
import tempfile
from pathlib import Path
from typing import Any

from itedist.estimation.estimands import Estimand, UserEstimand
from itedist.estimation.named_models import build_named_model
from itedist.exceptions import prefix_errors
from itedist.pipeline.worker import MethodSource, MethodWorker
from itedist.simulation.user_functions import UserFunction
from itedist.storage.manifest import StoredCell
from itedist.storage.store import Store
from itedist.study.resolved import MethodEntry
from itedist.study.user_code import build_user_model, compute_user_truth
from itedist.study.user_files import locate_inputs, split_target


class MethodLoader:
    """Prepares the files and the workers of user-defined methods. Methods with the same files share a worker."""

    def __init__(self, show_warnings: bool = True) -> None:
        self._show_warnings = show_warnings
        self._workers: dict[Path, MethodWorker] = {}
        self._directories: dict[object, tempfile.TemporaryDirectory[str]] = {}

    def prepare_source(self, store: Store, entry: MethodEntry) -> MethodSource:
        """Return the source of `entry`. With `inputs`, its files are assembled in a temporary directory."""
        file_name = split_target(str(entry.python))[0]
        path = store.get_user_file_path(file_name).absolute()
        if entry.inputs:
            names = locate_inputs(str(entry.python), [*entry.inputs, file_name])
            paths = {destination: store.get_user_file_path(name).absolute() for destination, name in names.items()}
            key = (*paths.items(), *(store.manifest.files[name] for name in names.values()))
            if key not in self._directories:
                self._directories[key] = _assemble_directory(paths)
            path = Path(self._directories[key].name, path.name)
        study = store.manifest.resolved_study
        estimand_keys = [study.get_estimand(name).key for name in study.estimands]
        return MethodSource(path, str(entry.python), entry.params, estimand_keys, bool(entry.inputs))

    def get_worker(self, source: MethodSource) -> MethodWorker:
        return self._workers.setdefault(source.path, MethodWorker(self._show_warnings))

    def close(self) -> None:
        """Stop the workers and delete the temporary directories. Garbage collection does the same."""
        for worker in self._workers.values():
            worker.stop()
        while self._directories:
            self._directories.popitem()[1].cleanup()


@functools.lru_cache(1)
def get_method_loader(store_root: Path) -> MethodLoader:
    """Return the loader that all tasks of a job share, so that a user's imports run once."""
    return MethodLoader()


def _assemble_directory(source_paths: dict[str, Path]) -> tempfile.TemporaryDirectory[str]:
    """Return a directory with a copy of each of `source_paths`, whose keys are the relative paths of the copies."""
    directory = tempfile.TemporaryDirectory(prefix="itedist-")
    for name, source_path in source_paths.items():
        path = Path(directory.name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source_path, path)
        path.chmod(0o700)  # an input may be an executable script
    return directory


def load_estimands(store: Store) -> list[Estimand]:
    """Return the study's estimands, with the function of each user-defined one loaded."""
    study = store.manifest.resolved_study
    estimands = list(map(study.get_estimand, study.estimands))
    for estimand in estimands:
        if isinstance(estimand, UserEstimand):
            with prefix_errors(f"estimands.{estimand.name}"):
                function = _load_user_function(store, estimand.python, estimand.params)
                function.check_signature("population")
            estimand.truth_function = functools.partial(compute_user_truth, function)
    return estimands


def build_nuisance_model(store: Store, cell: StoredCell, name: str) -> Any:
    """Instantiate the scikit-learn model that `cell` configures for the nuisance `name`."""
    model = cell.settings["models"][name]
    with prefix_errors(f"learners.{cell.learner}.{name}"):
        if "python" in model:
            return build_user_model(_load_user_function(store, model["python"], model["params"]))
        return build_named_model(**model)


def _load_user_function(store: Store, target: str, params: dict[str, Any]) -> UserFunction:
    return UserFunction(store.get_user_file_path(split_target(target)[0]), target, params)
