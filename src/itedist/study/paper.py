"""The design of Post et al. (2024), and the numbering of its tables and figures."""

from typing import Any

from itedist.study.cells import list_points

ARTIFACT_NAMES = {
    ("table", "crf"): "table1",
    ("table", "extended"): "table2",
    ("truth", ""): "figure1",
    ("density", "crf"): "figure2",
    ("density", "extended"): "figure3",
}
MAIN_SCENARIO = "main"
EFFECT_LIMITS = (-4.0, 4.0)
FIGURE_1_ESTIMAND = "ate"
PUBLISHED_DESIGN_ROW = [MAIN_SCENARIO, "grf", "200, 2000, 20000", 15, 2000, "1 at n = 200, else 5", 1000, 1000, 1000]


def get_lead_scenario(study: dict[str, Any]) -> str:
    """Return the scenario whose tables and figures are numbered as in the paper."""
    return MAIN_SCENARIO if MAIN_SCENARIO in study["scenarios"] else next(iter(study["scenarios"]))


def find_truth_point(scenario: dict[str, Any]) -> dict[str, float] | None:
    """Return the grid point of Figure 1, the first with ρ = 0, or None if there is none or `cate` is absent."""
    if "cate" not in scenario:
        return None
    return next((point for point in list_points(scenario["grid"]) if point.get("rho") == 0), None)
