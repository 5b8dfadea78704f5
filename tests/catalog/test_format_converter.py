import base64
import io
import json
import zipfile

import pypdfium2
import pytest
import pytest_asyncio
import typst
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from reportlab.pdfgen.canvas import Canvas
from selectolax.lexbor import LexborHTMLParser

from skillyard import Runtime, SkillError, SkillsConfig, SkillUnavailableError
from skillyard.catalog.format_converter.routes import convert_file, target_format
from skillyard.toolkit.documents.reader import read_document

REPORT = """\
# Annual report

Sales **rose** in *every* region, says [the office](https://example.com/a?b=1&c=2).

## Steps

- Plan
  - Budget
- Build

3. Third
4. Fourth

| Region | Sales |
| --- | --- |
| North | 1200 |
| South | 800 |
| West | 650 |
"""
LOOKS_LIKE_MARKUP = (
    '#read("a.md") ] $x$ "q" \\u{41} <b>x</b> </w:t> &amp; '
    "*y* `z` [a](b.md) ![i](c.png) ~~s~~ [^1] <script> // @r"
)
TABLE = 'id,name,price,day\n007,"Zoë, Jr",1.5,2024-01-31\n012,北京,,2024-02-01\n'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@pytest.fixture(scope="module", autouse=True)
def only_the_fonts_that_typst_brings():
    with pytest.MonkeyPatch.context() as patch:
        fonts = typst.Fonts(include_system_fonts=False)
        patch.setattr(typst, "Fonts", lambda: fonts)
        yield


@pytest.fixture(scope="module")
def convert(folder):
    def convert(content, *kinds, paper="a4", options=None):
        """Take the content through each format in turn, and give the last file and its metadata."""
        path = folder / f"0.{kinds[0]}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        for step, kind in enumerate(kinds[1:], 1):
            source, path = path, folder / f"{step}.{kind}"
            path.unlink(missing_ok=True)
            metadata = convert_file(source, path, target_format(path, None), paper, None, options)
        return path, metadata

    return convert


def texts(path, selector):
    return [node.text(deep=False) for node in LexborHTMLParser(path.read_text()).css(selector)]


def squeezed(path):
    return "".join(read_document(path).text.split())


def picture(kind="PNG"):
    Image.new("RGB", (40, 20), "red").save(content := io.BytesIO(), kind)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(content.getvalue()).decode()}"


@pytest_asyncio.fixture(
    scope="module", loop_scope="module", params=[True, False], ids=["namespaces", "floor"]
)
async def confined(request, folder):
    async with Runtime(
        SkillsConfig(enable_builtin=True, workspace=folder, namespaces=request.param)
    ) as runtime:
        yield lambda **arguments: runtime.executor.execute("format-converter.convert", arguments)


@pytest.mark.asyncio(loop_scope="module")
async def test_confined_conversions_work_again_and_again(confined, folder):
    (folder / "r.md").write_text(REPORT)
    (folder / "t.csv").write_text(TABLE)
    for source, target in [("r.md", "r.pdf"), ("r.pdf", "r.docx"), ("t.csv", "t.parquet")] * 2:
        result = (await confined(file_path=source, output_path=target, overwrite=True)).unwrap()
        assert result.output.pop("notes", []) == result.metadata.get("notes", [])
        assert result.output == {
            "output_path": str(folder / target),
            "source_format": source[2:],
            "output_format": target[2:],
            "size": (folder / target).stat().st_size,
        }
    assert "South\t800" in read_document(folder / "r.docx").text
    (folder / "plain.md").write_text("No table")
    refused = await confined(file_path="plain.md", output_path="r.xlsx")
    assert refused.unwrap_err().code == "invalid_params"
    assert not (folder / "r.xlsx").exists()


@pytest.mark.parametrize("route", [["docx"], ["html"], ["docx", "html"], ["html", "docx"]], ids="-".join)
def test_headings_lists_tables_links_and_emphasis_come_back(convert, route):
    path, metadata = convert(REPORT, "md", *route, "md")
    assert path.read_text().split() == REPORT.split()
    assert "\n  - Budget" in path.read_text()
    assert "left_out" not in metadata


def test_a_pdf_keeps_headings_lists_and_tables(convert):
    path, _ = convert(REPORT, "md", "pdf", "html")
    assert "Annual report" in LexborHTMLParser(path.read_text()).css_first("h1").text()
    assert texts(path, "td") == ["North", "1200", "South", "800", "West", "650"]
    assert "Build" in texts(path, "li")


def test_numbering_that_markdown_lacks_stays_numbering(convert):
    path, _ = convert('<ol type="a"><li>First<li>Second</ol>', "html", "docx", "txt")
    assert path.read_text() == "a. First\nb. Second\n"


