"""Merged cells, formulas, hidden rows, comments and number formats, in tables and in text."""

import gzip
import re
import zipfile
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import SkillLimitError, SkillValidationError
from skillyard.toolkit.documents.workbook import read_workbook
from skillyard.toolkit.tables.number_formats import shown
from skillyard.toolkit.tables.reader import read_table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


@contextmanager
def sheet_of(path, *rows):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("Stock")
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        yield sheet, lambda code: book.add_format({"num_format": code})


def repack(path, rename=lambda name: name, edit=lambda content: content):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(rename(name), edit(content))


def rows(path, **options):
    return read_table(path, options).frame.collect().rows()


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (501, "00000", "00501"),
        (0.075, "0.0%", "7.5%"),
        (2.675, "0.00", "2.68"),
        (0.5, "#.##", ".5"),
        (-9876.5, "[$£-809]#,##0.00", "-£9,876.50"),
        (-9876.5, '#,##0.00\\ "kr";[Red]\\(#,##0.00\\)', "(9,876.50)"),
        (0, '_($* #,##0_);_($* (#,##0);_($* "-"??_);_(@_)', "$-"),
        (-0.001, "0.00", "0.00"),
        (2_500_000, '0.0,,"M"', "2.5M"),
        (12345.678, "0.00E+00", "1.23E+04"),
        (2025550123, "[<=9999999]###-####;(###) ###-####", "(202) 555-0123"),
        (2.75, "# ?/?", "2 3/4"),
        (12, 'General" kg"', "12 kg"),
        (timedelta(hours=41, minutes=5), "[h]:mm", "41:05"),
        (time(15, 4), "h:mm AM/PM", "3:04 PM"),
        (time(0, 2, 3, 400_000), "mm:ss.0", "02:03.4"),
        (date(2023, 7, 9), "[$-409]dddd, mmmm d, yyyy;@", "Sunday, July 9, 2023"),
        (datetime(2023, 7, 9, 8, 5), "dd.mm.yyyy hh:mm", "09.07.2023 08:05"),
    ],
)
def test_a_value_is_shown_as_its_format_says(value, code, text):
    assert shown(value, code) == text


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.floats(allow_nan=False)
    | st.datetimes()
    | st.times()
    | st.timedeltas(timedelta(-9999), timedelta(9999)),
    st.lists(st.sampled_from([*'0#?.,%;"\\_*/ []@ymdhs1', "E+", "[h]", "[>5]", "AM/PM"]), max_size=9).map(
        "".join
    ),
)
def test_any_format_gives_text(value, code):
    assert isinstance(shown(value, code), str)


def test_a_sheet_becomes_text_as_it_is_shown(path):
    with sheet_of(path, ["zip", "cost", "share", "site"], [], ["secret"]) as (sheet, format):
        sheet.write(1, 0, 501, format("00000"))
        sheet.write(1, 1, 99)
        sheet.write(1, 2, 0.4, format("0%"))
        sheet.write_url(1, 3, "https://example.org/", string="shop")
        sheet.write_comment(1, 2, "Agreed in May")
        sheet.write_comment(2, 0, "Also secret")
        sheet.set_row(2, options={"hidden": True})
        sheet.set_column(1, 1, options={"hidden": True})
    document = read_workbook(path, markdown=True)
    assert "| 00501 | 40%[^1] | [shop](https://example.org/) |" in document.text
    assert document.text.endswith("[^1]: Comment on C2: Agreed in May")
    assert "shop <https://example.org/>" in read_workbook(path, markdown=False).text
    assert not re.search("secret|cost|99", document.text)
    assert document.metadata == {"sheets": ["Stock"], "hidden_rows_left_out": 1, "hidden_columns_left_out": 1}
    assert rows(path) == [("00501", 99, 0.4, "shop"), ("secret", None, None, None)]
    assert "Hidden rows are included" in read_table(path).metadata["notes"][0]


def test_a_merged_number_that_names_its_rows_holds_for_each(path):
    with sheet_of(path, ["item", "Order No", "n"], ["nail", None, 2], ["bolt", None, 5]) as (sheet, _):
        sheet.merge_range("B2:B3", 7001)
    assert rows(path) == [("nail", 7001, 2), ("bolt", 7001, 5)]


def test_a_merged_label_holds_for_its_rows_and_a_merged_amount_counts_once(path):
    with sheet_of(path, ["item", "shop", "fee"], ["nail"], ["bolt"], ["nut", "Bergen", 4]) as (sheet, _):
        sheet.merge_range("B2:B3", "Oslo")
        sheet.merge_range("C2:C3", 30)
    assert rows(path) == [("nail", "Oslo", 30), ("bolt", "Oslo", None), ("nut", "Bergen", 4)]


