import datetime
import shutil
import struct
import zipfile
from pathlib import Path

import docx
import pptx
import pytest
import xlsxwriter
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from reportlab.pdfgen.canvas import Canvas

from skillyard import SkillValidationError
from skillyard.toolkit.documents.detect import detect_type
from skillyard.toolkit.documents.pdf_markdown import checked_against
from skillyard.toolkit.documents.reader import read_document

SAMPLE = Path(__file__).parents[2] / "examples" / "sample.pdf"


def write_slides(path):
    deck = pptx.Presentation()
    first, second = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (1, 5))
    first.shapes.title.text, second.shapes.title.text = "Plan", "Yield"
    first.placeholders[1].text = "Dig\nDeep"
    first.placeholders[1].text_frame.paragraphs[1].level = 1
    first.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text_frame.text = "Grouped"
    first.notes_slide.notes_text_frame.text = "Speak slowly"
    table = second.shapes.add_table(1, 2, 0, 0, 9, 9).table
    table.cell(0, 0).text, table.cell(0, 1).text = "Crop", "kg"
    values = CategoryChartData()
    values.categories = ["Beans", "Leeks"]
    values.add_series("2024", [3, 4.5])
    second.shapes.add_chart(XL_CHART_TYPE.BAR_CLUSTERED, 0, 0, 9, 9, values)
    second.element.set("show", "0")
    order = deck.element.sldIdLst
    order.append(order[0])
    deck.save(path)


def write_workbook(path):
    with xlsxwriter.Workbook(path) as book:
        (sheet := book.add_worksheet("Crops")).write_row(0, 0, ["007", 12, 0.1 + 0.2, True])
        sheet.write_datetime(1, 1, datetime.date(2024, 3, 1), book.add_format({"num_format": "d/m/yy"}))
        book.add_worksheet("Costs").write(0, 0, "Seed")


def old_office_file(stream):
    """A compound file with one empty stream."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF

    def entry(name, kind, child):
        return struct.pack(
            "<64sHBB3I36xIQ", name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, free, free, child, end, 0
        )

    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x10I", 62, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0, 0
    )
    table = struct.pack("<2I", 0xFFFFFFFD, end)
    return (
        header.ljust(512, b"\xff")
        + table.ljust(512, b"\xff")
        + (entry("Root Entry", 5, 1) + entry(stream, 2, free)).ljust(512, b"\0")
    )


@pytest.mark.parametrize("namespaces", [True, False])
async def test_each_type_is_known_by_its_content(start, workspace, namespaces):
    runtime = await start(enable_builtin=True, namespaces=namespaces)
    shutil.copy(SAMPLE, workspace / "pdf.txt")
    (letter := docx.Document()).add_paragraph("Dear all")
    letter.save(workspace / "docx.txt")
    write_slides(workspace / "pptx.txt")
    write_workbook(workspace / "xlsx.txt")
    (workspace / "html.txt").write_text("<!-- saved -->\n<HTML><p>Caf&eacute;", "utf-16")
    (workspace / "txt.pdf").write_bytes("Größe: 5 m², Müller\r\nsee %PDF-1.4".encode("cp1252"))
    (workspace / "md.md").write_text("# Title\n\n*soft* words")
    starts = {
        "pdf": "The Year in the Yard\n",
        "docx": "Dear all",
        "pptx": "Yield\n\nCrop\tkg",
        "xlsx": "Crops\n\n007\t12\t0.3\tTRUE\n\t1/3/24\n\nCosts\n\nSeed",
        "html": "Café",
        "txt": "Größe: 5 m², Müller\nsee",
        "md": "Title\n\nsoft words",
    }
    for markdown in (False, True):
        for file in workspace.iterdir():
            arguments = {"file_path": file.name, "markdown": markdown}
            result = (await runtime.executor.execute("text-extractor.extract_text", arguments)).unwrap()
            assert result.metadata["format"] == file.stem
            assert (
                starts[file.stem][:4] in result.output
                if markdown
                else result.output.startswith(starts[file.stem])
            )


def test_slides_come_in_their_shown_order_with_tables_charts_and_notes(tmp_path):
    write_slides(file := tmp_path / "deck")
    document = read_document(file, markdown=True)
    assert [page.text for page in document.pages] == [
        "# Yield\n\n| Crop | kg |\n| --- | --- |\n\n"
        "|  | 2024 |\n| --- | --- |\n| Beans | 3 |\n| Leeks | 4.5 |",
        "# Plan\n\n- Dig\n  - Deep\n\nGrouped\n\nNotes: Speak slowly",
    ]
    assert document.metadata["hidden_pages"] == [1]


def test_a_page_range_picks_sheets_and_is_refused_where_there_are_no_pages(tmp_path):
    write_workbook(file := tmp_path / "file")
    assert read_document(file, page_range=[2]).pages == [("Costs\n\nSeed", 2, "Costs")]
    file.write_text("words")
    assert read_document(file, page_range=["all pages"]).text == "words"
    with pytest.raises(SkillValidationError, match="no fixed pages"):
        read_document(file, page_range=[1])


def test_a_pdf_as_markdown_has_its_headings_tables_and_lists_by_page():
    first, second = read_document(SAMPLE, markdown=True).pages
    assert first.text.startswith("# The Year in the Yard\n")
    assert "\n| Tomatoes | Greenhouse | 24 | 312.5 | 1,312.50 |\n" in second.text
    assert "\n2. Add a second rain barrel" in second.text


def write_lines(path, *lines):
    """A PDF in which ^4^ is small and raised, and a line that starts with # is large."""
    canvas = Canvas(str(path))
    for row, line in enumerate(lines):
        text, size = canvas.beginText(72, 700 - 50 * row), 24 if line[0] == "#" else 12
        for at, part in enumerate(line.lstrip("# ").split("^")):
            text.setFont("Helvetica", size / (1 + at % 2 / 2))
            text.setRise(at % 2 * size / 4)
            text.textOut(part)
        canvas.drawText(text)
    canvas.save()
    return path


