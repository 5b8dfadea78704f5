import io
import shutil
from functools import cache
from pathlib import Path

import pytest
import pytest_asyncio
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.pdfgen.canvas import Canvas

from skillyard import Runtime, SkillsConfig

pytestmark = pytest.mark.asyncio(loop_scope="module")

SAMPLE = Path(__file__).parents[2] / "examples" / "sample.pdf"
SEEDED = settings(
    derandomize=True,
    deadline=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def pdf_of(*pages, **options):
    """Each page is its lines of text, or a function that draws it."""
    canvas = Canvas(content := io.BytesIO(), **options)
    for page in pages:
        if callable(page):
            page(canvas)
        else:
            for row, line in enumerate(page.splitlines()):
                canvas.drawString(72, 750 - 14 * row, line)
        canvas.showPage()
    canvas.save()
    return content.getvalue()


@cache
def numbered_pages(count):
    return pdf_of(*(f"page {number}" for number in range(1, count + 1)))


def raw_pdf(drawing, letters=None, catalog="", font="/Subtype/Type1/BaseFont/Helvetica", kids="3 0 R"):
    """One page from PDF operators. `letters` says what text each glyph stands for."""
    pairs = [
        f"<{ord(glyph):02x}> <{text.encode('utf-16-be').hex()}>" for glyph, text in (letters or {}).items()
    ]
    streams = [f"BT /F 12 Tf 72 700 Td {drawing} ET", f"{len(pairs)} beginbfchar {' '.join(pairs)} endbfchar"]
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {kids.count('R')}>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<</Font<</F 4 0 R>>>>/Contents 5 0 R>>",
        f"<</Type/Font{font}{'/ToUnicode 6 0 R' if letters else ''}>>",
        *(f"<</Length {len(stream)}>>stream\n{stream}\nendstream" for stream in streams),
    ]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


def picture(canvas):
    canvas.circle(300, 400, 100, fill=1)


def runtime_in(workspace, **settings):
    return Runtime(
        SkillsConfig(enable_builtin=True, builtin_skills=["text-extractor"], workspace=workspace, **settings)
    )


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def runtime(workspace):
    async with runtime_in(workspace) as runtime:
        yield runtime


@pytest.fixture
def extract(runtime, workspace):
    def call(content, name="file.pdf", **arguments):
        if content is not None:
            (workspace / name).write_bytes(content)
        return runtime.executor.execute(
            "text-extractor.extract_text_from_pdf", {"file_path": name, **arguments}
        )

    return call


@pytest.fixture(params=[False, True], ids=["plain", "layout"])
def read(request, extract):
    async def call(content, **arguments):
        return (await extract(content, preserve_layout=request.param, **arguments)).unwrap()

    return call


async def test_the_sample_is_read_under_the_specs_alias(runtime, workspace):
    shutil.copy(SAMPLE, workspace)
    result = (await runtime.executor.execute("pdf_text_extractor", {"file_path": "sample.pdf"})).unwrap()
    assert result.output.startswith("The Year in the Yard\n")
    assert "\nTomatoes\tGreenhouse\t24\t312.5\t1,312.50\n" in result.output
    assert result.metadata["pages_processed"] == 2


async def test_layout_aligns_a_tables_words_on_the_left_and_its_numbers_on_the_right(extract):
    lines = (await extract(SAMPLE.read_bytes(), preserve_layout=True)).unwrap().output.splitlines()
    tomatoes, beans = (next(line for line in lines if word in line) for word in ("312.5", "96.5"))
    assert tomatoes.split() == ["Tomatoes", "Greenhouse", "24", "312.5", "1,312.50"]
    assert tomatoes.index("Greenhouse") == beans.index("East fence")
    assert len(tomatoes) == len(beans)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
async def test_layout_makes_rows_of_a_table_drawn_by_columns_at_any_rotation(extract, degrees):
    def table(canvas):
        canvas.translate(300, 400)
        canvas.rotate(degrees)
        for x, column in ((100, ["12", "7"]), (0, ["pears", "figs"])):
            for row, cell in enumerate(column):
                canvas.drawString(x, -14 * row, cell)

    output = (await extract(pdf_of(table), preserve_layout=True)).unwrap().output
    assert [line.split() for line in output.splitlines()] == [["pears", "12"], ["figs", "7"]]


@SEEDED
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 30), st.text("abW19.", min_size=1, max_size=6))))
@example([(0, 0, "W"), (0, 1, "1")])
@example([(1, 1, "1"), (1, 0, "W")])
async def test_layout_keeps_every_word_in_its_row(extract, cells):
    words = {(0, 0): "top"} | {(row, column): word for column, row, word in cells}

    def grid(canvas):
        for (row, column), word in words.items():
            canvas.drawString(20 + 90 * column, 800 - 15 * row, word)

    output = (await extract(pdf_of(grid), preserve_layout=True)).unwrap().output
    rows = sorted({row for row, _ in words})
    expected = [[words[place] for place in sorted(words) if place[0] == row] for row in rows]
    assert [line.split() for line in output.splitlines() if line] == expected


