"""The quantities that a method can estimate, and their true values in a simulation."""

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

import numpy as np

from itedist.estimation.intervals import Estimate
from itedist.estimation.predictions import PredictionName
from itedist.exceptions import InputError, format_suggestion

if TYPE_CHECKING:
    from itedist.estimation.distributions import EffectDistribution

DEFAULT_ESTIMANDS = ("ate", "sd", "pep")
QUANTILE_LEVELS = (np.arange(200) + 0.5) / 200


class Population(NamedTuple):
    """Simulated rows with both potential outcomes. The field names are public: a user's estimand reads them."""

    features: np.ndarray  # (rows, columns)
    y0: np.ndarray
    y1: np.ndarray
    treatment: np.ndarray
    propensity: np.ndarray
    effect: np.ndarray
    cate: np.ndarray  # NaN if the scenario has none

    def to_read_only(self) -> Population:
        """Return views that a user's function cannot modify, so that several estimands can share the rows."""
        return Population._make(np.broadcast_to(array, array.shape) for array in self)


class GroundTruth(NamedTuple):
    """True values that only a simulation provides."""

    quantiles: np.ndarray | None = None  # of the individual effect, at QUANTILE_LEVELS


class Estimand:
    """Base class of estimands. A subclass implements `estimate` and, if it has a true value, `compute_truth`."""

    label: str
    description: str
    has_truth: ClassVar[bool] = True
    limits: ClassVar[tuple[float, float]] = (-math.inf, math.inf)  # at which estimates are clipped
    moment: ClassVar[int] = 0  # the order of the effect's moment that must exist
    is_shared: ClassVar[bool] = False  # it comes from the shared fit, so all built-in methods agree on it
    required_truth: ClassVar[Literal["cate", "distribution"] | None] = None  # its estimates depend on it
    needs_distribution: ClassVar[bool] = False  # it is withheld with the distribution of the individual effect
    needs_population: ClassVar[bool] = False  # `compute_population_truth` gives its true value
    has_null_test: ClassVar[bool] = False  # an interval that excludes 0 rejects the hypothesis of no effect
    goal: ClassVar[Literal["low", "level"] | None] = None  # the best mean of an estimand that has no true value
    example_argument: ClassVar[str | None] = None  # None if it takes no argument

    def __init__(self, name: str, key: str, argument: float) -> None:
        self.name = name  # as the user wrote it
        self.key = key  # the canonical spelling, under which fits are stored
        self.argument = argument

    def estimate(self, distribution: EffectDistribution, truth: GroundTruth) -> Estimate:
        """Return the estimate. The value or the limits are NaN if the method does not provide them."""
        return Estimate(math.nan)

    def compute_truth(self, draws: np.ndarray) -> float:
        """Return the true value, from many draws of the individual effect."""
        return math.nan

    def compute_population_truth(self, population: Population) -> float:
        """Return the true value, from many rows."""
        return math.nan


class Mean(Estimand):
    label = "ATE"
    description = "the mean of the individual effect"
    moment = 1
    is_shared = True
    has_null_test = True

    def estimate(self, distribution: EffectDistribution, truth: GroundTruth) -> Estimate:
        return distribution.mean

    def compute_truth(self, draws: np.ndarray) -> float:
        return float(draws[0] + (draws - draws[0]).mean())  # exact for a constant effect


class TreatedMean(Estimand):
    """The effect's distribution does not determine it, so a method must name its estimate."""

    label = "ATT"
    description = "the mean of the individual effect among the treated"
    moment = 1
    is_shared = True
    needs_population = True
    has_null_test = True

    def compute_population_truth(self, population: Population) -> float:
        effect = population.effect
        return float(effect[0] + np.average(effect - effect[0], weights=population.propensity))


class UserEstimand(Estimand):
    """An estimand whose true value a user's function computes. A method must name its estimate."""

    needs_population = True
    truth_function: Callable[[Population], float]  # set when the user's file is loaded

    def __init__(self, name: str, python: str, params: dict[str, object], label: str | None = None) -> None:
        super().__init__(name, name, math.nan)
        self.python, self.params, self.label = python, params, label or name
        self.description = f"the study’s own estimand in {python}"

    def compute_population_truth(self, population: Population) -> float:
        return self.truth_function(population)


class StandardDeviation(Estimand):
    label = "SD"
    description = "the standard deviation of the individual effect"
    limits = (0, math.inf)
    moment = 2
    needs_distribution = True

    def estimate(self, distribution: EffectDistribution, truth: GroundTruth) -> Estimate:
        return distribution.sd

    def compute_truth(self, draws: np.ndarray) -> float:
        return float((draws - draws[0]).std())  # exactly 0 for a constant effect


class PositiveProbability(Estimand):
    label = "PEP"
    description = "the probability of a positive individual effect"
    limits = (0, 1)
    needs_distribution = True

    def estimate(self, distribution: EffectDistribution, truth: GroundTruth) -> Estimate:
        return distribution.estimate_probability_above(0.0)

    def compute_truth(self, draws: np.ndarray) -> float:
        return float(np.mean(draws > 0))


class ProbabilityBelow(Estimand):
    limits = (0, 1)
    needs_distribution = True
    example_argument = "-1"

    def __init__(self, name: str, key: str, argument: float) -> None:
        super().__init__(name, key, argument)
        threshold = f"{argument:.12g}".replace("-", "−")
        self.label = f"P(ITE < {threshold})"
        self.description = f"the probability of an individual effect below {threshold}"

    def estimate(self, distribution: EffectDistribution, truth: GroundTruth) -> Estimate:
        return distribution.estimate_probability_below(self.argument)

    def compute_truth(self, draws: np.ndarray) -> float:
        return float(np.mean(draws < self.argument))