@pytest.mark.parametrize(
    ("line", "markdown"),
    [
        ("It costs 1,200^4^", "It costs 1,200<sup>4</sup>"),
        ("^7^300 people came", "<sup>7</sup>300 people came"),
        ("Metric^1^ Total^2^", "Metric<sup>1</sup> Total<sup>2</sup>"),
        ("# Sales in 2020^1^", "# Sales in 2020 1"),
        ("# Rooms 12^3^ and also 123 are shut", "# Rooms 12 3 and also 123 are shut"),
        ("# Sales in 2020^1,2^", "# Sales in 2020 1,2"),
        ("The purpose ^of these^ notices", "The purpose of these notices"),
        ("Write x<sup>2</sup> to get x^2^", r"Write x\<sup>2\</sup> to get x<sup>2</sup>"),
        ("Use <sup>ab</sup> or <u>, said he^1^", r"Use \<sup>ab\</sup> or \<u>, said he<sup>1</sup>"),
    ],
)
def test_a_pdf_as_markdown_keeps_a_footnotes_mark_out_of_its_number(tmp_path, line, markdown):
    body = "An ordinary line of text stands below it, and is long enough to set the usual size."
    assert read_document(write_lines(tmp_path / "a.pdf", line, body), True).text == f"{markdown}\n\n{body}"


@pytest.mark.parametrize("target", ["html", "docx"])
async def test_a_pdfs_raised_mark_stays_raised_when_converted(runtime, workspace, target):
    write_lines(workspace / "a.pdf", "The <sup> tag costs 1,200^4^ in all.")
    arguments = {"file_path": "a.pdf", "output_path": f"a.{target}"}
    (await runtime.executor.execute("format-converter.convert", arguments)).unwrap()
    assert read_document(workspace / f"a.{target}").text == "The <sup> tag costs 1,200⁴ in all."


def test_a_pdf_as_markdown_keeps_the_digits_that_overflow_a_cell(tmp_path):
    canvas = Canvas(str(file := tmp_path / "a.pdf"))
    (cell := canvas.beginPath()).rect(70, 690, 150, 30)
    canvas.clipPath(cell, stroke=0)
    canvas.drawString(72, 700, "The total that is owed is 1234567 euros")
    canvas.save()
    assert read_document(file, markdown=True).text == "The total that is owed is 1234567 euros"


def test_a_pdf_as_markdown_keeps_safe_links_as_they_are_and_drops_scripts(tmp_path):
    canvas = Canvas(str(file := tmp_path / "a.pdf"))
    for y, words, address in (700, "Rooms 1 2", "https://example.org/12"), (600, "Run", "javascript:go(1)"):
        canvas.drawString(72, y, words)
        canvas.linkURL(address, (70, y - 5, 200, y + 12))
    canvas.save()
    assert read_document(file, markdown=True).text == "[Rooms 1 2](https://example.org/12)\n\nRun"


def test_a_pdf_as_markdown_keeps_the_hyphen_of_a_compound_that_ends_a_line(tmp_path):
    canvas = Canvas(str(file := tmp_path / "a.pdf"))
    text = canvas.beginText(72, 700)
    text.textLines("The work must be done in a manner that is FAA-\napproved, and written down in the log.")
    canvas.drawText(text)
    canvas.save()
    assert "FAA-approved" in read_document(file, markdown=True).text


