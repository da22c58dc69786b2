"""Wrappers for the SLURM commands that list jobs, cancel jobs and report resource limits.

Job states come from `squeue` alone, so a site needs no accounting database.
"""

import functools
import getpass
import math
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from itedist.exceptions import InputError
from itedist.pipeline.slurm.placement import LOCAL_CLUSTER, Placement
from itedist.storage.manifest import compute_digest

TERMINAL_STATES = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
_HELD_STATES = {"REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
_HELD_REASON = re.compile(r"JobHeld|JobHold|\bheld\b")
_COMMAND_TIMEOUT_SECONDS = 120


class SlurmError(InputError):
    """A SLURM command is missing, failed or timed out."""


class QueuedJob(NamedTuple):
    """One row of `squeue` output. An `id` is unique only within its `cluster`."""

    cluster: str
    id: str
    state: str
    node: str
    partitions: str
    name: str
    reason: str

    @property
    def is_held(self) -> bool:
        """True if the job cannot start until someone releases it."""
        return self.state in _HELD_STATES or (self.state == "PENDING" and bool(_HELD_REASON.search(self.reason)))

    @property
    def is_waiting(self) -> bool:
        return self.state == "PENDING" or self.is_held


class ResourceLimits(NamedTuple):
    """The maximum run time and memory of one job."""

    minutes: float = math.inf
    megabytes: float = math.inf


def run_slurm_command(command: str, *arguments: str) -> str:
    """Run a SLURM command and return its standard output."""
    # User defaults such as SQUEUE_PARTITION would filter out jobs, and SLURM_CLUSTERS would select another cluster.
    ignored_prefixes = (f"{command.upper()}_", "SLURM_CLUSTERS")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(ignored_prefixes)}
    try:
        process = subprocess.run(
            [command, *arguments],
            capture_output=True,
            text=True,
            errors="replace",
            env=environment,
            start_new_session=True,  # otherwise Ctrl-C would be reported as a SLURM failure
            timeout=_COMMAND_TIMEOUT_SECONDS,
        )
    except FileNotFoundError:
        raise SlurmError(f"{command}: command not found; run this on a login node of a SLURM cluster") from None
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command}: timed out after {_COMMAND_TIMEOUT_SECONDS} seconds") from None
    if process.returncode:
        raise SlurmError(f"{command} failed: {(process.stderr or process.stdout).strip()}")
    return process.stdout


def format_cluster_options(cluster: str) -> list[str]:
    return [] if cluster == LOCAL_CLUSTER else [f"--clusters={cluster}"]


def compute_job_suffix(results_directory: Path) -> str:
    """Return the suffix of the job names for `results_directory`. A copy of the directory has a different one."""
    return compute_digest(str(results_directory.resolve()))


def list_jobs(clusters: list[str], *filters: str) -> list[QueuedJob]:
    """Return the user's jobs on `clusters`, including those that ended recently. [] selects the local cluster."""
    options = ["--all", "--array", "--noheader", "--states=all", "--format=%i|%T|%N|%P|%j|%r", *filters]
    jobs = []
    for cluster in clusters or [LOCAL_CLUSTER]:
        output = run_slurm_command("squeue", *_format_owner_options(cluster), *options)
        rows = [line.split("|", 5) for line in output.splitlines()]
        jobs += [QueuedJob(cluster, *row) for row in rows if len(row) == 6]
    return jobs


def list_active_jobs(results_directory: Path, clusters: list[str]) -> list[QueuedJob]:
    """Return the pending, held and running jobs that write to `results_directory`."""
    suffix = compute_job_suffix(results_directory)
    return [job for job in list_jobs(clusters) if job.name.endswith(suffix) and job.state not in TERMINAL_STATES]


def cancel_jobs(job_name: str, cluster: str) -> None:
    run_slurm_command("scancel", *_format_owner_options(cluster), f"--name={job_name}")


def _format_owner_options(cluster: str) -> list[str]:
    """Return the options that select the user's jobs on `cluster`. Before SLURM 22.05, scancel has no --me."""
    return [f"--user={os.getuid()}", *format_cluster_options(cluster)]


@functools.cache
def query_site_limits(placement: Placement) -> ResourceLimits:
    """Return the largest request that SLURM accepts for a job with `placement`."""
    cluster_options = format_cluster_options(placement.cluster)
    output = run_slurm_command("scontrol", *cluster_options, "show", "config")
    configuration = dict(re.findall(r"^(\w+) *= (\S+)", output, re.MULTILINE))
    lines = run_slurm_command("scontrol", "--all", "--oneliner", *cluster_options, "show", "partition").splitlines()
    limits = []
    for partition in (dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines if line.startswith("PartitionName=")):
        name = partition["PartitionName"]
        if name in placement.partitions.split(",") if placement.partitions else partition["Default"] == "YES":
            max_wall_minutes = _query_max_wall_minutes(configuration["ClusterName"], partition, placement)
            nodes = run_slurm_command("sinfo", "--noheader", "--exact", "--format=%m", "-p", name, *cluster_options)
            megabytes = max(map(int, re.findall(r"^\d+", nodes, re.MULTILINE)), default=math.inf)
            if (max_memory := partition.get("MaxMemPerNode", "")).isdigit():
                megabytes = min(megabytes, int(max_memory))
            limits.append(ResourceLimits(min(_parse_minutes(partition["MaxTime"]), max_wall_minutes), megabytes))
    # A job must fit every listed partition under EnforcePartLimits=ALL, and otherwise any one of them.
    select_limit = min if configuration.get("EnforcePartLimits") == "ALL" else max
    # An unknown partition has no limits here; sbatch reports the error.
    return ResourceLimits(*map(select_limit, zip(*limits, strict=True)))


def _parse_minutes(duration: str) -> float:
    """Parse [days-][hours:]minutes:seconds. Any other value, such as UNLIMITED, is infinite."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", duration)):
        return math.inf
    days, hours, minutes = (int(part or 0) for part in match.groups())
    return max(1, 1440 * days + 60 * hours + minutes)


def _query_max_wall_minutes(cluster_name: str, partition: dict[str, str], placement: Placement) -> float:
    """Return the minimum MaxWall of the user's association, the job's QOS and the partition's QOS."""
    durations = []
    with suppress(SlurmError):  # a site without accounting has no MaxWall
        # Clusters can share a database, and each has its own associations and default account.
        user = (f"user={getpass.getuser()}", f"cluster={cluster_name}")
        default_accounts = (row[0] for row in _query_accounting("user", *user, "format=defaultaccount"))
        account = f"account={placement.account or next(default_accounts, '')}"
        associations = _query_accounting("assoc", *user, account, "format=partition,maxwall,defaultqos,qos")
        by_partition = {row[0]: row[1:] for row in associations}
        association = by_partition.get(partition["PartitionName"]) or by_partition.get("") or ["", "", ""]
        association_wall, default_qos, allowed_qos = association
        job_qos = placement.qos or default_qos or (allowed_qos if allowed_qos and "," not in allowed_qos else "normal")
        qos_rows = _query_accounting("qos", "format=name,maxwall")
        durations = [association_wall, *(wall for name, wall in qos_rows if name in (job_qos, partition.get("QoS")))]
    return min(map(_parse_minutes, durations), default=math.inf)


def _query_accounting(table: str, *conditions: str) -> list[list[str]]:
    output = run_slurm_command("sacctmgr", "--noheader", "--parsable2", "show", table, *conditions)
    return [line.split("|") for line in output.splitlines()]