async def test_pages_come_in_the_order_asked_for_each_once(read):
    content = pdf_of("one", "two", "three", "four")
    result = await read(content, page_range=[4, "1-2", 2.0])
    assert result.output == "four\n\none\n\ntwo"
    assert (result.metadata["pages_processed"], result.metadata["page_count"]) == (3, 4)
    assert (await read(content, page_range="1,3-")).output == "one\n\nthree\n\nfour"
    for everything in (None, [], "all pages"):
        assert (await read(content, page_range=everything)).metadata["pages_processed"] == 4


async def test_a_long_document_is_read_to_its_end(read):
    result = await read(numbered_pages(1100))
    assert result.output.endswith("page 1099\n\npage 1100")


async def test_pages_without_text_are_named(read):
    result = await read(pdf_of("one", picture, "three", " "))
    assert result.output == "one\n\nthree\n\n[Note: No text was found on pages 2, 4.]"
    assert (result.metadata["pages_processed"], result.metadata["pages_without_text"]) == (4, [2, 4])


async def test_a_password_opens_a_locked_file_and_is_ignored_where_none_is_needed(read):
    assert (await read(pdf_of("secret", encrypt="sesame"), password="sesame")).output == "secret"
    restricted = pdf_of("open", encrypt=StandardEncryption("", "owner", canPrint=0))
    assert (await read(restricted, password="guess")).output == "open"


async def test_the_content_counts_and_the_name_does_not(read):
    assert (await read(b"\xef\xbb\xbf\r\n" + pdf_of("text"), name="März (1).docx")).output == "text"


async def test_what_was_filled_in_follows_its_page(read):
    def form(canvas):
        canvas.drawString(72, 750, "Order")
        canvas.acroForm.textfield(name="f1", tooltip="Town", value="Oslo", y=700)
        canvas.acroForm.textfield(name="Unused", y=650)
        canvas.acroForm.textfield(name="Pin", value="1234", fieldFlags="password", y=600)
        canvas.acroForm.textfield(name="Hidden", value="x", annotationFlags="hidden", y=550)
        canvas.acroForm.checkbox(name="Gift", checked=True, y=500)
        canvas.acroForm.checkbox(name="Express", y=450)
        canvas.acroForm.choice(name="Size", value="L", options=[("Small", "S"), ("Large", "L")], y=400)
        canvas.freeTextAnnotation("Typed on top", "/Helv 12 Tf", (72, 300, 200, 320))

    assert (await read(pdf_of(form))).output == "Order\n\nTown: Oslo\nGift: Yes\nSize: Large\nTyped on top"


async def test_a_word_broken_across_lines_is_mended_and_a_real_hyphen_stays(extract):
    typeset = "programming is pro-\ngramming, a diffi-\ncult and well-\nknown, well-known Anglo-\nSaxon art"
    mended = "programming is programming, a difficult and well-known, well-known Anglo-Saxon art"
    assert (await extract(pdf_of(typeset))).unwrap().output == mended
    assert (await extract(pdf_of("a long-\nterm plan"))).unwrap().output == "a long-term plan"


async def test_digits_in_separate_cells_do_not_become_one_number(read):
    output = (await read(raw_pdf("(12 ) Tj 40 0 Td 30 Tc (30) Tj"))).output
    assert output.split() == ["12", "3", "0"]


async def test_a_footnotes_mark_does_not_become_a_digit_of_its_number(read):
    output = (await read(raw_pdf("(It costs 1,200) Tj /F 8 Tf 3 Ts (4) Tj"))).output
    assert output.split() == ["It", "costs", "1,200", "4"]


async def test_emoji_and_ligatures_survive_and_control_codes_do_not(read):
    output = (
        await read(raw_pdf("(A Bne C is left here as a visible gap) Tj", {"A": "😀", "B": "ﬁ", "C": "\f"}))
    ).output
    assert output == "😀 fine \ufffd is left here as a visible gap"


async def test_arabic_comes_in_reading_order_with_its_ligatures(read):
    letters = dict(zip("ABCDEFGH", ["م", "لا", "س", "ك", "ي", "ل", "ع", "\ufefc"], strict=True))
    result = await read(raw_pdf("(ADEFG ABC) Tj 0 -14 Td (AHC) Tj", letters))
    assert result.output.split() == ["سلام", "عليكم", "سلام"]


@pytest.mark.parametrize("catalog", ["", "/ViewerPreferences<</Direction/R2L>>"])
async def test_hebrew_within_english_keeps_the_order_of_both(extract, catalog):
    content = raw_pdf(
        "(we say DCBA FE to greet them) Tj", dict(zip("ABCDEF", "שלוםכי", strict=True)), catalog
    )
    result = (await extract(content, preserve_layout=True)).unwrap()
    assert result.output == "we say כי שלום to greet them"
    assert result.metadata["pages_without_layout"] == [1]


