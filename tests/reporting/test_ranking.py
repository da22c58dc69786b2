import numpy as np
from reporting.synthetic import SCENARIO, SMALL_STUDY, make_results, make_user_method

from itedist.reporting.index import ResultsIndex
from itedist.reporting.summary import summarize_study

METHODS = [make_user_method("a"), make_user_method("b")]
STUDY = SMALL_STUDY | {"replicates": 100, "methods": METHODS, "estimands": ["ate"]}


def rank_methods(results):
    return {ranking.score: ranking for ranking in summarize_study(ResultsIndex(results)).method_rankings}


def test_methods_are_ranked_on_each_score_separately(tmp_path):
    """`noisy` has the lowest bias and the highest MSE. `b` has the errors of `a` in another order."""

    def compute_errors(labels, method, noise):
        centered = noise - noise.mean()
        return {"a": 0.15 + 0.01 * centered, "b": 0.15 + 0.01 * centered[::-1], "noisy": 0.4 * centered}[method]

    study = STUDY | {"methods": [*METHODS, make_user_method("noisy")]}
    rankings = rank_methods(make_results(tmp_path, study, compute_errors))
    assert {score: list(map(set, ranking.tiers)) for score, ranking in rankings.items()} == {
        "ATE bias": [{"noisy"}, {"a", "b"}],
        "ATE MSE": [{"a", "b"}, {"noisy"}],
        "ATE coverage": [{"a", "b"}, {"noisy"}],
    }


def test_ranking_names_cells_in_which_it_changes(tmp_path):
    def compute_errors(labels, method, noise):
        better_method = "b" if labels["n"] == 100 and labels["p"] > 0.2 else "a"
        return 0.01 * noise + (0.02 if method == better_method else -0.1)

    scenario = SCENARIO | {"grid": {"n": [100, 200], "p": [0.1, 0.3, 0.5]}, "propensity": "p"}
    ranking = rank_methods(make_results(tmp_path, STUDY | {"scenarios": {"s": scenario}}, compute_errors))["ATE bias"]
    assert (ranking.tiers, ranking.changed_count, ranking.comparison_count) == ([["a"], ["b"]], 2, 6)
    assert ranking.changes == [("b", "a", "p = 0.3 or 0.5, n = 100")]


def test_equal_mean_ranks_are_ordered_by_mean_score(tmp_path):
    def compute_errors(labels, method, noise):
        return 0.001 * noise + (0.1 if method == "b" else 0.09 if labels["n"] == 100 else 0.9)

    study = STUDY | {"scenarios": {"s": SCENARIO | {"grid": {"n": [100, 200]}}}}
    assert rank_methods(make_results(tmp_path, study, compute_errors))["ATE bias"].tiers == [["b"], ["a"]]


def test_biases_of_uncertain_sign_are_tied_even_if_their_difference_is_certain(tmp_path):
    def compute_errors(labels, method, noise):
        return noise - noise.mean() + (0.01 if method == "a" else 0.02)

    assert rank_methods(make_results(tmp_path, STUDY, compute_errors))["ATE bias"].tiers == [["a", "b"]]


def test_prediction_intervals_are_ranked_by_distance_from_level_and_by_width(tmp_path):
    def compute_errors(labels, method, noise):
        return 0.001 * noise + (0.31 if method == "a" else 0.45)  # the estimates are 0.81 and 0.95

    for level, expected_tiers in ((0.8, [["a"], ["b"]]), (0.95, [["b"], ["a"]])):
        study = STUDY | {"level": level, "estimands": ["ite_coverage", "ite_width"]}
        coverage, width = rank_methods(make_results(tmp_path, study, compute_errors)).values()
        assert (coverage.tiers, width.tiers) == (expected_tiers, [["a"], ["b"]])


def test_infinite_width_ranks_last(tmp_path):
    results = make_results(tmp_path, STUDY | {"estimands": ["ite_width"]})
    results.estimates.loc[0, "estimate"] = np.inf
    (ranking,) = rank_methods(results).values()
    assert ranking.tiers == [["b"], ["a"]]


def test_learners_are_compared_on_common_replicates(tmp_path):
    def compute_errors(labels, method, noise):
        return 0.01 * noise + 0.1 * (np.arange(len(noise)) >= 20) + 0.3 * (labels["learner"] == "worse")

    learners = {"many": {}, "few": {"replicates": 20}, "worse": {}}
    results = make_results(tmp_path, STUDY | {"methods": ["crf"], "learners": learners}, compute_errors)
    (rankings,) = summarize_study(ResultsIndex(results)).learner_rankings.values()
    assert [list(map(set, ranking.tiers)) for ranking in rankings] == [[{"many", "few"}, {"worse"}]] * 3
