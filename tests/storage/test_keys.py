"""Format 2 keys, compared with literals. A changed key makes every stored study that has it compute again.

Edit a literal only together with an intended change of a version number.
"""

from pathlib import Path

import pytest
from helpers import TINY_STUDY, edit_study
from in_process import make_store

ROOT = Path(__file__).parents[2]
STUDY_FILES = {
    "fixture": Path(__file__).with_name("format_2_interrupted") / "study.yaml",
    "default": ROOT / "config/config.yaml",
    "paper": ROOT / "config/paper.yaml",
    "paper_fast": ROOT / "config/paper_fast.yaml",
    "paper_n200": ROOT / "config/paper_n200.yaml",
    "shapes": ROOT / "config/shapes.yaml",
    "appendix": ROOT / "config/appendix.yaml",
    "workstation": ROOT / "config/workstation.yaml",
}
SETTINGS_STUDY = """
name: settings
methods: [debiased]
estimands: [ate, variation_found]
learners:
  swept: {n_estimators: 100, min_node_size: [1, 20]}
  oracle: {propensity: known}
  raw: {orthogonalize: false}
  squares: {squared_outcome: LinearRegression, squared_residual: {model: Ridge, params: {alpha: 2}}}
scenarios:
  main: {extends: main, grid: {n: [500], rho: [0.5]}}
"""