UNNAMED_GLYPHS = "/Subtype/Type0/Encoding/Identity-H/DescendantFonts[<</Subtype/CIDFontType2/BaseFont/X>>]"
REFUSALS = {
    "a scan": (pdf_of(picture), {}, "failed", "OCR"),
    "glyph numbers": (
        # They are not inked, since the font that would stand in for them differs between machines.
        raw_pdf("3 Tr <0037004b0048000300460044005700030055> Tj", font=UNNAMED_GLYPHS),
        {},
        "failed",
        "OCR",
    ),
    "chosen pages with no text": (pdf_of("one", picture), {"page_range": [2]}, "failed", "the chosen pages"),
    "no password": (pdf_of("x", encrypt="sesame"), {}, "invalid_params", "needs a password"),
    "a wrong password": (pdf_of("x", encrypt="sesame"), {"password": "no"}, "invalid_params", "is wrong"),
    "a page past the end": (pdf_of("a", "b"), {"page_range": [1, 3]}, "invalid_params", "has 2 pages"),
    "page zero": (pdf_of("a"), {"page_range": [0]}, "invalid_params", "counted from 1"),
    "a negative page": (pdf_of("a"), {"page_range": [-1]}, "invalid_params", "cannot take '-1'"),
    "a backward range": (pdf_of("a", "b"), {"page_range": ["2-1"]}, "invalid_params", "Write '1-2'"),
    "a web page": (b"<html>Not found</html>", {}, "invalid_params", "is not a PDF"),
    "an empty file": (b"", {}, "invalid_params", "is empty"),
    "a cut file": (pdf_of("a")[:200], {}, "failed", "is damaged"),
    "a lost page": (raw_pdf("(a) Tj", kids="3 0 R 9 0 R"), {}, "failed", "Page 2 of the PDF is damaged"),
    "a dynamic form": (
        raw_pdf("(Please wait) Tj", catalog="/NeedsRendering true/AcroForm<</XFA[]>>"),
        {},
        "failed",
        "XFA",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
async def test_each_kind_of_bad_input_has_its_own_error(extract, case):
    content, arguments, code, words = REFUSALS[case]
    error = (await extract(content, **arguments)).unwrap_err()
    assert error.code == code
    assert words in error.message


async def test_a_folder_is_refused(extract, workspace):
    (workspace / "papers").mkdir()
    assert "is a folder" in (await extract(None, name="papers")).unwrap_err().message


@SEEDED
@given(st.integers(0, 1500), st.binary(max_size=40), st.booleans())
async def test_a_corrupted_file_gives_text_or_a_clear_error(extract, place, noise, layout):
    content = pdf_of("some words\n12 34", "more", pageCompression=0, invariant=1)
    result = await extract(content[:place] + noise + content[place + 40 :], preserve_layout=layout)
    assert result.is_ok() or any(
        word in result.unwrap_err().message for word in ("damaged", "not a PDF", "OCR")
    )


@pytest.mark.parametrize("settings", [{"namespaces": False}, {"limits": {"*": {"process_limit": 1}}}])
async def test_a_long_document_keeps_its_order_and_its_errors_within_the_process_limit(workspace, settings):
    (workspace / "long.pdf").write_bytes(numbered_pages(300))
    (workspace / "lost.pdf").write_bytes(raw_pdf("(a) Tj", kids="3 0 R " * 40 + "9 0 R"))
    async with runtime_in(workspace, **settings) as runtime:
        long = await runtime.executor.execute(
            "pdf_text_extractor", {"file_path": "long.pdf", "page_range": "9-,1"}
        )
        lost = await runtime.executor.execute("pdf_text_extractor", {"file_path": "lost.pdf"})
    assert long.unwrap().output == "\n\n".join(f"page {number}" for number in [*range(9, 301), 1])
    assert "Page 41 of the PDF is damaged" in lost.unwrap_err().message


async def test_a_page_with_hebrew_keeps_its_struck_words_marked(read):
    letters = dict(zip("ABCDEF", "שלוםכי", strict=True))
    # One path draws both lines.
    words = "(DCBA FE) Tj 0 -20 Td (not due) Tj"
    result = await read(raw_pdf(f"{words} ET 72 703 33 0.6 re 72 683 17 0.6 re f BT", letters))
    assert result.output == "כי [-שלום-]\n[-not-] due"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("FE|DC|BA 40||CBA |75|FED", "של\tבם\tכג\nשלב\t\t40\nםכג\t75"),
        ("Who|Out|In CBA||40 Rent|75|", "Who\tOut\tIn\nשלב\t\t40\nRent\t75"),
    ],
    ids=["from the right", "with one name"],
)
async def test_a_table_with_hebrew_keeps_each_amount_in_its_column(read, rows, expected):
    cells = (
        f"1 0 0 1 {72 + 90 * column} {700 - 16 * row} Tm ({cell}) Tj"
        for row, line in enumerate(rows.split())
        for column, cell in enumerate(line.split("|"))
    )
    result = await read(raw_pdf(" ".join(cells), dict(zip("ABCDEF", "שלבםכג", strict=True))))
    assert result.output.strip() == expected


async def test_the_stroke_that_stretches_an_arabic_word_is_no_digit(read):
    result = await read(raw_pdf("(C_BA) Tj", dict(zip("ABC_", "سلم1", strict=True))))
    assert result.output == "سلم"
