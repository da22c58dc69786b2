"""Classification of SLURM's rejections, pending reasons and holds. docs/how-to/slurm.md lists the same cases."""

import re
import shlex
from collections import defaultdict

from itedist.pipeline.slurm.client import QueuedJob, format_cluster_options

_TRANSIENT_REJECTION = re.compile(
    r"(Max|Grp)Submit|temporarily un|Socket timed out|Unable to contact slurm controller|Zero Bytes were transmitted"
)
_POLICY_NAME = re.compile(r"\b(QOS|Assoc)[A-Z]\w+")
_UNSCHEDULABLE_REASON = re.compile(
    r"Partition(TimeLimit|Config)|BadConstraints|MaxMemPerLimit|(Account|QOS)NotAllowed|InvalidQOS"
    r"|(QOS|Assoc)(Max\w*Per(Job|Node)|Min)"
)
_ROUTINE_REASONS = {"None", "Priority", "Resources", "BeginTime", "Prolog", "Cleaning", "WaitingForScheduling"}

TIMEOUT_ADVICE = "Request more time with --set-resources RULE:runtime=MINUTES, in a --partition that allows it."
MEMORY_ADVICE = "Choose a --partition with more memory, or set the request: --set-resources RULE:mem_mb=N."
# The first matching pattern applies.
_ADVICE_BY_PATTERN = {
    r"time ?limit(?!s)|MaxWall": "Pass the site's time limit as --max-minutes, or choose another --partition.",
    r"memory|MaxMem|node configuration|BadConstraints|PartitionConfig": MEMORY_ADVICE,
    r"invalid partition|partition specified|default partition": "Pass a --partition that `sinfo` lists.",
    r"account(?!ing)": "Pass an --account that may use this partition (`sshare -U` lists yours), or none.",
    r"qos": "Pass a --slurm-qos that you may use, or another --partition.",
}
_HOLD_ADVICE_BY_CAUSE = {
    "RESV_DEL_HOLD": "The reservation has ended. Press Ctrl-C, and run again with another --slurm-reservation or none.",
    "JobHeldAdmin": "Ask the site's administrators why; only they can release such a job.",
}
_DEFAULT_ADVICE = "Pass the options that your site requires: --default-resources \"slurm_extra='--OPTION=VALUE'\"."


def is_transient_rejection(message: str) -> bool:
    """Return True if sbatch failed because of a submit limit or a busy controller, not because of the job."""
    return bool(_TRANSIENT_REJECTION.search(message)) or (
        "job submit limit" in message and not _POLICY_NAME.search(message)
    )


def is_unschedulable(reason: str, partitions: str) -> bool:
    """Return True if a pending job can never start. With several `partitions`, `reason` applies to only one."""
    return "," not in partitions and bool(_UNSCHEDULABLE_REASON.match(reason))


def is_routine_reason(reason: str) -> bool:
    """Return True if the pending `reason` needs no warning."""
    return reason in _ROUTINE_REASONS or reason.startswith("Nodes required for job are")


def get_advice(message: str) -> str:
    """Return the option that resolves a rejection message or a pending reason."""
    matches = (advice for pattern, advice in _ADVICE_BY_PATTERN.items() if re.search(pattern, message, re.IGNORECASE))
    return next(matches, _DEFAULT_ADVICE)


def describe_held_jobs(jobs: list[QueuedJob]) -> list[str]:
    """Return a message for each cause of a hold among `jobs`, with the commands that end it."""
    ids_by_cause = defaultdict(list)
    for job in jobs:
        if job.is_held:
            ids_by_cause[job.cluster, job.reason if job.state == "PENDING" else job.state].append(job.id)
    messages = []
    for (cluster, cause), job_ids in ids_by_cause.items():
        options, id_list = format_cluster_options(cluster), ",".join(sorted(job_ids))
        release_command = shlex.join(["scontrol", *options, "release", id_list])
        cancel_command = shlex.join(["scancel", *options, id_list])
        advice = _HOLD_ADVICE_BY_CAUSE.get(cause, f"Run `{release_command}`, or `{cancel_command}` to use a retry.")
        count = "1 job" if len(job_ids) == 1 else f"{len(job_ids):,} jobs"
        messages.append(f"SLURM holds {count}: {cause}. {advice}")
    return messages


def extract_sbatch_error(plugin_message: str) -> str:
    """Return the sbatch output that the plugin quotes in its submission error, as one line."""
    match = re.search(r"The error message was '(.*?)'\.\n\s+sbatch call:", plugin_message, re.DOTALL)
    lines = (match[1] if match else plugin_message).splitlines()
    return "; ".join(line.removeprefix("sbatch: ").removeprefix("error: ").strip(" .") for line in lines if line)