# By study, then by the cell's labels. A method's directory is named `<method key>-<hash of the request>`.
EXPECTED_KEYS = {
    "fixture": {
        "linear, n=120, slope=0.5, econml": {
            "data_key": "b9a0ec6d1ed41691",
            "truth_key": "bc8f4fd73fb03057",
            "curves_key": None,
            "estimand ate": "ate",
            "estimand sd": "sd",
            "estimand pep": "pep",
            "estimand quantile(0.1)": "quantile(0.1)",
            "estimand below(-1)": "below(-1.0)",
            "estimand cate_rmse": "cate_rmse@cf5b5dce296f8b0b",
            "estimand distance": "distance@e87e8bee10c471cf",
            "method extended": "2c71158f454fcac7",
            "method mixture": "c380bb75492b200e",
            "method mine": "651e25dd7ff88f84",
            "fits extended": "2c71158f454fcac7-f90c6ee1",
            "fits mixture": "c380bb75492b200e-f90c6ee1",
            "fits mine": "651e25dd7ff88f84-f90c6ee1",
        },
        "linear, n=120, slope=0.5, blended": {
            "fits extended": "819631747ecca996-f90c6ee1",
            "fits mixture": "4a952299c84f0afc-f90c6ee1",
            "fits mine": "788367e26497de1d-f90c6ee1",
        },
        "linear, n=120, slope=0.5, models": {
            "fits extended": "c4fcd828b7c3e757-f90c6ee1",
            "fits mixture": "8bd77023a39f949f-f90c6ee1",
            "fits mine": "0b859d1ac9a9b7d1-f90c6ee1",
        },
        "clustered, n=120, native": {
            "data_key": "0cd5097df5cac174",
            "truth_key": "eaa8381bfea7bb51",
            "estimand cate_rmse": "cate_rmse@ae9b848241160a60",
            "estimand distance": "distance@ed7432842d35e743",
            "fits extended": "7026eea5a538bcec-2999fce2",
            "fits mixture": "db47c6398a83c2c7-2999fce2",
            "fits mine": "bbf91269887db251-2999fce2",
        },
        "plasmode, n=120, native": {
            "data_key": "9a0efc90de4b56c0",
            "truth_key": "6c02f24d07231015",
            "estimand cate_rmse": "cate_rmse@eceef0a0271d5c97",
            "estimand distance": "distance@43ef6840d8dd3d18",
            "fits extended": "07175e7b32ded856-fd973f7c",
            "fits mixture": "0e948bd862b67820-fd973f7c",
            "fits mine": "80f1031cbaa8efa4-fd973f7c",
            "bootstraps extended": "07175e7b32ded856-7c935b6b",
            "bootstraps mine": "80f1031cbaa8efa4-0884b919",
        },
    },
    "default": {
        "main, n=200, rho=0, econml": {
            "data_key": "f1d346e7cb72baaa",
            "truth_key": "3151c2c7047cc9b2",
            "curves_key": "13d42b13b6fe0cfc",
            "fits crf": "ca868b6940ed229b-fedabe7b",
            "fits extended": "aa7e8f0dc3820487-fedabe7b",
            "fits debiased": "7fba2bc070717e22-fedabe7b",
        },
        "main, n=20000, rho=1, econml": {
            "data_key": "0fe839425331552e",
            "curves_key": None,
            "fits crf": "ada7c0497f969dd0-fedabe7b",
            "fits extended": "d65ac089af407270-fedabe7b",
            "fits debiased": "ac3dbb1e3559268a-fedabe7b",
        },
    },
    "paper": {
        "main, n=200, rho=0, econml": {
            "data_key": "f1d346e7cb72baaa",
            "truth_key": "3151c2c7047cc9b2",
            "curves_key": "13d42b13b6fe0cfc",
            "fits crf": "905d4418cd2bcabb-fedabe7b",
            "fits extended": "2c22dade6685b503-fedabe7b",
            "bootstraps crf": "905d4418cd2bcabb-2fbd3072",
            "bootstraps extended": "2c22dade6685b503-2fbd3072",
        },
    },
    "paper_fast": {
        "main, n=200, rho=0, native": {
            "data_key": "f1d346e7cb72baaa",
            "truth_key": "3151c2c7047cc9b2",
            "curves_key": "13d42b13b6fe0cfc",
            "fits crf": "7a35ae8ebe978d69-fedabe7b",
            "fits extended": "4bbe0364428af675-fedabe7b",
            "bootstraps crf": "7a35ae8ebe978d69-89db9e13",
            "bootstraps extended": "4bbe0364428af675-89db9e13",
        },
    },
    "paper_n200": {
        "main, n=200, rho=0, native": {
            "data_key": "f1d346e7cb72baaa",
            "truth_key": "3151c2c7047cc9b2",
            "curves_key": "13d42b13b6fe0cfc",
            "fits crf": "7a35ae8ebe978d69-fedabe7b",
            "fits extended": "4bbe0364428af675-fedabe7b",
            "bootstraps crf": "7a35ae8ebe978d69-89db9e13",
            "bootstraps extended": "4bbe0364428af675-89db9e13",
        },
    },
    "shapes": {
        "gaussian, n=200, rho=0, blended": {
            "data_key": "f1d346e7cb72baaa",
            "truth_key": "3151c2c7047cc9b2",
            "curves_key": "13d42b13b6fe0cfc",
            "estimand distance": "distance@a98c6b8359976048",
            "estimand variation_found": "variation_found",
            "fits mixture": "5f38f4fbf1de07ee-9ceee491",
            "fits debiased": "3af208b725ab0584-9ceee491",
            "fits extended": "960c9b9af48f6561-9ceee491",
        },
        "mostly_helped, n=1000, blended": {
            "data_key": "8f14784bd9b89543",
            "truth_key": "617b8e3ab8aec425",
            "curves_key": None,
            "estimand distance": "distance@5c45907b349c087d",
            "fits mixture": "1ac76d42ade27ffb-9003342f",
            "fits debiased": "49741526d5f8e4b1-9003342f",
            "fits extended": "635cb0ec09cd5384-9003342f",
        },
    },
    "appendix": {
        "main, n=2000, rho=0, native": {
            "data_key": "e26311881a7e5e7e",
            "truth_key": "3151c2c7047cc9b2",
            "curves_key": "13d42b13b6fe0cfc",
            "fits crf": "0f572b0241361d1d-fedabe7b",
            "fits extended": "c0415db5cc6ba2b4-fedabe7b",
            "fits debiased": "9c15acc6bf3da42b-fedabe7b",
        },
        "variance_by_sex, n=2000, rho=0, native": {
            "data_key": "b52b15f4000d4a30",
            "truth_key": "470c0d1edff89a4c",
            "curves_key": None,
            "fits crf": "f370326104128a1b-fedabe7b",
            "fits extended": "6ec5ba61354f7be8-fedabe7b",
            "fits debiased": "d239470fdfbe1e1c-fedabe7b",
        },
    },
    "workstation": {
        "variance_by_sex, n=2000, rho=0, native": {
            "data_key": "b52b15f4000d4a30",
            "truth_key": "470c0d1edff89a4c",
            "curves_key": None,
            "fits crf": "f370326104128a1b-fedabe7b",
            "fits extended": "6ec5ba61354f7be8-fedabe7b",
            "fits debiased": "d239470fdfbe1e1c-fedabe7b",
        },
    },
    "settings": {
        "main, n=500, rho=0.5, swept, min_node_size=1": {
            "data_key": "73da6d2a5c33198f",
            "truth_key": "c8043862e1e51d43",
            "curves_key": None,
            "estimand variation_found": "variation_found",
            "fits debiased": "b80c96b2fca32c09-e4c79a2c",
        },
        "main, n=500, rho=0.5, swept, min_node_size=20": {
            "fits debiased": "2f8f172b6ec215f5-e4c79a2c",
        },
        "main, n=500, rho=0.5, oracle": {
            "fits debiased": "5ce74779b5d19d22-e4c79a2c",
        },
        "main, n=500, rho=0.5, raw": {
            "fits debiased": "70d0daa42582de9e-e4c79a2c",
        },
        "main, n=500, rho=0.5, squares": {
            "fits debiased": "c0598b385488a3c6-e4c79a2c",
        },
    },
}


