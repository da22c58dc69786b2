import html
import re

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from helpers import simulate_observations, simulate_patients
from typer.testing import CliRunner

from itedist.analysis import figures
from itedist.analysis.cohort import ColumnOptions, select_cohort
from itedist.cli.main import app
from itedist.estimation import coherence
from itedist.tabular import readers
from itedist.tabular.readers import read_table

Y, T, X = simulate_observations(300)[:3]
DATA = simulate_patients()
CSV = DATA.to_csv(index=False, lineterminator="\n")


@pytest.fixture(autouse=True)
def skip_figures(request, monkeypatch):
    """Skip drawing, which takes most of a small analysis's time, unless the test has "figures" in its name."""
    if "figures" not in request.node.name:
        monkeypatch.setattr(figures, "render_figure", lambda *arguments, **options: "")


def read_page_text(directory):
    markup = (directory / "report.html").read_text().partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def run_analyze(tmp_path, data, *options, name="data.csv"):
    """Write `data`, a frame or CSV text, to the file `name` and run the command on it."""
    (tmp_path / name).write_text(data if isinstance(data, str) else data.to_csv(index=False), encoding="utf-8")
    columns = ["--outcome", "y", "--treatment", "a"]
    arguments = [tmp_path / name, *columns, "--out", tmp_path, "--trees", 60, "--resamples", 39, *options]
    return CliRunner().invoke(app, ["analyze", *map(str, arguments)], catch_exceptions=False)


def assert_cohort_matches_data(path, treated=None):
    cohort = select_cohort(read_table(path, ["y", "a"]), ColumnOptions("y", "a", treated=treated))
    assert cohort.outcome.tolist() == DATA["y"].tolist()
    assert cohort.treatment.indicator.tolist() == DATA["a"].tolist()
    features = cohort.features.rename(columns=str.lower).reset_index(drop=True)
    pd.testing.assert_frame_equal(
        features.astype({"sex": "str"}), DATA[["age", "bmi", "sex"]], check_dtype=False, check_column_type=False
    )


@pytest.mark.parametrize(
    "text",
    [
        DATA.to_csv(index=False, sep=";", decimal=","),
        DATA.to_csv(sep="\t"),
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "My cohort\nExported today, by me\n\n" + CSV,
        CSV.replace("\n", "\n\n,,,,,\n"),
        CSV.replace("y,a,age", "Y,A,AGE"),
        CSV.replace(",", " , "),
        *(DATA.to_csv(index=False, na_rep=token) for token in ("NA", "n/a", ".", "-", "NULL")),
        DATA.assign(bmi=DATA["bmi"].map("{:,}".format), a=DATA["a"] == 1).to_csv(index=False),
    ],
    ids=range(13),
)
def test_csv_dialects_give_same_cohort(tmp_path, text):
    (tmp_path / "data.csv").write_text(text, encoding="utf-8", newline="")
    assert_cohort_matches_data(tmp_path / "data.csv")


