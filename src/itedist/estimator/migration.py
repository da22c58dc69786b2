"""Conversion of models pickled in formats 1 and 2 to the state of format 3.

Those pickles name the internal classes of their release. `register_legacy_classes` makes each name resolve to an empty
placeholder, which receives the pickled fields. A name that still exists resolves to the current class, whose instance
receives the old attributes in the same way, so this module reads every legacy object through `vars`.
"""

import sys
import types
from typing import Any

import numpy as np
import pandas as pd

from itedist.estimation.bounds import Bounds
from itedist.estimation.coherence import explain_boundary
from itedist.estimation.diagnostics import Heterogeneity
from itedist.estimator.incomplete import describe_complete_data

type State = dict[str, Any]


class _LegacyObject:
    """The placeholder for an ordinary class."""


class _LegacyTuple(tuple[Any, ...]):
    """The placeholder for a named tuple."""

    def __new__(cls, *fields: Any) -> _LegacyTuple:
        return super().__new__(cls, fields)


# A user may have pickled `Bounds` and `Heterogeneity` beside a model, so these resolve to the current classes.
_LEGACY_CLASSES: dict[str, dict[str, type]] = {
    "analysis.encoding": {"FeatureEncoder": _LegacyObject},
    "analysis.findings": {"Findings": _LegacyObject},
    "estimation.blending.blends": dict.fromkeys(("BlendedCate", "BlendedOutcome", "BlendedPropensity"), _LegacyObject),
    "estimation.blending.candidates": dict.fromkeys(("ArmMeanCandidates", "PropensityCandidates"), _LegacyObject),
    "estimation.bounds.shares": {"Bounds": Bounds},
    "estimation.deconvolution.mixtures": {"Mixtures": _LegacyTuple},
    "estimation.distribution": {"EffectDistribution": _LegacyObject},
    "estimation.distribution.gaussians": {"RowGaussians": _LegacyObject},
    "estimation.distribution.posterior": {"Posterior": _LegacyObject},
    "estimation.forest_fit": {"ForestFit": _LegacyObject},
    "estimation.heterogeneity": {"Heterogeneity": Heterogeneity},
    "estimation.inputs": {"Observations": _LegacyTuple, "Settings": _LegacyObject},
    "forests.econml_learner": {"_Forest": _LegacyObject},
    "forests.native": {"NativeForest": _LegacyObject},
    "forests.trees.drawing": {"Clusters": _LegacyTuple},
    "forests.trees.ranking": {"RankedFeatures": _LegacyTuple},
    "tables.kinds": {"Column": _LegacyTuple},
}
_OBSERVATION_FIELDS = ("outcome", "treatment", "features", "propensity", "groups", "weights")
_MIXTURE_FIELDS = ("weights", "means", "sds")


def register_legacy_classes() -> None:
    """Make the module paths in old pickles importable."""
    for path, classes in _LEGACY_CLASSES.items():
        name = f"itedist.{path}"
        vars(sys.modules.setdefault(name, types.ModuleType(name))).update(classes)


def migrate_state(legacy: State) -> State:
    """Return the format 3 state of a model pickled in format 1 or 2."""
    state: State = {"nuisances": None, "benefit": "higher"} | legacy | {"format_version": 3}
    if "_fit" in state:
        results = _extract_format_1_results(state)
    elif "findings_" in state:
        results = _extract_format_2_results(state)
    else:
        return {"missing_features": "auto"} | state
    index = state.get("_index")
    return state | {
        "_encoder": _migrate_encoder(state["_encoder"].__dict__),
        "_index": None if index is None else index.to_numpy(),
        "_overlap": _migrate_overlap(state["_overlap"].__dict__),
        "results_": results,
        "missing_features": "indicator",
        "missing_data_": describe_complete_data(),
        "in_fit_": state["in_overlap_"],
        "_weight_factors": np.ones(state["in_overlap_"].sum()),
        "_event_indicator": None,
    }


def _extract_format_1_results(state: State) -> State:
    """Remove the fit's attributes from `state`, and return them in format 3."""
    method = state.pop("_method")
    resamples = [
        {"value": dict(zip(("sd", "pep"), values[method], strict=True)), "redraws": redraws}
        for values, redraws in state.pop("_halves", ())
    ]
    results = _migrate_results(state.pop("_fit"), state.pop("_found"), state.pop("_debiased"))
    results["data"]["propensity"] = None  # format 1 stored the fitted propensity here
    return results | {"method": method, "seed": state.pop("_seed"), "resamples": resamples}


