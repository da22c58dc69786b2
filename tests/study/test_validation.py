import pytest
from helpers import TINY_STUDY, edit_study, run_itedist, write_study

from itedist.exceptions import InputError
from itedist.pipeline.preflight import build_manifest

MAIN = "scenarios.main"


def get_error_message(tmp_path, study):
    with pytest.raises(InputError) as error:
        build_manifest(write_study(tmp_path, study))
    assert str(error.value).startswith(f"{tmp_path / 'study.yaml'}: ")
    return str(error.value)


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("replicats", 3, "unknown key 'replicats'; did you mean 'replicates'"),
        (f"{MAIN}.efect", 1, f"{MAIN}: unknown key 'efect'"),
        ("replicates", 0, "replicates: expected an integer >= 1"),
        ("replicates", 2.5, "replicates: expected an integer"),
        ("replicates", True, "replicates: expected a finite number"),
        ("replicates", {200: 5}, "replicates: has no entry for n = 100"),
        ("replicates", 10**9, "replicates: 1,000,000,000 exceeds the limit"),
        ("bootstrap", {"resamples": 0}, "bootstrap.resamples: expected"),
        ("name", "../up", "name: the name '../up' must not contain"),
        ("name", "a{b}", "is not a valid directory name"),
        ("scenarios.a/b", {"extends": "main"}, "scenarios.a/b: the name"),
        ("scenarios.=1+1", {"extends": "main"}, "must start with a letter or digit"),
        ("methods", ["extnded"], "did you mean 'extended'"),
        ("learners.quick.forest", "grf", "learners.quick.forest: unknown name"),
        ("learners.quick.outcome", "os.system", "learners.quick.outcome: 'os.system' is not a scikit-learn"),
        ("learners.quick.outcome", "LogisticRegression", "must be a regressor"),
        ("learners.quick.outcome", {"model": "Ridge", "params": {"alpha": -1}}, "'alpha' parameter"),
        ("learners.quick.outcome", {"model": "Ridge", "parms": {}}, "did you mean 'params'"),
        (f"{MAIN}.learners", ["slow"], f"{MAIN}.learners: unknown learner"),
        (f"{MAIN}.effect", "u2", f"{MAIN}.effect: unknown name 'u2'"),
        (f"{MAIN}.variables.u1", "x0", "circular dependency: "),
        (f"{MAIN}.grid.rho", [0, 1.5], f"{MAIN}.variables.x0: the formula gives NaN (at n = 100, rho = 1.5)"),
        (f"{MAIN}.propensity", "sex", f"{MAIN}.propensity: must lie strictly between 0 and 1"),
        (f"{MAIN}.effect", '__import__("os")', f"{MAIN}.effect: '__import__' is not a function"),
        (f"{MAIN}.effect", "sbp.__class__", "not allowed"),
        (f"{MAIN}.effect", "9**9**9", f"{MAIN}.effect: the formula gives infinity"),
        (f"{MAIN}.effect", "sbp^2", "write a power as **"),
        (f"{MAIN}.effect", "nromal(0, 1)", "did you mean 'normal'"),
        (f"{MAIN}.effect", "normal(0, 1, 2)", "does not take these arguments"),
        (f"{MAIN}.effect", "exp(sbp, u1)", "does not take these arguments"),
        (f"{MAIN}.effect", "normal(0, -1)", "the sd is negative"),
        (f"{MAIN}.effect", "mvnormal(3, 0)", "gives a vector"),
        (f"{MAIN}.effect", "mvnormal(3, 0)[3]", "from 0 to 2"),
        (f"{MAIN}.effect", "sum(mvnormal(1e9, 0))", "limit of 1000"),
        (f"{MAIN}.effect", "sbp[0]", "is no vector"),
        (f"{MAIN}.effect", "1 + " * 2000 + "1", "longer than the limit"),
        (f"{MAIN}.effect", "-" * 400 + "1", "deeper than the limit"),
        (f"{MAIN}.extends", "mian", f"{MAIN}.extends: unknown scenario 'mian'"),
        ("scenarios", {"a": {"extends": "b"}, "b": {"extends": "a"}}, "extends: circular inheritance: a → b → a"),
        ("scenarios", {"a": {"effect": 1}}, "scenarios.a.grid: missing"),
        (f"{MAIN}.grid.kappa", [1], f"{MAIN}.grid.kappa: no formula uses it"),
        (f"{MAIN}.grid.bias", [1], "a column of the results"),
        (f"{MAIN}.grid.n", [10**7], f"{MAIN}.grid.n: 10,000,000 exceeds the limit"),
        (f"{MAIN}.grid.rho", [i / 3000 for i in range(3000)], "limit of 2000 cells"),
        (f"{MAIN}.features", ["age"], f"{MAIN}.features: 'age' is not a variable"),
        (f"{MAIN}.grid", [{"n": 100, "rho": 0}, {"n": 200}], f"{MAIN}.grid.1: must have the names"),
        (f"{MAIN}.grid", [], f"{MAIN}.grid: the list is empty"),
        (f"{MAIN}.variables.age", None, "null only drops an inherited variable"),
        (f"{MAIN}.effect", "categorical(0.33, 0.33, 0.33)", "do not add up to 1"),
        (f"{MAIN}.assignment", "cluster", "requires `cluster_size`"),
        (f"{MAIN}.effect", "per_cluster(normal(0, 1))", "needs the scenario's `cluster_size`"),
        ("methods", [{"name": "mine"}], "methods.0: 'mine' has no `python`"),
        ("methods", [{"name": "crf", "params": {"a": 1}}], "takes no `params`"),
        ("methods", [{"name": "crf", "python": "a.py:f"}], "is a built-in method"),
        ("methods", ["crf", {"name": "crf", "label": "Forest"}], "two methods are named 'crf'"),
        ("methods", [{"name": "a", "python": "os:system"}], "methods.0.python: expected a Python file and a function"),
        ("methods", [{"name": "a", "python": "a.py"}], "as in mine.py:name"),
        ("level", 95, "level: expected a proportion from 0.5 to 0.999, such as 0.9; got 95"),
        ("test_size", 0, "test_size: expected an integer >= 2"),
        ("methods", [{"name": "dr_learner", "sweep": {"cv": [2]}}], "'dr_learner' takes no `sweep`"),
        ("methods", [{"name": "a", "python": "a.py:f", "sweep": {"k": 1}, "params": {"k": 2}}], "k is in both"),
        ("methods", [{"name": "a", "python": "a.py:f", "timeout_seconds": 0}], "a positive number of seconds"),
        ("methods", [{"name": "a", "python": "a.py:f", "inputs": "../a.R"}], "inside the study directory"),
        ("estimands", [{"name": "ate", "python": "a.py:f"}], "the name 'ate' is reserved"),
        ("estimands", [{"name": "b", "python": "a.py:f"}], "estimands.b.python: a.py: no such file"),
        ("methods", [{"name": "a", "python": "a.py:f"}], "methods.a.python: a.py: no such file"),
        ("methods", [{"name": "a", "python": "sub/../../a.py:f"}], "inside the study directory"),
        ("methods", [{"name": "a", "python": "/tmp/a.py:f"}], "inside the study directory"),
        ("learners.quick.outcome", {"python": "a.py:f"}, "learners.quick.outcome.python: a.py: no such file"),
        ("learners.quick.outcome", {"python": "a.py:f", "model": "Ridge"}, "either `model` or `python`"),
        ("estimands", ["ate", "quantil(0.1)"], "estimands: unknown estimand 'quantil(0.1)'; did you mean 'quantile'"),
        ("estimands", ["quantile(10)"], "strictly between 0 and 1"),
        ("reference", "debiased", "reference: 'debiased' is not among `methods`"),
        ("labels", {"roh": "ρ"}, "labels.roh: neither in a grid nor a swept setting; did you mean 'rho'"),
        ("learners.quick.label", "x" * 81, "at most 80 characters"),
        ("learners.quick.min_node_size", [5, 0], "learners.quick.min_node_size.1: expected an integer"),
        ("learners.quick.nuisances", "blend", "did you mean 'blended'"),
        ("learners.quick", {"nuisances": "blended", "orthogonalize": False}, "nuisances: has no effect"),
        ("learners.quick", {"nuisances": ["forest", "blended"], "outcome": "Ridge"}, "fits its own models"),
        ("learners.quick", {"n_estimators": list(range(1, 99)), "min_node_size": list(range(1, 99))}, "2000 cells"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_invalid_value_is_rejected(tmp_path, key, value, expected):
    assert expected in get_error_message(tmp_path, edit_study(TINY_STUDY, {key: value}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "expected keys"),
        ("seed: 1\nseed: 2", "seed: duplicate key (line 2)"),
        ("scenarios: {a: {variables: {u1: normal(0, 1.4)}}}", "variables.u1: YAML splits a formula"),
        ("a: b: c", "line 1: "),
        ("scenarios: {a: {grid: {k: 1:10}}}", "grid.k.0: expected a finite number; got '1:10'"),
        ("scenarios: {a: {grid: {k: [1,000]}}}", "write 1,000 without the comma"),
        ("replicates: {200: 1, 0200: 2}", "duplicate key"),
        ("seed: !!int one", "cannot be parsed"),
        ("seed: 1\n---\nseed: 2", "line 2: "),
        ("a: !!python/object/apply:os.getcwd []", "line 1: "),
        ("a: &a [*a]", "nested deeper"),
        ("a: " + "[" * 600, "nested deeper"),
        ("k0: &k0 [1]\n" + "".join(f"k{i + 1}: &k{i + 1} [{f'*k{i}, ' * 9}]\n" for i in range(12)), "values"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_yaml_is_rejected(tmp_path, text, expected):
    assert expected in get_error_message(tmp_path, text)


def test_cate_rmse_requires_cate(tmp_path):
    study = edit_study(TINY_STUDY, {"estimands": ["cate_rmse"], f"{MAIN}.effect": "sbp"})
    assert f"{MAIN}.cate: missing, and the estimand cate_rmse requires it" in get_error_message(tmp_path, study)


def test_econml_forest_is_rejected_with_clusters(tmp_path):
    study = edit_study(TINY_STUDY, {"learners.quick.forest": ["native", "econml"], f"{MAIN}.cluster_size": 5})
    assert "use `forest: native`" in get_error_message(tmp_path, study)


def test_symlink_outside_study_directory_is_rejected(tmp_path):
    (tmp_path / "outside.py").touch()
    (study_directory := tmp_path / "study").mkdir()
    (study_directory / "up").symlink_to(tmp_path)
    study = edit_study(TINY_STUDY, {"methods": [{"name": "a", "python": "up/outside.py:f"}]})
    assert "outside the study directory" in get_error_message(study_directory, study)


@pytest.mark.parametrize("command", ["run", "plan"])
def test_command_exits_with_one_line_error_before_any_job(tmp_path, command):
    write_study(tmp_path, edit_study(TINY_STUDY, {"replicates": 0}))
    output = run_itedist(tmp_path, command, "study.yaml", succeeds=False)
    assert output == "Error: study.yaml: replicates: expected an integer >= 1; got 0\n"
    assert not (tmp_path / "results").exists()
