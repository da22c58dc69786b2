import gzip
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest

from itedist.exceptions import InputError
from itedist.tabular.columns import TableParser
from itedist.tabular.readers import read_table

# Written by ReadStat's C library, since pyreadstat cannot write a catalog. Its format ARM has 0 = Drug, 1 = Placebo.
CATALOG_PATH = Path(__file__).parent / "data" / "formats.sas7bcat.gz"


@pytest.mark.parametrize("display_format", ["ARM.", "ARM8."])
def test_value_labels_come_from_sas_catalog(tmp_path, display_format):
    path = tmp_path / "trial.xpt"
    pyreadstat.write_xport(pd.DataFrame({"a": [0, 1]}), str(path), variable_format={"a": display_format})
    (tmp_path / "formats.sas7bcat").write_bytes(gzip.decompress(CATALOG_PATH.read_bytes()))
    assert read_table(path, ["a"]).value_labels == {"a": {0: "Drug", 1: "Placebo"}}


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1"])
def test_encoding_applies_to_sas_file(tmp_path, encoding):
    path = tmp_path / "trial.xpt"
    pyreadstat.write_xport(pd.DataFrame({"town": ["Malm#"]}), str(path))
    path.write_bytes(path.read_bytes().replace(b"Malm#", "Malmö".encode(encoding)))
    with pytest.raises(InputError, match="give --encoding"):
        read_table(path, [])
    assert read_table(path, [], encoding=encoding).cells["town"].tolist() == ["Malmö"]


def test_out_of_range_date_is_an_error_only_in_its_column(tmp_path):
    data = pd.DataFrame({"y": [1.0, 2, 3], "seen": [0, 366, 99_999_999]})
    pyreadstat.write_dta(data, str(tmp_path / "data.dta"), variable_format={"seen": "%td"})
    table = read_table(tmp_path / "data.dta", [])
    assert TableParser(table).parse_feature("y").values.tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="row 3: '99999999' is not a date"):
        TableParser(table).parse_feature("seen")
    dates = TableParser(table, missing=["99999999"]).parse_feature("seen").values
    assert dates.dropna().dt.strftime("%F").tolist() == ["1960-01-01", "1961-01-01"]
