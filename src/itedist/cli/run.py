"""The subcommands for simulation studies. Each defers its imports, so that the command starts quickly."""

import os
from pathlib import Path
from typing import Annotated

import typer

from itedist.exceptions import InputError, exit_on_error
from itedist.pipeline.interpreter import skip_garbage_collection
from itedist.pipeline.thread_counts import SINGLE_THREAD_ENVIRONMENT
from itedist.resources import BUILTIN_STUDIES, find_study

_STUDY_HELP = f"A YAML file, or a built-in study: {', '.join(BUILTIN_STUDIES)}."
StudyArgument = Annotated[str, typer.Argument(help=_STUDY_HELP)]


def run_study(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[STUDY] [SNAKEMAKE OPTIONS]", help=_STUDY_HELP)
    ] = None,
    account: Annotated[str | None, typer.Option(help="Run on SLURM, charging this account.")] = None,
    partition: Annotated[str | None, typer.Option(help="Run on SLURM, in this partition.")] = None,
    max_minutes: Annotated[
        int | None, typer.Option(min=1, help="The time limit of a job. On SLURM, the default is the site's limit.")
    ] = None,
) -> None:
    """Run or resume a study in results/<name>. Other options, such as -n or --cores 4, are passed to Snakemake."""
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)  # before NumPy is imported, because forked jobs inherit its threads
    with skip_garbage_collection():
        from itedist.pipeline.runner import run_workflow

    with exit_on_error():
        run_workflow(arguments or [], account, partition, max_minutes)


def print_plan(study: StudyArgument = "default") -> None:
    """Validate a study, and print its estimated cost and completed fits. Your Python code is not executed."""
    from itedist.pipeline.preflight import build_manifest
    from itedist.pipeline.progress import format_plan
    from itedist.storage.store import Store

    with exit_on_error():
        print(format_plan(Store.from_manifest(build_manifest(find_study(study)))))


def print_status(study: StudyArgument = "default") -> None:
    """Print the completed, running, waiting and failed jobs, and the remaining time. Safe during a run."""
    from itedist.pipeline.preflight import build_manifest
    from itedist.pipeline.status import format_status
    from itedist.storage.store import Store

    with exit_on_error():
        print(format_status(Store.from_manifest(build_manifest(find_study(study)))))


def build_report(
    directory: Annotated[Path, typer.Argument(help="A results directory, such as results/default.")],
    manuscript: Annotated[
        bool, typer.Option("--manuscript", help="Also write the tables and figures for a manuscript, in manuscript/.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace published scores even if the store has fewer fits.")
    ] = False,
) -> None:
    """Write the scores, tables, figures and report from the stored fits, without fitting."""
    from itedist.pipeline.jobs.report import rebuild_report

    with exit_on_error():
        results, store_ignored = rebuild_report(directory, force)
        if manuscript:
            from itedist.reporting.writer import write_manuscript

            write_manuscript(directory, results)
            print(f"Wrote {directory / 'manuscript'}.")
    if store_ignored:
        print("The store has fewer fits than the published scores, so the scores were kept; --force replaces them.")
    unfinished_count = results.unfinished_cell_count
    suffix = f" Unfinished cells: {unfinished_count}." if unfinished_count else ""
    print(f"Wrote {directory / 'report.html'}.{suffix}")


def verify_results(
    directory: Annotated[Path, typer.Argument(help="A results directory, such as results/default.")],
    replicate_count: Annotated[
        int, typer.Option("--replicates", min=1, help="The number of replicates to refit in each cell.")
    ] = 1,
) -> None:
    """Refit a sample of replicates, and fail if an estimate differs. The study's Python files are executed."""
    from itedist.pipeline import verification
    from itedist.pipeline.comparison import check_no_differences

    with exit_on_error():
        outcome = verification.verify_results(directory, replicate_count)
        for note in outcome.notes:
            print(note)
        if not outcome.estimate_count:
            raise InputError(f"{directory}: has no estimate that this version of itedist can recompute")
        print(outcome.format_summary(), flush=True)
        check_no_differences(outcome.differences)


def clean_store(
    study: StudyArgument,
    yes: Annotated[bool, typer.Option("--yes", help="Do not prompt for confirmation.")] = False,
    include_other_studies: Annotated[
        bool, typer.Option("--all", help="Also delete the files of other study files with the same name.")
    ] = False,
) -> None:
    """Delete the stored data and fits that a study no longer uses."""
    from itedist.pipeline.preflight import build_manifest
    from itedist.storage.cleanup import delete_unused_files
    from itedist.storage.store import Store

    with exit_on_error():
        store = Store.from_manifest(build_manifest(find_study(study)))
        delete_unused_files(store, lambda prompt: yes or typer.confirm(prompt), include_other_studies)


def export_data(
    study: StudyArgument,
    output_path: Annotated[Path, typer.Option("--out", help="The .csv or .parquet file to write.")],
    scenario: Annotated[str | None, typer.Option(help="The scenario. Required if the study has several.")] = None,
    at: Annotated[str, typer.Option(help="The grid point, such as n=500,rho=0.")] = "",
    replicate: Annotated[int, typer.Option(help="The replicate's index from 0, as in estimates.parquet.")] = 0,
    learner: Annotated[str | None, typer.Option(help="The learner in the printed code. By default, the first.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write one simulated data set, and print the Python code that refits it exactly."""
    from itedist.pipeline.export import ReplicateSelection, export_replicate

    with exit_on_error():
        print(export_replicate(study, ReplicateSelection(scenario, at, learner, replicate), output_path, force))
