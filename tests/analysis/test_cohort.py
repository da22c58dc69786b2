"""Cohort selection, including treatment encoding and identifier detection, through the command's options."""

import re
from decimal import Decimal
from pathlib import Path

import causaldata
import numpy as np
import pandas as pd
import pytest
from helpers import simulate_observations

from itedist.analysis.accounting import tabulate_excluded_rows
from itedist.analysis.cohort import ColumnOptions, select_cohort
from itedist.estimator.encoding import FeatureEncoder
from itedist.exceptions import InputError
from itedist.tabular.readers import read_table

Y, T, X = simulate_observations(200)[:3]
ROWS = np.arange(200)
DATA = pd.DataFrame({"y": Y.round(2), "a": T.astype(int), "z": X[:, 0].round(2), "x": (26 + 4 * X[:, 1]).round(1)})


def corrupt_column(values, rng):
    """Return `values` in a random format with some cells replaced by text, and a mask of those cells."""

    def choose_randomly(options):
        return options[rng.integers(len(options))]

    if values.dtype.kind == "M":
        date_formats = (
            "%F",
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%y",
            "%d%b%Y",
            "%b %d, %Y",
            "%d%m%Y",
            "%Y年%m月%d日",
            "%a %F",
        )
        cells = values.dt.date if rng.random() < 0.2 else values.dt.strftime(choose_randomly(date_formats))
    elif rng.random() < 0.2:
        cells = values.map(choose_randomly([float, lambda value: Decimal(str(value))]))
    else:
        template = choose_randomly(
            ("{}", "{} kg/m2", "{}°C", "{} %", "CHF {}", "${}", "{} zł", "ZMW {}", "pH {}", "~{}", "{} (cm)")
        )
        number_format = choose_randomly(("{:.10g}", "{:,.10g}", "{:,.2f}"))
        # Other columns have decimal points, so 22.950 is a decimal. A point separates thousands only before a comma.
        separators = str.maketrans(
            ",.", choose_randomly((",.", "'.", " ,", ".," if number_format == "{:,.2f}" else " ."))
        )
        cells = values.map(lambda value: template.format(number_format.format(value).translate(separators)))
    is_replaced = rng.random(len(values)) < choose_randomly((0, 0, 0.01, 0.35))
    replacement = choose_randomly(("", "NA", ".a", "unknown", pd.NA, "not done", "<0.1", "see notes", "n.d."))
    return cells.astype(object).mask(is_replaced, replacement), is_replaced


@pytest.mark.parametrize("interface", ["command", "class"])
def test_reformatted_confounder_is_encoded_exactly_or_rejected(tmp_path, interface):
    """The fit depends only on the encoded features and the seed, so equal encodings give equal estimates."""

    def encode_features(data):
        features = data[["z", "x"]]
        if interface == "command":
            data.to_csv(tmp_path / "data.csv", index=False, sep=",;\t"[rng.integers(3)])
            features = select_cohort(read_table(tmp_path / "data.csv", ["y", "a"]), ColumnOptions("y", "a")).features
        return FeatureEncoder.from_features(features).transform(features)

    rng, errors = np.random.default_rng(12), []
    dates = pd.Timestamp("2020-06-01") + pd.to_timedelta((100 * X[:, 1]).round(), "D")
    confounders = [DATA["x"], DATA["x"].round(), (900 * DATA["x"]).round(), (DATA["x"] - 26).round(1), pd.Series(dates)]
    for trial in range(100):
        clean = confounders[trial % len(confounders)]
        cells, is_replaced = corrupt_column(clean, rng)
        expected = DATA[["z"]].assign(x=clean.mask(is_replaced))
        try:
            actual = encode_features(DATA.assign(x=cells))
        except InputError as error:
            errors.append(str(error))
        else:
            assert np.array_equal(actual, FeatureEncoder.from_features(expected).transform(expected)), (
                cells.head().tolist()
            )
    assert all(re.match(r"column 'x', row \d+: .*[cC]lean", error) for error in errors)
    assert 20 < len(errors) < 60


def test_all_ambiguities_are_reported_in_one_line_with_resolving_flags(run_selection):
    data = DATA.assign(
        x=DATA["x"].astype(object).mask(ROWS % 3 == 1, "not done, sorry"),
        genotype=np.array(["CC", "Cc", "cc"])[ROWS % 3],
        **{"free text": [f"note {chr(97 + row % 26)}{chr(97 + row // 26)}" for row in ROWS]},
    )
    flags = ["""--missing '"not done, sorry"'""", "--categorical genotype", "--exclude 'free text'"]
    message = run_selection(data)
    assert "column 'x', row 3" in message
    assert all(flag in message for flag in flags)
    features = run_selection(data, " ".join(flags)).features
    assert (
        features.nunique().to_dict()
        == DATA[["z"]].assign(x=DATA["x"].mask(ROWS % 3 == 1), genotype=ROWS % 3).nunique().to_dict()
    )


