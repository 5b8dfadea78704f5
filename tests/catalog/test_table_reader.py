import csv
import io
import json
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time

import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import SkillError, SkillLimitError, SkillValidationError
from skillyard.toolkit.tables import delimited
from skillyard.toolkit.tables.reader import read_table, table_names

CLEAN = "name,amount,day\nMüller,1234.5,2024-01-15\nLee,-7.25,2024-02-03\nAda,20,2024-03-28\n"
ROWS = [
    ("Müller", 1234.5, date(2024, 1, 15)),
    ("Lee", -7.25, date(2024, 2, 3)),
    ("Ada", 20, date(2024, 3, 28)),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(content, typed=True, **options):
        path = tmp_path_factory.mktemp("table") / "table[1]"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, options, typed=typed)

    return read


@pytest.fixture(params=["csv module", "polars", "polars, on disk", "csv module, packed"])
def every_route(request, monkeypatch):
    """Sends a small file down each route that large ones take."""
    if "polars" in request.param:
        monkeypatch.setattr(delimited, "_SMALL_BYTES", 0)
    if "," in request.param:
        monkeypatch.setattr(delimited, "_IN_MEMORY_BYTES", 0)


def rows(table):
    found = table.frame.collect().rows()
    assert len(found) == table.rows
    return found


def column(read, *values, **options):
    table = read("key;x\n" + "".join(f"k;{value}\n" for value in values), **options)
    return [value for _, value in rows(table)], table


def workbook(**sheets):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(cells):
                for place, cell in enumerate(row):
                    if cell == "#DIV/0!":
                        sheet.write_formula(number, place, "=1/0", None, cell)
                    else:
                        sheet.write(number, place, cell)
    return buffer.getvalue()


