"""Application of a cell's methods to one data set in memory, and conversion of their outputs to estimates."""

import copy
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from itedist.estimation.bootstrap import Resampler
from itedist.estimation.data import Observations, Settings
from itedist.estimation.diagnostics import Calibration, compute_calibration
from itedist.estimation.distributions import EffectDistribution, EmpiricalDistribution
from itedist.estimation.effects import estimate_att
from itedist.estimation.estimands import Estimand, GroundTruth, Population, TestRowEstimand
from itedist.estimation.fit import Dataset, ForestFit
from itedist.estimation.intervals import Estimate
from itedist.estimation.methods.registry import COMPARATORS, METHODS
from itedist.estimation.predictions import PredictionName
from itedist.exceptions import FitError, InputError, prefix_errors
from itedist.forests.registry import FORESTS
from itedist.pipeline.user_loading import MethodLoader, build_nuisance_model, get_method_loader
from itedist.pipeline.worker import MethodSource
from itedist.simulation.population import draw_test_rows
from itedist.simulation.sampling import make_replicate_seed
from itedist.simulation.user_functions import describe_error
from itedist.storage.manifest import StoredCell
from itedist.storage.parquet import StoredEstimate
from itedist.storage.store import Store
from itedist.study.user_code import LazyValueName, MethodError, MethodInputs, MethodResult

type EstimatesByKey = dict[str, StoredEstimate]


class MethodOutput(NamedTuple):
    """The results of one method on one data set."""

    distribution: EffectDistribution
    estimates: Mapping[str, Estimate]  # by estimand key; they take precedence over `distribution`
    predict: Callable[[PredictionName], np.ndarray | None]  # for the test rows; None if the method has none

    @property
    def withholding_reason(self) -> str | None:
        return getattr(self.distribution, "withholding_reason", None)


@dataclasses.dataclass
class Replicate:
    """One replicate's data, and its test rows, which are drawn on first use."""

    observations: Observations
    settings: Settings
    seed: list[int]
    draw_test_rows: Callable[[], Population]

    @functools.cached_property
    def test_rows(self) -> Population:
        return self.draw_test_rows()

    def make_dataset(self) -> Dataset:
        return Dataset(self.observations, self.settings, self.seed)

    def make_resampler(self, index: int) -> Resampler:
        return Resampler(self.observations, self.settings, self.seed, index)


class SharedResults:
    """The results that several methods use on one data set. Each method is charged the CPU time of those it uses."""

    def __init__(self, dataset: Dataset, replicate: Replicate) -> None:
        self.dataset, self.replicate = dataset, replicate
        self._values: dict[str, tuple[Any, float]] = {}  # with the CPU seconds of each
        self.reused_seconds: dict[str, float] = {}  # of the values that the current method found computed

    def get_fit(self) -> ForestFit:
        return self._get_or_compute("fit", lambda: self.dataset.fit)

    @functools.cached_property
    def calibration(self) -> Calibration:
        """The calibration test of the fit, for which no method is charged."""
        return compute_calibration(self.get_fit())

    def get_test_cate(self) -> np.ndarray:
        fit, features = self.get_fit(), self.replicate.test_rows.features
        return self._get_or_compute("test_cate", lambda: fit.predict_cate(features))

    def get_lazy_value(self, name: LazyValueName) -> Any:
        """Return a copy of a value that a user's method reads."""
        if name == "fit":
            fit = self.get_fit()
            arrays = {name: value.copy() for name, value in vars(fit).items() if isinstance(value, np.ndarray)}
            return arrays | {"ate": fit.ate}
        return copy.copy(self.get_test_cate() if name == "test_cate" else self.replicate.test_rows.features)

    def _get_or_compute(self, name: str, compute: Callable[[], Any]) -> Any:
        if name not in self._values:
            start_time = time.process_time()
            self._values[name] = compute(), time.process_time() - start_time
            self.reused_seconds[name] = 0.0
        self.reused_seconds.setdefault(name, self._values[name][1])
        return self._values[name][0]


