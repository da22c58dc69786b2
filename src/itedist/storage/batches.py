"""Ranges and sets of fits. A range names both a stored file and a task of a job."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

type Stage = Literal["fits", "bootstraps"]  # also the names of subdirectories of the store
STAGES: tuple[Stage, Stage] = ("fits", "bootstraps")
NO_RESAMPLE = -1  # the resample index of a fit to the replicate itself


class Batch(NamedTuple):
    """A range of resamples of a range of replicates, or the replicates themselves if `resamples` is None."""

    replicates: range
    resamples: range | None = None

    @property
    def name(self) -> str:
        """The file stem, such as `0-25_0-500`."""
        return "_".join(f"{indices.start}-{indices.stop}" for indices in self if indices is not None)

    @classmethod
    def from_name(cls, name: str) -> Batch:
        return cls(*(range(*map(int, bounds.split("-"))) for bounds in name.split("_")))

    @property
    def stage(self) -> Stage:
        return "fits" if self.resamples is None else "bootstraps"

    @property
    def resample_indices(self) -> range:
        """The values of the `resample` column."""
        return range(NO_RESAMPLE, 0) if self.resamples is None else self.resamples

    @property
    def fit_count(self) -> int:
        return len(self.replicates) * len(self.resample_indices)

    def overlaps(self, other: Batch) -> bool:
        """Return True if the two batches have a fit in common."""
        pairs = ((self.replicates, other.replicates), (self.resample_indices, other.resample_indices))
        return all(max(left.start, right.start) < min(left.stop, right.stop) for left, right in pairs)

    def split(self, replicates: int, resamples: int = 1) -> Iterator[Batch]:
        """Yield a partition into batches of at most `replicates` replicates and `resamples` resamples."""
        for replicate_range in _split_range(self.replicates, replicates):
            if self.resamples is None:
                yield Batch(replicate_range)
            else:
                for resample_range in _split_range(self.resamples, resamples):
                    yield Batch(replicate_range, resample_range)


def _split_range(indices: range, size: int) -> list[range]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]


class FitSet:
    """A set of fits, held as a bit mask for each replicate: bit 0 is the replicate, and bit i + 1 is resample i."""

    def __init__(self) -> None:
        self._masks: dict[int, int] = {}

    def add(self, batch: Batch) -> None:
        mask = _make_mask(batch)
        for replicate in batch.replicates:
            self._masks[replicate] = self._masks.get(replicate, 0) | mask

    def add_fit(self, replicate: int, resample: int) -> None:
        self._masks[replicate] = self._masks.get(replicate, 0) | 1 << (resample - NO_RESAMPLE)

    def count(self, batch: Batch | None = None) -> int:
        """Return the number of fits in the set, restricted to `batch` if it is given."""
        if batch is None:
            return sum(mask.bit_count() for mask in self._masks.values())
        batch_mask = _make_mask(batch)
        return sum((self._masks.get(replicate, 0) & batch_mask).bit_count() for replicate in batch.replicates)

    def contains(self, batch: Batch) -> bool:
        return self.count(batch) == batch.fit_count


def _make_mask(batch: Batch) -> int:
    return ((1 << len(batch.resample_indices)) - 1) << (batch.resample_indices.start - NO_RESAMPLE)


class BatchSizes(NamedTuple):
    replicates: int  # replicates in a data file, and the maximum in a batch of fits
    bootstrapped: int  # maximum number of replicates in a batch of resamples
    resamples: int  # maximum number of resamples of each of those replicates


# With 2000 EconML trees, the longest batches take about three hours.
_BATCH_SIZES_BY_MAX_N = {
    500: BatchSizes(500, 25, 500),
    3000: BatchSizes(100, 5, 500),
    25_000: BatchSizes(10, 1, 250),
    100_000: BatchSizes(4, 1, 40),
    250_000: BatchSizes(1, 1, 15),
}


def get_batch_sizes(n: int) -> BatchSizes:
    """Return the batch sizes for the sample size `n`."""
    return next((sizes for max_n, sizes in _BATCH_SIZES_BY_MAX_N.items() if n <= max_n), BatchSizes(1, 1, 3))
