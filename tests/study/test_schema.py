import json

import jsonschema
import pytest
from helpers import write_study

from itedist.pipeline.preflight import build_manifest
from itedist.resources import BUILTIN_STUDIES, RESOURCE_DIRECTORY
from itedist.study.loader import load_builtin_scenarios, read_yaml
from itedist.study.schema import Study


@pytest.mark.parametrize("name", BUILTIN_STUDIES)
def test_builtin_study_matches_json_schema_and_round_trips(tmp_path, name):
    as_json = json.loads(json.dumps(read_yaml(BUILTIN_STUDIES[name])))
    jsonschema.validate(as_json, Study.model_json_schema())
    manifest = build_manifest(BUILTIN_STUDIES[name])
    assert all(cell.shipped for cell in manifest.cells if cell.scenario in load_builtin_scenarios())
    assert build_manifest(write_study(tmp_path, manifest.study)).cells == manifest.cells


def test_json_schema_file_is_up_to_date():
    assert json.loads((RESOURCE_DIRECTORY / "config/study.schema.json").read_bytes()) == Study.model_json_schema(), (
        "run `make schema`"
    )
