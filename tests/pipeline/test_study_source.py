"""Overrides from `--config`."""

import pytest
from helpers import TINY_STUDY, write_study

from itedist.exceptions import InputError
from itedist.pipeline.study_source import apply_overrides, parse_config_option


def test_overrides_are_typed_and_merged_into_mappings(tmp_path):
    items = [
        "replicates={100: 7}",
        "bootstrap=null",
        "learners={quick: {orthogonalize: false}}",
        "methods=[{name: mine, python: 'mine.py:f', params: {shift: 0.5, kind: 'a: b', day: 2027-01-08}}]",
        "itedist_max_minutes=5",
    ]
    content = apply_overrides(write_study(tmp_path, TINY_STUDY), parse_config_option(items)).content
    params = {"shift": 0.5, "kind": "a: b", "day": "2027-01-08"}
    assert content == TINY_STUDY | {
        "replicates": {100: 7},
        "bootstrap": None,
        "learners": {"quick": {"n_estimators": 40, "orthogonalize": False}},
        "methods": [{"name": "mine", "python": "mine.py:f", "params": params}],
    }


def test_item_without_value_is_rejected():
    with pytest.raises(InputError, match="--config takes KEY=VALUE pairs; got 'replicates 5'"):
        parse_config_option(["replicates", "5"])