SPELLINGS = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "German": "name;amount;day\nMüller;1.234,5;15.01.2024\nLee;-7,25;03.02.2024\nAda;20;28.03.2024\n",
    "American": 'name,amount,day\nMüller,"$1,234.50",1/15/2024\n'
    'Lee,($7.25),2/3/2024\nAda,$20,"Mar 28, 2024"\n',
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "byte order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "title": "Sales, first quarter\n\n" + CLEAN,
    "details": "Account,12\nExported,2024-04-01\n\n" + CLEAN,
    "sep line": "sep=,\n" + CLEAN,
    "units": CLEAN.replace("day\n", "day\n,EUR,\n"),
    "gaps": CLEAN.replace("Lee", "\n,,\n  \nLee") + "\n\n",
    "footer": CLEAN + "Total,1247.25,\n\nSource: the ledger, page 4, line 2, as filed\n",
    "subtotals": CLEAN.replace("Ada", "Subtotal,1227.25,\nAda") + "Total,1247.25,\n",
    "subtotals alone": CLEAN.replace("Ada", "West total,1227.25,\nAda") + "East total,20,\n",
    "total on top": CLEAN.replace("day\n", "day\nTotal,1247.25,\n"),
    "total and average": CLEAN + "Total,1247.25,\nAverage,415.75,\n",
    "total with no label": CLEAN + ",1247.25,\n",
    "many empty rows on top": "\n" * 500 + CLEAN,
    "serial dates": "name,amount,day\nMüller,1234.5,45306\nLee,-7.25,45325\nAda,20,45379\n",
    "compact dates": CLEAN.replace("2024-01-", "202401")
    .replace("2024-02-", "202402")
    .replace("2024-03-", "202403"),
    "repeated header": CLEAN.replace("Ada", "name,amount,day\nAda"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "padding": CLEAN.replace(",", " , "),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_gives_the_clean_result(read, spelling, every_route):
    table = read(SPELLINGS[spelling])
    assert table.types == {"name": "text", "amount": "number", "day": "date"}
    assert rows(table) == ROWS


def test_every_row_that_is_left_out_is_reported(read, every_route):
    table = read("Sales\n\na;b\nx;1\n\ny;2\nTotal;3\nSource: ledger\n")
    assert table.metadata["delimiter"] == ";"
    assert {entry["reason"]: entry["rows"] for entry in table.metadata["rows_left_out"]} == {
        "above the header": [1],
        "empty": [5],
        "total": [7],
        "footer": [8],
    }


@pytest.mark.parametrize(
    "text",
    [
        "firm,sales\nShell,10\nBP,20\nTotal,25\n",
        "name,age\nAda,36\nBob,41\nMary Ann,\n",
        "film,year\nAlien,1979\nTotal Recall,\nJaws,\n",
        "film\n1917\nSource Code\nJaws\n",
        "firm,sales\nTotal,25\nShell,10\nBP,20\n",
        "name,age\nAda,unknown\nBob,41\nCy,5\n",
        ",age\nAda,NA\nBob,41\nCy,5\n",
        "ticket,hours\n#1,3\n#2,4\n#3,\n",
        "amount\n1\n2\nabout 5\n",
        "1,2.5\n2,3.5\n3,4.5\n",
        "country,2020,2021\nPeru,1,2\nMali,3,4\nLaos,5,6\n",
        "amount\n1,5\n2,5\n3,25\n",
        "name\nLee, Ann\nBob\nCy\n",
        "[id],[name]\n1,a\n2,b\n3,c\n",
        "*,^a$\n1,a\n2,b\n3,c\n",
        '"a","b"\n"r1",1,2\n"r2",3,4\n"r3",5,6\n',
    ],
)
def test_rows_that_only_resemble_titles_or_totals_are_kept(read, text):
    table = read(text)
    assert len(rows(table)) == 3
    assert "rows_left_out" not in table.metadata


def test_a_total_of_rounded_parts_is_left_out(read):
    assert read("party,share\na,33\nb,33\nc,33\nTotal,100\n").rows == 3


def test_options_settle_the_header_and_the_footer(read):
    table = read("a,b\nc,d\n1,2\n3,4\n5,6\n", header_row=2, footer_rows=1)
    assert (list(table.types), rows(table)) == (["c", "d"], [(1, 2), (3, 4)])
    assert rows(read("a,b\nc,d\n", header_row=0)) == [("a", "b"), ("c", "d")]
    assert rows(read("a b\n1 2\n", delimiter=" ")) == [(1, 2)]


def test_repeated_names_take_their_group_or_a_number(read):
    assert list(read("old,,new,\nx,y,x,y\n1,2,3,4\n5,6,7,8\n").types) == ["old x", "old y", "new x", "new y"]
    assert list(read("a,a,a_2,\n1,2,3,4\n").types) == ["a", "a_3", "a_2", "column_4"]


@pytest.mark.parametrize(
    "odd",
    [
        "007",
        "12345678901234567890",
        "4111111111111111",
        "1234567890123456.78",
        "+4712345678",
        "01.5",
        "12E345",
    ],
)
def test_identifiers_keep_every_digit(read, odd):
    assert column(read, "12", odd)[0] == ["12", odd]


@pytest.mark.parametrize(
    ("values", "option", "settled"),
    [
        (["1.234", "5"], {"decimal": ","}, [1234, 5]),
        (["1,234", "5"], {"decimal": ","}, [1.234, 5]),
        (["01/02/2024"], {"date_order": "mdy"}, [date(2024, 1, 2)]),
        (["24-01-15"], {"date_order": "ymd"}, [date(2024, 1, 15)]),
        (["1/15/55"], {"latest_year": 2000}, [date(1955, 1, 15)]),
        (["12%", "0.5", "3%"], {"text_columns": ["x"]}, ["12%", "0.5", "3%"]),
        (["05.5", "100.25"], {"text_columns": ["x"]}, ["05.5", "100.25"]),
        (["1", "#DIV/0!", "3"], {"missing_values": ["#DIV/0!"]}, [1, None, 3]),
        (["5 kg", "7 kg", "3 lb"], {"text_columns": ["x"]}, ["5 kg", "7 kg", "3 lb"]),
    ],
)
def test_an_unclear_column_stays_text_and_names_the_option_that_settles_it(read, values, option, settled):
    found, table = column(read, *values)
    assert found == values
    with pytest.raises(SkillValidationError, match=f"read_options.{next(iter(option))}"):
        table.column("x", numeric=True)
    found, table = column(read, *values, **option)
    assert (found, table.doubts) == (settled, {})


def test_other_columns_settle_an_unclear_one(read):
    assert rows(read("a;b;c;d\n1.234;2,5;01/02/2024;31/01/2024\n"))[0][:3] == (1234, 2.5, date(2024, 2, 1))
    assert rows(read("a;b\n1.234;2.5\n")) == rows(read("a,b\n1.234,2.5\n")) == [(1.234, 2.5)]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("09-Mar-11", date(2011, 3, 9)),
        ("Monday, 3rd June 2024", date(2024, 6, 3)),
        ("2024年1月5日", date(2024, 1, 5)),
        ("1/31/2024 12:05 AM", datetime(2024, 1, 31, 0, 5)),
        ("2024-01-31T10:00:00.25+02:00", datetime(2024, 1, 31, 8, 0, 0, 250_000, UTC)),
        ("1/31/2024 12:05 PM", datetime(2024, 1, 31, 12, 5)),
        ("1/31/2024 25:05 PM", "1/31/2024 25:05 PM"),
        ("2024-02-30", "2024-02-30"),
        ("1.2.10", "1.2.10"),
        ("09:30:00", time(9, 30)),
        ("1'234.5", 1234.5),
        ("12,34,567", 1234567),
        ("5-", -5),
        ("TRUE", True),
        ("NA", "NA"),
    ],
)
def test_values_are_read_as_they_are_meant(read, text, value):
    assert column(read, text, text)[0] == [value, value]


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("OrderDate", "45306.75 #N/A", [datetime(2024, 1, 15, 18), None]),
        ("date of birth", "1/15/25 2/15/49", [date(2025, 1, 15), date(1949, 2, 15)]),
        ("speech", "1/15/62 2/15/98 3/15/14", [date(1962, 1, 15), date(1998, 2, 15), date(2014, 3, 15)]),
        ("sales to date", "45306 45325", [45306, 45325]),
        ("sales per day", "45306 45325", [45306, 45325]),
        ("date", "19737 19756", [19737, 19756]),
        ("date", "45306 7", [45306, 7]),
    ],
)
def test_the_name_and_the_other_values_show_which_dates_are_meant(read, name, cells, values, every_route):
    table = read(f"key,{name}\n" + "".join(f"k,{cell}\n" for cell in cells.split()))
    assert [value for _, value in rows(table)] == values


