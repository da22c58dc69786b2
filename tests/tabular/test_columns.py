import pandas as pd
import pytest

from itedist.exceptions import InputError
from itedist.tabular.ambiguity import AmbiguousColumnError
from itedist.tabular.columns import TableParser, normalize_levels, read_column_names, read_columns
from itedist.tabular.readers import Table


def test_read_columns_finds_header_without_required_columns(tmp_path):
    path = tmp_path / "data.txt"
    path.write_text("Our cohort, as of today\n\nsize;Sex;seen;note\n1,25 m;F;1970-01-03;7\n0,5 m;M;;x\n;M;;8")
    assert read_column_names(path) == ["size", "Sex", "seen", "note"]
    columns = read_columns(path, ["size", "sex", "seen"])
    assert columns.loc[4].tolist() == [1.25, "f", 2]
    with pytest.raises(InputError, match=r"column 'note', row 5: 'x' is not a number.*Fix it"):
        read_columns(path, ["note"], advice="Fix it")
    assert read_columns(path, ["note"], missing=["x"])["note"].sum() == 15


def make_parser(values, labels, **options):
    return TableParser(Table(pd.DataFrame({"x": values}, dtype=float), {"x": labels}), **options)


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([20.5, 31, 999], {999: "Verweigert"}),
        ([0, 1, 2, -1], {-1: "Filter"}),
        ([20.5, 31, 0], {0: "Left blank"}),
        ([*range(10)], {9: "Keine Angabe"}),
        ([1, 2, 3, 4], {1: "Low", 2: "Middle", 3: "High", 4: "Don't know"}),
        ([0, 1, 8], {0: "Nein", 1: "Ja", 8: "Weiß nicht"}),
    ],
)
def test_parse_measurement_rejects_labeled_missing_code(values, labels):
    code = values[-1]
    with pytest.raises(AmbiguousColumnError, match=f"{code} is labeled .{labels[code]}"):
        make_parser(values, labels).parse_measurement("x")
    assert (
        make_parser(values, labels, missing=[str(code)]).parse_measurement("x").values.dropna().tolist() == values[:-1]
    )
    assert make_parser(values, labels, missing=["x="]).parse_measurement("x").values.tolist() == values


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (range(11), {0: "No pain", 10: "The worst", 99: "Refused"}),
        (range(-3, 4), {-3: "Far worse", 3: "Far better"}),
        (range(1, 8), {code: f"Step {code}" for code in range(1, 8)}),
        (range(85, 91), {90: "90 or older"}),
    ],
)
def test_parse_measurement_accepts_labeled_scale_points(values, labels):
    assert make_parser(values, labels).parse_measurement("x").values.tolist() == list(values)


def test_parse_feature_keeps_codes_with_same_label_distinct():
    assert make_parser([1, 2, 3], {1: "Other", 2: "Other", 3: "North"}).parse_feature("x").values.nunique() == 3


def test_normalize_levels_ignores_case_in_words_only():
    words = pd.Series(["Male", "MALE ", "male.", "F", "f"], name="sex")
    assert normalize_levels(words).tolist() == ["male", "male", "male", "f", "f"]
    for codes in (["GG", "Gg", "gg"], ["AaBb", "aabb"], ["DCe", "dce"]):
        with pytest.raises(AmbiguousColumnError, match="one level or two"):
            normalize_levels(pd.Series(codes, name="genotype"))
        assert normalize_levels(pd.Series(codes), keep_ambiguous_case=True).tolist() == codes


def test_parse_feature_shows_most_frequent_spelling():
    cells = pd.DataFrame({"x": ["male", "Male", "KY", "Male", None, "MALE.", "KY."]})
    levels = TableParser(Table(cells, {})).parse_feature("x").values
    assert levels.value_counts().to_dict() == {"Male": 4, "KY": 2}


def test_list_unmatched_codes_reports_only_codes_without_a_cell():
    cells = pd.DataFrame({"dose": ["999 mg", "5 mg", "n.d."], "age": [99.0, 40, 50], "unused": [-1, 0, 1]})
    parser = TableParser(Table(cells, {}), missing=["999", "N.D.", "age=99", "age=98", "-1", "NA", "dose="])
    assert parser.list_unmatched_codes(["dose", "age"]) == ["-1", "age=98"]


@pytest.mark.parametrize("labels", [[2.0**60, 2.0**61], ["1.23457E+17", "1.23458E+17"]])
def test_parse_clusters_rejects_rounded_labels(labels):
    with pytest.raises(AmbiguousColumnError, match="lost its last digits"):
        TableParser(Table(pd.DataFrame({"x": labels}), {})).parse_clusters("x")
