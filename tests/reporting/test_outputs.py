import hashlib
import json

import pytest

from itedist.reporting.outputs import OutputRecord


def open_record(directory, **options):
    return OutputRecord(directory, "record.json", ["*.csv", "*.png"], cache_directory="cache", **options)


def list_tables(directory):
    return sorted(path.name for path in directory.glob("*.csv"))


def test_commit_deletes_only_unmodified_stale_outputs(tmp_path):
    record = open_record(tmp_path)
    record.add("stale.csv", "1")
    record.add("modified.csv", "2")
    record.commit()
    for name in ("modified.csv", "user.csv"):
        (tmp_path / name).write_text("user content")
    open_record(tmp_path).commit()
    assert list_tables(tmp_path) == ["modified.csv", "user.csv"]


@pytest.mark.parametrize(
    ("stored_record", "expected"),
    [
        (json.dumps(["a.csv", "notes.txt"]), ["b.csv"]),
        (json.dumps({name: [hashlib.sha256(b"1").hexdigest()] for name in ("a.csv", "notes.txt")}), ["b.csv"]),
        ("{", ["a.csv", "b.csv"]),
        ("null", ["a.csv", "b.csv"]),
    ],
    ids=["format 2 study", "format 2 analysis", "truncated", "wrong type"],
)
def test_stored_record_applies_only_to_files_that_match_patterns(tmp_path, stored_record, expected):
    for name in ("a.csv", "b.csv", "notes.txt"):
        (tmp_path / name).write_text("1")
    (tmp_path / "record.json").write_text(stored_record)
    open_record(tmp_path).commit()
    assert list_tables(tmp_path) == expected
    assert (tmp_path / "notes.txt").exists()


def test_add_cached_renders_only_when_key_changes(tmp_path):
    for cache_key, rendered, expected in (("a", b"1", b"1"), ("a", b"2", b"1"), ("b", b"3", b"3")):
        (tmp_path / "figure.png").unlink(missing_ok=True)  # as Snakemake does
        record = open_record(tmp_path)
        assert record.add_cached(["figure.png"], cache_key, [rendered].copy) == [expected]
        record.commit()
        assert (tmp_path / "figure.png").read_bytes() == expected
        assert len(list(tmp_path.glob("cache/*"))) == 1


def test_list_unrecorded_is_called_only_for_outputs_without_record(tmp_path):
    calls = []
    record = open_record(tmp_path, list_unrecorded=lambda directory: calls.append(directory) or ["a.csv"])
    assert record.find_unmodified() == {}
    (tmp_path / "a.csv").write_text("1")
    assert list(record.find_unmodified()) == ["a.csv"]
    (tmp_path / "record.json").write_text("{}")
    assert record.find_unmodified() == {}
    assert calls == [tmp_path]
