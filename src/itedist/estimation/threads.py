"""Limits on the thread pools of BLAS and OpenMP."""

import functools
import sys
from contextlib import AbstractContextManager

from threadpoolctl import ThreadpoolController


@functools.lru_cache(maxsize=1)
def _get_controller(module_count: int) -> ThreadpoolController:
    """Find the loaded thread pools. An import can load another, so `module_count` is the cache key."""
    return ThreadpoolController()


def limit_threads(user_api: str | None = None) -> AbstractContextManager[object]:
    """Limit a native thread pool to one thread: "openmp" (in this thread), "blas" (in the process), or both.

    Rounding would otherwise depend on the thread count, and on a busy machine idle threads spin.
    """
    return _get_controller(len(sys.modules)).limit(limits=1, user_api=user_api)
