"""The study that Snakemake's configuration describes: a file with overrides from `--config`, or a module's config."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML, YAMLError
from snakemake.cli import parse_config
from snakemake.utils import update_config

from itedist.exceptions import InputError, prefix_errors
from itedist.resources import BUILTIN_STUDIES
from itedist.study.loader import read_yaml

OPTION_PREFIX = "itedist_"  # of the configuration keys that are not part of the study


class StudySource(NamedTuple):
    """The arguments of `build_manifest`. The user's files are relative to the directory of `path`."""

    path: Path
    content: dict[str, Any] | None = None  # replaces the content of the file


def find_study_source(workflow: Any, config: Mapping[str, Any]) -> StudySource:
    """Return the study of the Snakefile that `workflow` is parsing, whose configuration is `config`."""
    if workflow.modifier.is_main_snakefile() and len(workflow.included_stack) == 1:
        # The file is parsed again, because Snakemake accepts duplicate keys.
        paths = workflow.overwrite_configfiles or [BUILTIN_STUDIES["default"]]
        if len(paths) > 1:
            raise InputError(f"a study is one file: pass one --configfile; got {len(paths)}")
        return apply_overrides(Path(paths[0]), workflow.config_settings.config)
    content = copy.deepcopy(_select_study_keys(config))
    if "scenarios" not in content:
        default_content = read_yaml(BUILTIN_STUDIES["default"])
        update_config(default_content, content)
        content = default_content
    return StudySource(Path("config"), content)


def parse_config_option(items: list[str]) -> dict[str, Any]:
    """Return the values of the KEY=VALUE `items` of `--config`."""
    try:
        return parse_config(items)
    except ValueError:
        raise InputError(f"--config takes KEY=VALUE pairs; got {' '.join(items)!r}") from None


def apply_overrides(path: Path, overrides: Mapping[str, Any]) -> StudySource:
    """Return the study file `path` with the `--config` values `overrides`, merged as Snakemake merges them."""
    if not (overrides := _select_study_keys(overrides)):
        return StudySource(path)
    with prefix_errors(path):
        content = read_yaml(path)
    update_config(content, _parse_scalars(overrides))
    return StudySource(path, content)


def _select_study_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if not str(key).startswith(OPTION_PREFIX)}


def _parse_scalars(value: Any) -> Any:
    """Convert the numbers, booleans and nulls that Snakemake's `--config` leaves as text."""
    if isinstance(value, Mapping):
        return {_parse_scalars(key): _parse_scalars(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_parse_scalars, value))
    if not isinstance(value, str) or not value or "#" in value:
        return value
    try:
        parsed = YAML(typ="safe", pure=True).load(value)
    except YAMLError, ValueError:
        return value
    return parsed if parsed is None or isinstance(parsed, int | float) else value
