"""Compilation decorators, and a disk cache that concurrent processes and cluster nodes can share.

Numba numbers a function's compiled variants in an index file. Two nodes that compile concurrently take the same
number, so one of them can later load code for the other's CPU. This cache has no index: each file name is a hash of
everything that determines the file's content.
"""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, config

# Indexing with an unsigned integer skips Numba's check for a negative index.
uint64: Any = np.uint64

# Kernels never allocate, so they need no reference counting.
_KERNEL_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINE_OPTIONS: dict[str, Any] = _KERNEL_OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}

# Numba's cache key covers the argument types and the CPU, but not edits to other source files.
_SOURCE_BYTES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_BUILD_KEY = (
    hashlib.sha256(_SOURCE_BYTES).hexdigest(),
    numba.__version__,
    llvmlite.__version__,
    config.BOUNDSCHECK,  # type: ignore[attr-defined]
)


class _HashedCacheFile(caching.IndexDataCacheFile):
    """Cache storage with one file per key and no index file."""

    def __init__(self, directory: str, base_name: str, source_path: Path) -> None:
        super().__init__(directory, base_name, None)
        # A kernel may be defined outside this package, so its own file is hashed too.
        self._build_key = _BUILD_KEY, hashlib.sha256(source_path.read_bytes()).hexdigest()

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._get_file_name(key), data)  # atomic: writes a temporary file and renames it

    def load(self, key: Any) -> Any:
        with contextlib.suppress(OSError):
            return self._load_data(self._get_file_name(key))

    def _get_file_name(self, key: Any) -> str:
        return self._data_name(int.from_bytes(hashlib.sha256(repr((self._build_key, key)).encode()).digest()[:10]))


class _SharedCache(caching.FunctionCache):
    """A function cache that is safe on a shared file system."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _HashedCacheFile(
            self._cache_path, self._impl.filename_base, Path(function.__code__.co_filename)
        )

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # on a full disk, this fit continues and the next process recompiles
            super().save_overload(sig, data)


def compile_inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper of a kernel. Python must not call it: the wrapper is omitted to reduce compile time."""
    return numba.njit(**_INLINE_OPTIONS)(function)


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and cache its machine code on disk."""
    dispatcher: Any = numba.njit(**_KERNEL_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # neither the package directory nor the home directory is writable
        dispatcher._cache = _SharedCache(function)
    return dispatcher