def test_categorical_and_labeled_codes_are_encoded_as_levels(run_selection):
    data = DATA.assign(ward=ROWS % 4, stage=ROWS % 3, grade=np.array(["1", "2", "other"])[ROWS % 3])
    features = run_selection(data, "--categorical ward,grade", {"stage": {0: "10", 1: "20", 2: "30"}}).features
    assert FeatureEncoder.from_features(features).transform(features).shape[1] == 2 + 4 + 3 + 3


def test_unique_integers_require_explicit_role(run_selection):
    data = DATA.assign(grams=2500 + 3 * DATA["x"].rank(method="first"))
    assert "--id grams or --features z,x,grams or --exclude grams" in run_selection(data)
    assert list(run_selection(data, "--features z,x,grams").features) == ["z", "x", "grams"]
    assert list(run_selection(data, "--id grams").features) == ["z", "x"]


def test_identifier_is_excluded_only_if_name_and_values_agree(run_selection):
    cohort = run_selection(DATA.assign(Subject=ROWS, record_id=-ROWS, index=DATA["z"] * 2, patient=ROWS % 2, acid_id=Y))
    assert list(cohort.excluded_columns) == ["Subject", "record_id"]


def test_value_labels_determine_treated_arm(run_selection):
    assert "--treated Treated or --treated Control" in run_selection(DATA, labels={"a": {0: "Treated", 1: "Control"}})
    assert "--treated Aspirin or" in run_selection(DATA, labels={"a": {0: "Aspirin", 1: "Attrappe"}})
    swapped = run_selection(DATA, "--treated treated", {"a": {0: "Treated", 1: "Control"}})
    assert swapped.treatment.indicator.tolist() == (1 - T).tolist()
    assert run_selection(DATA, labels={"a": {0: "Placebo", 1: "Aspirin"}}).treatment.indicator.tolist() == T.tolist()


def test_missing_flag_is_column_specific_if_code_occurs_elsewhere(run_selection):
    data, labels = DATA.assign(y=DATA["y"].mask(ROWS == 5, 99)), {"y": {99: "Refused"}}
    assert "row 6: 99 is labeled 'Refused', and may be a missing-value code: give --missing 99 " in run_selection(
        data, labels=labels
    )
    data["kg"] = 50 + ROWS % 60
    assert "give --missing y=99 " in run_selection(data, labels=labels)
    cohort = run_selection(data, "--missing y=99", labels)
    assert (cohort.has_outcome.sum(), cohort.features["kg"].count()) == (199, 200)


def test_third_arm_is_excluded_and_counted(run_selection):
    data = DATA.assign(a=np.array(["low", "High", "placebo", ""])[ROWS % 4], y=DATA["y"].mask(ROWS == 1))
    assert "--treated and --control" in run_selection(data, "--treated high")
    cohort = run_selection(data, "--treated high --control placebo")
    assert cohort.treatment.indicator[cohort.is_included].tolist() == [1, 0] * 50
    assert tabulate_excluded_rows(cohort).to_numpy().tolist() == [
        ["no treatment", 0, 0, 50],
        ["in another arm, “low”", 0, 0, 50],
    ]


