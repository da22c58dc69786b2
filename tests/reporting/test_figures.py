import copy
import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image
from reporting.synthetic import SCENARIO, SMALL_STUDY, SPECIAL_LABEL, find_artifact, make_results, make_user_method

from itedist.reporting.figures import inputs
from itedist.reporting.figures.axes import set_coverage_scale
from itedist.reporting.figures.rendering import PLOT_FUNCTIONS, build_figure, render_figure
from itedist.reporting.index import ResultsIndex
from itedist.reporting.style import use_style

LARGE_STUDY = {
    "replicates": 10,
    "methods": [
        "crf",
        "extended",
        "debiased",
        make_user_method("dr", label=SPECIAL_LABEL),
        make_user_method("t", label="T-learner, boosted"),
    ],
    "estimands": ["ate", "sd", "pep", "quantile(0.1)", "below(-1)", "cate_rmse", "distance"],
    "learners": {"a": {"label": "Forests"}, "b": {"label": "Blended nuisances"}, "c": {}},
    "scenarios": {
        "s": SCENARIO | {"grid": {"n": [200, 20000], "rho": [0, 0.25]}, "baseline": "rho * x"},
        "other": SCENARIO,
    },
}


@pytest.fixture(scope="module")
def large_results(tmp_path_factory):
    return make_results(tmp_path_factory.mktemp("large"), LARGE_STUDY)


@pytest.fixture(autouse=True)
def apply_style():
    with use_style():
        yield


def build_first_figure(results, kind, **options):
    return build_figure(ResultsIndex(results), find_artifact(results, kind), **options)


def list_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def is_hollow(line):
    return line.get_marker().lower() != "none" and line.get_markerfacecolor() == "white"


def list_visible_texts(figure):
    texts = [*figure.texts, *figure.legends[0].get_texts()]
    for ax in figure.axes:
        texts += [ax.title, *ax.texts]
        for axis in (ax.xaxis, ax.yaxis):
            if axis.get_visible():
                texts += [axis.label, *axis.get_ticklabels()]
    return [text for text in texts if text.get_text()]


def assert_text_is_inside_figure_without_overlap(figure):
    figure.draw_without_rendering()
    texts = list_visible_texts(figure)
    boxes = [text.get_window_extent().padded(-1) for text in texts]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not [text for text, box in zip(texts, boxes, strict=True) if box.count_overlaps(boxes) > 1]


def assert_series_differ_in_grayscale(figure):
    # `get_linestyle` reports every custom dash pattern as "--", so compare the patterns themselves.
    grayscale_styles = [
        repr((line._unscaled_dash_pattern, line.get_linewidth(), line.get_marker(), is_hollow(line)))
        for line in figure.legends[0].legend_handles
        if isinstance(line, Line2D)
    ]
    assert len(set(grayscale_styles)) == len(grayscale_styles), "two series differ only in color"


@pytest.mark.parametrize("kind", PLOT_FUNCTIONS)
def test_manuscript_figure_fits_journal_page_without_overlapping_text(large_results, kind):
    figure = build_first_figure(large_results, kind)
    width, height = figure.get_size_inches() * 25.4
    assert round(width) in (85, 170)
    assert height < 220.01
    assert min(text.get_fontsize() for text in list_visible_texts(figure)) >= 7
    assert_text_is_inside_figure_without_overlap(figure)
    assert_series_differ_in_grayscale(figure)


@pytest.mark.parametrize("kind", ["across", "loop", "shapes", "zip"])
def test_figure_of_eleven_methods_has_no_overlapping_text_or_repeated_style(benchmark_results, kind):
    figure = build_first_figure(benchmark_results, kind)
    assert_text_is_inside_figure_without_overlap(figure)
    assert_series_differ_in_grayscale(figure)


def test_nested_loop_plot_has_a_step_for_each_cell_with_n_innermost(tmp_path):
    scenario = SCENARIO | {"grid": {"n": [100, 200], "p": [0.1, 0.3, 0.5]}, "propensity": "p"}
    study = SMALL_STUDY | {"estimands": ["ate"], "level": 0.8, "scenarios": {"s": scenario}}
    results = make_results(tmp_path, study, lambda labels, method, noise: 0 * noise + labels["p"] + labels["n"])
    factor_ax, bias_ax, _, coverage_ax = build_first_figure(results, "loop").axes
    assert bias_ax.lines[-1].get_ydata()[::3] == pytest.approx([100.1, 200.1, 100.3, 200.3, 100.5, 200.5])
    ranks = [np.unique(line.get_ydata()[::2], return_inverse=True)[1].tolist() for line in factor_ax.lines]
    assert ranks == [[0, 0, 1, 1, 2, 2], [0, 1, 0, 1, 0, 1]]
    assert coverage_ax.lines[0].get_ydata() == [0.8, 0.8]


