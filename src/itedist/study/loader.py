"""Loading of study files: strict YAML 1.2 parsing, schema validation, and scenario inheritance."""

import functools
import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel import yaml
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError

from itedist.exceptions import InputError, format_suggestion, prefix_errors
from itedist.resources import SCENARIO_FILES
from itedist.simulation.formulas import get_formula_names
from itedist.study.cells import Cell
from itedist.study.expansion import expand_study, iter_processes
from itedist.study.schema import Scenario, Study
from itedist.study.user_files import find_file, list_user_files

MAX_FILE_BYTES = 1_000_000
MAX_YAML_NODES = 100_000
MAX_YAML_DEPTH = 20
_QUOTING_HINT = "YAML splits a formula at a comma or bracket inside { } or [ ]: put the formula in quotes"
# Overriding any of these keys invalidates an inherited `cate`.
_CATE_INPUT_KEYS = (
    "effect",
    "treated_outcome",
    "python",
    "params",
    "features",
    "variables",
    "cluster_size",
    "covariates",
)
# These keys configure a built-in study, so they are not inherited with its scenarios.
_RUN_KEYS = ("replicates", "bootstrap", "learners")


class _Constructor(SafeConstructor):
    """A private subclass, because ruamel.yaml registers constructors on the class."""


# ruamel.yaml parses timestamps, which YAML 1.2 does not define. A study name may be a date, so keep them as strings.
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_yaml(path: Path) -> dict[str, Any]:
    """Parse the YAML mapping at `path`, rejecting oversized input and syntax that YAML would silently misread."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"the file exceeds the limit of {MAX_FILE_BYTES:,} bytes")
    try:
        loader = yaml.YAML(typ="safe", pure=True)
        loader.Constructor = _Constructor
        with warnings.catch_warnings(action="ignore"):  # it warns of redefined anchors, which are valid
            root = loader.compose(path.read_bytes())
        if not isinstance(root, yaml.MappingNode):
            raise InputError("expected keys such as name, replicates and scenarios")
        for count, _ in enumerate(_iter_validated_nodes(root, ())):
            if count > MAX_YAML_NODES:
                raise InputError(f"the file exceeds the limit of {MAX_YAML_NODES:,} values")
        return loader.constructor.construct_document(root)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        hint = f" ({_QUOTING_HINT})" if "flow" in (error.context or "") else ""
        raise InputError(f"line {line}: {error.problem}{hint}") from None
    except yaml.YAMLError:
        raise InputError("not a UTF-8 text file") from None
    except RecursionError:
        raise InputError(f"nested deeper than the limit of {MAX_YAML_DEPTH} levels") from None
    except InputError:
        raise
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"a value cannot be parsed: {error}") from None


def _iter_validated_nodes(node: yaml.Node, path: tuple[str, ...]) -> Iterator[yaml.Node]:
    """Yield `node` and its descendants, rejecting duplicate keys and values that are split at a comma."""
    if len(path) > MAX_YAML_DEPTH:
        raise InputError(f"{'.'.join(path[:4])}: nested deeper than the limit of {MAX_YAML_DEPTH} levels")
    yield node
    if isinstance(node, yaml.SequenceNode):
        for first, second in itertools.pairwise(node.value):
            if second.start_mark.index == first.end_mark.index + 1 and re.fullmatch(r"0\d\d", str(second.value)):
                raise InputError(f"{'.'.join(path)}: write {first.value},{second.value} without the comma")
        for index, item in enumerate(node.value):
            yield from _iter_validated_nodes(item, (*path, str(index)))
    elif isinstance(node, yaml.MappingNode):
        seen_paths = set()
        for key, value in node.value:
            child_path = (*path, str(key.value))
            if child_path in seen_paths:
                raise InputError(f"{'.'.join(child_path)}: duplicate key (line {key.start_mark.line + 1})")
            seen_paths.add(child_path)
            is_unquoted = node.flow_style and isinstance(value, yaml.ScalarNode) and not value.style
            if is_unquoted and value.value.count("(") > value.value.count(")"):
                raise InputError(f"{'.'.join(child_path)}: {_QUOTING_HINT}")
            yield from _iter_validated_nodes(value, child_path)


@functools.cache
def load_builtin_scenarios() -> dict[str, Scenario]:
    """Return the built-in scenarios by name, with inheritance resolved."""
    scenarios: dict[str, Scenario] = {}
    for path in SCENARIO_FILES:
        file_scenarios = {
            name: Scenario.model_validate({key: value for key, value in section.items() if key not in _RUN_KEYS})
            for name, section in read_yaml(path)["scenarios"].items()
        }
        scenarios = _resolve_inheritance(file_scenarios, scenarios) | scenarios
    return scenarios


def _resolve_inheritance(scenarios: dict[str, Scenario], builtin_scenarios: dict[str, Scenario]) -> dict[str, Scenario]:
    """Return `scenarios`, each merged with the ancestors that its `extends` key names."""

    def resolve_scenario(name: str, descendants: tuple[str, ...]) -> Scenario:
        scenario = scenarios[name]
        parent = scenario.extends
        if parent is None:
            return scenario
        if parent in builtin_scenarios and (parent == name or parent not in scenarios):
            return _merge_scenarios(builtin_scenarios[parent], scenario, same_name=parent == name)
        if parent in (*descendants, name):
            cycle = " → ".join((*descendants, name, parent))
            raise InputError(f"scenarios.{name}.extends: circular inheritance: {cycle}")
        if parent not in scenarios:
            hint = format_suggestion(parent, [other for other in scenarios | builtin_scenarios if other != name])
            raise InputError(f"scenarios.{name}.extends: unknown scenario {parent!r}{hint}")
        return _merge_scenarios(resolve_scenario(parent, (*descendants, name)), scenario)

    return {name: resolve_scenario(name, ()) for name in scenarios}


def _merge_scenarios(parent: Scenario, child: Scenario, same_name: bool = False) -> Scenario:
    """Return `parent` overridden by `child`, without the inherited keys that the overrides invalidate."""
    overrides = {key: getattr(child, key) for key in child.model_fields_set - {"extends"}}
    for key, alternative in itertools.permutations(("effect", "treated_outcome")):
        if getattr(child, key) is not None:
            overrides.setdefault(alternative, None)
    overrides["variables"] = {
        name: formula
        for name, formula in (parent.variables | child.variables).items()
        if formula is not None or name not in parent.variables
    }
    changed_keys = {key for key, value in overrides.items() if value != getattr(parent, key)}
    effect_formula = overrides.get("treated_outcome", parent.treated_outcome) or overrides.get("effect", parent.effect)
    uses_baseline = parent.treated_outcome is not None or "baseline" in get_formula_names(effect_formula or "0")
    if changed_keys.intersection(_CATE_INPUT_KEYS) or (uses_baseline and "baseline" in changed_keys):
        overrides.setdefault("cate", None)
    if changed_process_keys := changed_keys.intersection((*_CATE_INPUT_KEYS, "propensity", "baseline", "assignment")):
        overrides.setdefault("description", "")
    if changed_process_keys or not same_name:
        overrides.setdefault("label", None)  # otherwise two scenarios would have the same label
    return parent.model_copy(update=overrides)


def load_study(path: Path, content: dict[str, Any] | None = None) -> tuple[Study, list[Cell]]:
    """Validate the study at `path`, or `content` in its place, and return it with its cells. No user code runs."""
    with prefix_errors(path):
        try:
            study = Study.model_validate({"name": path.stem} | (read_yaml(path) if content is None else content))
        except ValidationError as error:
            raise InputError(_format_validation_error(error)) from None
        study.scenarios = _resolve_inheritance(study.scenarios, load_builtin_scenarios())
        for file_name, key in list_user_files(study.to_resolved_dict()).items():
            with prefix_errors(key):
                find_file(path.parent, file_name)
        return study, expand_study(study, path.parent)


def _format_validation_error(error: ValidationError) -> str:
    """Return a one-line message for the first invalid key in `error`."""
    details = error.errors()
    # A union type reports one error for each member; prefer the error raised by a custom validator.
    first_key_details = [detail for detail in details if detail["loc"][:3] == details[0]["loc"][:3]]
    detail = next((detail for detail in first_key_details if detail["type"] == "value_error"), first_key_details[0])
    key = ".".join(str(part) for part in detail["loc"] if "[" not in str(part))
    message = "missing" if detail["type"] == "missing" else detail["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message


def is_builtin(cell: Cell) -> bool:
    """Return True if the cell's process equals the built-in scenario of the same name, apart from the grid."""
    if cell.scenario not in load_builtin_scenarios():
        return False
    process, builtin_process = cell.process, next(iter_processes(load_builtin_scenarios()[cell.scenario]))
    return process.features == builtin_process.features and (
        process.compute_fingerprint(process.sample_keys) | {"grid": None}
        == builtin_process.compute_fingerprint(builtin_process.sample_keys) | {"grid": None}
    )
