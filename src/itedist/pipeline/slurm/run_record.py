"""The state file of a run, which `itedist status` and the next run read."""

import dataclasses
import json
from contextlib import suppress
from pathlib import Path
from typing import Self

from itedist.fileio import write_text

_RECORD_PATH = Path("store", "run.json")


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """A run's host and job counts. The field names are the keys of the JSON file."""

    host: str
    started: float  # Unix time
    slurm: bool
    clusters: list[str]
    jobs: int  # total count
    done: int  # count of completed jobs
    begun: int  # count of running or queued jobs
    failed: list[str]  # one message for each failed job

    @property
    def may_have_orphaned_jobs(self) -> bool:
        return self.slurm and self.done < self.jobs

    @classmethod
    def read(cls, results_directory: Path) -> Self | None:
        """Return the record, or None if it is missing or unreadable: no result depends on it."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            return cls(**json.loads((results_directory / _RECORD_PATH).read_text("utf-8")))
        return None

    def write(self, results_directory: Path) -> None:
        write_text(results_directory / _RECORD_PATH, json.dumps(dataclasses.asdict(self)))
