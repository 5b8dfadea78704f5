import csv
import io

import docx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

from skillyard import SkillValidationError
from skillyard.catalog.format_converter.routes import convert_file
from skillyard.toolkit.documents import read_document

LEDGER = [
    ["Day", "Details", "Out", "In", "Balance"],
    ["2025-03-01", "Seeds", "120.00", "", "880.00"],
    ["2025-03-02", "Market stall", "", "1,340.50", "2,220.50"],
    ["2025-03-09", "Water", "20.50", "", "2,200.00"],
]
FIGURES_RIGHT = [("ALIGN", (2, 0), (-1, -1), "RIGHT")]
RULED = [("GRID", (0, 0), (-1, -1), 0.5, "black")]
PROSE = "The garden gave more than it had in any year before.  Nobody had counted on so much rain in June. "


@pytest.fixture
def typeset(tmp_path):
    def typeset(*parts):
        SimpleDocTemplate(str(path := tmp_path / "file.pdf")).build(list(parts))
        return path

    return typeset


@pytest.fixture
def drawn(tmp_path):
    def drawn(draw):
        draw(canvas := Canvas(str(path := tmp_path / "file.pdf")))
        canvas.save()
        return path

    return drawn


def tabbed(rows):
    return "\n".join("\t".join(row).rstrip("\t") for row in rows)


def piped(rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


@pytest.mark.parametrize("style", [[], FIGURES_RIGHT, RULED, [("ALIGN", (0, 0), (-1, -1), "CENTER")]])
def test_each_amount_stays_in_its_column(typeset, style):
    path = typeset(
        Paragraph(PROSE * 2), Table(LEDGER, style=style), Paragraph("Signed, the treasurer, " + PROSE)
    )
    assert f"June.\n{tabbed(LEDGER)}\nSigned" in read_document(path).text
    assert f"June.\n\n{piped(LEDGER)}\n\nSigned" in read_document(path, markdown=True).text


def test_a_header_is_not_merged_with_a_sparse_first_row(typeset):
    rows = [
        ["", "Days", "Fee", "Sum"],
        ["Stone", "", "", "4,100"],
        ["Laying", "3", "200", "600"],
        ["Total", "", "", "4,700"],
    ]
    assert read_document(typeset(Table(rows, style=FIGURES_RIGHT)), markdown=True).text == piped(rows)


def test_rows_under_one_merged_cell_stay_apart(typeset):
    rows = [
        ["Bed", "Year", "kg"],
        ["East", "2023", "12"],
        ["", "2024", "15"],
        ["West", "2023", "7"],
        ["", "2024", "9"],
    ]
    style = [("LINEBELOW", (0, row), (-1, row), 0.5, "black") for row in (0, 2, 4)]
    assert read_document(typeset(Table(rows, style=style)), markdown=True).text == piped(rows)


@pytest.mark.parametrize("style", [[], RULED])
@pytest.mark.parametrize("align", ["TOP", "MIDDLE", "BOTTOM"])
def test_a_cell_of_several_lines_stays_one_cell(typeset, style, align):
    rows = [
        ["Item", "What it is", "Price"],
        ["Hose", "green, with a brass tap and a reel", "31.00"],
        ["Rake", "steel", "9.50"],
    ]
    rows += [
        ["Shed", "larch boards on a stone base, one window and a door", "840.00"],
        ["Twine", "jute", "2.00"],
    ]
    table = Table(
        [list(map(Paragraph, row)) for row in rows],
        [60, 110, 60],
        style=[*style, ("VALIGN", (0, 0), (-1, -1), align)],
    )
    assert read_document(typeset(table)).text == tabbed(rows)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_table_that_is_drawn_by_columns_has_its_rows_at_any_rotation(drawn, degrees):
    def draw(canvas):
        canvas.translate(300, 400)
        canvas.rotate(degrees)
        for column, cells in enumerate(zip(*LEDGER, strict=True)):
            for row, cell in enumerate(cells):
                canvas.drawString(90 * column - 220, -18 * row, cell)

    assert read_document(drawn(draw)).text == tabbed(LEDGER)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.lists(
        st.lists(st.integers(-9999, 10**6).map("{:,}".format) | st.just(""), min_size=3, max_size=3),
        min_size=3,
        max_size=9,
    )
)
def test_any_pattern_of_empty_cells_is_kept(typeset, amounts):
    rows = [
        ["Name", "Jan", "Feb", "Mar", "Code"],
        *([f"Bed {at}", *row, f"{at}7"] for at, row in enumerate(amounts)),
    ]
    assert read_document(typeset(Table(rows, style=[("ALIGN", (1, 0), (-1, -1), "RIGHT")]))).text == tabbed(
        rows
    )