@pytest.mark.parametrize("saved", [b"<v>0</v>", b"<v></v>", b"<v/>", b""])
def test_a_formula_with_no_saved_value_is_never_nought_or_missing(path, saved):
    with sheet_of(path, ["item", "n", "twice"], ["a", 2, "=B2*2"], ["b", 5, "=B3*2"], ["All", "=SUM(B2:B3)"]):
        pass
    repack(path, edit=lambda content: content.replace(b"</f><v>0</v>", b"</f>" + saved))
    table = read_table(path)
    assert table.frame.collect()["n"].to_list() == [2, 5]
    with pytest.raises(SkillValidationError, match="formulas with no saved value, such as in C2"):
        table.column("twice", numeric=True)
    assert "b\t5\t=B3*2" in read_workbook(path, markdown=False).text


def test_saved_values_are_read_also_from_an_archive_with_backslashes(path):
    with sheet_of(path, ["n", "less"], [2], [5]) as (sheet, _):
        sheet.write_formula("B2", "=A2-2", value=0)
        sheet.write_formula("B3", "=A3-2", value=3)
    repack(path, rename=lambda name: name.replace("/", "\\"))
    assert rows(path) == [(2, 0), (5, 3)]


def test_ods_gives_its_merged_cells_and_what_it_shows(tmp_path):
    def cell(text, more="", inside=""):
        kind = "" if "value-type" in more else 'office:value-type="string"'
        return f"<table:table-cell {kind} {more}>{inside}<text:p>{text}</text:p></table:table-cell>"

    note = "<office:annotation><text:p>Guessed</text:p></office:annotation>"
    lines = [
        ("", cell("shop") + cell("share")),
        (
            "",
            cell("Oslo", 'table:number-rows-spanned="2" table:number-columns-spanned="1"')
            + cell("25 %", 'office:value-type="percentage" office:value="0.25"', note),
        ),
        (
            'table:visibility="filter"',
            "<table:covered-table-cell/>" + cell("1", 'office:value-type="float" office:value="1"'),
        ),
        ('table:number-rows-repeated="1048000"', '<table:table-cell table:number-columns-repeated="1024"/>'),
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row {more}>{cells}</table:table-row>" for more, cells in lines)
    with zipfile.ZipFile(path := tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="S">'
            f"{body}</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert rows(path) == [("Oslo", 0.25), ("Oslo", 1)]
    assert (
        read_workbook(path, False).text == "S\n\nshop\tshare\nOslo\t25 %[^1]\n\n[^1]: Comment on B2: Guessed"
    )


@pytest.mark.parametrize(
    "text",
    [
        "<!DOCTYPE html><style>td{}</style><table><tr><td>Report</table><TABLE><tr><th>shop<th>n"
        "<tr><td rowspan=2>A &amp; <b>B</b><td>1.5<tr><td>2&nbsp;</TABLE>",
        '<?xml version="1.0"?><Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet" '
        'xmlns:ss="urn:schemas-microsoft-com:office:spreadsheet"><Worksheet ss:Name="S"><Table><Row><Cell>'
        '<Data>shop</Data></Cell><Cell><Data>n</Data></Cell></Row><Row><Cell ss:MergeDown="1"><Data>A &amp; B'
        '</Data></Cell><Cell><Data ss:Type="Number">1.5</Data></Cell></Row><Row><Cell ss:Index="2"><Data>2'
        "</Data></Cell></Row></Table></Worksheet></Workbook>",
    ],
)
def test_a_page_or_xml_that_is_named_like_a_workbook_is_read(tmp_path, text):
    (path := tmp_path / "export.xls").write_text(text)
    assert rows(path) == [("A & B", 1.5), ("A & B", 2)]


def test_a_small_page_cannot_span_endless_cells(tmp_path):
    (path := tmp_path / "a.html").write_text("<table><tr><td colspan=16000>a" + "<tr>" * 2000)
    with pytest.raises(SkillLimitError, match="cells"):
        read_table(path)


def test_a_table_says_that_it_includes_struck_cells(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["n", 2, 7])
        sheet.write(3, 0, 40, book.add_format({"font_strikeout": True}))
    assert (
        "struck out are included, as in a spreadsheet's sums: 1, from A4"
        in read_table(path).metadata["notes"][0]
    )


@pytest.mark.parametrize("kind", ["xls", "ods"])
def test_codes_and_long_durations_are_read_from_older_and_open_workbooks(path, kind):
    path.write_bytes(gzip.decompress((Path(__file__).parent / f"documents/shifts.{kind}.gz").read_bytes()))
    assert rows(path) == [("a", timedelta(days=0.4), 0.15, "01234"), ("b", timedelta(days=1.6), 0.2, "98765")]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ('<span style="display: none">000950</span><span>950</span>', 950),
        ("1200<sup>1</sup>", "1200^1"),
        ("<s>90</s> 100", "[-90-] 100"),
    ],
)
def test_what_a_page_hides_raises_or_strikes_never_joins_a_number(path, cell, value):
    path.write_text(
        f"<h2>Stock</h2><table><tr><th>item<th>n<tr><td>a<td>5<tr><td>b<td>7<tr><td>c<td>{cell}</table>"
    )
    assert rows(path)[-1] == ("c", value)