def test_a_date_after_a_long_gap_in_its_column_is_not_guessed(read):
    table = read("a,d\n1,2024-01-15\n" + "1234567,\n" * 400_000 + "1,11/12/2024\n")
    assert "'11/12/2024' in row 400003" in table.doubts["d"]


def test_a_small_file_cannot_ask_for_endless_time_or_memory(read, monkeypatch):
    digits = "1" * 100_000
    assert rows(read(f"a,b\n1,2\n3,{digits}x\n"))[1] == (3, f"{digits}x")
    with pytest.raises(SkillValidationError, match="not valid JSON"):
        read('{"a": 1}' + "\n" * 60_000 + "x")
    header = ",".join(f"c{place}" for place in range(200)) + "\n" + ("1," * 199 + "1\n") * 150
    monkeypatch.setattr(delimited, "MAX_ABSENT_CELLS", 100_000)
    table = read(header + "\n" * 200_000)
    assert (table.rows, table.metadata["rows_left_out"][0]["count"]) == (150, 200_000)
    with pytest.raises(SkillLimitError, match="too short for its header"):
        read(header + "1\n" * 1000)


@pytest.mark.parametrize("options", [{"header_row": 2}, {"delimiter": '"'}, {"delimiter": "\n"}])
def test_an_option_that_cannot_apply_is_named(read, options):
    with pytest.raises(SkillValidationError, match=f"read_options.{next(iter(options))}"):
        read("a\n\n1\n", **options)