WRITERS = {
    "xlsx": lambda path: DATA.to_excel(path, index=False, startrow=3, startcol=1),
    "parquet": DATA.to_parquet,
    "dta": lambda path: DATA.assign(sex=DATA["sex"].astype("category")).to_stata(path),
    "sav": lambda path: pyreadstat.write_sav(DATA, str(path)),
    "xpt": lambda path: pyreadstat.write_xport(DATA, str(path)),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_file_formats_give_same_cohort(tmp_path, suffix):
    WRITERS[suffix](tmp_path / f"data.{suffix}")
    assert_cohort_matches_data(tmp_path / f"data.{suffix}")


def test_treated_option_selects_text_level(tmp_path):
    DATA.assign(a=np.where(T, "None", "Drug")).to_csv(tmp_path / "data.csv", index=False)
    assert_cohort_matches_data(tmp_path / "data.csv", treated="none")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, ["--features", "aeg"], "no column 'aeg'; did you mean 'age'"),
        (DATA, ["--outcome", "bmii"], "no column 'bmii'; did you mean 'bmi'"),
        (DATA, ["--features", "age,y"], "different columns"),
        (DATA.assign(a=1), [], "one arm only"),
        (DATA.assign(a=DATA.index % 3), [], "3 levels"),
        (DATA.assign(a=T + 1), [], "specify the treated level"),
        (DATA.assign(a=DATA.index < 4), [], "too few rows in an arm"),
        (DATA.assign(y=2), [], "constant"),
        (DATA.assign(y=np.resize(["low", "mid", "high"], 300)), [], "'y' is not numeric: row 2"),
        (DATA.assign(y=DATA["y"].mask(DATA.index == 1, np.inf)), [], "row 3: the value is infinite"),
        (DATA.assign(bmi=DATA["bmi"].astype(object).mask(DATA.index == 1, "<5")), [], "row 3: '<5' is not a number"),
        (DATA.assign(age=np.where(DATA.index % 2, "01/02/2020", "03/04/2020")), [], "day and month"),
        ("y;a;x\n1,234;1;2\n2,345;0;3\n3,456;0;3", [], "--decimal"),
        (CSV.replace("bmi", "age"), [], "duplicate header"),
        (CSV + "1,2\n", [], "row 302 has 2 values"),
        (CSV.splitlines()[0], [], "no rows of data"),
        ("", [], "the file is empty"),
        (DATA, ["--skip-rows", "two"], "--skip-rows must list integers"),
        (DATA, ["--estimand", "cate_rmse"], "--estimand must have the form below(-1) or quantile(0.1)"),
        (DATA, ["--estimand", "quantile(2)"], "--estimand: 'quantile(2)': a quantile's level"),
        (DATA, ["--predict", "absent.csv"], "absent.csv: No such file"),
    ],
    ids=range(21),
)
def test_invalid_input_exits_with_message_and_keeps_existing_output(tmp_path, data, options, message):
    (tmp_path / "report.html").write_text("earlier")
    result = run_analyze(tmp_path, data, "--force", *options)
    assert result.exit_code == 2
    assert message in result.stderr
    assert (tmp_path / "report.html").read_text() == "earlier"


def test_file_above_row_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "MAX_ROWS", 200)
    assert "exceeds the limit of 200 rows" in run_analyze(tmp_path, DATA).stderr


def test_input_file_is_never_overwritten(tmp_path):
    assert "would overwrite the input" in run_analyze(tmp_path, CSV, "--force", name="summary.csv").stderr
    assert (tmp_path / "summary.csv").read_text() == CSV
    result = run_analyze(tmp_path, CSV, "--force", "--predict", tmp_path / "summary.csv")
    assert "would overwrite the input" in result.stderr


def test_outputs_and_figures_include_every_row_and_escape_user_text(tmp_path):
    data = DATA.assign(y=DATA["y"].mask(DATA.index == 4), a=DATA["a"].mask(DATA.index == 5)).rename(
        columns={"bmi": "<script>=1"}
    )
    output = run_analyze(tmp_path, data).output
    assert "patient_id (an identifier)" in output
    assert "The outcome was missing in 1 row." in output
    individuals = pd.read_csv(tmp_path / "individuals.csv")
    assert individuals["cate"].isna().tolist() == [row == 5 for row in range(300)]
    summary = pd.read_csv(tmp_path / "summary.csv", index_col="estimand")
    assert summary.notna().all(axis=None)
    assert summary.loc["pep", "lower"] < individuals["pep"].mean() < summary.loc["pep", "upper"]
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;=1" in page
    assert "<script" not in page
    markup = re.sub(r"data:image/png;base64,[\w+/=]+", "", page)
    assert not re.search(r"https?:|[\"'(]//", markup)


@pytest.mark.parametrize(
    ("outcome", "reason", "has_kappa_curve"),
    [
        (Y > 3, "only two values", False),
        (Y.clip(3), "a floor", False),
        (Y.round(), "a coarse grid", False),
        (np.where(T, 0.1, 3) * X[::-1, 0], "significantly smaller in the treated", True),
    ],
)
def test_sd_and_pep_are_withheld_with_reason(tmp_path, outcome, reason, has_kappa_curve):
    output = run_analyze(tmp_path, DATA.assign(y=outcome)).output
    assert pd.read_csv(tmp_path / "summary.csv")["estimate"].notna().tolist() == [True, False, False]
    page = (tmp_path / "report.html").read_text()
    assert reason in page
    assert reason in output
    assert reason in pd.read_csv(tmp_path / "withheld.csv", index_col=[0, 1]).loc[("summary.csv", "pep"), "reason"]
    assert ("κ curve" in page) == has_kappa_curve
    assert pd.read_csv(tmp_path / "individuals.csv")[["effect_variance", "pep"]].isna().all(axis=None)
    assert pd.read_csv(tmp_path / "bounds.csv", index_col=0).notna().all(axis=None)


