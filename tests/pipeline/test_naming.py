"""The names of cells and jobs."""

from helpers import TINY_STUDY, edit_study
from in_process import make_store

from itedist.pipeline.naming import CellName, format_job_name
from itedist.pipeline.planner import Schedule


def test_cell_name_has_n_first_then_sorted_parameters_and_escapes_markup(tmp_path):
    scenario = {"extends": "main", "grid": {"rho": [0.25], "p": [1e-9], "n": [50]}, "propensity": "0.5 + p"}
    learners = {"Wald~é": {"orthogonalize": [False], "min_node_size": [3]}}
    study = edit_study(TINY_STUDY, {"scenarios": {"50% {a}@": scenario}, "learners": learners})
    (cell,) = make_store(tmp_path, study).manifest.cells
    assert CellName.from_cell(cell) == (
        "50@25 @7Ba@7D@40",
        "n~50/p~1e-09/rho~0.25",
        "Wald@7Eé/min_node_size~3/orthogonalize~false",
    )


def test_job_names_are_unique_when_jobs_split_and_share_cells(tmp_path):
    changes = {"replicates": 30, "bootstrap": {"resamples": 700}, "scenarios.main.grid.n": [50, 600, 4000]}
    store = make_store(tmp_path, edit_study(TINY_STUDY, changes | {"learners.quick.n_estimators": [4, 400]}))
    for max_minutes in (None, 1):
        names = [format_job_name(job, store.manifest.cells) for job in Schedule(store, max_minutes).jobs]
        assert len(set(names)) == len(names) > 20
    assert "simulate/main/n~50/rho~0/replicates~0-30_cells~3" in names
    assert any(name.startswith("bootstrap/") and "replicates~1-2_resamples~" in name for name in names)