class MethodRunner:
    """Applies the methods of `cell`. A user's method runs in a worker of `loader`, unless `in_process` is True."""

    def __init__(
        self, store: Store, cell: StoredCell, loader: MethodLoader | None = None, in_process: bool = False
    ) -> None:
        self._store, self._cell, self._in_process = store, cell, in_process
        self._loader = loader or get_method_loader(store.root.absolute())
        self._study = study = store.manifest.resolved_study
        self.entries = {entry.name: entry for entry in study.methods}
        self.estimands: dict[str, Estimand] = {
            key: study.get_estimand(name) for name, key in cell.estimand_keys.items()
        }
        self.requires_test_rows = any(isinstance(estimand, TestRowEstimand) for estimand in self.estimands.values())
        self.requires_true_quantiles = any(
            estimand.required_truth == "distribution" for estimand in self.estimands.values()
        )
        if self.requires_test_rows and study.test_size is None:
            raise InputError("the stored study scored cate_rmse on the training rows; run its study file again")
        self.worker_seconds = 0.0  # the total CPU time of the calls in workers
        self.packages: dict[str, dict[str, str]] = {}  # by method: the versions that its worker has imported
        self._functions: dict[str, Callable[[SharedResults], MethodOutput]] = {}

    @functools.cached_property
    def settings(self) -> Settings:
        """The learner settings, with the nuisance models instantiated."""
        settings = {name: value for name, value in self._cell.settings.items() if name != "known_propensity"}
        settings["models"] = {name: build_nuisance_model(self._store, self._cell, name) for name in settings["models"]}
        return Settings(**settings)

    def load_method(self, method: str) -> Callable[[SharedResults], MethodOutput]:
        """Return the function of `method`, with its code and its forest already imported."""
        if method not in self._functions:
            entry = self.entries[method]
            if entry.python:
                source = self._loader.prepare_source(self._store, entry)
                if not self._in_process:
                    with prefix_errors(f"methods.{method}"):
                        self._loader.get_worker(source).load_method(source, entry.timeout_seconds)
                self._functions[method] = functools.partial(self._run_user_method, method, source)
            elif entry.shares_fit:
                FORESTS[self.settings.forest].load()
                self._functions[method] = functools.partial(self._run_forest_method, METHODS[method].estimate)
            else:
                self._functions[method] = functools.partial(self._run_comparator, COMPARATORS[method].fit_model)
        return self._functions[method]

    def prepare_replicate(self, observations: Observations, index: int) -> Replicate:
        """Return the replicate `index`, without the true propensity unless the learner uses it."""
        if not self._cell.settings["known_propensity"]:
            observations = observations._replace(propensity=None)
        process = self._store.get_process(self._cell)
        seed = make_replicate_seed(self._store.manifest.study["seed"], process.n, index)
        draw_rows = functools.partial(draw_test_rows, process, self._study.test_size or 0, seed)
        return Replicate(observations, self.settings, seed, draw_rows)

    def compute_estimates(
        self, output: MethodOutput, replicate: Replicate, truth: GroundTruth, keys: Sequence[str]
    ) -> EstimatesByKey:
        """Return an estimate for each key. It is NaN if the method withholds it or does not provide it."""
        predict, estimates = functools.cache(output.predict), {}
        for key in keys:
            estimand = self.estimands[key]
            if estimand.needs_distribution and output.withholding_reason:
                estimate = Estimate(math.nan)
            elif isinstance(estimand, TestRowEstimand):
                prediction = predict(estimand.prediction)
                if prediction is None or np.isnan(prediction).any():
                    estimate = Estimate(math.nan)
                else:
                    estimate = Estimate(estimand.score_prediction(prediction, replicate.test_rows))
            else:
                estimate = output.estimates.get(estimand.key) or estimand.estimate(output.distribution, truth)
            estimates[key] = StoredEstimate(*estimate)
        return estimates

    def estimate_resample(
        self, replicate: Replicate, resampler: Resampler, method: str, keys: list[str]
    ) -> EstimatesByKey:
        """Return the point estimates of `method` on one bootstrap resample."""
        function = self.load_method(method)
        output, redraw_count = resampler.apply(lambda dataset: function(SharedResults(dataset, replicate)))
        estimates = self.compute_estimates(output, replicate, GroundTruth(), keys)
        return {key: StoredEstimate(estimate.value, redraws=redraw_count) for key, estimate in estimates.items()}

    def _run_forest_method(
        self, estimate: Callable[[ForestFit], EffectDistribution], shared: SharedResults
    ) -> MethodOutput:
        fit, estimates = shared.get_fit(), {}
        if "att" in self.estimands:
            att, standard_error = estimate_att(fit)
            margin = fit.design.critical_value * standard_error
            estimates["att"] = Estimate(att, att - margin, att + margin)
        distribution = estimate(fit)
        predict = functools.partial(self._predict_test_rows, distribution, shared.get_test_cate, shared.replicate)
        return MethodOutput(distribution, estimates, predict)

    def _run_comparator(self, fit_model: Callable[[Dataset], Any], shared: SharedResults) -> MethodOutput:
        from itedist.estimation.methods.comparators import ComparatorFit  # EconML takes seconds to import

        dataset, replicate = shared.dataset, shared.replicate
        model, features = ComparatorFit(fit_model, dataset), dataset.features
        estimates = {
            key: model.estimate_mean_effect(features[rows], self._cell.level)
            for key, rows in (("ate", slice(None)), ("att", dataset.treatment == 1))
            if key in self.estimands
        }
        predict = functools.partial(
            self._predict_test_rows, model, lambda: model.predict_cate(replicate.test_rows.features), replicate
        )
        return MethodOutput(EmpiricalDistribution(model.predict_cate(features)), estimates, predict)

    def _predict_test_rows(
        self, model: object, predict_cate: Callable[[], np.ndarray], replicate: Replicate, name: PredictionName
    ) -> np.ndarray | None:
        """Return the prediction `name` of a built-in `model`, which may implement `IntervalPredictor`."""
        if name == "test_cate":
            return predict_cate()
        predict_interval = getattr(model, name.replace("test_", "predict_"), None)
        return predict_interval and np.asarray(predict_interval(replicate.test_rows.features, self._cell.level))

    def _run_user_method(self, method: str, source: MethodSource, shared: SharedResults) -> MethodOutput:
        data, test_size = shared.dataset, self._study.test_size or 0
        inputs = MethodInputs(
            data.outcome, data.treatment, data.features, data.groups, data.seed, self._cell.level, test_size
        )
        if self._in_process:
            with source.load_method() as function:
                result = function(inputs, shared.get_lazy_value)
        else:
            worker, timeout_seconds = self._loader.get_worker(source), self.entries[method].timeout_seconds
            reply = worker.call_method(source, inputs, shared.get_lazy_value, timeout_seconds)
            self.worker_seconds += reply.cpu_seconds
            if reply.packages:
                self.packages[method] = reply.packages
            if isinstance(reply.result, Exception):
                raise reply.result
            assert isinstance(reply.result, MethodResult)
            result = reply.result
        return MethodOutput(EmpiricalDistribution(result.arrays.get("effects")), result.estimates, result.arrays.get)


def capture_failure(
    estimate: Callable[[str, list[str]], EstimatesByKey], method: str, keys: list[str]
) -> EstimatesByKey:
    """Call `estimate`, and convert an exception into a failure for each key."""
    try:
        return estimate(method, keys)
    except (FitError, MethodError) as error:
        reason = str(error)
    except InputError, ImportError, MemoryError:  # not caused by this data set, so not stored as its result
        raise
    except Exception as error:
        reason = describe_error(error)
    return dict.fromkeys(keys, StoredEstimate(failure=reason))
