"""The command line of a job, and the function that each rule calls."""

import argparse
import functools
import importlib
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from itedist.exceptions import exit_on_error
from itedist.forests.registry import FORESTS
from itedist.pipeline.comparison import check_no_differences
from itedist.pipeline.fit_counter import FitCounter
from itedist.pipeline.interpreter import raise_on_interrupt, skip_final_garbage_collection
from itedist.pipeline.naming import format_batch_span, format_cell_name
from itedist.pipeline.planner import FIT_RULES, Job
from itedist.storage.manifest import Manifest
from itedist.storage.store import Store

# The module and function of each rule. A job imports only its own module, because many jobs take only seconds.
JOB_FUNCTIONS = {
    "simulate": ("simulate", "simulate_batch"),
    "truth": ("simulate", "write_missing_truths"),
    "fit": ("fit", "fit_batch"),
    "bootstrap": ("fit", "bootstrap_batch"),
    "score": ("score", "write_cell_scores"),
    "aggregate": ("aggregate", "publish_results"),
    "plot": ("report", "publish_report"),
}
_LOG_MESSAGES = {
    "simulate": "simulated the data",
    "truth": "computed the true values",
    "fit": "fitted the replicates",
    "bootstrap": "fitted the resamples",
    "score": "scored the estimates",
    "aggregate": "wrote the result tables, the claims and the provenance",
    "plot": "wrote the tables, the figures and the report",
}


def run_job(
    store: Store, rule: str, task_names: str | None = None, force: bool = False, marker_path: Path | None = None
) -> None:
    """Call the function of `rule` for each task in `task_names`, or once for the whole study, and log each call.

    If `force`, also recompute the stored outputs, and raise `InputError` if any of them differs.
    """
    function = _import_job_function(*JOB_FUNCTIONS[rule])
    if task_names is None:
        start_time = time.monotonic()
        function(store, force)
        _log_step(str(store.directory), _LOG_MESSAGES[rule], start_time)
        return
    counter, differences = FitCounter(marker_path), []
    for task in Job(rule, task_names).tasks:
        start_time, arguments = time.monotonic(), task.get_arguments(store.manifest.cells)
        name = format_cell_name(rule, arguments[0]) + (f"/{format_batch_span([task.batch])}" if task.batch else "")
        run_task = functools.partial(function, store, *arguments, *([counter] if rule in FIT_RULES else []))
        if force:
            task_differences = _import_job_function("recompute", "force_task")(store, task, counter, run_task)
            differences += [f"{name}: {difference}" for difference in task_differences]
            _log_step(name, f"recomputed the stored values; differences: {len(task_differences)}", start_time)
        else:
            run_task()
            _log_step(name, _LOG_MESSAGES[rule], start_time)
        if rule in FIT_RULES and task.batch:
            counter.finish_batch(task.batch)
    check_no_differences(differences)


def _import_job_function(module_name: str, function_name: str) -> Callable[..., Any]:
    return getattr(importlib.import_module(f"itedist.pipeline.jobs.{module_name}"), function_name)


def _log_step(name: str, message: str, start_time: float) -> None:
    timestamp, seconds = time.strftime("%Y-%m-%d %H:%M:%S"), time.monotonic() - start_time
    print(f"[{timestamp}] {name}: {message} ({seconds:.1f} s)", flush=True)


def _parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m itedist.pipeline")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("rule", choices=JOB_FUNCTIONS)
    parser.add_argument("tasks", nargs="?")
    parser.add_argument("--force", action="store_true")
    parser.add_argument("--marker", type=Path, help="a file to write on success")
    return parser.parse_args(arguments)


def preload_job(manifest: Manifest, arguments: list[str]) -> None:
    """Import the modules of the job with the command line `arguments`, so that later forked jobs inherit them."""
    options = _parse_arguments(arguments)
    _import_job_function(*JOB_FUNCTIONS[options.rule])
    if options.rule in FIT_RULES:
        for task in Job(options.rule, options.tasks).tasks:
            FORESTS[manifest.cells[task.cell_index].settings["forest"]].load()


def main(arguments: list[str]) -> None:
    options = _parse_arguments(arguments)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    skip_final_garbage_collection()
    try:
        raise_on_interrupt()
        with exit_on_error():
            store = Store.from_manifest(Manifest.read(options.manifest))
            run_job(store, options.rule, options.tasks, options.force, options.marker)
            if options.marker:
                # Snakemake ignores a newer input whose content is unchanged, so the content is the time.
                options.marker.parent.mkdir(parents=True, exist_ok=True)
                options.marker.write_text(f"{time.time()}\n")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
