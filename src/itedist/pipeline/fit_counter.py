"""The count of a running job's fits, which the job writes beside its marker and the progress bar reads."""

import time
from contextlib import suppress
from pathlib import Path

from itedist.storage.batches import Batch

_MIN_WRITE_INTERVAL_SECONDS, _MAX_WRITE_INTERVAL_SECONDS = 0.5, 30


class FitCounter:
    """Counts the fits of the job whose marker is `marker_path`. With None, it writes no file."""

    def __init__(self, marker_path: Path | None = None) -> None:
        self._path = marker_path and _get_count_path(marker_path)
        self._finished_count = self._batch_count = 0
        self._start_time = self._next_write_time = time.monotonic()

    def add_fit(self) -> None:
        self._batch_count += 1
        if self._path and (now := time.monotonic()) >= self._next_write_time:
            # The interval grows with the elapsed time, to limit the load on a shared file system.
            interval = min(_MAX_WRITE_INTERVAL_SECONDS, (now - self._start_time) / 30)
            self._next_write_time = now + max(_MIN_WRITE_INTERVAL_SECONDS, interval)
            with suppress(OSError):  # no result depends on it
                self._path.write_text(str(self._finished_count + self._batch_count))

    def finish_batch(self, batch: Batch) -> None:
        """Count all of `batch`, including the fits that were stored or that early stopping skipped."""
        self._finished_count += batch.fit_count
        self._batch_count = 0


def read_fit_count(marker_path: Path) -> int:
    """Return the count that the job last wrote, or 0 if there is none or it is being written."""
    with suppress(OSError, ValueError):
        return int(_get_count_path(marker_path).read_text())
    return 0


def _get_count_path(marker_path: Path) -> Path:
    return marker_path.with_suffix(".count")
