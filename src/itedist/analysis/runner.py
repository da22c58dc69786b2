"""Execution of an analysis: fit the estimator to a cohort, write the outputs, and print a summary."""

import time
import warnings
from pathlib import Path
from typing import Any

from tqdm import tqdm

from itedist.analysis.cohort import Cohort
from itedist.analysis.csv_export import render_csv_files
from itedist.analysis.html import render_html
from itedist.analysis.options import ReportOptions
from itedist.analysis.output import write_outputs
from itedist.analysis.report import AnalysisReport
from itedist.analysis.terminal import format_input_summary, format_terminal_summary
from itedist.estimation.estimands import DEFAULT_ESTIMANDS, parse_estimand
from itedist.estimator.forest import ExtendedCausalForest, OverlapWarning

# In a large sample, fewer trees add little Monte Carlo error to averages over the rows.
_LARGE_SAMPLE_ROW_COUNT = 20_000
_LARGE_SAMPLE_TREE_COUNT = 500


def run_analysis(
    source_name: str, cohort: Cohort, output_directory: Path, model_parameters: dict[str, Any], options: ReportOptions
) -> None:
    """Analyze `cohort` and write the outputs. An entry of `model_parameters` that is None keeps its default."""
    is_included = cohort.is_included
    model = ExtendedCausalForest(n_jobs=-1)
    if is_included.sum() > _LARGE_SAMPLE_ROW_COUNT:
        model.set_params(n_estimators=_LARGE_SAMPLE_TREE_COUNT)
    model.set_params(**{name: value for name, value in model_parameters.items() if value is not None})
    _print_lines(*format_input_summary(cohort), f"Fitting {model.n_estimators} trees to {is_included.sum():,} rows.")
    design_columns = {
        "sample_weight": cohort.weights,
        "groups": cohort.clusters,
        "propensity": cohort.propensity,
        "event": cohort.event,
    }
    start_time = time.monotonic()
    with warnings.catch_warnings(action="ignore", category=OverlapWarning):
        model.fit(
            cohort.outcome[is_included],
            cohort.treatment.indicator[is_included],
            X=cohort.features[is_included],
            horizon=cohort.horizon,
            **{name: column[is_included] for name, column in design_columns.items() if column is not None},
        )
    fit_seconds = time.monotonic() - start_time
    output_directory.mkdir(parents=True, exist_ok=True)  # fail before the slow bootstrap

    resamples = options.resamples or model.default_resamples()
    if model.results_.select_resampled([*map(parse_estimand, DEFAULT_ESTIMANDS), *options.extra_estimands]):
        duration = tqdm.format_interval(resamples * fit_seconds / 2)  # each refit uses half of the rows
        _print_lines(f"Each bootstrap needs {resamples} refits, which take up to about {duration} ([h:]min:s).")
    report = AnalysisReport(cohort, model, options)
    write_outputs(output_directory, {"report.html": render_html(source_name, report)} | render_csv_files(report))
    _print_lines(*format_terminal_summary(report), f"The report is {output_directory / 'report.html'}.")


def _print_lines(*lines: str) -> None:
    """Print `lines` with control characters replaced by spaces, so that a user's label cannot affect the terminal."""
    for line in lines:
        print("".join(character if character.isprintable() else " " for character in line), flush=True)
