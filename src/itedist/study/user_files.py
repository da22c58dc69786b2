"""Path validation and static checks for the files that a study references.

Every path must be inside the study directory, so that a third party's study cannot reference other files.
"""

import ast
import posixpath
import symtable
import warnings
from pathlib import Path, PureWindowsPath
from typing import Any

from itedist.exceptions import InputError, format_suggestion


def normalize_relative_path(text: str) -> str:
    """Return `text` as a normalized POSIX path, which must be relative and inside the study directory."""
    if not text.strip() or not text.isprintable():
        raise ValueError(f"expected a file name; got {text!r:.60}")
    path = posixpath.normpath(text.strip().replace("\\", "/"))
    if PureWindowsPath(path).anchor or path.partition("/")[0] in ("..", "~"):
        raise ValueError(f"{text!r:.80} must be a relative path inside the study directory; copy the file there")
    return path


def normalize_target(text: str) -> str:
    """Validate a `file.py:function` target, and return it with its path normalized."""
    path, _, function = (part.strip() for part in text.rpartition(":"))
    if not path.endswith(".py") or not function.isidentifier():
        raise ValueError(f"expected a Python file and a function, as in mine.py:name; got {text!r:.60}")
    return f"{normalize_relative_path(path)}:{function}"


def split_target(target: str) -> tuple[str, str]:
    """Split `file.py:function` into the file and the function name."""
    file, _, function = target.rpartition(":")
    return file, function


def list_python_targets(study: dict[str, Any]) -> dict[str, str]:
    """Return the `file.py:function` targets of a resolved study, by study key."""
    sections = {f"methods.{method['name']}": method for method in study["methods"] if isinstance(method, dict)}
    sections |= {f"estimands.{entry['name']}": entry for entry in study["estimands"] if isinstance(entry, dict)}
    sections |= {f"scenarios.{name}": scenario for name, scenario in study["scenarios"].items()}
    for name, learner in study["learners"].items():
        sections |= {f"learners.{name}.{key}": value for key, value in learner.items() if isinstance(value, dict)}
    return {key: section["python"] for key, section in sections.items() if section.get("python")}


def list_user_files(study: dict[str, Any]) -> dict[str, str]:
    """Map each Python file and input file of a resolved study to a study key that names it."""
    keys = {split_target(target)[0]: f"{key}.python" for key, target in list_python_targets(study).items()}
    methods = [method for method in study["methods"] if isinstance(method, dict)]
    return keys | {name: f"methods.{method['name']}.inputs" for method in methods for name in method.get("inputs", [])}


def locate_inputs(target: str, input_names: list[str]) -> dict[str, str]:
    """Map the path of each input's copy, relative to the copy of the file of `target`, to its name in the study."""
    directory_prefix = posixpath.join(posixpath.dirname(split_target(target)[0]), "")
    return {name.removeprefix(directory_prefix): name for name in input_names}


def find_file(study_directory: Path, relative_path: str) -> Path:
    """Return the resolved path of an existing file inside `study_directory`."""
    path = (study_directory / relative_path).resolve()
    if not path.is_relative_to(study_directory.resolve()):
        raise InputError(f"{relative_path} links to a file outside the study directory; copy the file there")
    if not path.is_file():
        sibling_names = [
            other.name for other in path.parent.glob("*") if other.suffix == path.suffix and other.is_file()
        ]
        raise InputError(
            f"{relative_path}: no such file in the study directory{format_suggestion(path.name, sorted(sibling_names))}"
        )
    return path


def check_source(path: Path, target: str) -> None:
    """Check, without executing it, that the file at `path` compiles and defines the function of `target`."""
    file, function = split_target(target)
    source = path.read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, file, "exec", dont_inherit=True)
            tree, table = ast.parse(source), symtable.symtable(source, file, "exec")  # type: ignore[arg-type]
    except SyntaxError as error:
        line = f": {error.text.strip()[:80]}" if error.text else ""
        raise InputError(f"{file}, line {error.lineno or 1}: {error.msg}{line}") from None
    except RecursionError, MemoryError:
        raise InputError(f"{file}: nested too deeply for Python to parse") from None
    names = [symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned() or symbol.is_imported()]
    has_star_import = any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(tree))
    if function not in names and not has_star_import:
        raise InputError(f"{file} defines no {function!r}{format_suggestion(function, names)}")
