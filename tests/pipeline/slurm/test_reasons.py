"""The messages are those of SLURM 22.05. quick.py and slow.py test against a running SLURM."""

import pytest

from itedist.pipeline.slurm import reasons
from itedist.pipeline.slurm.client import QueuedJob

POLICY_ERROR = (
    "Batch job submission failed: Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
)


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        (f"AssocMaxSubmitJobLimit; {POLICY_ERROR}", None),
        (f"QOSMaxSubmitJobPerUserLimit; {POLICY_ERROR}", None),
        (f"AssocGrpSubmitJobsLimit; {POLICY_ERROR}", None),
        (POLICY_ERROR, None),
        ("Batch job submission failed: Resource temporarily unavailable", None),
        ("Batch job submission failed: Socket timed out on send/recv operation", None),
        (f"QOSMaxWallDurationPerJobLimit; {POLICY_ERROR}", "--max-minutes"),
        (f"QOSMaxMemoryPerJob; {POLICY_ERROR}", "more memory"),
        ("Requested time limit is invalid (missing or exceeds some limit)", "--max-minutes"),
        ("Invalid account or account/partition combination specified", "--account"),
        ("Invalid qos specification", "--slurm-qos"),
        ("Every job must name a --wckey", "slurm_extra"),
    ],
)
def test_rejection_is_transient_or_has_advice(message, advice):
    assert reasons.is_transient_rejection(message) == (advice is None)
    assert advice is None or advice in reasons.get_advice(message)


@pytest.mark.parametrize(
    ("reason", "partitions", "expected"),
    [
        ("PartitionTimeLimit", "short", True),
        ("PartitionTimeLimit", "short,long", False),
        ("QOSMaxWallDurationPerJobLimit", "short", True),
        ("AssocMaxMemPerJob", "short", True),
        ("QOSMaxJobsPerUserLimit", "short", False),
        ("QOSMaxCpuPerUserLimit", "short", False),
        ("ReqNodeNotAvail, Reserved for maintenance", "short", False),
    ],
)
def test_is_unschedulable_only_for_permanent_reasons(reason, partitions, expected):
    assert reasons.is_unschedulable(reason, partitions) == expected


@pytest.mark.parametrize(
    ("state", "reason", "advice"),
    [
        ("REQUEUE_HOLD", "job requeued in held state", "`scontrol --clusters=remote release 7,8`"),
        ("SPECIAL_EXIT", "JobHeldUser", "`scancel --clusters=remote 7,8`"),
        ("PENDING", "launch failed requeued held", "release 7,8"),
        ("PENDING", "JobHeldAdmin", "administrators"),
        ("RESV_DEL_HOLD", "ReservationDeleted", "--slurm-reservation"),
        ("PENDING", "QOSUsageThreshold", None),
        ("CANCELLED", "JobHeldUser", None),
    ],
)
def test_held_jobs_share_one_message_with_advice(state, reason, advice):
    jobs = [QueuedJob("remote", job_id, state, "", "short", "itedist", reason) for job_id in "87"]
    messages = reasons.describe_held_jobs(jobs)
    assert len(messages) == bool(advice)
    assert advice is None or advice in messages[0]
