"""The storage keys of a cell. Each is a hash of exactly the inputs that determine the content of its files."""

import functools
import importlib.metadata
from collections.abc import Callable
from typing import Any, NamedTuple

from itedist.estimation import STACK_VERSION
from itedist.estimation.estimands import Estimand, TestRowEstimand, UserEstimand
from itedist.estimation.methods.registry import COMPARATORS, METHODS, STUDY_METHODS, Method
from itedist.forests.registry import FORESTS
from itedist.simulation import SAMPLE_VERSION, TRUTH_VERSION
from itedist.simulation.dgp import OBSERVED_FORMULAS
from itedist.storage.manifest import TRUTH_SEPARATOR, StoredCell, StoredMethod, compute_digest
from itedist.study.cells import DEFAULT_TEST_SIZE, Cell
from itedist.study.paper import find_truth_point
from itedist.study.resolved import MethodEntry, ResolvedStudy
from itedist.study.user_files import locate_inputs, split_target

# Takes a cell, its feature count and a built-in method (None for a user's). Returns the method's seconds per fit.
type SecondsEstimator = Callable[[Cell, int, Method | None], float]


class FitFingerprint(NamedTuple):
    """The inputs of the fit that a cell's methods share, apart from the data. It is hashed as a list."""

    settings: dict[str, Any]
    forest: list[object]
    scikit_learn_version: str | None


class KeyBuilder:
    """Computes the keys of the cells of a resolved `study`. `file_digests` has the SHA-256 of each user file."""

    def __init__(self, study: dict[str, Any], file_digests: dict[str, str], estimate_seconds: SecondsEstimator) -> None:
        self._study, self._file_digests, self._estimate_seconds = study, file_digests, estimate_seconds
        resolved = ResolvedStudy(study)
        self._methods, self._test_size = resolved.methods, resolved.test_size
        self._estimands = list(map(resolved.get_estimand, resolved.estimands))

    def build_cell(self, cell: Cell, width: int, shipped: bool) -> StoredCell:
        """Return `cell` with its keys. `width` and `shipped` are stored as given; see `StoredCell`."""
        process = cell.process
        data_key = compute_data_key(self._study["seed"], cell, process.compute_fingerprint(process.sample_keys))
        fit_fingerprint = compute_fit_fingerprint(cell, self._file_digests)
        methods = {
            entry.name: StoredMethod(
                key=compute_digest([data_key, fit_fingerprint, self._compute_method_fingerprint(entry)]),
                format_1_keys=[],
                resampled=[estimand.name for estimand in self._estimands if _may_need_bootstrap(entry, estimand)],
                seconds=self._estimate_method_seconds(entry, cell, width),
            )
            for entry in self._methods
        }
        effect_fingerprint = [TRUTH_VERSION, process.compute_fingerprint(["effect", "baseline"])]
        estimands_with_truth = sorted({estimand.key for estimand in self._estimands if estimand.has_truth})
        truth_fingerprint: list[Any] = [effect_fingerprint, estimands_with_truth]
        if any(estimand.needs_population for estimand in self._estimands):
            truth_fingerprint.append(self._compute_population_fingerprint(cell))
        curves_key = None
        if process.grid == find_truth_point(self._study["scenarios"][cell.scenario]):
            curves_key = compute_digest([TRUTH_VERSION, process.compute_fingerprint([*OBSERVED_FORMULAS, "cate"])])
        return StoredCell(
            **vars(cell),
            data_key=data_key,
            truth_key=compute_digest(truth_fingerprint),
            curves_key=curves_key,
            estimand_keys={
                estimand.name: self._compute_estimand_key(estimand, cell, effect_fingerprint)
                for estimand in self._estimands
            },
            methods=methods,
            width=width,
            shipped=shipped,
        )

    def _compute_method_fingerprint(self, entry: MethodEntry) -> list[Any]:
        """Return the name and version of a built-in method, or the code and parameters of a user's."""
        if entry.shares_fit:
            return [entry.name, METHODS[entry.name].version]
        if not entry.python:
            return [entry.name, COMPARATORS[entry.name].version, *map(_get_package_version, ("econml", "scikit-learn"))]
        inputs = {path: self._file_digests[name] for path, name in locate_inputs(entry.python, entry.inputs).items()}
        test_size = None if self._test_size == DEFAULT_TEST_SIZE else self._test_size  # any method can read test rows
        options = {"inputs": inputs, "timeout_seconds": entry.timeout_seconds, "test_size": test_size}
        # An option added after format 2 is omitted at its default, so that stored keys stay valid.
        set_options = [(name, value) for name, value in options.items() if value]
        return [_get_target_fingerprint(entry.python, self._file_digests), entry.params, *set_options]

    def _compute_population_fingerprint(self, cell: Cell) -> list[Any]:
        """Return the inputs of the true values that depend on more than the effect."""
        process = cell.process
        keys = [*process.sample_keys, *(["cate"] if "cate" in process.formulas else [])]
        functions = {
            estimand.key: [_get_target_fingerprint(estimand.python, self._file_digests), estimand.params]
            for estimand in self._estimands
            if isinstance(estimand, UserEstimand)
        }
        return [process.features, process.compute_fingerprint(keys), functions]

    def _compute_estimand_key(self, estimand: Estimand, cell: Cell, effect_fingerprint: list[Any]) -> str:
        """Return the key of `estimand`, with a hash of what its estimates depend on beyond the data and the method."""
        if isinstance(estimand, TestRowEstimand):
            cate_fingerprint = cell.process.compute_fingerprint(["cate"]) if estimand.required_truth else None
            fingerprint = [cate_fingerprint, self._test_size, estimand.version]
        elif estimand.required_truth:
            fingerprint = effect_fingerprint
        else:
            return estimand.key
        return f"{estimand.key}{TRUTH_SEPARATOR}{compute_digest(fingerprint)}"

    def _estimate_method_seconds(self, entry: MethodEntry, cell: Cell, width: int) -> float:
        if entry.python or entry.shares_fit:
            return self._estimate_seconds(cell, width, None if entry.python else METHODS[entry.name])
        return COMPARATORS[entry.name].estimate_seconds(cell.process.n, width)