def test_long_title_and_note_are_wrapped(large_results):
    figure = build_first_figure(large_results, "density", title=f"{SPECIAL_LABEL} " * 5, note="W" * 300 + " word" * 80)
    assert_text_is_inside_figure_without_overlap(figure)


def test_single_panel_for_print_is_85_mm_wide_with_truetype_fonts(tmp_path):
    results = make_results(tmp_path, SMALL_STUDY)
    png, pdf = render_figure(ResultsIndex(results), find_artifact(results, "density"), "", "", for_print=True)
    assert Image.open(io.BytesIO(png)).width == int(85 / 25.4 * 300)
    assert b"/CIDFontType2" in pdf
    assert b"/Type3" not in pdf


def test_methods_with_identical_estimates_are_plotted_once(tmp_path):
    scenarios = {"s": SCENARIO | {"grid": {"n": [100, 200]}}}
    study = SMALL_STUDY | {"methods": ["crf", "extended"], "estimands": ["ate"], "scenarios": scenarios}
    assert list_legend_labels(build_first_figure(make_results(tmp_path, study), "performance")) == ["All methods"]
    results = make_results(tmp_path, study | {"methods": ["crf", "extended", make_user_method("dr")]})
    assert list_legend_labels(build_first_figure(results, "performance")) == ["dr", "Causal forest = Extended forest"]


def test_coverage_scale_separates_90_from_95_percent_when_it_includes_0():
    ax = Figure().subplots()
    set_coverage_scale(ax.yaxis, [0, 1], 0.95)
    zero, ninety, nominal = (ax.transData - ax.transAxes).transform([(0, 0), (0, 0.9), (0, 0.95)])[:, 1]
    assert 0 < zero < 0.1 < nominal - ninety


def test_zip_plot_omits_early_stopped_intervals(tmp_path):
    study = SMALL_STUDY | {"methods": ["crf", "extended"], "estimands": ["sd"]}
    complete_ax, stopped_ax = build_first_figure(make_results(tmp_path, study, stopped=["extended"]), "zip").axes
    assert complete_ax.patches
    assert not stopped_ax.patches
    assert "stopped early" in stopped_ax.texts[0].get_text()


@pytest.mark.parametrize(
    ("table_name", "column", "expected_kinds"),
    [
        ("summary", "bias", {"performance", "paired", "zip", "across", "loop"}),
        ("comparisons", "bias_difference", {"paired"}),
        ("estimates", "lower", {"zip"}),
        ("densities", "upper", {"density", "shapes"}),
        ("truths", "density", {"truth", "density", "shapes"}),
    ],
)
def test_figure_hash_changes_only_with_its_input_tables(large_results, table_name, column, expected_kinds):
    modified_results, table = copy.copy(large_results), getattr(large_results, table_name)
    setattr(modified_results, table_name, table.assign(**{column: table[column] + 0.01}))
    before, after = hash_figures(large_results), hash_figures(modified_results)
    assert {kind for kind in PLOT_FUNCTIONS if before[kind] != after[kind]} == expected_kinds


def test_figure_hash_changes_with_labels_and_plotting_code(large_results, monkeypatch):
    original_hashes, relabeled_results = hash_figures(large_results), copy.deepcopy(large_results)
    relabeled_results.provenance["methods"][0]["label"] = "Renamed"
    assert set(hash_figures(relabeled_results).values()).isdisjoint(original_hashes.values())
    monkeypatch.setattr(inputs, "_hash_plotting_code", inputs._hash_plotting_code.__wrapped__)
    monkeypatch.setattr(
        inputs, "hash_file", lambda path, hash_file=inputs.hash_file: "" if path.name == "style.py" else hash_file(path)
    )
    assert set(hash_figures(large_results).values()).isdisjoint(original_hashes.values())


def hash_figures(results):
    index = ResultsIndex(results)
    return {kind: inputs.hash_figure_inputs(index, find_artifact(results, kind)) for kind in PLOT_FUNCTIONS}
