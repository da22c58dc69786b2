"""The cluster, partitions, account and QOS to which sbatch submits a job."""

import os
import re
from typing import Any, NamedTuple, Self

from itedist.exceptions import InputError

LOCAL_CLUSTER = ""  # selects the cluster of this machine's slurm.conf
_CLUSTER_RESOURCES = ("cluster", "clusters", "slurm_cluster")
PLACEMENT_RESOURCES = {*_CLUSTER_RESOURCES, "slurm_partition", "slurm_account", "qos", "slurm_extra"}
_CLUSTER_OPTION = re.compile(r"""(?:^|\s)(?:-M\s*|--cluster[=\s])['"]?([^\s'"]+)""")


class Placement(NamedTuple):
    """Where a job runs. An empty field selects the site's default."""

    partitions: str = ""  # comma-separated
    account: str = ""
    qos: str = ""
    cluster: str = LOCAL_CLUSTER

    @classmethod
    def from_resources(cls, resources: Any, qos_option: str | None = None) -> Self:
        """Resolve a job's Snakemake `resources` as sbatch does: an option overrides an environment variable."""
        cluster = _select_first(
            *reversed(_CLUSTER_OPTION.findall(str(resources.get("slurm_extra") or ""))),
            *map(resources.get, _CLUSTER_RESOURCES),
            os.getenv("SLURM_CLUSTERS"),
            os.getenv("SBATCH_CLUSTERS"),
        )
        # sbatch would choose a cluster for each job, and Snakemake's plugin discards that part of the job's ID.
        if "," in cluster or cluster.lower() == "all":
            raise InputError(
                f"a job must be submitted to one SLURM cluster; got {cluster!r}. "
                "Select one with --default-resources slurm_cluster=NAME"
            )
        return cls(
            _select_first(resources.get("slurm_partition"), os.getenv("SBATCH_PARTITION")),
            _select_first(resources.get("slurm_account"), os.getenv("SBATCH_ACCOUNT")),
            _select_first(qos_option, resources.get("qos"), os.getenv("SBATCH_QOS")),
            cluster,
        )


def _select_first(*values: object) -> str:
    """Return the first non-empty value as a string, or "" if there is none."""
    return next((str(value) for value in values if value), "")
