"""Expansion of a study's scenarios and learners into cells."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from itedist.estimation.intervals import DEFAULT_LEVEL, MIN_RESAMPLES, count_min_resamples
from itedist.exceptions import InputError, format_suggestion, prefix_errors
from itedist.fileio import hash_file
from itedist.simulation.covariates import CovariateMetadata, Covariates, read_covariate_metadata, to_identifier
from itedist.simulation.dgp import CLUSTER_SIZE, CONSTANTS, OUTCOME_KEYS, DataGeneratingProcess
from itedist.simulation.formulas import get_formula_names
from itedist.simulation.python_scenario import FEATURE_NAME, PythonScenario
from itedist.study.cells import Cell, count_points, list_combinations, list_points, list_products, normalize_swept_value
from itedist.study.schema import Bootstrap, CovariateFile, Learner, Scenario, Study
from itedist.study.user_files import find_file, split_target
from itedist.study.validation import check_labels, check_learner, check_process, check_scenario

MAX_CELLS = 2000


def expand_study(study: Study, study_directory: Path) -> list[Cell]:
    """Validate `study`, and return one cell for each scenario, grid point, learner and swept value."""
    cells: list[Cell] = []
    for scenario_name, scenario in study.scenarios.items():
        learner_names = scenario.learners or list(study.learners)
        try:
            check_scenario(scenario, study)
            variant_count = sum(count_points(study.learners[name].sweep) for name in learner_names)
            if len(cells) + variant_count * count_points(scenario.grid) > MAX_CELLS:
                raise InputError(f"grid: the study exceeds the limit of {MAX_CELLS} cells")
            processes = list(iter_processes(scenario, study_directory))
            check_process(processes[0], study)
        except InputError as error:
            raise InputError(f"scenarios.{scenario_name}.{error}") from None
        cells += [
            _build_cell(study, scenario_name, learner_name, swept, process)
            for process in processes
            for learner_name in learner_names
            for swept in list_combinations(study.learners[learner_name].sweep)
        ]
    check_labels(study)
    return cells


def iter_processes(scenario: Scenario, study_directory: Path = Path()) -> Iterator[DataGeneratingProcess]:
    """Yield the data-generating process at each grid point of `scenario`."""
    formulas = scenario.formulas
    covariates, features = _resolve_covariates(scenario, study_directory)
    python = None
    if scenario.python:
        digest = hash_file(study_directory / split_target(scenario.python)[0])
        python, features = PythonScenario(scenario.python, digest, scenario.params), [FEATURE_NAME]
    for point in list_points(scenario.grid):
        yield DataGeneratingProcess(formulas, features, point, scenario.assignment, covariates, python)


def _resolve_covariates(scenario: Scenario, study_directory: Path) -> tuple[Covariates | None, list[str]]:
    """Return the scenario's covariates, and its features with categorical columns replaced by their indicators."""
    if scenario.covariates is None:
        return None, scenario.features
    features = [name if name in scenario.variables else to_identifier(name) for name in scenario.features]
    names_by_key = {key: get_formula_names(formula) for key, formula in scenario.formulas.items()}
    used_names = set(features).union(*names_by_key.values())
    scenario_names = {*scenario.variables, *list_products(scenario.grid)[0]}
    source = CovariateFile(file=scenario.covariates) if isinstance(scenario.covariates, str) else scenario.covariates
    with prefix_errors("covariates"):
        path = find_file(study_directory, source.file)
        with prefix_errors(source.file):
            metadata = read_covariate_metadata(path, used_names - scenario_names, source.categorical, source.missing)
            if metadata.missing_summary and not source.complete_cases:
                raise InputError(
                    f"{metadata.missing_summary}; impute them, or exclude those rows with "
                    f"`covariates: {{file: {source.file}, complete_cases: true}}`"
                )
    if name := min(used_names & scenario_names & set(metadata.all_names), default=None):
        raise InputError(
            f"covariates: {name} is both a column of the file and a name in the scenario; rename one, "
            f"or drop an inherited variable with `variables: {{{name}: null}}`"
        )
    for key, names in names_by_key.items():
        if name := min(names & metadata.indicators.keys(), default=None):
            indicators = ", ".join(metadata.indicators[name])
            raise InputError(f"{key}: {name} is categorical; use its indicators: {indicators}")
    file_names = [*metadata.covariates.variables, *metadata.all_names]
    for key, names in (names_by_key | {"features": frozenset(features)}).items():
        for name in sorted(names.difference(scenario_names, file_names, CONSTANTS, OUTCOME_KEYS, [CLUSTER_SIZE])):
            hint = format_suggestion(name, [*file_names, *sorted(scenario_names)])
            raise InputError(f"{key}: unknown name {name!r}, neither a variable nor a column of the covariates{hint}")
    if not metadata.covariates.columns:
        raise InputError("covariates: no formula or feature uses any of its columns")
    columns = [column for feature in features for column in _expand_feature(feature, metadata)]
    return metadata.covariates, list(dict.fromkeys(columns))