@pytest.mark.parametrize("target", ["pdf", "docx", "html", "txt"])
def test_no_text_of_a_markdown_file_is_lost(convert, target):
    source = (
        "---\ntitle: Titled\nlayout: post\n---\nList<String> cited[^a] twice[^a]\n\n"
        "| a | b |\n|-|-|\n| 1 | 2 | surplus |\n\n"
        "<table><tr><td>tagged<td>cell</table>\n\n<script>shown()</script>\n\n<!-- private -->\n\n"
        "[^a]: Noted\n[^b]: Uncited\n"
    )
    path, metadata = convert(source, "md", target)
    text = squeezed(path)
    for word in ("Titled", "List<String>", "surplus", "taggedcell", "shown()", "Noted", "Uncited"):
        assert text.count(word) == 1
    assert "private" not in text
    assert metadata["left_out"] == {"front_matter_fields": 1, "comments": 1}


def test_notes_become_word_footnotes(convert):
    path, _ = convert("Claim.[^x]\n\n[^x]: See *this*.", "md", "docx", "md")
    assert path.read_text() == "Claim.[^1]\n\n[^1]: See *this*.\n"


@pytest.mark.parametrize(
    "route", [["pdf"], ["docx"], ["html"], ["md", "html"], ["docx", "pdf"], ["html", "docx"]], ids="-".join
)
def test_text_that_looks_like_markup_stays_text(convert, route):
    source = f"{LOOKS_LIKE_MARKUP}\n# no heading\n> no quote\n| a | b |\n|-|-|"
    assert squeezed(convert(source, "txt", *route)[0]).startswith("".join(source.split()))


def test_a_raised_digit_in_a_written_pdf_stays_out_of_its_number(convert):
    path, _ = convert("It holds 10<sup>6</sup> and costs 23[^1].\n\n[^1]: Net", "md", "pdf")
    assert read_document(path).text.split()[:8] == ["It", "holds", "10", "6", "and", "costs", "23", "1"]


def test_markup_printed_in_a_pdf_stays_text(convert):
    canvas = Canvas(content := io.BytesIO(), pagesize=(900, 600))
    lines = [LOOKS_LIKE_MARKUP, "# no heading here.", "> no quote here."]
    for row, line in enumerate(lines):
        canvas.drawString(20, 500 - 90 * row, line)
    canvas.save()
    path, _ = convert(content.getvalue(), "pdf", "html")
    assert squeezed(path) == "".join("".join(lines).split())


@pytest.mark.parametrize("target", ["pdf", "docx", "html"])
@settings(derandomize=True, deadline=None, max_examples=25)
@given(text=st.text("ab1 \n\"'\\#$*_`<>&[](){}|~/=+.:;@%é", min_size=1, max_size=40))
def test_any_text_in_a_cell_arrives_unchanged(convert, target, text):
    path, _ = convert(json.dumps([{"h": f"a{text}z"}]), "json", target)
    assert squeezed(path).startswith("".join(f"ha{text}z".split()))


def test_a_page_that_we_write_runs_nothing(convert):
    source = (
        '[a](javascript:x()) <img src=a.png onerror=x()> <a href="javascript:x()">b</a> <i onclick=x()>c</i>'
    )
    path, metadata = convert(f"{source}\n\n<div onclick=x()><script>x()</script>d</div>", "md", "html")
    assert "x()" not in path.read_text()
    assert metadata["left_out"]["links"] == 2


@pytest.mark.parametrize("kind", ["PNG", "GIF"])
def test_a_picture_within_a_document_is_carried_along(convert, kind):
    source = f'<p>Before <img alt="A logo" src="{picture(kind)}"> after'
    path, metadata = convert(source, "html", "docx", "pdf")
    with pypdfium2.PdfDocument(path) as document:
        (image,) = document[0].get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
        assert image.get_px_size() == (40, 20)
    assert "left_out" not in metadata
    for route in (["md"], ["txt"], ["docx", "md"], ["pdf", "md"]):
        assert convert(source, "html", *route)[1]["left_out"] == {"pictures": 1}


def test_a_picture_in_a_code_block_leaves_no_trace(convert):
    assert squeezed(convert("<pre>a<img src=x.png>b</pre>", "html", "docx")[0]) == "ab"


def test_a_document_cannot_pull_in_another_file(convert, folder):
    Image.new("RGB", (4, 4)).save(other := folder / "other.png")
    path, metadata = convert(
        f"![near](other.png) ![far]({other}) ![bad](data:image/png;base64,AAAA)", "md", "docx"
    )
    with zipfile.ZipFile(path) as archive:
        assert not [name for name in archive.namelist() if "media" in name]
    assert (squeezed(path), metadata["left_out"]) == ("[near][far][bad]", {"pictures": 3})


