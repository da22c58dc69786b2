"""The command-line interface of `itedist analyze`."""

import csv
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from itedist.estimation.methods.registry import METHODS
from itedist.exceptions import InputError, exit_on_error, prefix_errors


def analyze(
    data: Annotated[Path, typer.Argument(help="A CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file.")],
    outcome: Annotated[str, Option(help="Outcome column.")],
    treatment: Annotated[str, Option(help="Treatment column.")],
    output_directory: Annotated[Path, Option("--out", help="Output directory for report.html and the CSV files.")],
    features: Annotated[
        list[str] | None, Option(help="Feature columns, as a,b,c. Default: all other columns except identifiers.")
    ] = None,
    exclude: Annotated[list[str] | None, Option(help="Columns to exclude from the features, as a,b.")] = None,
    categorical: Annotated[list[str] | None, Option(help="Columns to treat as categorical, as a,b.")] = None,
    missing: Annotated[list[str] | None, Option(help="Missing-value codes, as 999,-99 or column=999.")] = None,
    id_column: Annotated[str | None, Option("--id", help="Row identifier column, copied to individuals.csv.")] = None,
    treated: Annotated[str | None, Option(help="Treated level. Default: 1, true or yes.")] = None,
    control: Annotated[str | None, Option(help="Control level. Rows of other arms are excluded.")] = None,
    outcome_level: Annotated[
        str | None, Option(help="Level of a binary outcome, or of --event, that counts as 1. Default: 1, true or yes.")
    ] = None,
    event: Annotated[
        str | None, Option(help="Event indicator column of a time outcome: 1 for an event, 0 if censored.")
    ] = None,
    horizon: Annotated[
        float | None, Option(help="With --event, the time up to which survival is compared, in the outcome's unit.")
    ] = None,
    uncensored: Annotated[bool, Option("--uncensored", help="Treat a time outcome as fully observed.")] = False,
    missing_features: Annotated[
        Literal["auto", "indicator"],
        Option(help="Incomplete features: auto weights for missing confounders; indicator fills in the median."),
    ] = "auto",
    no_trim: Annotated[bool, Option("--no-trim", help="Keep all rows even if overlap is poor.")] = False,
    cluster: Annotated[str | None, Option(help="Cluster column, such as a school or person identifier.")] = None,
    independent: Annotated[
        bool, Option("--independent", help="Treat rows as independent even if they appear clustered.")
    ] = False,
    weights: Annotated[str | None, Option(help="Sampling weight column.")] = None,
    propensity: Annotated[str | None, Option(help="Known probability of treatment: a number or a column.")] = None,
    subgroups: Annotated[list[str] | None, Option(help="Columns that define subgroups to report, as a,b.")] = None,
    benefit: Annotated[
        Literal["higher", "lower"] | None,
        Option(help="Direction of the outcome that is beneficial. Without it, the report does not judge."),
    ] = None,
    estimand: Annotated[
        list[str] | None,
        Option(help="Further estimands: below(c) is P(ITE < c), and quantile(q) is a quantile of the ITE."),
    ] = None,
    predict: Annotated[
        Path | None, Option(help="A file of new rows with the same features, for predictions.csv.")
    ] = None,
    method: Annotated[str | None, Option(help=f"One of {', '.join(METHODS)}. Default: mixture.")] = None,
    nuisances: Annotated[
        Literal["blended", "forest"] | None, Option(help="Nuisance models. Default: those of the method.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Random seed.")] = 0,
    forest: Annotated[str, Option(help="Causal forest implementation: native or econml.")] = "native",
    trees: Annotated[
        int | None, Option(min=50, max=100_000, help="Number of trees. Default: 2000, or 500 above 20,000 rows.")
    ] = None,
    resamples: Annotated[
        int | None, Option(min=39, max=10_000, help="Number of bootstrap resamples, if the method uses them.")
    ] = None,
    sheet: Annotated[str | None, Option(help="Worksheet name, if several contain the columns.")] = None,
    decimal: Annotated[Literal[".", ","] | None, Option(help="Decimal mark, if it is ambiguous.")] = None,
    skip_rows: Annotated[
        list[str] | None, Option(help="Numbers of the rows that are not data, as 2,3. The first row is 1.")
    ] = None,
    encoding: Annotated[
        str | None, Option(help="Character encoding. Default: the one that the file declares, or UTF-8.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace files in --out that itedist did not write.")] = False,
) -> None:
    """Estimate how much the treatment effect varies in a data file, and the proportion of positive effects."""
    with _pause_garbage_collection():
        from itedist.analysis.cohort import ColumnOptions, select_cohort
        from itedist.analysis.new_rows import read_new_rows
        from itedist.analysis.options import ReportOptions, parse_extra_estimands
        from itedist.analysis.output import check_output_directory, list_output_files
        from itedist.tabular.readers import read_table

    column_options = ColumnOptions(
        outcome,
        treatment,
        features=None if features is None else _parse_list_option(features),
        treated=treated,
        control=control,
        exclude=_parse_list_option(exclude),
        categorical=_parse_list_option(categorical),
        missing=_parse_list_option(missing),
        decimal=decimal,
        id=id_column,
        cluster=cluster,
        independent=independent,
        weights=weights,
        propensity=propensity,
        subgroups=_parse_list_option(subgroups),
        outcome_level=outcome_level,
        event=event,
        horizon=horizon,
        uncensored=uncensored,
    )
    model_parameters = {
        "forest": forest,
        "method": method,
        "nuisances": nuisances,
        "n_estimators": trees,
        "random_state": seed,
        "trim": not no_trim,
        "missing_features": missing_features,
        "benefit": benefit,
    }
    with exit_on_error():
        skipped_rows = _parse_row_numbers(skip_rows)
        estimands, new_rows = parse_extra_estimands(_parse_list_option(estimand)), None
        with prefix_errors(data):
            cohort = select_cohort(
                read_table(data, [outcome, treatment], sheet, encoding, skipped_rows=skipped_rows), column_options
            )
        if predict:
            with prefix_errors(f"--predict {predict}"):
                new_rows = read_new_rows(predict, cohort, column_options, sheet, encoding)
        file_names = list_output_files(has_subgroups=bool(subgroups), has_predictions=bool(predict))
        for input_path in filter(None, (data, predict)):
            check_output_directory(input_path, output_directory, force, file_names)
        with _pause_garbage_collection():
            from itedist.analysis.runner import run_analysis  # slow to import, so the input is validated first

        with prefix_errors(data):
            report_options = ReportOptions(resamples, benefit, estimands, new_rows)
            run_analysis(data.name, cohort, output_directory, model_parameters, report_options)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Keep the garbage collector from scanning the modules imported in the block, which takes 10% of a short run."""
    module_count = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > module_count:
            gc.freeze()
        gc.enable()


def _parse_list_option(arguments: list[str] | None) -> list[str]:
    """Return the entries of a repeatable option, each of whose `arguments` is one CSV row."""
    rows = csv.reader((argument.replace("\n", " ") for argument in arguments or []), skipinitialspace=True)
    return [entry.strip() for row in rows for entry in row if entry.strip()]


def _parse_row_numbers(arguments: list[str] | None) -> list[int]:
    """Return the entries of --skip-rows as integers."""
    entries = _parse_list_option(arguments)
    if invalid := [entry for entry in entries if not entry.isdecimal() or int(entry) == 0]:
        raise InputError(f"--skip-rows must list integers >= 1, as in 2,3; got {invalid[0]!r}")
    return list(map(int, entries))
