"""The pickled state of a fitted model, as builtins and NumPy arrays.

The state names no internal class, so that classes can be renamed and moved. It contains the training data, the settings
and the fitted values. Forests and stacked models are fitted again from their seeds on the first prediction.
"""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from itedist.estimation.bootstrap import Resample
from itedist.estimation.data import Observations, Settings
from itedist.estimation.deconvolution.gaussians import Mixtures
from itedist.estimation.distributions import FittedDistribution, GaussianMixture
from itedist.estimation.fit import FittedValues, ForestFit
from itedist.estimation.intervals import Estimate
from itedist.estimation.methods.debiased import DebiasedDistribution
from itedist.estimation.methods.extended import ExtendedDistribution
from itedist.estimation.methods.mixture.posterior import Posterior
from itedist.estimation.methods.mixture.stratum import Stratum
from itedist.estimation.nuisances import Nuisances
from itedist.estimation.overlap import Overlap, TrimmingRound
from itedist.estimator.encoding import ENCODINGS, FeatureEncoder
from itedist.estimator.results import FitResults
from itedist.exceptions import InputError

type State = dict[str, Any]

PICKLE_FORMAT_VERSION = 3
_DISTRIBUTIONS: dict[str, Any] = {
    "gaussian_mixture": GaussianMixture,
    "extended": ExtendedDistribution,
    "debiased": DebiasedDistribution,
}
_MIXTURES_FIELDS = ("cates", "deviations")  # of a stratum
_TYPE_NAMES = {cls: name for name, cls in (_DISTRIBUTIONS | ENCODINGS).items()}


def serialize_attributes(attributes: State) -> State:
    """Return the state of a model with these instance attributes."""
    state = attributes | {"format_version": PICKLE_FORMAT_VERSION}
    if "results_" not in attributes:
        return state
    encoder, index = attributes["_encoder"], attributes["_index"]
    return state | {
        "_encoder": [{"type": _TYPE_NAMES[type(encoding)]} | vars(encoding) for encoding in encoder.encodings],
        "_index": None if index is None else index.to_numpy(),
        "_overlap": _serialize_overlap(attributes["_overlap"]),
        "results_": _serialize_results(attributes["results_"]),
    }


def deserialize_attributes(state: State) -> State:
    """Return the instance attributes of a model with this state. Nothing is fitted."""
    attributes = dict(state)
    if (version := attributes.pop("format_version")) > PICKLE_FORMAT_VERSION:
        raise InputError(f"the pickled model has format version {version}, from a newer itedist; upgrade to load it")
    if "results_" not in state:
        return attributes
    results = _deserialize_results(state["results_"])
    return attributes | {
        "_encoder": FeatureEncoder([ENCODINGS[entry["type"]](**_drop_type(entry)) for entry in state["_encoder"]]),
        "_index": None if state["_index"] is None else pd.Index(state["_index"]),
        "_overlap": _deserialize_overlap(state["_overlap"], results.fit.nuisances),
        "results_": results,
    }


def _drop_type(state: State) -> State:
    return {name: value for name, value in state.items() if name != "type"}


def _serialize_overlap(overlap: Overlap) -> State:
    rounds = [{"data": nuisances.data._asdict(), "cutoff": cutoff} for nuisances, cutoff in overlap.rounds]
    support_data = overlap.support_model and overlap.support_model.data._asdict()
    return {
        "mask": overlap.mask,
        "initial_propensity": overlap.initial_propensity,
        "rounds": rounds,
        "support_data": support_data,
    }


def _deserialize_overlap(state: State, nuisances: Nuisances) -> Overlap:
    rounds = [
        TrimmingRound(Nuisances(Observations(**entry["data"]), nuisances.settings, nuisances.seed), entry["cutoff"])
        for entry in state["rounds"]
    ]
    support_model = state["support_data"] and Nuisances(
        Observations(**state["support_data"]),
        dataclasses.replace(nuisances.settings, nuisances="forest"),
        nuisances.seed,
    )
    return Overlap(state["mask"], state["initial_propensity"], rounds, support_model)


def _serialize_results(results: FitResults) -> State:
    fit = results.fit
    return {
        "data": fit.data._asdict(),
        "settings": dataclasses.asdict(fit.settings),
        "seed": fit.nuisances.seed,
        "fitted_values": fit.fitted_values._asdict(),
        "method": results.method,
        "is_checked": results.is_checked,
        "non_identification_reason": results.non_identification_reason,
        "distribution": _serialize_distribution(results.distribution),
        # `summary` needs the moments, so they are computed here if the method did not need them.
        "moments": None if results.is_binary else _serialize_distribution(results.moments),
        "resamples": [resample._asdict() for resample in results.resamples],
    }


def _deserialize_results(state: State) -> FitResults:
    data, settings = Observations(**state["data"]), Settings(**state["settings"])
    fit = ForestFit(data, settings, state["seed"], fitted_values=FittedValues(**state["fitted_values"]))
    moments = state["moments"] and _deserialize_distribution(state["moments"], fit)
    distribution = _deserialize_distribution(state["distribution"], fit, moments)
    results = FitResults(fit, state["method"], distribution, moments, state["is_checked"])
    results.non_identification_reason = state["non_identification_reason"]
    results.resamples = [Resample(**resample) for resample in state["resamples"]]
    return results


def _serialize_distribution(distribution: FittedDistribution) -> State:
    sd = tuple(distribution.sd)
    if isinstance(distribution, Posterior):
        return {"type": "posterior", "sd": sd, "strata": list(map(_serialize_stratum, distribution.strata))}
    arrays = {name: value for name, value in vars(distribution).items() if isinstance(value, np.ndarray)}
    return arrays | {"type": _TYPE_NAMES[type(distribution)], "sd": sd}


def _deserialize_distribution(state: State, fit: ForestFit, moments: Any = None) -> Any:
    sd = Estimate(*state["sd"])
    if state["type"] == "posterior":
        return Posterior(moments, sd, list(map(_deserialize_stratum, state["strata"])))
    return _DISTRIBUTIONS[state["type"]](**_drop_type(state) | {"fit": fit, "sd": sd})


def _serialize_stratum(stratum: Stratum) -> State:
    state = stratum._asdict() | {name: getattr(stratum, name)._asdict() for name in _MIXTURES_FIELDS}
    return state | {"alternative": stratum.alternative and _serialize_stratum(stratum.alternative)}


def _deserialize_stratum(state: State) -> Stratum:
    fields: State = state | {name: Mixtures(**state[name]) for name in _MIXTURES_FIELDS}
    if state.get("alternative"):
        fields["alternative"] = _deserialize_stratum(state["alternative"])
    return Stratum(**fields)
