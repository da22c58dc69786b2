"""The output directory of `itedist analyze`. Without --force, only unmodified outputs of earlier runs are replaced."""

from collections.abc import Collection, Mapping
from pathlib import Path

from itedist.exceptions import InputError
from itedist.reporting.outputs import OutputRecord

OUTPUT_FILES = (
    *("report.html", "individuals.csv", "summary.csv", "bounds.csv", "subgroups.csv", "balance.csv"),
    *("arms.csv", "modifiers.csv", "gates.csv", "predictions.csv", "withheld.csv"),
)
_RECORD_FILE = ".itedist-outputs.json"


def list_output_files(has_subgroups: bool, has_predictions: bool) -> list[str]:
    """Return the names of the files that a run writes."""
    is_written = {"subgroups.csv": has_subgroups, "predictions.csv": has_predictions}
    return [name for name in OUTPUT_FILES if is_written.get(name, True)]


def check_output_directory(
    data_path: Path, output_directory: Path, force: bool = False, file_names: Collection[str] = OUTPUT_FILES
) -> None:
    """Raise if writing `file_names` would fail, overwrite `data_path` or, without `force`, replace a user's file."""
    prefix = f"--out {output_directory}"
    for path in (output_directory, *output_directory.parents):
        if path.is_file():
            raise InputError(f"{prefix}: {path} is a file, not a directory")
    if (output_directory / "provenance.json").exists():
        raise InputError(f"{prefix}: this directory contains a study's results; choose another")
    unmodified = _open_record(output_directory).find_unmodified()
    affected = [
        name
        for name in OUTPUT_FILES
        if name in unmodified or (name in file_names and (output_directory / name).exists())
    ]
    for path in (output_directory / name for name in affected):
        if path.is_dir():
            raise InputError(f"{prefix}: {path} is a directory")
        if path.samefile(data_path):
            raise InputError(f"{prefix}: {path.name} would overwrite the input; choose another directory")
    if not force and (conflicts := [name for name in affected if name not in unmodified]):
        raise InputError(
            f"{prefix}: it contains {', '.join(conflicts)}, which itedist did not write or which changed since; "
            "choose another directory, or replace them with --force"
        )


def write_outputs(output_directory: Path, contents: Mapping[str, str]) -> None:
    """Write `contents` by file name, and delete the unmodified outputs of earlier runs that it does not include."""
    record = _open_record(output_directory)
    for name, content in contents.items():
        record.add(name, content)
    record.commit()


def _open_record(output_directory: Path) -> OutputRecord:
    return OutputRecord(output_directory, _RECORD_FILE, OUTPUT_FILES, list_unrecorded=_list_unrecorded_outputs)


def _list_unrecorded_outputs(output_directory: Path) -> list[str]:
    """Return the outputs of format 1, which kept no record."""
    from itedist.storage.migration import list_format_1_analysis_files  # slow to import, and rarely needed

    return list_format_1_analysis_files(output_directory)