def test_terminal_summary_lists_arms_excluded_rows_and_cautions(tmp_path):
    data = DATA.assign(a=np.where(T, "drug", "placebo"), y=DATA["y"].mask(DATA.index == 200))
    data["a"] = data["a"].mask(data.index < 120)
    data["bmi"] = data["bmi"].mask(data.index >= 240)
    output = run_analyze(
        tmp_path, data, "--treated", "drug", "--method", "crf", "--missing-features", "indicator"
    ).output
    assert "The treated have a = “drug”" in output
    assert "describe 180 of the file’s 300 rows. The other 120 were left out (no treatment: 120)." in output
    assert "Caution: “bmi” is missing in 33% of the rows" in output
    assert "Caution: One arm has only" in output


@pytest.mark.parametrize("first_outcome", [5, 0, -1])
def test_pep_interval_of_positive_outcome_spans_original_and_log_scale(tmp_path, first_outcome):
    """The effect is a constant factor of 1.5, which is heterogeneous on the original scale."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=3000), "a": rng.integers(2, size=3000)})
    data["y"] = (rng.gamma(6, size=3000) * 1.5 ** data["a"]).mask(data.index == 0, first_outcome)
    output = run_analyze(tmp_path, data).output
    pep = pd.read_csv(tmp_path / "summary.csv", index_col=0).loc["pep"]
    assert pep["estimate"] < 0.95
    assert f"assumptions 4 and 5, the proportion with a positive effect is at least {pep['lower']:.0%}," in output


def test_design_columns_appear_in_outputs_and_figures_and_formulas_are_escaped(tmp_path):
    rows = np.arange(300)
    data = DATA.assign(patient_id=[f"=A{row}" for row in rows], school=rows % 30, w=1.0 * (rows > 0) + rows % 3)
    data["site"] = np.where(rows < 8, "@few", np.where(rows % 2, "<b>", "+1+1"))
    design_options = ["--id", "patient_id", "--cluster", "school", "--weights", "w", "--subgroups", "site"]
    assert run_analyze(tmp_path, data, *design_options, "--propensity", 0.4).exit_code == 0
    individuals = pd.read_csv(tmp_path / "individuals.csv")
    assert individuals.loc[0, ["patient_id", "status"]].tolist() == ["'=A0", "a weight of 0"]
    subgroups = pd.read_csv(tmp_path / "subgroups.csv").query("estimand == 'ate'").set_index("group")
    assert subgroups["estimate"].notna().to_dict() == {"'+1+1": True, "<b>": True, "'@few": False}
    page = (tmp_path / "report.html").read_text()
    assert "the 30 clusters of “school”" in page
    assert "confounding" not in read_page_text(tmp_path)  # the propensity is known
    assert "<b>" not in page


def test_propensity_weighting_balances_confounder(tmp_path):
    y, t, x = simulate_observations(3000)[:3]
    run_analyze(tmp_path, pd.DataFrame({"y": y, "a": t, "x": x[:, 1]}))
    balance = pd.read_csv(tmp_path / "balance.csv", index_col=0).loc["x"]
    arms = pd.Series(x[:, 1]).groupby(t)
    assert balance["difference_before"] == pytest.approx(arms.mean().diff()[1] / arms.var(ddof=0).mean() ** 0.5)
    assert abs(balance["difference_after"]) < 0.05 < 0.4 < balance["difference_before"]


def test_missing_outcomes_are_weighted_and_compared_with_complete_cases(tmp_path):
    """The effect is 2 where x is 1 and −2 elsewhere, and 75% of the latter rows are lost: complete cases give 1.2."""
    rng = np.random.default_rng(0)
    x, a = rng.integers(2, size=(2, 2000))
    y = np.where((x == 1) | (rng.random(2000) < 0.25), a * (4 * x - 2) + rng.normal(size=2000), np.nan)
    output = run_analyze(tmp_path, pd.DataFrame({"y": y, "a": a, "x": x}), "--missing", 777).output
    ate = pd.read_csv(tmp_path / "summary.csv", index_col=0).loc["ate"]
    assert ate["lower"] < 0 < ate["upper"] < 0.5
    assert float(re.search(r"complete cases give an ATE of (\S+)", output)[1]) == pytest.approx(1.2, abs=0.25)
    counts = [((a == arm) & (np.isnan(y) == is_missing)).sum() for arm in (1, 0) for is_missing in (False, True)]
    assert output.splitlines()[1].replace(",", "").split()[-4:] == list(map(str, counts))
    for text in (output, (tmp_path / "report.html").read_text()):
        assert all(phrase in text for phrase in ("missing at random", "complete cases", "matches --missing"))


def test_event_and_horizon_give_restricted_mean_and_risks(tmp_path):
    """Times are exponential with a mean of 1 if untreated and 2 if treated, and only the treated are censored."""
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=2000)
    event_time, censoring_time = rng.exponential(1 + a), np.where(a, rng.exponential(2, 2000), np.inf)
    data = pd.DataFrame({"y": np.minimum(event_time, censoring_time), "a": a, "x": rng.normal(size=2000)})
    data["status"] = np.where(event_time < censoring_time, "Dead", "Alive")
    output = run_analyze(tmp_path, data, "--event", "status", "--horizon", 1).output
    summary = pd.read_csv(tmp_path / "summary.csv", index_col=0)
    uncensored = pd.DataFrame({"ate": event_time.clip(max=1), "risk_difference": event_time <= 1})
    expected = uncensored.groupby(a).mean().diff().loc[1]
    for name, value in expected.items():
        assert summary.loc[name, "lower"] < value < summary.loc[name, "upper"]
    assert summary["estimate"].head(3).notna().to_dict() == {"ate": True, "sd": False, "pep": False}
    for text in (output, (tmp_path / "report.html").read_text()):
        assert all(phrase in text for phrase in ("restricted mean", "censoring is independent", "“Dead” of status"))


def test_trimmed_rows_are_described_and_no_trim_keeps_them(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"clinic": rng.choice(["KY", "MN"], 600), "x": rng.normal(size=600), "y": rng.normal(size=600)})
    data["a"] = rng.random(600) < np.where(data["clinic"] == "KY", 0, 0.5)
    output = run_analyze(tmp_path, data).output
    is_trimmed = pd.read_csv(tmp_path / "individuals.csv")["cate"].isna()
    means = re.search(r"clinic: MN +(\S+) +(\S+)", output).groups()
    expected_means = (data["clinic"] == "MN").groupby(is_trimmed).mean()[::-1]
    assert list(map(float, means)) == pytest.approx(expected_means.tolist(), abs=0.005)
    assert "Who was trimmed" in (tmp_path / "report.html").read_text()
    assert "No row was trimmed" in run_analyze(tmp_path, data, "--no-trim").output
    assert pd.read_csv(tmp_path / "individuals.csv")["cate"].notna().all()


def test_row_that_dominates_variance_is_named(tmp_path):
    data = DATA.assign(y=DATA["y"].mask(DATA.index == 41, -800), a=DATA["a"].mask(DATA.index < 3))
    assert re.search(
        r"Row 43 contributes \d+% of the ATE’s variance. Its “y” is -800", run_analyze(tmp_path, data).output
    )
    assert "contributes" not in run_analyze(tmp_path, data, "--skip-rows", 43).output


def test_benefit_option_decides_wording_and_direction_of_harm(tmp_path):
    """The treatment lowers the risk from 0.5 to 0.2, so the risk ratio is 0.4 and the NNT is 3.3."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=2000), "a": rng.integers(2, size=2000)})
    data = data.assign(y=rng.random(2000) < 0.5 - 0.3 * data["a"], old=data["x"] > 0)
    output = run_analyze(tmp_path, data, "--subgroups", "old").output
    body = read_page_text(tmp_path).partition("Athey S,")[0]  # a reference has "harm" in its title
    assert not re.search("benefit|harm", output.replace(str(tmp_path), "") + body)
    assert "for one fewer event" in body
    definitions = pd.read_csv(tmp_path / "bounds.csv", index_col=0)["definition"]
    assert definitions.to_dict() == {"pep_bounds": "P(ITE > 0)", "harm_bounds": "P(ITE < 0)"}

    output = run_analyze(tmp_path, data, "--subgroups", "old", "--benefit", "lower").output
    bounds = pd.read_csv(tmp_path / "bounds.csv", index_col=0)
    assert bounds["definition"][["harm_bounds", "benefit_bounds"]].tolist() == ["P(ITE > 0)", "P(ITE < 0)"]
    expected_bounds = np.array([[0, 0.2], [0.3, 0.5]])  # Fréchet's
    assert bounds.loc[["harm_bounds", "benefit_bounds"], ["lower", "upper"]].to_numpy() == pytest.approx(
        expected_bounds, abs=0.06
    )
    assert f"proportion who benefit is between {bounds['lower_limit']['benefit_bounds']:.0%}" in output
    assert "harm_bounds" not in (tmp_path / "subgroups.csv").read_text()
    arms = pd.read_csv(tmp_path / "arms.csv", index_col=0)
    expected_arms = pd.Series({"untreated_mean": 0.5, "treated_mean": 0.2, "ratio": 0.4, "nnt": 1 / 0.3})
    assert expected_arms.between(arms["lower"], arms["upper"]).all()


