"""The runnable copy of a study in its results directory: `study.yaml` and the user's code.

Covariates may be confidential, so their only copy is in the store, which is not among the files that users share.
"""

import copy
import io
import shutil
import sys
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from itedist.fileio import write_atomically, write_text
from itedist.scoring import COMPARISONS_FILE, PROVENANCE_FILE, RESULT_FILES
from itedist.storage.store import Store, format_stored_file_path

STUDY_FILE = "study.yaml"
_HEADER = "# Written by itedist: the resolved study behind these results. Each run replaces this file.\n"
_RESERVED_NAMES = {
    *RESULT_FILES.values(),
    *(COMPARISONS_FILE, PROVENANCE_FILE, STUDY_FILE, "claims.csv", "report.html"),
    *("cells", "figures", "manuscript", "store", "tables"),
}


def relocate_covariates(study: dict[str, Any], digests: dict[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return `study` and the `digests` of its files, with each covariates file at the path of its stored copy."""
    study, stored_paths = copy.deepcopy(study), {}
    for scenario in study["scenarios"].values():
        is_mapping = isinstance(scenario.get("covariates"), dict)
        section, key = (scenario["covariates"], "file") if is_mapping else (scenario, "covariates")
        if (name := section.get(key)) in digests:
            section[key] = stored_paths[name] = format_stored_file_path(name, digests[name])
    return study, {stored_paths.get(name, name): digest for name, digest in digests.items()}


def write_study_file(results_directory: Path, study: dict[str, Any], digests: dict[str, str]) -> None:
    """Write the resolved `study`, whose files have `digests`, unless the user keeps their own file at that path."""
    path = results_directory / STUDY_FILE
    if path.exists() and not path.read_bytes().startswith(_HEADER.encode()):
        return
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = sys.maxsize  # a formula stays on one line
    yaml.dump(relocate_covariates(study, digests)[0], stream)
    write_text(path, _HEADER + stream.getvalue())


def publish_user_files(store: Store) -> None:
    """Copy the stored versions of the user's files, except covariates, to their paths in `study.yaml`."""
    if Path(store.manifest.source or "").parent.resolve() == store.directory.resolve():
        return  # they are the originals, which the user may have edited since the run started
    covariates = {cell.process.covariates.path for cell in store.manifest.cells if cell.process.covariates}
    for name in sorted(store.manifest.files.keys() - covariates):
        if Path(name).parts[0].lower() in _RESERVED_NAMES:
            print(
                f"Warning: {name} was not copied to {store.directory}, where the results use that name. "
                f"Rename it to make {store.directory / STUDY_FILE} runnable.",
                file=sys.stderr,
            )
        elif (stored_path := store.get_user_file_path(name)).exists():  # format 1 stored no copies
            with write_atomically(store.directory / name) as temporary_path:
                shutil.copyfile(stored_path, temporary_path)