class Quantile(Estimand):
    needs_distribution = True
    example_argument = "0.1"

    def __init__(self, name: str, key: str, argument: float) -> None:
        if not 0 < argument < 1:
            raise InputError(f"{name!r:.60}: a quantile's level must be strictly between 0 and 1")
        super().__init__(name, key, argument)
        self.label = f"Q({argument:.12g})"
        self.description = f"the {argument:.12g} quantile of the individual effect"

    def estimate(self, distribution: EffectDistribution, truth: GroundTruth) -> Estimate:
        return distribution.quantile(self.argument)

    def compute_truth(self, draws: np.ndarray) -> float:
        return float(np.quantile(draws, self.argument, method="inverted_cdf"))


class TestRowEstimand(Estimand):
    """Base class of the scores of a method's predictions for the test rows."""

    has_truth = False
    prediction: ClassVar[PredictionName]
    version: ClassVar[int] = 1  # part of the stored keys: increment it whenever built-in predictions change

    def score_prediction(self, prediction: np.ndarray, test_rows: Population) -> float:
        raise NotImplementedError


class CateRmse(TestRowEstimand):
    label = "CATE RMSE"
    description = "the root mean squared error of the CATEs of new rows"
    is_shared = True
    required_truth = "cate"
    goal = "low"
    prediction = "test_cate"

    def score_prediction(self, prediction: np.ndarray, test_rows: Population) -> float:
        return float(np.sqrt(np.mean((prediction - test_rows.cate) ** 2)))


class _IntervalScore(TestRowEstimand):
    """Base class of the scores of intervals. By default the score is their mean width."""

    version = 1

    def score_prediction(self, prediction: np.ndarray, test_rows: Population) -> float:
        return float(np.mean(prediction[1] - prediction[0]))


class CateWidth(_IntervalScore):
    label = "CATE width"
    description = "the mean width of the confidence intervals of the CATEs of new rows"
    goal = "low"
    prediction = "test_cate_interval"


class IteWidth(_IntervalScore):
    label = "ITE width"
    description = "the mean width of the prediction intervals of the individual effects of new rows"
    needs_distribution = True
    goal = "low"
    prediction = "test_ite_interval"


class CateCoverage(_IntervalScore):
    label = "CATE coverage"
    description = "the proportion of new rows whose confidence interval covers their CATE"
    required_truth = "cate"
    goal = "level"
    prediction = "test_cate_interval"

    def score_prediction(self, prediction: np.ndarray, test_rows: Population) -> float:
        return float(np.mean((prediction[0] <= test_rows.cate) & (test_rows.cate <= prediction[1])))


class IteCoverage(_IntervalScore):
    label = "ITE coverage"
    description = "the proportion of new rows whose prediction interval covers their individual effect"
    needs_distribution = True
    goal = "level"
    prediction = "test_ite_interval"

    def score_prediction(self, prediction: np.ndarray, test_rows: Population) -> float:
        return float(np.mean((prediction[0] <= test_rows.effect) & (test_rows.effect <= prediction[1])))


class WassersteinDistance(Estimand):
    label = "Distance"
    description = "the Wasserstein distance from the estimated to the true distribution of the individual effect"
    has_truth = False
    required_truth = "distribution"
    needs_distribution = True
    goal = "low"

    def estimate(self, distribution: EffectDistribution, truth: GroundTruth) -> Estimate:
        if truth.quantiles is None:
            return Estimate(math.nan)
        return Estimate(float(np.abs(distribution.quantiles(QUANTILE_LEVELS) - truth.quantiles).mean()))


class VariationDetected(Estimand):
    label = "Variation found"
    description = "1 if variation beyond the CATE was found, else 0"
    has_truth = False

    def estimate(self, distribution: EffectDistribution, truth: GroundTruth) -> Estimate:
        return Estimate(distribution.detect_variation())


# The names are part of the stored keys.
ESTIMANDS: dict[str, type[Estimand]] = {
    "ate": Mean,
    "att": TreatedMean,
    "below": ProbabilityBelow,
    "cate_coverage": CateCoverage,
    "cate_rmse": CateRmse,
    "cate_width": CateWidth,
    "distance": WassersteinDistance,
    "ite_coverage": IteCoverage,
    "ite_width": IteWidth,
    "pep": PositiveProbability,
    "quantile": Quantile,
    "sd": StandardDeviation,
    "variation_found": VariationDetected,
}


def parse_estimand(text: str) -> Estimand:
    """Return the estimand that `text` names, such as "sd" or "quantile(0.1)"."""
    match = re.fullmatch(r"\s*(\w+)\s*(?:\((.*)\))?\s*", text)
    name, argument_text = (match[1].lower(), match[2]) if match else (text, None)
    if name not in ESTIMANDS:
        raise InputError(f"unknown estimand {text!r:.60}{format_suggestion(name, ESTIMANDS)}")
    estimand_class = ESTIMANDS[name]
    if estimand_class.example_argument is None:
        if argument_text is not None:
            raise InputError(f"{text!r:.60}: {name} takes no argument")
        return estimand_class(text, name, math.nan)
    try:
        argument = float((argument_text or "").replace("−", "-")) + 0.0  # normalizes −0 to 0
    except ValueError:
        argument = math.nan
    if not math.isfinite(argument):
        raise InputError(f"{text!r:.60}: {name} takes one number, as in {name}({estimand_class.example_argument})")
    return estimand_class(text, f"{name}({argument!r})", argument)
