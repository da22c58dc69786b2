"""Loading of the functions that a study names as `file.py:function`, and one-line descriptions of their errors."""

import copy
import functools
import inspect
import random
import sys
import traceback
import types
from pathlib import Path
from typing import Any

import numpy as np

from itedist.exceptions import InputError

# Jobs execute copies of user files. This maps the path of each loaded copy to its file name in the study.
_SOURCE_FILE_NAMES: dict[str, str] = {}


def describe_error(error: BaseException) -> str:
    """Return a one-line description of `error`, with its innermost location in a user file."""
    summary = ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])[:200]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in _SOURCE_FILE_NAMES:
            return (
                f"{_SOURCE_FILE_NAMES[frame.filename]}, line {frame.lineno}: {summary}, in `{(frame.line or '')[:80]}`"
            )
    return summary


def describe_import_error(error: ImportError) -> str:
    return f"{describe_error(error)}; the file can import only installed packages and a method's `inputs`"


def seed_global_generators(seed: int) -> None:
    """Seed `random` and `numpy.random`, so that a user's results do not depend on how replicates are batched."""
    random.seed(seed)
    np.random.seed(seed)


def to_float_array(value: object) -> np.ndarray | None:
    """Return a returned `value` as a float array, or None if it is not numeric."""
    try:
        return None if isinstance(value, str) else np.array(value, float)
    except TypeError, ValueError:
        return None


def format_returned_value(value: object) -> str:
    return " ".join(repr(value).split())[:60]


class UserFunction:
    """The function `target` (`file.py:function`), loaded from the file at `path` and bound to `params`."""

    def __init__(self, path: Path, target: str, params: dict[str, Any]) -> None:
        file, _, name = target.rpartition(":")
        function = getattr(_load_module(path.resolve(), file), name, None)
        if not callable(function):
            raise InputError(f"{file}: {name} is not callable")
        self._function, self._params = function, params
        code = getattr(function, "__code__", None)
        line = f", line {code.co_firstlineno}" if code and code.co_filename in _SOURCE_FILE_NAMES else ""
        self.location = f"{file}{line}: {name}()"

    def check_signature(self, *arguments: str) -> None:
        """Raise `InputError` unless the function accepts the positional `arguments` and its `params`."""
        try:
            inspect.signature(self._function).bind(*arguments, **self._params)
        except TypeError as error:
            call = ", ".join([*arguments, *(f"{name}=…" for name in self._params)])
            raise InputError(f"{self.location} cannot be called with ({call}): {error}") from None

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments, **copy.deepcopy(self._params))  # the function may mutate its params

    def call_or_report(self, *arguments: Any) -> Any:
        """Call the function, and convert its exceptions to `InputError`."""
        try:
            return self(*arguments)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(describe_error(error)) from None


@functools.cache
def _load_module(path: Path, file: str) -> types.ModuleType:
    """Execute `path` under a unique module name, so that it shadows no module and writes no bytecode cache."""
    module = types.ModuleType(f"itedist_user_{len(_SOURCE_FILE_NAMES)}")
    module.__file__, _SOURCE_FILE_NAMES[str(path)] = str(path), file
    sys.modules[module.__name__] = module  # required by dataclasses and pickle
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(
            describe_import_error(error) if isinstance(error, ImportError) else describe_error(error)
        ) from None
    return module
