import numpy as np
import pandas as pd
from reporting.synthetic import SMALL_STUDY, find_artifact, make_results

from itedist.reporting.index import ResultsIndex
from itedist.reporting.tables import build_table


def build_blocks(results, kind):
    return build_table(ResultsIndex(results), find_artifact(results, kind)).blocks


def get_first_row(block):
    return {column.full_heading: entry for column, entry in zip(block.columns, block.rows[0].entries, strict=True)}


def read_markdown_rows(path):
    return [[cell.strip() for cell in line.split(" |")] for line in path.read_text().splitlines() if line[:2] == "| "]


def test_method_table_matches_summary_and_has_swept_setting_column(report_directory):
    summary = pd.read_csv(report_directory / "summary.csv").query("scenario == 'heavy' and method == 'extended'")
    expected = summary.set_index(["estimand", "min_node_size"])
    table = pd.read_csv(report_directory / "tables/heavy-extended.csv").set_index("min_node_size")
    assert table.loc[20, "below(-1)_mse"] == expected.loc[("below(-1)", 20), "mse"]
    assert table.loc[5, "distance_mean"] == expected.loc[("distance", 5), "mean"]
    headings, first_row, _ = read_markdown_rows(report_directory / "tables/heavy-extended.md")
    bias, mcse = expected.loc[("ate", 5), ["bias", "bias_mcse"]]
    assert first_row[headings.index("node size")] == "5"
    assert first_row[headings.index("ATE bias")] == f"{bias:.3f} ({mcse:.3f})".replace("-", "−")


def test_tables_distinguish_unavailable_estimates_from_failures(report_directory):
    for method, expected in (("dr", "–"), ("broken", "failed")):
        headings, first_row, _ = read_markdown_rows(report_directory / f"tables/heavy-{method}.md")
        assert first_row[headings.index("Distance")] == expected
    assert "failed replicates is 60 for broken" in (report_directory / "tables/heavy-methods.md").read_text()
    page = (report_directory / "report.html").read_text()
    assert "<td>broken</td><td>fit</td><td>&lt;no&gt;</td><td>30</td>" in page
    assert not (report_directory / "manuscript/heavy-density-dr.pdf").exists()


def test_tables_mark_withheld_truth_and_state_reason(report_directory):
    reason = "No true value of SD is available (Heavy tails, n = 100): it does not converge."
    assert reason in (report_directory / "report.html").read_text()
    overview = (report_directory / "tables/overview.md").read_text()
    assert reason in overview
    assert "| no truth |" in overview
    assert "SD mean" in read_markdown_rows(report_directory / "tables/heavy-crf.md")[0]


def test_comparison_of_many_methods_has_one_block_for_each_metric(benchmark_results):
    blocks = [block for block in build_blocks(benchmark_results, "methods") if block.heading == "risk_ratio"]
    assert [block.groups for block in blocks] == [[("Bias", 11)], [("MSE", 11)], [("Coverage", 11)]]


def test_diagnostics_show_rejection_rate_and_cpu_time(tmp_path):
    """Half of the intervals are [-0.2, 0.2], and the others are [0.3, 0.7]. None covers their mean, 0.25."""
    results = make_results(tmp_path, SMALL_STUDY | {"estimands": ["ate"]}, lambda *_: np.repeat([-0.5, 0], 10))
    ate_block, cpu_block = build_blocks(results, "diagnostics")
    assert get_first_row(ate_block) == {
        "Empirical SE, Causal forest": ("0.256", "(0.042)"),
        "Mean CI width, Causal forest": ("0.400", "(0.000)"),
        "Bias-eliminated coverage, Causal forest": ("0.00", "[0, 0.16]"),
        "Rejection rate, Causal forest": ("0.50", "(0.11)"),
    }
    assert cpu_block.rows[0].entries == [("0.10", "")]
    assert get_first_row(build_blocks(results, "table")[0])["ATE coverage"] == ("0.50!", "(0.11)")


def test_tables_count_withheld_replicates_only_if_there_are_any(tmp_path):
    results = make_results(tmp_path, SMALL_STUDY | {"methods": ["mixture", "crf"], "estimands": ["pep"]})
    assert build_blocks(results, "table")[0].keys == ["n", "R", "With CI"]
    results.summary["withheld"] = [7, 0]
    (block,) = build_blocks(results, "table")
    assert (block.keys[-1], block.rows[0].keys[-1]) == ("Withheld", "7")
    assert get_first_row(build_blocks(results, "methods")[0])["Withheld, Mixture"] == ("7", "")