def _expand_feature(feature: str, metadata: CovariateMetadata) -> list[str]:
    """Return the variables that encode `feature`. A binary column needs only its second indicator."""
    indicators = metadata.indicators.get(feature, [feature])
    return indicators[1:] if len(indicators) == 2 else indicators


def _build_cell(
    study: Study, scenario_name: str, learner_name: str, swept: dict[str, Any], process: DataGeneratingProcess
) -> Cell:
    """Return one cell. The scenario's counts override the study's, and the learner's counts cap the result."""
    scenario, n = study.scenarios[scenario_name], process.n
    learner = study.learners[learner_name].model_copy(update=swept)
    scenario_prefix, learner_prefix = f"scenarios.{scenario_name}.", f"learners.{learner_name}."
    check_learner(learner, learner_prefix, scenario, scenario_name)
    replicate_count = min(
        _resolve_by_n(scenario.replicates, n, f"{scenario_prefix}replicates")
        or _resolve_by_n(study.replicates, n, "replicates"),
        _resolve_by_n(learner.replicates, n, f"{learner_prefix}replicates", default=math.inf),
    )
    bootstrap, key_prefix = study.bootstrap, ""
    if "bootstrap" in scenario.model_fields_set:
        bootstrap, key_prefix = scenario.bootstrap, scenario_prefix
    bootstrapped_count, resample_count = _resolve_bootstrap_counts(
        bootstrap, n, key_prefix, replicate_count, max(MIN_RESAMPLES, count_min_resamples(study.level))
    )
    stop_early = bootstrap is not None and bool(bootstrap.stop_early)
    if "bootstrap" in learner.model_fields_set:
        bootstrapped_count, max_resamples = _resolve_bootstrap_counts(
            learner.bootstrap, n, learner_prefix, bootstrapped_count, resample_count
        )
        resample_count = min(resample_count, max_resamples)
        if learner.bootstrap is not None and learner.bootstrap.stop_early is not None:
            stop_early = learner.bootstrap.stop_early
    return Cell(
        scenario_name,
        learner_name,
        process,
        _resolve_settings(learner, n, learner_prefix, study.level),
        replicate_count,
        bootstrapped_count,
        resample_count if bootstrapped_count else 0,
        stop_early=stop_early and bootstrapped_count > 0,
        swept={key: normalize_swept_value(value) for key, value in swept.items()},
    )


def _resolve_bootstrap_counts(
    bootstrap: Bootstrap | None, n: int, key_prefix: str, max_replicates: int, default_resamples: int
) -> tuple[int, int]:
    """Return the number of bootstrapped replicates, and the number of resamples of each, at sample size `n`."""
    if bootstrap is None:
        return 0, 0
    replicate_count = _resolve_by_n(bootstrap.replicates, n, f"{key_prefix}bootstrap.replicates", max_replicates)
    if not replicate_count:
        return 0, 0
    resample_count = _resolve_by_n(bootstrap.resamples, n, f"{key_prefix}bootstrap.resamples", default_resamples)
    return min(replicate_count, max_replicates), resample_count


def _resolve_settings(learner: Learner, n: int, key_prefix: str, level: float) -> dict[str, Any]:
    """Return the learner's settings at sample size `n`."""
    settings = {
        "forest": learner.forest,
        "n_estimators": _resolve_by_n(learner.n_estimators, n, f"{key_prefix}n_estimators"),
        "min_node_size": _resolve_by_n(learner.min_node_size, n, f"{key_prefix}min_node_size"),
        "orthogonalize": learner.orthogonalize,
        "known_propensity": learner.propensity == "known",
        "models": {name: model.model_dump(mode="json", exclude_none=True) for name, model in learner.models.items()},
    }
    # The settings are hashed into fit keys, so a setting added after format 1 is omitted at its default.
    if learner.nuisances != "forest":
        settings["nuisances"] = learner.nuisances
    if level != DEFAULT_LEVEL:
        settings["level"] = level
    return settings


def _resolve_by_n(setting: Any, n: int, key: str, default: Any = None) -> Any:
    """Return the value of `setting`, which may be a mapping by sample size, at `n`; or `default` if it is None."""
    if not isinstance(setting, dict):
        return default if setting is None else setting
    if str(n) not in setting and "default" not in setting:
        raise InputError(f"{key}: has no entry for n = {n}, and no `default`")
    return setting.get(str(n), setting.get("default"))
