"""The reasons why a score is missing, and the changes to the study that would provide it."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from itedist.estimation.estimands import Estimand, TestRowEstimand
from itedist.reporting.artifacts import CellKey, get_count_at
from itedist.reporting.formatting import join_words
from itedist.reporting.index import INTERVAL_METRICS, ResultsIndex
from itedist.reporting.labels import format_parameter_value

_SUGGESTED_RESAMPLES = 200


class MissingReason(StrEnum):
    """The text that replaces a missing score in a table."""

    NEEDS_BOOTSTRAP = "needs bootstrap"
    UNFINISHED = "unfinished"
    FAILED = "failed"
    WITHHELD = "withheld"
    STOPPED_EARLY = "stopped early"
    NO_TRUTH = "no truth"
    NOT_ESTIMATED = "–"


def get_missing_reason(index: ResultsIndex, cell: CellKey, method: str, estimand: str, metric: str) -> MissingReason:
    """Return the reason why `metric` is missing."""
    row = index.get_summary_row(cell, method, estimand)
    if row["replicates"] and index.get_withheld_reason(cell, estimand):
        return MissingReason.NO_TRUTH
    if not row["finished"]:
        return MissingReason.UNFINISHED
    if row["replicates"]:
        if metric not in INTERVAL_METRICS:
            return MissingReason.NOT_ESTIMATED
        if row["coverage_replicates"]:
            has_stopped = index.get_estimates(cell, method, estimand)["stopped"].any()
            return MissingReason.STOPPED_EARLY if has_stopped else MissingReason.NOT_ESTIMATED
        return MissingReason.FAILED if index.get_plan(cell)["bootstrapped"] else MissingReason.NEEDS_BOOTSTRAP
    if row["withheld"]:
        return MissingReason.WITHHELD
    has_only_failures = row["failures"] == index.get_plan(cell)["replicates"]
    return MissingReason.FAILED if has_only_failures else MissingReason.NOT_ESTIMATED


def describe_missing_scores(
    index: ResultsIndex, cells: Sequence[CellKey], methods: Sequence[str], estimands: Sequence[str]
) -> list[str]:
    """Return sentences that explain each kind of missing score, and say how to obtain it."""
    keys_by_reason: dict[MissingReason, list[tuple[CellKey, str, str]]] = {}
    for estimand in estimands:
        metric = index.list_metrics(cells, estimand)[-1]
        for cell in cells:
            for method in methods:
                if index.get_score(cell, method, estimand, metric).is_missing:
                    reason = get_missing_reason(index, cell, method, estimand, metric)
                    keys_by_reason.setdefault(reason, []).append((cell, method, estimand))
    sentences = []
    if keys := keys_by_reason.get(MissingReason.NEEDS_BOOTSTRAP):
        changes = _list_bootstrap_changes(index, (cell for cell, _, _ in keys))
        sentences.append(f"To fill the entries that need a bootstrap, {join_words(changes)}, and run the study again.")
    if keys := keys_by_reason.get(MissingReason.NOT_ESTIMATED):
        sentences.append("A dash means that the method does not provide the estimate.")
        if changes := _list_method_changes(index, ((method, estimand) for _, method, estimand in keys)):
            sentences.append(f"To fill it, {join_words(changes)}.")
    if MissingReason.FAILED in keys_by_reason:
        sentences.append("The file failures.csv gives the reasons for the entries marked “failed”.")
    return sentences


def _list_bootstrap_changes(index: ResultsIndex, cells: Iterable[CellKey]) -> list[str]:
    """Return an instruction for each key of the study that prevents the bootstrap in one of `cells`."""
    changes, sizes_by_key = [], dict[str, set[float | str]]()
    for cell in cells:
        scenario, learner = index.study["scenarios"][cell.scenario], index.study["learners"][cell.variant.learner]
        # A scenario's bootstrap replaces the study's, and a learner's caps either.
        settings = {"bootstrap": index.study.get("bootstrap")}
        if "bootstrap" in scenario:
            settings = {f"scenarios.{cell.scenario}.bootstrap": scenario["bootstrap"]}
        if "bootstrap" in learner:
            settings[f"learners.{cell.variant.learner}.bootstrap"] = learner["bootstrap"]
        for key, bootstrap in settings.items():
            if bootstrap is None and key == "bootstrap":
                changes.append(f"add “bootstrap: {{resamples: {_SUGGESTED_RESAMPLES}}}” to the study file")
            elif bootstrap is None:
                changes.append(f"set {key} to “{{resamples: {_SUGGESTED_RESAMPLES}}}”")
            elif get_count_at(bootstrap.get("replicates"), cell) == 0:
                sizes_by_key.setdefault(key, set()).add(cell.values["n"])
    changes += [
        f"set {key}.replicates above 0 for n = {join_words(map(format_parameter_value, sorted(sizes)))}"
        for key, sizes in sizes_by_key.items()
    ]
    return list(dict.fromkeys(changes))


def _list_method_changes(index: ResultsIndex, methods_and_estimands: Iterable[tuple[str, str]]) -> list[str]:
    """Return an instruction for each user function that does not return one of the estimands."""
    targets = {method.name: method.python for method in index.resolved_study.methods}
    keys_by_target: dict[str, list[str]] = {}
    for method, estimand in methods_and_estimands:
        if target := targets[method]:
            keys_by_target.setdefault(target, []).append(f"“{_get_output_key(index.get_estimand(estimand))}”")
    return [f"return {join_words(dict.fromkeys(keys))} from {target}" for target, keys in keys_by_target.items()]


def _get_output_key(estimand: Estimand) -> str:
    """Return the key of a user method's output that provides `estimand`."""
    if isinstance(estimand, TestRowEstimand):
        return estimand.prediction
    return "effects" if estimand.required_truth == "distribution" else estimand.name