def test_prose_in_two_columns_and_lists_are_no_tables(drawn):
    lines = [f"{side} line {at} says that the rain came" for side in ("Left", "Right") for at in range(4)]

    def draw(canvas):
        for at, line in enumerate(lines):
            canvas.drawString(60 + 250 * (at // 4), 700 - 14 * (at % 4), line)
        for at, item in enumerate(["Dig", "Sow", "Water"]):
            canvas.drawString(60, 500 - 14 * at, f"{at + 1}.")
            canvas.drawString(90, 500 - 14 * at, item)

    assert read_document(drawn(draw)).text == "\n".join([*lines, "1. Dig", "2. Sow", "3. Water"])


@pytest.mark.parametrize("choice", ["plain", "layout", "markdown"])
def test_struck_words_are_marked_and_underlined_ones_are_not(typeset, choice):
    path = typeset(Paragraph("The fee is <strike>not at all</strike> <u>fully</u> refundable."))
    text = read_document(path, markdown=choice == "markdown", layout=choice == "layout").text
    for struck in ("~~not at all~~", "<s>not at all</s>"):
        text = text.replace(struck, "[-not at all-]")
    assert text.replace("<u>", "").replace("</u>", "") == "The fee is [-not at all-] fully refundable."


def test_a_struck_headline_and_a_struck_word_of_one_letter_are_marked(drawn):
    def draw(canvas):
        for y, size, before, struck in [(700, 90, "Now ", "old"), (500, 12, "Take ", "a")]:
            canvas.setFont("Helvetica", size)
            canvas.drawString(40, y, f"{before}{struck} one")
            start, width = 40 + canvas.stringWidth(before), canvas.stringWidth(struck)
            canvas.rect(start, y + size / 4, width, size / 16, stroke=0, fill=1)

    assert read_document(drawn(draw)).text == "Now [-old-] one\nTake [-a-] one"


def test_each_cell_of_a_struck_row_has_its_own_marks(typeset):
    rows = [
        LEDGER[0],
        [Paragraph(f"<strike>{cell}</strike>") for cell in ["abc", "de", "10", "20", "30"]],
        LEDGER[1],
    ]
    assert "\n[-abc-]\t[-de-]\t[-10-]\t[-20-]\t[-30-]\n" in read_document(typeset(Table(rows))).text


def test_borders_part_cells_that_stand_as_close_as_words(typeset):
    rows = [
        ["Item", "Qty", "Price"],
        ["Hose", "200", "31.00"],
        ["Twine", "400", "12.00"],
        ["Rakes", "1", "19.50"],
    ]
    tight = [(side, (0, 0), (-1, -1), 1.3) for side in ("LEFTPADDING", "RIGHTPADDING")]
    assert read_document(typeset(Table(rows, style=[*RULED, *tight]))).text == tabbed(rows)


@pytest.mark.parametrize("is_chart", [True, False])
def test_the_scales_of_a_chart_are_no_table(drawn, is_chart):
    def draw(canvas):
        for at in range(5):
            canvas.drawString(72, 600 + 25 * at, f"{at + 1}00")
            canvas.drawString(300, 600 + 25 * at, f"{at}.5")
        canvas.line(100, 610, 290, 690 if is_chart else 610)

    assert ("\t" in read_document(drawn(draw)).text) != is_chart


def test_a_reviewers_strike_counts_and_a_charts_grid_does_not(drawn):
    from reportlab.pdfbase.pdfdoc import PDFArray, PDFDictionary, PDFName

    def draw(canvas):
        canvas.drawString(72, 700, "Pay 900 700")
        area = {
            "Rect": PDFArray([95, 697, 117, 710]),
            "QuadPoints": PDFArray([95, 710, 117, 710, 95, 697, 117, 697]),
        }
        canvas._addAnnotation(PDFDictionary({"Subtype": PDFName("StrikeOut"), **area}))
        canvas.drawString(200, 500, "Peak 12")
        canvas.line(72, 504, 500, 504)

    assert read_document(path := drawn(draw)).text == "Pay [-900-] 700\nPeak 12"
    assert "<s>900</s>" in read_document(path, markdown=True).text.replace("~~900~~", "<s>900</s>")


@pytest.mark.parametrize("offset", [0, 0.4, 1.5])
@pytest.mark.parametrize("choice", ["plain", "layout", "markdown"])
def test_text_that_is_printed_twice_for_effect_comes_once(drawn, offset, choice):
    lines = [f"Shadow {at} of 1100" for at in range(8)]

    def draw(canvas):
        for shift in (offset, 0):
            for at, line in enumerate(lines):
                canvas.drawString(72 + shift, 700 - 14 * at - shift, line)

    text = read_document(drawn(draw), markdown=choice == "markdown", layout=choice == "layout").text
    assert text.split() == " ".join(lines).split()


def convert(path, name, **options):
    metadata = convert_file(
        path, output := path.with_name(name), output.suffix[1:], "a4", None, options or None
    )
    if output.suffix == ".csv":
        return list(csv.reader(io.StringIO(output.read_text()))), metadata
    book = CalamineWorkbook.from_path(output)
    return {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names
    }, metadata


@pytest.mark.parametrize("repeated", [0, 1])
def test_a_table_over_several_pages_becomes_one_csv(typeset, repeated):
    rows = [LEDGER[0], *LEDGER[1:] * 30]
    assert convert(typeset(Table(rows, repeatRows=repeated, style=FIGURES_RIGHT)), "out.csv")[0] == rows


def test_a_word_files_tables_become_sheets_or_the_chosen_csv(tmp_path):
    tables = (
        [["Crop", "kg"], ["=Beans", "1,200.5"], ["Leeks", "3"], ["Total", "1,203.5"]],
        [["Id", "Who"], ["007", "Bo"]],
    )
    document = docx.Document()
    for rows in tables:
        document.add_paragraph("Next")
        for row, texts in zip(document.add_table(len(rows), 2).rows, rows, strict=True):
            row.cells[0].text, row.cells[1].text = texts
    document.save(path := tmp_path / "crops.docx")
    assert convert(path, "all.xlsx")[0] == {
        "Table 1": [["Crop", "kg"], ["=Beans", 1200.5], ["Leeks", 3], ["Total", 1203.5]],
        "Table 2": tables[1],
    }
    rows, metadata = convert(path, "second.csv", sheet="2")
    assert (rows, metadata["left_out"]) == (tables[1], {"tables": 1})
    assert "table 2 of 2" in metadata["notes"][-1]
    with pytest.raises(SkillValidationError, match="from 1 to 2"):
        convert(path, "third.csv", sheet="3")


def test_a_pages_table_becomes_a_csv(tmp_path):
    (path := tmp_path / "page.html").write_text(
        "<table><tr><th>Item<th>Price<tr><td>a|b *c*<td><s>9</s> 7</table>"
    )
    assert convert(path, "out.csv")[0] == [["Item", "Price"], ["a|b *c*", "[-9-] 7"]]


@pytest.mark.parametrize("style", [[], RULED])
def test_two_tables_close_together_keep_their_own_columns(typeset, style):
    stock = [["Tool", "Shed", "Count"], ["Spade", "East", "4"], ["Rake", "West", "11"]]
    path = typeset(
        Table(LEDGER, [70, 130, 80, 80, 70], style=style),
        Paragraph("Stock"),
        Table(stock, [140, 200, 90], style=style),
    )
    assert read_document(path).text.strip() == f"{tabbed(LEDGER)}\nStock\n{tabbed(stock)}"


def test_a_row_that_the_page_cuts_in_two_does_not_end_its_table(drawn):
    def draw(canvas):
        for page in ([*LEDGER[:3]], [LEDGER[0], ["", "in town"], LEDGER[3], LEDGER[2]]):
            for y, row in zip((700, 687, 660, 633) if page[3:] else (700, 673, 646), page, strict=True):
                for column, cell in enumerate(row):
                    canvas.drawString(60 + 100 * column, y, cell)
            canvas.showPage()

    rows, _ = convert(drawn(draw), "out.csv")
    assert [row[1] for row in rows] == ["Details", "Seeds", "Market stall in town", "Water", "Market stall"]


def test_a_thick_line_through_large_type_strikes_it_out(drawn):
    def draw(canvas):
        canvas.setFont("Helvetica", 32)
        canvas.drawString(100, 500, "900 now 700")
        canvas.setLineWidth(4.2)
        canvas.line(100, 509, 153, 509)

    assert read_document(drawn(draw)).text == "[-900-] now 700"
