"""The `itedist` entry point, which registers the subcommands."""

import sys
from typing import Annotated

import typer

from itedist.cli import analyze, run
from itedist.pipeline.interpreter import skip_final_garbage_collection
from itedist.pipeline.platforms import check_platform
from itedist.version import __version__

_LOCKING_COMMANDS = ("run", "status", "report", "clean")

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(requested: bool) -> None:
    if requested:
        print(__version__)
        raise typer.Exit


@app.callback()
def main(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Compare the CATE with the individual treatment effect, in simulation studies or on your own data."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    skip_final_garbage_collection()
    if context.invoked_subcommand in _LOCKING_COMMANDS:
        check_platform(f"`itedist {context.invoked_subcommand}`")


app.command("analyze")(analyze.analyze)
app.command("run", context_settings={"ignore_unknown_options": True})(run.run_study)  # unknown options are Snakemake's
app.command("plan")(run.print_plan)
app.command("status")(run.print_status)
app.command("report")(run.build_report)
app.command("verify")(run.verify_results)
app.command("clean")(run.clean_store)
app.command("data")(run.export_data)
