import io
from pathlib import Path

import docx
import matplotlib
import pytest
from PIL import Image, ImageDraw, ImageFont
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from skillyard import SkillExecutionError, SkillLimitError
from skillyard.toolkit.documents import ocr, read_document

RECEIPT = "Garden receipt\n\nItem\tIn\tOut\nSeeds\t120\nWater\t\t45"


def scan(text="Invoice 4711 is due"):
    picture = Image.new("L", (520, 260), "white")
    for row, line in enumerate(text.split("\n")):
        for column, cell in enumerate(line.split("\t")):
            ImageDraw.Draw(picture).text(
                (30 + 160 * column, 20 + 42 * row), cell, "black", ImageFont.load_default(28)
            )
    return picture


def write_mixed_pdf(path):
    canvas = Canvas(str(path), (160, 80))
    canvas.drawString(20, 60, "A typed cover")
    canvas.showPage()
    canvas.drawImage(ImageReader(scan()), 0, 0, 160, 80)
    canvas.drawString(20, 10, "Copy")
    canvas.save()


@pytest.mark.parametrize("degrees", [90, 183, 270])
def test_a_turned_picture_is_read_upright_with_its_table(tmp_path, degrees):
    scan(RECEIPT).rotate(degrees, Image.BICUBIC, expand=True, fillcolor="white").save(
        path := tmp_path / "a.png"
    )
    assert read_document(path).text == RECEIPT


async def test_a_scanned_page_is_read_confined_and_marked_in_the_text_and_in_a_search(start, workspace):
    runtime = await start(enable_builtin=True, builtin_skills=["text-extractor", "document-search"])
    write_mixed_pdf(workspace / "mixed.pdf")
    result = (await runtime.executor.execute("pdf_text_extractor", {"file_path": "mixed.pdf"})).unwrap()
    assert result.output == (
        "A typed cover\n\nInvoice 4711 is due\n\nCopy\n\n"
        "[Note: Read by OCR, so check names and numbers: page 2.]"
    )
    found = (
        await runtime.executor.execute("document-search.search", {"query": "invoice", "folder": "."})
    ).unwrap()
    assert [(each["page"], each["ocr"]) for each in found.output["passages"]] == [(2, True)]


def test_a_word_file_that_holds_only_a_scan_is_read(tmp_path):
    scan().save(picture := io.BytesIO(), "JPEG")
    (document := docx.Document()).add_picture(picture)
    document.save(path := tmp_path / "scan.docx")
    assert read_document(path).text == "Invoice 4711 is due"


def test_words_that_a_line_strikes_out_are_marked_but_not_those_above_one(tmp_path):
    draw = ImageDraw.Draw(picture := scan("The fee is not due\nPay 90 euros now"))
    for start, end, y in [("The fee is ", "The fee is not", 39), ("Pay ", "Pay 90 euros", 94)]:
        left, right = (30 + ImageFont.load_default(28).getlength(text) for text in (start, end))
        draw.line((left, y, right, y), "black", 2)
    picture.save(path := tmp_path / "a.png")
    assert read_document(path).text == "The fee is [-not-] due\nPay 90 euros now"


def test_lines_in_letters_that_ocr_does_not_know_are_counted(tmp_path):
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 26)
    ImageDraw.Draw(picture := scan()).text((30, 120), "Просим оплатить до пятницы", "black", font)
    picture.save(path := tmp_path / "a.png")
    assert "Left out: 1 illegible line. OCR reads printed Latin" in read_document(path).text_with_notes


def test_the_pages_for_which_there_was_no_time_are_named(tmp_path):
    scan().save(path := tmp_path / "fax.tiff", save_all=True, append_images=[scan(), scan()])
    assert read_document(path, ocr_seconds=1e-9).notes == [
        "OCR had no time for pages 1-3. Ask for the rest with page_range."
    ]


def test_without_ocr_a_scan_is_refused_or_counted(tmp_path):
    scan().save(path := tmp_path / "scan.png")
    with pytest.raises(SkillExecutionError, match="OCR is turned off"):
        read_document(path, ocr_seconds=0)
    write_mixed_pdf(path := tmp_path / "mixed.pdf")
    assert read_document(path, ocr_seconds=0).notes == ["Left out: 1 picture."]


def test_a_picture_of_too_many_pixels_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(ocr, "MAX_PIXELS", 1000)
    scan().save(path := tmp_path / "scan.png")
    with pytest.raises(SkillLimitError, match="Scale it down"):
        read_document(path)
