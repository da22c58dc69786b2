"""Parsing of SLURM's limits, and errors of its commands."""

import math

import pytest

from itedist.pipeline.slurm import client
from itedist.pipeline.slurm.client import SlurmError, run_slurm_command
from itedist.pipeline.slurm.placement import Placement


@pytest.mark.parametrize(
    ("partitions", "expected"),
    [
        ("", (15, 64_000)),
        ("long", (2 * 1440 + 90, 8000)),
        ("open,long", (math.inf, 64_000)),
        ("unknown", (math.inf, math.inf)),
    ],
)
def test_site_limits_follow_selected_partitions(monkeypatch, partitions, expected):
    def run_fake_command(command, *arguments):
        if command == "sacctmgr":
            raise SlurmError("You are not running a supported accounting_storage plugin")
        if "config" in arguments:
            return "Configuration data as of 2027-01-05\nClusterName             = site\nEnforcePartLimits       = NO\n"
        if command == "sinfo":
            return "16000\n64000\n"
        return (
            "PartitionName=debug Default=YES MaxTime=00:15:00 MaxMemPerNode=UNLIMITED\n"
            "PartitionName=long Default=NO MaxTime=2-01:30:00 MaxMemPerNode=8000\n"
            "PartitionName=open Default=NO MaxTime=UNLIMITED MaxMemPerCPU=2000\n"
        )

    monkeypatch.setattr(client, "run_slurm_command", run_fake_command)
    assert client.query_site_limits.__wrapped__(Placement(partitions)) == expected


def test_missing_command_suggests_login_node(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SlurmError, match="login node"):
        run_slurm_command("squeue")


def test_user_defaults_do_not_redirect_or_filter_queries(monkeypatch):
    monkeypatch.setenv("SLURM_CLUSTERS", "remote")
    monkeypatch.setenv("PRINTENV_PARTITION", "debug")
    monkeypatch.setenv("SLURM_CONF", "site.conf")
    variables = {line.partition("=")[0] for line in run_slurm_command("printenv").splitlines()}
    assert variables & {"SLURM_CLUSTERS", "PRINTENV_PARTITION", "SLURM_CONF"} == {"SLURM_CONF"}
