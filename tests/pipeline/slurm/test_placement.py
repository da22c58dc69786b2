"""The precedence is that of sbatch in SLURM 22.05."""

import os

import pytest

from itedist.exceptions import InputError
from itedist.pipeline.slurm.placement import Placement

DEFAULTS = {"SBATCH_PARTITION": "p", "SBATCH_ACCOUNT": "a", "SBATCH_QOS": "q", "SBATCH_CLUSTERS": "c"}


@pytest.mark.parametrize(
    ("resources", "variables", "expected"),
    [
        ({}, {}, Placement()),
        ({}, DEFAULTS, Placement("p", "a", "q", "c")),
        ({}, DEFAULTS | {"SLURM_CLUSTERS": "d"}, Placement("p", "a", "q", "d")),
        ({"slurm_partition": 7, "slurm_cluster": "e"}, DEFAULTS, Placement("7", "a", "q", "e")),
        ({"slurm_extra": "--wckey=X-Men -M f", "slurm_cluster": "e"}, {}, Placement(cluster="f")),
        ({"slurm_extra": "--cluster-constraint=fast"}, {}, Placement()),
    ],
)
def test_resources_override_environment_variables(monkeypatch, resources, variables, expected):
    monkeypatch.setattr(os, "environ", variables)
    assert Placement.from_resources(resources) == expected


@pytest.mark.parametrize("clusters", ["a,b", "all"])
def test_several_clusters_are_rejected(clusters):
    with pytest.raises(InputError, match=f"one SLURM cluster; got '{clusters}'"):
        Placement.from_resources({"clusters": clusters})