def test_extra_estimands_follow_default_rows(tmp_path):
    """The effect is N(1, 1 + 1.4²), so its median is 1."""
    y, t, x = simulate_observations(2000)[:3]
    data = pd.DataFrame({"y": y, "a": t, "x0": x[:, 0], "x1": x[:, 1]})
    output = run_analyze(tmp_path, data, "--estimand", "below(1),sd,below(1.0)", "--estimand", "quantile(0.5)").output
    summary = pd.read_csv(tmp_path / "summary.csv", index_col=0)
    assert summary.index.tolist() == ["ate", "sd", "pep", "below(1)", "quantile(0.5)"]
    assert pd.Series([0.5, 1], summary.index[3:]).between(summary["lower"][3:], summary["upper"][3:]).all()
    assert re.search(rf"effect below 1 +{summary['estimate']['below(1)']:.0%}", output)


@pytest.mark.parametrize("slope", [0, 2])
def test_report_names_modifier_only_if_effect_varies(tmp_path, slope):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(1000, 3)), columns=["age", "dose", "mass"])
    data["a"] = rng.integers(2, size=1000)
    data["y"] = data["age"] + data["a"] * (1 + slope * data["dose"]) + rng.normal(size=1000)
    output = run_analyze(tmp_path, data).output
    for text in (output, read_page_text(tmp_path)):
        assert ("The average effect differs with the features" in text) == ("varies with “dose”" in text) == (slope > 0)
    gates = pd.read_csv(tmp_path / "gates.csv", index_col="group")["estimate"]
    assert gates.to_numpy() == pytest.approx(1 + slope * np.array([-1.27, -0.32, 0.32, 1.27]), abs=0.6)  # of N(0, 1)
    adjusted_p_values = pd.read_csv(tmp_path / "modifiers.csv", index_col="feature")["adjusted_p_value"]
    assert adjusted_p_values.index[adjusted_p_values < 0.05].tolist() == ["dose"] * (slope > 0)