def test_every_script_survives_or_the_missing_font_is_named(convert):
    for target in ("docx", "html"):
        assert squeezed(convert("Привет 你好 مرحبا 🚀", "md", target)[0]) == "Привет你好مرحبا🚀"
    path, metadata = convert("Привет Ωμέγα 🚀", "md", "pdf")
    assert squeezed(path).startswith("ПриветΩμέγα[rocket]")
    assert metadata["left_out"] == {"symbols_without_a_font": 1}
    with pytest.raises(SkillUnavailableError, match=r"你.*fonts-noto-cjk"):
        convert("Hello 你", "md", "pdf")


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("x" * 500, "txt"),
        (f"```\n{'x' * 250} {' ' * 300}{'x' * 250}\n```", "md"),
        (json.dumps([{f"c{at}": "x" * 10 for at in range(50)}]), "json"),
        (f"| a | {'x ' * 500}{'long words ' * 2000}|\n|-|-|\n| 1 | 2 |", "md"),
    ],
    ids=["word", "code", "wide table", "tall header"],
)
def test_nothing_runs_off_the_page(convert, content, kind):
    with pypdfium2.PdfDocument(convert(content, kind, "pdf")[0]) as document:
        shown = "".join(page.get_textpage().get_text_bounded() for page in document)
    assert (shown.count("x"), shown.count("words")) == (500, content.count("words"))


def test_the_paper_can_be_letter(convert):
    with pypdfium2.PdfDocument(convert("Hello", "txt", "pdf", paper="letter")[0]) as document:
        assert document[0].get_size() == (612, 792)
    with zipfile.ZipFile(convert("Hello", "txt", "docx", paper="letter")[0]) as archive:
        assert b'w:w="12240" w:h="15840"' in archive.read("word/document.xml")


@pytest.mark.parametrize("target", ["pdf", "docx", "html", "txt"])
def test_the_deepest_list_that_is_taken_is_written(convert, target):
    assert "deep" in squeezed(convert("- " * 21 + "deep", "md", target)[0])


@pytest.mark.parametrize("middle", ["json", "jsonl", "xml", "xlsx", "parquet", "sqlite", "tsv"])
def test_a_table_comes_back_unchanged(convert, middle):
    path, metadata = convert(TABLE, "csv", middle, "csv")
    assert (path.read_text(), metadata["rows"]) == (TABLE, 2)


def test_a_table_becomes_a_document_with_its_cells_as_written(convert):
    path, _ = convert("a;b\n1,50;x|y\n007;*z*\n", "csv", "md", "html")
    assert texts(path, "td") == ["1,50", "x|y", "007", "*z*"]


def test_the_sheets_that_are_left_out_are_counted(convert):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        for name in ("First", "Second", "Private"):
            (sheet := book.add_worksheet(name)).write_column(0, 0, ["name", name.lower()])
        sheet.hide()
    path, metadata = convert(content.getvalue(), "xlsx", "csv", options={"sheet": "Second"})
    assert (path.read_text(), metadata["left_out"]) == ("name\nsecond\n", {"sheets": 2})
    path, metadata = convert(content.getvalue(), "xlsx", "html")
    assert (texts(path, "td"), metadata["left_out"]) == (["first", "second"], {"hidden_sheets": 1})


@pytest.mark.parametrize(
    ("content", "source", "target", "words"),
    [
        ("# Only words", "md", "parquet", "holds only a table"),
        ("Dear reader\nHello there\n", "txt", "xlsx", "no columns"),
        (REPORT, "md", "md", "already"),
        (REPORT, "md", "mp3", "Cannot write"),
        (b"\x89PNG\r\n", "pdf", "docx", "Save it as PNG"),
        ("", "md", "pdf", "empty"),
        ("- " * 40 + "deep", "md", "html", "nests more than"),
        (json.dumps([dict.fromkeys(map(str, range(64)), 1)]), "json", "docx", "Word holds 63"),
    ],
    ids=range(8),
)
def test_what_makes_no_sense_is_refused_with_its_cause(convert, content, source, target, words):
    with pytest.raises(SkillError, match=words):
        convert(content, source, target)


def test_the_stated_format_must_agree_with_the_name(folder):
    assert target_format(folder / "out", "Markdown") == "md"
    with pytest.raises(SkillError, match="agree"):
        target_format(folder / "out.pdf", "docx")


def test_a_small_table_padded_with_nul_is_still_a_table(convert):
    assert convert("id,name\n1,Ada\0\n2,Bob\n", "csv", "json")[1]["rows"] == 2
