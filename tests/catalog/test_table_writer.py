import json
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import SkillLimitError, SkillValidationError
from skillyard.toolkit.tables.reader import read_table
from skillyard.toolkit.tables.sheets import read_sheets
from skillyard.toolkit.tables.writer import to_records, write_table

FRAME = pl.DataFrame(
    {
        "the <name>": ['Zoë, "Z" & co', "two\nlines", None],
        "zip": ["007", "010", "123"],
        "count": [1, None, -3],
        "share": [0.1 + 0.2, -2.5, None],
        "day": [date(2024, 1, 2), None, date(1850, 3, 4)],
        "at": [datetime(2024, 1, 2, 3, 4, 5), datetime(2024, 1, 2), None],
        "zoned": [datetime(2024, 1, 2, 3, tzinfo=UTC), None, None],
    }
)
FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "{=1}", "<r><t>x</t></r></is><f>1</f><is><r></r>"]


@pytest.mark.parametrize("kind", ["csv", "tsv", "json", "jsonl", "xml", "xlsx", "parquet", "sqlite"])
@pytest.mark.parametrize("count", [3, 1])
def test_what_is_written_reads_back_the_same(tmp_path, kind, count):
    assert write_table(FRAME.head(count), path := tmp_path / f"t.{kind}")["rows"] == count
    assert read_table(path).frame.collect().to_dicts() == FRAME.head(count).to_dicts()


WORDS = st.text("a,;|\t\"'\n\r <&\\é", max_size=4).map("w{}w".format)
RECORDS = st.tuples(
    WORDS,
    st.none() | st.integers(-(10**14), 10**14),
    st.none() | st.floats(-1e14, 1e14).filter(lambda number: abs(number) > 1e-300),
    st.none() | st.dates(date(1000, 1, 1)),
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(RECORDS, min_size=1, max_size=5),
    st.sampled_from(["csv", "tsv", "json", "jsonl", "xml", "xlsx", "sqlite"]),
)
def test_any_records_that_are_written_read_back_the_same(tmp_path_factory, records, kind):
    frame = pl.DataFrame(
        records, {"w": pl.String, "i": pl.Int64, "f": pl.Float64, "d": pl.Date}, orient="row"
    )
    write_table(frame, path := tmp_path_factory.mktemp("trip") / f"t.{kind}")
    assert read_table(path, {"decimal": "."}).frame.collect().rows() == records


def test_text_never_becomes_a_formula_in_xlsx(tmp_path):
    write_table(pl.DataFrame({"=h": FORMULAS}), path := tmp_path / "t.xlsx")
    with zipfile.ZipFile(path) as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")
    assert [cell for (cell,) in next(read_sheets(path)).rows] == ["=h", *FORMULAS]


def test_text_never_becomes_a_formula_in_csv_and_numbers_keep_their_sign(tmp_path):
    written = write_table(pl.DataFrame({"=h": [*FORMULAS[:5], "-5"], "n": -1}), path := tmp_path / "t.csv")
    assert path.read_text().splitlines() == ["'=h,n", *(f"'{text},-1" for text in FORMULAS[:5]), "-5,-1"]
    assert written["notes"][0].endswith(": 6.")


def test_numbers_too_long_for_a_cell_become_text(tmp_path):
    frame = pl.DataFrame({"id": [2**60 + 1], "money": [Decimal("1234567890123456.78")]})
    assert len(write_table(frame, path := tmp_path / "t.xlsx")["notes"]) == 2
    assert next(read_sheets(path)).rows[1] == [str(2**60 + 1), "1234567890123456.78"]


def test_nested_values_are_spread_out_in_flat_formats_and_kept_in_json(tmp_path):
    frame = pl.DataFrame([{"home": {"city": "Oslo"}, "tags": ["a", "b"]}])
    write_table(frame, tmp_path / "t.csv")
    write_table(frame, tmp_path / "t.json")
    assert (tmp_path / "t.csv").read_text() == 'home.city,tags\nOslo,"[""a"",""b""]"\n'
    assert json.loads((tmp_path / "t.json").read_text()) == frame.to_dicts()


@pytest.mark.parametrize("kind", ["csv", "json", "xml", "xlsx", "sqlite"])
def test_any_keys_of_json_can_be_written(tmp_path, kind):
    (source := tmp_path / "in.json").write_text('[{"": "1", "^a$": 1.5, "n": {"*": 1, "\\u0000": 2}}]')
    write_table(read_table(source).frame, path := tmp_path / f"t.{kind}")
    assert read_table(path).frame.collect().row(0)[1:] == (1.5, '{"*": 1, "\\u0000": 2}')


def test_records_hold_only_what_json_can():
    frame = pl.DataFrame({"a": [float("inf")], "b": [Decimal("1.5")], "c": [b"x"], "d": [date(2024, 1, 2)]})
    assert to_records(frame) == [{"a": "Infinity", "b": 1.5, "c": "eA==", "d": "2024-01-02"}]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("t.xlsx", "x" * 40_000, "32,767"), ("t.xml", "\x07", r"U\+0007"), ("t.doc", "x", r"\.parquet")],
    ids=["long cell", "control character", "unknown suffix"],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, text, message):
    with pytest.raises((SkillLimitError, SkillValidationError), match=message):
        write_table(pl.DataFrame({"a": [text]}), tmp_path / name)