def test_section_with_too_few_rows_gives_reason_and_other_outputs_are_written(tmp_path):
    result = run_analyze(tmp_path, DATA.head(45), "--features", "bmi")
    assert result.exit_code == 0
    for text in (result.output, read_page_text(tmp_path), (tmp_path / "withheld.csv").read_text()):
        assert "There are only 45 complete rows" in text
    assert pd.read_csv(tmp_path / "gates.csv").empty


def test_predictions_and_figures_cover_new_rows_with_status(tmp_path):
    new_rows = pd.DataFrame({"patient_id": ["=1", "b", "c", "d"], "SEX": ["Male", "male", "other", "female"]})
    new_rows.assign(bmi=0, age=[1.5, 35, 0, -1.5]).to_csv(tmp_path / "new.csv", index=False)
    output = run_analyze(tmp_path, DATA, "--predict", tmp_path / "new.csv", "--id", "patient_id").output
    table = pd.read_csv(tmp_path / "predictions.csv", index_col="row")
    assert table["patient_id"].to_dict() == {1: "'=1", 2: "b", 3: "c", 4: "d"}
    assert table["status"].tolist() == ["ok", "outside the training range: age", "unknown level: sex", "ok"]
    assert table.drop(columns=["patient_id", "status"]).notna().sum(axis=1).tolist() == [10, 0, 0, 10]
    assert table["cate"][1] > table["cate"][4]  # the true CATE is 1 + age
    assert table.loc[[1, 4]].eval("ite_lower < cate_lower < cate < cate_upper < ite_upper").all()
    assert "predictions for 2 of 4 new rows" in output
    assert "Predictions for new people" in read_page_text(tmp_path)
    run_analyze(tmp_path, DATA)
    assert not (tmp_path / "predictions.csv").exists()  # it would belong to another fit