def compute_keys(store):
    """Return the keys and directory names of each cell, by the cell's comma-separated labels."""
    keys_by_cell = {}
    for cell in store.manifest.cells:
        keys = {"data_key": cell.data_key, "truth_key": cell.truth_key, "curves_key": cell.curves_key}
        keys |= {f"estimand {name}": key for name, key in cell.estimand_keys.items()}
        keys |= {f"method {name}": method.key for name, method in cell.methods.items()}
        for stage in ("fits", "bootstraps"):
            keys |= {
                f"{stage} {name}": store.get_fit_directory(stage, cell, name).name for name in cell.list_methods(stage)
            }
        labels = (
            f"{name}={value:g}" if isinstance(value, int | float) else value for name, value in cell.labels.items()
        )
        keys_by_cell[", ".join(labels)] = keys
    return keys_by_cell


@pytest.mark.usefixtures("pinned_library_versions")
@pytest.mark.parametrize("study", EXPECTED_KEYS)
def test_keys_match_format_2(tmp_path, study):
    keys_by_cell = compute_keys(make_store(tmp_path, SETTINGS_STUDY if study == "settings" else STUDY_FILES[study]))
    for cell, expected in EXPECTED_KEYS[study].items():
        assert {name: keys_by_cell[cell][name] for name in expected} == expected, cell


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"level": 0.95, "test_size": 1000}, set()),
        ({"level": 0.9}, {"method crf", "fits crf"}),
        ({"test_size": 50}, {"estimand cate_rmse", "fits crf"}),
    ],
)
def test_level_and_test_size_change_only_their_keys(tmp_path, changes, expected):
    study = edit_study(TINY_STUDY, {"methods": ["crf"], "estimands": ["ate", "cate_rmse"]})
    (before,), (after,) = (compute_keys(make_store(tmp_path, study | edits)).values() for edits in ({}, changes))
    assert {name for name in before if before[name] != after[name]} == expected
