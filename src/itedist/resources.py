"""Paths of the workflow and the built-in studies, inside an installed wheel or at the root of a checkout."""

from pathlib import Path

from itedist.exceptions import InputError, format_suggestion

PACKAGE_DIRECTORY = Path(__file__).resolve().parent
_WHEEL_RESOURCES = PACKAGE_DIRECTORY / "_resources"
RESOURCE_DIRECTORY = _WHEEL_RESOURCES if _WHEEL_RESOURCES.is_dir() else PACKAGE_DIRECTORY.parents[1]
SNAKEFILE = RESOURCE_DIRECTORY / "Snakefile"
PROFILE_DIRECTORY = RESOURCE_DIRECTORY / "profiles"
_CONFIG_DIRECTORY = RESOURCE_DIRECTORY / "config"
SCENARIO_FILES = [_CONFIG_DIRECTORY / "scenarios.yaml", _CONFIG_DIRECTORY / "appendix.yaml"]
BUILTIN_STUDIES = {"default": _CONFIG_DIRECTORY / "config.yaml"} | {
    path.stem: path for path in sorted(_CONFIG_DIRECTORY.glob("*.yaml")) if path.stem not in ("config", "scenarios")
}


def find_study(path_or_name: str) -> Path:
    """Return the path of a study, given a file path or the name of a built-in study."""
    if Path(path_or_name).is_file():
        return Path(path_or_name)
    if path_or_name in BUILTIN_STUDIES:
        return BUILTIN_STUDIES[path_or_name]
    suggestion = format_suggestion(path_or_name, BUILTIN_STUDIES)
    raise InputError(f"{path_or_name}: no such file or built-in study{suggestion}")