def test_json_keys_are_never_patterns(read):
    assert rows(read('[{"^a$": 1.5, "*": [1]}, {}]')) == [(1.5, [1]), (None, None)]


def test_a_late_fault_is_treated_like_an_early_one(read, every_route):
    for place in (9, 5000):
        lines = [f"{number},{number}.5,2024-01-15,{number},x" for number in range(5001)]
        lines[place] = "007,oops,2024-02-30,NaN"
        table = read("a,b,c,d,e\n" + "\n".join(lines))
        assert list(table.types.values()) == ["text", "text", "text", "integer", "text"]
        assert rows(table)[place][:2] == ("007", "oops")
        assert f"'oops' in row {place + 2}" in table.doubts["b"]
        assert f"from row {place + 2}" in table.metadata["notes"][0]
        for fault, message in [("1,2,3,4,5,6", "has 6 fields"), ('1,"2,3,4,5', "opens a quote")]:
            lines[place] = fault
            with pytest.raises(SkillValidationError, match=f"Row {place + 2} .*{message}"):
                read("a,b,c,d,e\n" + "\n".join([*lines, "1,2,3,4,5"]))


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (
            'a;b;c\nx;0,5;"The ""Oak"" Inn"\ny;1,5;"The ""Elm"""\n',
            [("x", 0.5, 'The "Oak" Inn'), ("y", 1.5, 'The "Elm"')],
        ),
        (
            "a;b;c\nx;0,5\ny;1,5\nz;2,5;new\nw;3,5\n",
            [("x", 0.5, None), ("y", 1.5, None), ("z", 2.5, "new"), ("w", 3.5, None)],
        ),
        (
            'a,b,c\n"5\\" nail","C:\\\\",\\N\n"say \\"hi\\", then\\\ngo","D:\\tmp",2\n',
            [('5" nail', "C:\\", None), ('say "hi", then\ngo', "D:\\tmp", 2)],
        ),
        ('a,b\n"C:\\",1\n"D:\\",2\n', [("C:\\", 1), ("D:\\", 2)]),
        ("a,b\n'Lee, Ann',1\n'O''Hare',2\n", [("Lee, Ann", 1), ("O'Hare", 2)]),
        ("a,b\n'tis,1\nJames',2\n", [("'tis", 1), ("James'", 2)]),
        ("a    b    c\nx   10  2.5\ny  200  3.5\n", [("x", 10, 2.5), ("y", 200, 3.5)]),
        ("full name\nAnn Lee\nBo Chan\n", [("Ann Lee",), ("Bo Chan",)]),
        ("a^b\nx, y^1\nz^2\n", [("x, y", 1), ("z", 2)]),
        ("a,b\nx;y;z,1\nu;v;w,2\n", [("x;y;z", 1), ("u;v;w", 2)]),
        (
            "# Made by us, today\n# v2\n#\n#\n#\na,b,c\nx,1,2\n# checked, twice\ny,3,4\n",
            [("x", 1, 2), ("y", 3, 4)],
        ),
    ],
)
def test_the_dialect_is_the_one_that_gives_even_rows_and_clean_cells(read, text, found, every_route):
    assert rows(read(text)) == found


@pytest.mark.parametrize(("late", "cell"), [('"a \\"b\\" c"', 'a "b" c'), ('5" by 7"', '5" by 7"')])
def test_odd_quotes_late_in_a_large_file_are_kept(read, late, cell):
    assert rows(read("a,b\n" + '"some words",1\n' * 3000 + f"{late},2\n"))[-1] == (cell, 2)


def test_a_stray_quote_stays_within_its_line(read, every_route):
    assert rows(read('a,b\n1,5" nail\n2,x\n3,7" nail\n')) == [(1, '5" nail'), (2, "x"), (3, '7" nail')]