def test_a_struck_mark_shows_no_tildes():
    assert checked_against("rent~~<sup>2</sup>~~ is due", "rent2 is due") == "rent<s><sup>2</sup></s> is due"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_is_the_same_however_it_was_saved(tmp_path, encoding, newline):
    text = "The menu\n" + "plain line\n" * 500 + "Café crème à 5 € — très bon"
    (file := tmp_path / "menu.txt").write_text(text, encoding, newline=newline)
    assert read_document(file).text == text


@pytest.mark.parametrize(
    ("text", "encoding"), [("Привет, как дела", "koi8-r"), ("Zażółć gęślą jaźń", "iso-8859-2")]
)
def test_a_saved_page_is_read_in_the_encoding_that_it_declares(tmp_path, text, encoding):
    (file := tmp_path / "page").write_text(f"<meta charset={encoding}>{text}", encoding)
    assert read_document(file).text == text


UNREADABLE = {
    "damaged.*Save it as .docx": old_office_file("WordDocument"),
    "damaged.*Save it as .pptx": old_office_file("PowerPoint Document"),
    "locked with a password": old_office_file("EncryptedPackage"),
    "damaged or cut short": old_office_file("WordDocument")[:600],
    "damaged.*Save it as PNG": b"\x89PNG\r\n\x1a\n",
    "in a form that cannot be read": b"\xff\xd8\xff\xe0",
    "binary file": bytes(range(256)),
    "unknown type": bytes(512),
    "is empty": b"",
}


@pytest.mark.parametrize("words", UNREADABLE)
def test_what_cannot_be_read_is_named_with_its_fix(tmp_path, words):
    (file := tmp_path / "report.docx").write_bytes(UNREADABLE[words])
    with pytest.raises(SkillValidationError, match=words):
        read_document(file)


def test_an_archive_is_known_by_its_members(tmp_path):
    for kind, name, content in [
        ("zip", "a.docx", ""),
        ("odt", "mimetype", "application/vnd.oasis.opendocument.text"),
    ]:
        with zipfile.ZipFile(file := tmp_path / "file", "w") as archive:
            archive.writestr(name, content)
        assert detect_type(file) == kind


async def test_markdown_keeps_angle_brackets_and_short_footnotes(runtime, workspace):
    (workspace / "a.md").write_text("A List<String> is <b>fine</b>.[^1]\n\n[^1]: Mostly")
    result = await runtime.executor.execute("text-extractor.extract_text", {"file_path": "a.md"})
    assert result.unwrap().output == "A List<String> is fine.[^1]\n\n[^1]: Mostly"


@pytest.mark.parametrize(
    ("source", "kept"),
    [
        ("".join(f"{'  ' * level}- item {level}\n" for level in range(15)), "item 14"),
        ("| a | b |\n|---|---|\n| 1 | 2 | surplus |", "surplus"),
        ("<title>\n\nThe rest", "The rest"),
        ("<YOUR_KEY>", "<YOUR_KEY>"),
        ("![Sales by <year>](chart.png)", "Sales by <year>"),
    ],
)
def test_markdown_loses_no_words_with_its_markup(tmp_path, source, kept):
    (file := tmp_path / "notes.md").write_text(source)
    assert kept in read_document(file).text


def test_a_slides_footer_comes_once_and_its_pictures_are_counted(tmp_path):
    deck = pptx.Presentation()
    Image.new("RGB", (1, 1)).save(picture := tmp_path / "dot.png")
    for _ in range(2):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = "Plan", "Confidential"
        slide.placeholders[1].element.ph.set("type", "ftr")
        slide.shapes.add_picture(str(picture), 0, 0)
    deck.save(file := tmp_path / "deck.pptx")
    document = read_document(file)
    assert (document.text, document.metadata["pictures_left_out"]) == ("Plan\n\nConfidential\n\nPlan", 2)


def test_a_pdfs_comments_follow_their_page(tmp_path):
    canvas = Canvas(str(file := tmp_path / "draft.pdf"))
    canvas.drawString(72, 700, "Pay 100")
    canvas.textAnnotation("Should be 200")
    canvas.save()
    assert read_document(file).text == "Pay 100\n\nComment: Should be 200"


def test_a_line_that_the_layout_drops_follows_the_pages_markdown():
    assert checked_against("# Rules", "Rules\nFiled 2020 by PROD") == "# Rules\n\nFiled 2020 by PROD"