@pytest.mark.parametrize(
    ("columns", "flags", "message"),
    [
        ({"person_id": ROWS // 2}, "", "'person_id' repeats, as '0' in rows 2 and 3: give --cluster person_id"),
        ({"person_id": ROWS // 2}, "--features x", "'person_id' repeats"),
        ({"Patient": ROWS // 2}, "", "'Patient' repeats"),
        ({"tag": ROWS // 2}, "--id tag", "'tag' repeats"),
        ({"school": ROWS // 10, "a": ROWS // 10 % 2}, "", "within the 20 levels of 'school'.* --cluster school"),
    ],
)
def test_apparent_clustering_requires_cluster_or_independent(run_selection, columns, flags, message):
    data, name = DATA.assign(**columns), next(iter(columns))
    assert re.search(message, run_selection(data, flags))
    assert run_selection(data, f"{flags} --independent").clusters is None
    clustered = run_selection(data, f"{flags} --cluster {name}")
    assert clustered.clusters.nunique() == data[name].nunique()
    assert name not in clustered.features


@pytest.mark.parametrize("school", [ROWS // 11, ROWS // 4])
def test_few_or_small_levels_are_not_detected_as_clusters(run_selection, school):
    assert "school" in run_selection(DATA.assign(school=school, a=school % 2)).features


def test_design_columns_are_not_features(run_selection):
    data = DATA.assign(w=1 + ROWS % 3, p=0.3 + ROWS % 2 / 10, room=np.array(["1.1", "1.10"])[ROWS % 2])
    data = data.assign(tag=[f"00{row}" for row in ROWS], band=np.where(ROWS % 5, ROWS % 2, np.nan))
    cohort = run_selection(data, "--weights W --propensity p --cluster room --id tag --subgroups band")
    assert list(cohort.features) == ["z", "x", "band"]
    assert (cohort.weights.tolist(), cohort.propensity.tolist()) == (data["w"].tolist(), data["p"].tolist())
    assert (cohort.ids.tolist(), cohort.clusters.tolist()) == (data["tag"].tolist(), data["room"].tolist())
    assert cohort.subgroups["band"].value_counts().to_dict() == {0: 80, 1: 80, "(missing)": 40}
    assert set(run_selection(DATA, "--propensity 0.4").propensity) == {0.4}


@pytest.mark.parametrize(
    ("column", "flags", "message"),
    [
        (np.where(ROWS == 3, "", "north"), "--cluster c", "column 'c', row 5 is missing"),
        (np.where(ROWS == 3, -1, 2), "--weights c", "column 'c', row 5 holds '-1'"),
        (np.where(ROWS == 3, np.nan, 2), "--weights c", "column 'c', row 5 is missing"),
        (0, "--weights c", "column 'c': every weight is 0"),
        ("heavy", "--weights c", "'c' is not numeric: row 2"),
        (np.where(ROWS == 3, 1, 0.5), "--propensity c", "column 'c', row 5 holds '1'"),
        (0, "--propensity 50", "above 0 and below 1"),
        (0, "--subgroups x", "add a column that bins them"),
        (0, "--subgroups y", "cannot name the outcome"),
        (0, "--cluster c --independent", "not both"),
        (0, "--weights c --features x,c", "different columns"),
        (0, "--exclude zz", "no column 'zz'"),
    ],
    ids=range(12),
)
def test_invalid_design_option_is_reported(run_selection, column, flags, message):
    assert message in run_selection(DATA.assign(c=column), flags)


@pytest.mark.parametrize(
    ("file", "outcome", "treatment"),
    [
        ("nhefs.dta", "wt82_71", "qsmk"),
        ("nsw_mixtape.dta", "re78", "treat"),
        ("close_college.dta", "lwage", "nearc4"),
        ("Mroz.csv", "inc", "wc"),
        ("Cai_2015.csv", "takeup_survey", "intensive"),
    ],
)
def test_public_datasets_need_no_options(file, outcome, treatment):
    table = read_table(next(Path(causaldata.__file__).parent.glob(f"*/{file}")), [outcome, treatment])
    cohort = select_cohort(table, ColumnOptions(outcome, treatment))
    assert {
        name for name, reason in cohort.excluded_columns.items() if reason not in ("the same in every row", "empty")
    } <= {
        "seqn",
        "id",
        "data_id",
        "Unnamed: 0",
    }


def test_off_scale_code_needs_declaration(run_selection):
    data = DATA.assign(y=DATA["y"].mask(ROWS % 50 == 1, 999))
    assert "row 3: 999 occurs in 4 of 200 rows" in run_selection(data)
    assert run_selection(data, "--missing 999").has_outcome.sum() == 196
    assert run_selection(data, "--missing y=").outcome.max() == 999
    assert run_selection(data.rename(columns={"y": "x", "x": "y"}), "--features z").has_outcome.all()


def test_empty_column_is_an_error_only_if_named(run_selection):
    data = DATA.assign(note=np.nan)
    assert run_selection(data).excluded_columns == {"note": "empty"}
    assert "column 'note' is empty" in run_selection(data, "--features z,note")
    assert "omit it from --subgroups" in run_selection(data, "--subgroups note")


@pytest.mark.parametrize("flags", ["", "--features z,x"])
def test_feature_recorded_only_at_another_visit_is_an_error(run_selection, flags):
    data = pd.concat([DATA.assign(y=np.nan), DATA.assign(x=np.nan)]).rename_axis("record_id").reset_index()
    assert re.search("'x' is empty in every row that has an outcome.*a row for each visit", run_selection(data, flags))


def test_duplicate_name_is_an_error_only_if_used(run_selection):
    data = DATA.assign(first=ROWS % 2, second=ROWS % 3).rename(columns={"first": "done", "second": "done"})
    assert "two columns are named 'done': give --exclude done" in run_selection(data)
    assert "two columns are named 'done'" in run_selection(data, "--features x --cluster done")
    for flags in ("--exclude done", "--features z,x"):
        assert list(run_selection(data, flags).features) == ["z", "x"]


@pytest.mark.parametrize(("name", "flags"), [("site", ""), ("Clinic_ID", ""), ("team_id", "--features team_id")])
def test_numbered_groups_are_categorical(run_selection, name, flags):
    feature = run_selection(DATA.assign(**{name: 100 + ROWS % 60}), flags).features[name]
    assert len(feature.cat.categories) == 60


def test_row_without_outcome_is_included_unless_it_lacks_a_weight(run_selection):
    data = DATA.assign(y=DATA["y"].mask(ROWS < 10), w=np.where(ROWS < 4, np.nan, 1 + ROWS % 2))
    cohort = run_selection(data, "--weights w")
    assert cohort.is_included.tolist() == (ROWS >= 4).tolist()
    assert tabulate_excluded_rows(cohort).loc[0, ["treated", "total"]].tolist() == [T[:4].sum(), 4]


def test_named_groups_that_differ_in_case_are_ambiguous(run_selection):
    assert "one level or two" in run_selection(DATA.assign(clinic=np.resize(["KY", "MN", "ky"], 200)))