def test_miscalibrated_cate_is_withheld_from_files_and_figures(tmp_path, monkeypatch):
    monkeypatch.setattr(coherence, "explain_cate_disagreement", lambda fit, cate: coherence.MEAN_CATE_REASON)
    run_analyze(tmp_path, DATA, "--predict", tmp_path / "data.csv")
    withheld = pd.read_csv(tmp_path / "withheld.csv", index_col="file")["name"]
    for file_name in ("individuals.csv", "predictions.csv"):
        assert {"cate", "pep"} < set(withheld[file_name])
        assert pd.read_csv(tmp_path / file_name)[withheld[file_name]].isna().all(axis=None)
    assert "The CATEs of single rows are withheld" in read_page_text(tmp_path)


def simulate_random_analysis(seed):
    """Return a random data set, with the options that it needs."""
    rng = np.random.default_rng(seed)
    row_count = rng.choice([45, 150, 600])
    data = pd.DataFrame({"x": rng.normal(size=row_count), "group": rng.choice(list("uvw"), row_count)})
    data["a"] = (rng.random(row_count) < 1 / (1 + np.exp(-rng.choice([0, 0.7]) * data["x"]))).astype(int)
    noise, effect_noise = rng.standard_t(rng.choice([3, 30]), (2, row_count))
    terms = np.array([np.ones(row_count), data["x"], effect_noise, -0.4 * noise])
    latent = data["x"] + noise + data["a"] * (rng.choice([0, 0, 2], 4) * rng.choice([-1, 1]) @ terms)
    outcomes = [latent, latent, np.exp(latent.clip(-9, 9) / 3), latent > 0, latent.clip(0), latent.round()]
    data["y"] = outcomes[seed % len(outcomes)].astype(float).mask(rng.random(row_count) < rng.choice([0, 0.1]))
    data = data.assign(unit=rng.integers(25, size=row_count), w=rng.uniform(1, 3, row_count))
    options = [["--cluster", "unit"], ["--weights", "w"], ["--benefit", "lower"], ["--nuisances", "forest"]]
    return data, [word for option in options if rng.random() < 0.3 for word in option]


@pytest.mark.parametrize("seed", range(18))
def test_random_data_gives_coherent_outputs(tmp_path, seed):
    data, options = simulate_random_analysis(seed)
    data.head(3).to_csv(tmp_path / "new.csv", index=False)
    result = run_analyze(tmp_path, data, "--features", "x,group", "--predict", tmp_path / "new.csv", *options)
    assert result.exit_code == 0
    names = ("summary", "bounds", "arms", "individuals", "predictions", "withheld")
    tables = {f"{name}.csv": pd.read_csv(tmp_path / f"{name}.csv", index_col=0) for name in names}
    summary, bounds, arms, individuals, predictions, withheld = tables.values()
    page = read_page_text(tmp_path)

    assert not re.search(r"\b(nan|inf|None)\b", page + result.output.replace(str(tmp_path), ""))
    for table in (summary, arms):
        assert table.dropna().eval("lower <= estimate <= upper").all()
    assert bounds.eval("0 <= lower_limit <= lower <= upper <= upper_limit <= 1").all()
    assert arms["estimate"].diff()["treated_mean"] == pytest.approx(summary["estimate"]["ate"], abs=0.05)
    if "--weights" not in options and individuals["cate"].count():
        assert summary["lower"]["ate"] <= individuals["cate"].mean() <= summary["upper"]["ate"]

    blank_names = {
        "summary.csv": summary.index[summary["estimate"].isna()],
        "individuals.csv": individuals.columns[individuals.isna().all()],
        "predictions.csv": predictions.columns[predictions.isna().all()],
    }
    for file_name, blank in blank_names.items():
        assert set(blank) == set(withheld["name"][withheld.index == file_name])
    assert all(reason in page and reason in result.output for reason in withheld["reason"])
    sd, pep, pep_bounds = summary.loc["sd"], summary.loc["pep"], bounds.loc["pep_bounds"]
    if pep.isna().all():
        assert individuals["pep"].isna().all()
        assert predictions["pep"].isna().all()
        assert "total SD of" not in page + result.output
    else:
        assert pep.between(pep_bounds["lower_limit"], pep_bounds["upper_limit"]).all()
        assert sd["estimate"] > 0 or "test finds that effects vary" not in page
    if seed % 6 >= 3:  # a binary outcome, a floor or ties
        assert sd.isna().all()
        assert "κ" not in page