def _extract_format_2_results(state: State) -> State:
    """Remove the fit's attributes from `state`, and return them in format 3."""
    findings = vars(state.pop("findings_"))
    resamples = [{"value": values, "redraws": redraws} for values, redraws in findings["halves"]]
    results = _migrate_results(findings["fit"], findings["found"], findings.get("moments"))
    return results | {"method": findings["method"], "seed": findings["seed"], "resamples": resamples}


def _migrate_results(legacy_fit: Any, distribution: Any, moments: Any) -> State:
    fit = vars(legacy_fit)
    if "remainder_scores" in vars(distribution):
        moments = distribution
    moments = vars(distribution).get("moments", moments)
    return {
        "data": _migrate_observations(fit["data"]),
        "settings": {"nuisances": "forest"} | vars(fit["settings"]) | {"stack_version": 1},
        "is_checked": False,
        "non_identification_reason": explain_boundary(fit["data"][0]),
        "fitted_values": {name: fit[name] for name in ("propensity", "outcome_mean", "cate")},
        "distribution": _migrate_distribution(vars(distribution)),
        "moments": None if moments is None else _migrate_distribution(vars(moments)),
    }


def _migrate_observations(observations: tuple[Any, ...]) -> State:
    return dict(zip(_OBSERVATION_FIELDS, observations, strict=False))  # format 1 has no groups or weights


def _migrate_distribution(fields: State) -> State:
    sd = tuple(fields["sd"])
    if "deviations" in fields:
        mixtures = {name: dict(zip(_MIXTURE_FIELDS, fields[name], strict=True)) for name in ("cates", "deviations")}
        cate_count, draw_count = mixtures["cates"]["weights"].shape
        stratum = {  # one stratum with no point mass
            "conditions": [],
            "weight": 1.0,
            "means": fields["means"],
            "response_rates": np.ones(draw_count),
            "null_proportions": np.zeros(cate_count),
            "has_point_mass": False,
        }
        return {"type": "posterior", "sd": sd, "strata": [stratum | mixtures]}
    type_name = "gaussian_mixture"
    if "remainder_scores" in fields:
        type_name = "debiased"
    elif "square_residuals" in fields:
        type_name = "extended"
    return {name: value for name, value in fields.items() if name != "fit"} | {"type": type_name, "sd": sd}


def _migrate_overlap(overlap: State) -> State:
    rounds = [{"data": _recover_training_data(vars(model)), "cutoff": cutoff} for model, cutoff in overlap["rounds"]]
    return {
        "mask": overlap["kept"],
        "initial_propensity": overlap["first_propensity"],
        "rounds": rounds,
        "support_data": None,
    }


def _recover_training_data(propensity_model: State) -> State:
    """Return the rows to which a stack or a regression forest was fitted."""
    if "_candidates" in propensity_model:
        return _migrate_observations(vars(propensity_model["_candidates"])["_data"])
    order, sorted_values, ranks, _ = propensity_model["features"]
    positions = np.argsort(order)  # a forest stores its rows in `order`
    treatment, clusters, weights = (propensity_model.get(name) for name in ("target", "_clusters", "_weights"))
    return {
        "outcome": np.zeros(len(order)),  # a propensity model never reads it
        "treatment": treatment,
        "features": np.take_along_axis(sorted_values, ranks.astype(np.intp), axis=1).T[positions],
        "groups": None if clusters is None else clusters[1][positions].astype(np.int64),
        "weights": None if weights is None else weights[positions],
    }


def _migrate_encoder(encoder: State) -> list[State]:
    dtypes = encoder["_dtypes"]
    columns = encoder.get("_read") or [(None, None, "", None)] * len(dtypes)  # format 1 did not infer types
    encodings = []
    for encoding, dtype, (kind, _, unit, decimal_mark) in zip(encoder["_encoders"], dtypes, columns, strict=True):
        if isinstance(encoding, tuple):
            levels = list(map(str, dtype.categories)) if isinstance(dtype, pd.CategoricalDtype) else None
            fields = {"kind": kind, "unit": unit, "decimal_mark": decimal_mark, "ordered_levels": levels}
            encodings.append({"type": "numeric", "median": encoding[0], "has_indicator": encoding[1]} | fields)
        else:  # scikit-learn's OneHotEncoder
            (levels,), (infrequent,) = encoding.categories_, encoding._infrequent_indices
            indices = [] if infrequent is None else infrequent.tolist()
            encodings.append({"type": "one_hot", "levels": np.asarray(levels).tolist(), "infrequent_indices": indices})
    return encodings
