"""`itedist run`: parse the arguments and call Snakemake on the built-in workflow."""

import contextlib
import functools
import io
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from snakemake import cli
from snakemake.exceptions import print_exception
from snakemake.logging import logger

from itedist.exceptions import InputError
from itedist.pipeline import job_main
from itedist.pipeline.fork_server import start_fork_server
from itedist.pipeline.preflight import freeze_manifest
from itedist.pipeline.progress_bar import SchedulerMessageFilter
from itedist.pipeline.study_source import OPTION_PREFIX, apply_overrides, parse_config_option
from itedist.resources import BUILTIN_STUDIES, PROFILE_DIRECTORY, SNAKEFILE, find_study
from itedist.storage.manifest import Manifest
from itedist.storage.store import Store
from itedist.study.user_files import list_python_targets

_SINGLE_STUDY_MESSAGE = "a study is one file: pass exactly one"


def run_workflow(arguments: list[str], account: str | None, partition: str | None, max_minutes: int | None) -> None:
    """Run Snakemake, and exit with its status if it fails. `account` or `partition` selects the SLURM profile."""
    parser = cli.get_argument_parser()
    study, user_options = split_study_argument(arguments, parser)
    if verbose := "--verbose" in user_options:
        user_options.remove("--verbose")  # a second one turns on Snakemake's debugging output
    parsed = parser.parse_args(user_options)
    if len(parsed.configfile or []) + bool(study) > 1:
        raise InputError(_SINGLE_STUDY_MESSAGE)
    if parsed.directory:
        raise InputError(f"--directory is not supported: change to {parsed.directory} and run the command there")
    study_path = find_study(study or str((parsed.configfile or ["default"])[0]))

    options = ["--workflow-profile", str(PROFILE_DIRECTORY / "default"), "--snakefile", str(SNAKEFILE)]
    if account or partition or parsed.executor == "slurm":
        options += ["--profile", str(PROFILE_DIRECTORY / "slurm")]  # first, so the user's profile overrides it
    elif not (parsed.cores or parsed.jobs or parsed.profile):
        options += ["--cores", "all"]
    # A list option on the command line replaces a profile's whole list, so the profile's items are passed again.
    parsed = _parse_with_profiles([*options, *user_options]) if parsed.profile else parsed
    manifest_path = freeze_manifest(*apply_overrides(study_path, parse_config_option(parsed.config or [])))
    shows_bar = not (verbose or parsed.dryrun or parsed.printshellcmds) and parsed.quiet is None
    added_options = ["--config", f"itedist_manifest={manifest_path}"]
    added_options += [item for item in parsed.config or [] if item.startswith(OPTION_PREFIX)]
    if max_minutes:
        added_options += [f"itedist_max_minutes={max_minutes}"]
    if shows_bar:
        added_options += ["itedist_progress_bar=True", "--quiet", "rules", "host"]
    if account or partition:
        added_options += ["--default-resources", *(parsed.default_resources.args if parsed.default_resources else [])]
        placement = {"slurm_account": account, "slurm_partition": partition}
        # Quoted, because Snakemake evaluates a resource as a Python expression.
        added_options += [f"{name}={value!r}" for name, value in placement.items() if value]

    message_filter = SchedulerMessageFilter(logger)
    if shows_bar:
        logger.addFilter(message_filter)
    manifest = Manifest.read(manifest_path)
    _call_snakemake([*options, *user_options, *added_options], manifest, report_profiles=not shows_bar)
    if message_filter.had_nothing_to_do and not (parsed.targets or parsed.until or parsed.omit_from):
        print(Store.from_manifest(manifest).describe_location())


def _parse_with_profiles(options: list[str]) -> Namespace:
    with contextlib.redirect_stderr(io.StringIO()) as messages:
        try:
            return cli.parse_args(options)[1]
        except SystemExit:
            raise InputError(messages.getvalue().strip().rpartition("\n")[2]) from None
        except Exception as error:
            raise InputError(f"--profile: {error}") from None


def _call_snakemake(options: list[str], manifest: Manifest, report_profiles: bool) -> None:
    """Do what `cli.main` does, without exiting on success."""
    try:
        parsed = cli.parse_args(options)[1] if report_profiles else _parse_with_profiles(options)
        fork_server = start_fork_server(functools.partial(job_main.preload_job, manifest), job_main.main)
        with fork_server if can_fork_jobs(manifest.study, parsed.executor) else contextlib.nullcontext():
            succeeded = cli.args_to_api(parsed, cli.get_argument_parser())
    except InputError:
        raise
    except Exception as error:
        print_exception(error)
        succeeded = False
    if not succeeded:
        sys.exit(1)


def can_fork_jobs(study: dict[str, Any], executor: str | None) -> bool:
    """Return True if the jobs of the resolved `study` can be forked, rather than each start a new interpreter."""
    # The system libraries of macOS do not support forking, and a user's code may depend on a fresh interpreter.
    return sys.platform == "linux" and executor in (None, "local") and not list_python_targets(study)


def split_study_argument(arguments: list[str], parser: ArgumentParser) -> tuple[str | None, list[str]]:
    """Return the study and the remaining arguments. The study may follow a list option: `--until aggregate a.yaml`."""
    positional_indices = [
        index
        for index, argument in enumerate(arguments)
        if not argument.startswith("-") and not (index and _requires_value(arguments[index - 1], parser))
    ]
    study_indices = [index for index in positional_indices if index == 0 or _is_study_name(arguments[index])]
    if len(study_indices) > 1:
        raise InputError(_SINGLE_STUDY_MESSAGE)
    if not study_indices:
        parsed = parser.parse_args(arguments)
        # Snakemake would treat a misspelled study, or a file with another extension, as a target.
        candidates = [] if parsed.configfile else [name for name in parsed.targets if not name.startswith("results/")]
        study_indices = [index for index in positional_indices if arguments[index] in candidates]
    if not study_indices:
        return None, arguments
    index = study_indices[0]
    return arguments[index], arguments[:index] + arguments[index + 1 :]


def _is_study_name(argument: str) -> bool:
    if "=" in argument and not Path(argument).is_file():  # a KEY=VALUE pair, such as a resource
        return False
    return argument in BUILTIN_STUDIES or argument.lower().endswith((".yaml", ".yml"))


def _requires_value(argument: str, parser: ArgumentParser) -> bool:
    """Return True if `argument` is an option, possibly abbreviated, that takes at least one value."""
    actions = {name: action for action in parser._actions for name in action.option_strings}
    if argument in actions:
        matches = [actions[argument]]
    elif argument.startswith("--"):
        matches = [action for name, action in actions.items() if name.startswith(argument)]
    else:
        matches = []
    return any(action.nargs not in (0, "?", "*") for action in matches)