def test_a_legacy_encoding_is_found_late_and_a_mixed_one_is_refused(read):
    assert rows(read(("a,b\n" + "x,1\n" * 20_000 + "Müller,2\n").encode("cp1252")))[-1] == ("Müller", 2)
    assert rows(read("a,b\nŁódź,1\n".encode("cp1250"), encoding="cp1250")) == [("Łódź", 1)]
    with pytest.raises(SkillValidationError, match="not valid utf-8"):
        read(b"a,b\n" + "Zoë,1\n".encode() * 40_000 + "Zoë,1\n".encode("cp1252"))


def test_a_workbook_gives_its_first_table_and_keeps_error_cells(read, tmp_path):
    data = [["Report"], [], ["zip", "rate", "ratio"], ["007", 1.234, 1], ["010", 2.345, "#DIV/0!"]]
    content = workbook(
        Cover=[["Exported today"]], Data=data, Typed=[["a", "b"], ["1.200", "2,5"], [3, "1,5"]]
    )
    table = read(content)
    assert rows(table) == [("007", 1.234, "1"), ("010", 2.345, "#DIV/0!")]
    assert "'#DIV/0!' in row 5" in table.doubts["ratio"]
    assert rows(read(content, sheet="typed")) == [(1200, 2.5), (3, 1.5)]
    (tmp_path / "book").write_bytes(content)
    assert table_names(tmp_path / "book") == table.metadata["sheets"] == ["Cover", "Data", "Typed"]


def test_a_sheet_with_a_far_cell_is_refused(read):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD200000", 1)
    with pytest.raises(SkillLimitError, match="stray cells"):
        read(buffer.getvalue())


@pytest.mark.parametrize(
    "text",
    [
        '[{"a": 1, "b": "x"}, {"b": "y", "a": 2}]',
        '{"a": 1, "b": "x"}\n\n{"a": 2, "b": "y"}\n',
        '{"ok": true, "result": {"items": [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]}}',
        '{"a": [1, 2], "b": ["x", "y"]}',
        '{"a": {"0": 1, "1": 2}, "b": {"0": "x", "1": "y"}}',
        '{"columns": ["a", "b"], "index": [0, 1], "data": [[1, "x"], [2, "y"]]}',
        '[{"\\u0000a": 1, "b": "x"}, {"\\u0000a": 2, "b": "y"}]',
        '[["a", "b"], [1, "x"], [2, "y"]]',
        '<r xmlns="urn:x"><title>t</title><rows><i a="1"><b>x</b></i><i a="2"><b>y</b></i></rows></r>',
    ],
)
def test_records_are_found_in_the_usual_shapes(read, text):
    table = read(text)
    assert (list(table.types), rows(table)) == (["a", "b"], [(1, "x"), (2, "y")])


def test_json_values_are_never_bent_to_fit_a_column(read):
    records = [
        {"id": 2**70, "m": [1], "n": {"k": 1}, "s": "1.5"},
        {"id": 1, "m": ["x"], "n": {"j": 2}, "s": "20"},
    ]
    table = read(json.dumps(records))
    assert rows(table) == [
        (str(2**70), "[1]", {"k": 1, "j": None}, "1.5"),
        ("1", '["x"]', {"k": None, "j": 2}, "20"),
    ]
    assert "read_options.decimal" in table.doubts["s"]
    assert read(json.dumps(records), decimal=".").types["s"] == "number"


def test_sqlite_gives_the_changes_that_are_still_in_its_log(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a?.db")) as database:
        database.executescript(
            "PRAGMA journal_mode=WAL; CREATE TABLE t(a, b); INSERT INTO t VALUES (1, '007')"
        )
        assert rows(read_table(tmp_path / "a?.db")) == [(1, "007")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"%PDF-1.7", "not a table"),
        (b"PK\3\4cut", "damaged"),
        (b"PAR1\x15cut", "damaged"),
        (b'[{"a": 1},]', "line 1"),
        (b'[{"a": 1, "a": 2}]', "twice"),
        (b'```json\n[{"a": 1}]\n```', "not valid JSON"),
        (b"[" * 100_000, "nests"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(SkillError, match=message):
        read(content)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(*[st.text('ab,;"\n 1é', max_size=5)] * 2), max_size=6), st.sampled_from(",;\t"))