def compute_data_key(seed: int, cell: Cell, sample_fingerprint: dict[str, Any]) -> str:
    """Return the key of the simulated data of `cell`, given the fingerprint of its sampled formulas."""
    return compute_digest([SAMPLE_VERSION, seed, cell.process.n, cell.process.features, sample_fingerprint])


def compute_fit_fingerprint(cell: Cell, file_digests: dict[str, str]) -> FitFingerprint:
    """Return the learner settings of `cell`, with the versions of the code that they use."""
    models = {
        name: model | {"python": _get_target_fingerprint(model["python"], file_digests)} if "python" in model else model
        for name, model in cell.settings["models"].items()
    }
    stack = {"stack_version": STACK_VERSION} if cell.settings.get("nuisances") == "blended" else {}
    return FitFingerprint(
        cell.settings | {"models": models} | stack,
        _get_forest_fingerprint(cell.settings["forest"]),
        _get_package_version("scikit-learn") if models else None,
    )


def _get_target_fingerprint(target: str, file_digests: dict[str, str]) -> list[str]:
    """Return the file digest and function name of `file.py:function`, so that renaming the file refits nothing."""
    file_name, function_name = split_target(target)
    return [file_digests[file_name], function_name]


_get_package_version = functools.cache(importlib.metadata.version)


@functools.cache
def _get_forest_fingerprint(name: str) -> list[object]:
    return FORESTS[name].compute_fingerprint()


def _may_need_bootstrap(entry: MethodEntry, estimand: Estimand) -> bool:
    return estimand.has_truth if entry.python else STUDY_METHODS[entry.name].needs_bootstrap(estimand)