def test_any_cells_that_a_csv_writer_wrote_come_back(read, cells, delimiter):
    written = [(f"r{number}", *pair) for number, pair in enumerate(cells)]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("key", "x", "y"), *written])
    expected = [tuple(cell or None for cell in row) for row in written]
    for small_bytes in (0, 1000):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(delimited, "_SMALL_BYTES", small_bytes)
            found = rows(read(text.getvalue(), typed=False))
        assert [tuple(cell or None for cell in row) for row in found] == expected


PIECES = ["a", "1", "0", ",", ",", ";", "\n", "\n", '"', " ", ".", "-", "Total", "1/2/2024", "%", "NA", "é"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_is_read_or_refused_with_a_message(read, text):
    try:
        table = read(text)
    except SkillValidationError:
        return
    assert table.frame.collect().height == table.rows


LATE = [
    "007",
    "01.5",
    '"007"',
    " 007",
    "+4712345678",
    "1" * 17,
    "NaN",
    "NA",
    "inf",
    "1.234",
    "24-01-15",
    "2024/1/5",
    "11/12/2024",
    "",
]


@pytest.mark.parametrize("late", LATE)
@pytest.mark.parametrize("place", range(3))
def test_a_late_value_gets_the_same_reading_however_the_file_is_split(read, monkeypatch, late, place):
    last = ["5", "2.5", "2024-01-15", "x"]
    last[place] = late
    text = "a,b,c,d\n" + "12,1.5,2024-01-02,y\n" * 130 + ",".join(last) + "\n"
    careful = read(text)
    monkeypatch.setattr(delimited, "_SMALL_BYTES", 0)
    quick = read(text)
    assert (quick.types, rows(quick), quick.metadata) == (careful.types, rows(careful), careful.metadata)


def with_last(*cells):
    return lambda lines: [*lines, ",".join(cells)]


def within(*cells):
    return lambda lines: [*lines[:140], ",".join(cells), *lines[140:]]


CHANGES = {
    "none": lambda lines: lines,
    "a total": with_last("0", "Kokku", "0", "450", "600", "1050", "900"),
    "a total of the columns that are not needed": with_last("0", "Kokku", "1.5", "450", "600", "1050", "7"),
    "a mean": with_last("Average", "", "1.5", "1.5", "2", "3.5", "3"),
    "a note": with_last("Source: the ledger", *[""] * 6),
    "a repeated header": within(*"abcdefg"),
    "a long row": within(*"12345678"),
    "a long and a short row": lambda lines: within(*"123456")(within(*"12345678")(lines)),
    "an empty row": within(*[""] * 7),
    "a row with only what is not needed": within("5", "x", "", "1", "1", "1", " "),
    "a quoted line break": within("5", '"x,,,,,,\ny"', *"12345"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("needed", [["c"], []], ids=["one", "none"])
def test_the_columns_that_a_caller_needs_are_the_same_when_read_alone(read, monkeypatch, change, needed):
    lines = [f"{place * 7 % 11},k{place},{place % 5 - 2}.0,1.5,2,3.5,3" for place in range(300)]
    text = "\n".join(["a,b,c,d,e,f,g", *CHANGES[change](lines)])
    monkeypatch.setattr(delimited, "_SMALL_BYTES", 0)

    def outcome(**options):
        try:
            table = read(text, **options)
        except SkillValidationError as error:
            return error.message
        values = [table.frame.collect()[name].to_list() for name in needed]
        return table.rows, values, table.possible_total, table.metadata.get("rows_left_out")

    assert outcome(needed=needed) == outcome()
    if change == "none":
        assert read(text, needed=needed).frame.collect()["e"].null_count() == 300
