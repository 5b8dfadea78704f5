import datetime
import io
import re
import zipfile
from xml.sax.saxutils import escape

import docx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from skillyard import SkillError
from skillyard.toolkit.documents.docx import read_docx
from skillyard.toolkit.documents.reader import read_document

SEEDED = settings(
    derandomize=True,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
SCHEMAS = "http://schemas.openxmlformats.org"
NAMESPACES = (
    f'xmlns="{SCHEMAS}/wordprocessingml/2006/main" xmlns:w="{SCHEMAS}/wordprocessingml/2006/main" '
    f'xmlns:r="{SCHEMAS}/officeDocument/2006/relationships" xmlns:m="{SCHEMAS}/officeDocument/2006/math" '
    f'xmlns:mc="{SCHEMAS}/markup-compatibility/2006"'
)


def relations(targets):
    entries = (
        f'<Relationship Id="{name}" Type="{SCHEMAS}/officeDocument/2006/relationships/{name.rstrip("123")}" '
        f'Target="{target}" TargetMode="{"External" if ":" in target else "Internal"}"/>'
        for name, target in targets.items()
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{"".join(entries)}</Relationships>'


def docx_of(body, namespaces=NAMESPACES, prologue="", **parts):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", relations({"officeDocument": "word/document.xml"}))
        archive.writestr(
            "word/document.xml", f"{prologue}<document {namespaces}><body>{body}</body></document>"
        )
        targets = {name: f"{name}.xml" for name in parts} | {"hyperlink": "https://example.org/a (b)"}
        archive.writestr("word/_rels/document.xml.rels", relations(targets))
        for name, xml in parts.items():
            archive.writestr(f"word/{name}.xml", f"<{name} {namespaces}>{xml}</{name}>")
    return content.getvalue()


def run(text, properties=""):
    return f"<r><rPr>{properties}</rPr><t>{escape(text)}</t></r>"


def p(*content, properties=""):
    runs = (each if each.startswith("<") else run(each) for each in content)
    return f"<p><pPr>{properties}</pPr>{''.join(runs)}</p>"


def field(code, result):
    begin, separate, end = (
        f'<r><fldChar w:fldCharType="{step}"/></r>' for step in ("begin", "separate", "end")
    )
    return f"{begin}<r><instrText>{code}</instrText></r>{separate}{run(result)}{end}"


@pytest.fixture
def read(tmp_path):
    def read(content, markdown=False, **options):
        (file := tmp_path / "file.docx").write_bytes(
            content if isinstance(content, bytes) else docx_of(content)
        )
        return read_docx(file, markdown, **options)

    return read


async def test_a_real_document_gives_its_text_its_formatting_and_its_properties(runtime, workspace):
    made = docx.Document()
    made.core_properties.author, made.core_properties.title = "Garden club", "Harvest"
    made.core_properties.created = datetime.datetime(2024, 3, 1, 9, 30)
    made.sections[0].header.paragraphs[0].text = "Draft"
    made.add_heading("Crops", 2)
    line = made.add_paragraph("We grew ")
    (beans := line.add_run("beans")).bold = True
    made.add_comment(beans, "Which kind?", author="Editor")
    for text, style in (("Dig", "List Number"), ("deep", "List Bullet 2"), ("Sow", "List Number")):
        made.add_paragraph(text, style)
    table = made.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Crop"
    for place, text in {(0, 2): "kg", (1, 0): "a|b", (1, 2): "1\n2"}.items():
        table.cell(*place).text = text
    made.save(workspace / "misnamed.pdf")

    async def extract(**arguments):
        arguments["file_path"] = "misnamed.pdf"
        return (await runtime.executor.execute("docx_text_extractor", arguments)).unwrap()

    plain, marked = await extract(), await extract(include_formatting=True, extract_metadata=True)
    assert plain.output == (
        "Draft\n\nCrops\n\nWe grew beans[^comment-1]\n\n1. Dig\n   - deep\n2. Sow\n\n"
        "Crop\t\tkg\na|b\t\t1 2\n\n[^comment-1]: Editor: Which kind?"
    )
    assert "## Crops\n\nWe grew **beans**[^comment-1]" in marked.output
    assert "| Crop |  | kg |\n| --- | --- | --- |\n| a\\|b |  | 1<br>2 |" in marked.output
    assert plain.metadata == {"format": "docx", "comments": 1}
    about = {"author": "Garden club", "title": "Harvest", "created": "2024-03-01T09:30:00Z"}
    assert marked.metadata.items() >= about.items()


async def test_tracked_changes_are_accepted_rejected_or_shown(runtime, workspace):
    body = p(
        "Pay ",
        "<del><r><delText>5</delText></r></del>",
        f"<ins>{run('7')}</ins>",
        properties="<rPr><del/></rPr>",
    )
    body += p(" euros") + f"<tbl><tr><tc>{p('kept')}</tc></tr>"
    body += f"<tr><trPr><ins/></trPr><tc>{p('<ins>' + run('new') + '</ins>')}</tc></tr></tbl>"
    (workspace / "a.docx").write_bytes(docx_of(body))
    expected = {
        None: "Pay 7 euros\n\nkept\nnew",
        "reject": "Pay 5\n\n euros\n\nkept",
        "show": "Pay [-5-]{+7+}\n\n euros\n\nkept\n{+new+}",
    }
    for changes, text in expected.items():
        arguments = {"file_path": "a.docx", "tracked_changes": changes}
        result = (await runtime.executor.execute("docx_text_extractor", arguments)).unwrap()
        assert (result.output, result.metadata["tracked_changes"]) == (text, 3)


def test_notes_are_numbered_as_they_are_cited_and_those_of_deleted_text_go(read):
    def cite(kind, key):
        return f'<r><{kind}Reference w:id="{key}"/></r>'

    notes = "".join(f'<footnote w:id="{key}">{p(f" Note {key}")}</footnote>' for key in "789")
    body = p(
        "A", cite("footnote", 9), f"<del>{cite('footnote', 8)}</del>", cite("footnote", 7), cite("endnote", 7)
    )
    text = read(docx_of(body, footnotes=notes, endnotes=f'<endnote w:id="7">{p("End")}</endnote>')).text
    assert text == "A[^1][^2][^endnote-1]\n\n[^1]: Note 9\n\n[^2]: Note 7\n\n[^endnote-1]: End"


def test_clauses_have_the_numbers_that_word_shows(read):
    forms = [("upperRoman", "%1.", 4), ("decimal", "%1.%2", 1), ("lowerLetter", "(%3)", 1)]
    levels = "".join(
        f'<lvl w:ilvl="{at}"><start w:val="{start}"/><numFmt w:val="{form}"/><lvlText w:val="{text}"/></lvl>'
        for at, (form, text, start) in enumerate(forms)
    )
    restart = '<lvlOverride w:ilvl="0"><startOverride w:val="1"/></lvlOverride>'
    numbering = f'<abstractNum w:abstractNumId="5">{levels}</abstractNum>' + "".join(
        f'<num w:numId="{key}"><abstractNumId w:val="5"/>{more}</num>'
        for key, more in ((1, ""), (2, restart))
    )
    items = [(1, 0), (1, 1), (1, 2), (1, 2), (1, 1), (1, 2), (1, 0), (2, 0), (2, 0)]
    body = "".join(
        p("x", properties=f'<numPr><ilvl w:val="{at}"/><numId w:val="{key}"/></numPr>') for key, at in items
    )
    content = docx_of(body, numbering=numbering)
    assert read(content).text.split()[::2] == ["IV.", "IV.1", "(a)", "(b)", "IV.2", "(a)", "V.", "I.", "II."]
    assert read(content, markdown=True).text.startswith("- IV. x\n  - IV.1 x\n    - (a) x\n")


BOX = f"<pict><txbxContent>{p('Boxed')}</txbxContent></pict>"
FRACTION = "<m:f><m:num><m:r><m:t>a+b</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"
TICKED = '<r><fldChar w:fldCharType="begin"><ffData><checkBox><checked/></checkBox></ffData></fldChar></r>'


def equation(xml):
    """Its words are runs, and its tags need no prefix."""
    return p(
        re.sub("<(/?)", r"<\1m:", re.sub(r"(?<=>)[^<]+", r"<r><t>\g<0></t></r>", f"<oMath>{xml}</oMath>"))
    )


SHOWN = {
    "a mixed number": (equation("2<f><num>1</num><den>2</den></f>"), "2 1/2"),
    "a binomial": (
        equation('<d><e><f><fPr><type m:val="noBar"/></fPr><num>n</num><den>k</den></f></e></d>'),
        "(n; k)",
    ),
    "roots": (equation("<rad><deg>3</deg><e>x</e></rad>+<rad><deg/><e>y</e></rad>"), "x^(1/3)+√y"),
    "an estimate": (equation("<acc><e>x</e></acc>"), "x\N{COMBINING CIRCUMFLEX ACCENT}"),
    "a text box, once": (
        p(
            "A",
            f"<r><mc:AlternateContent><mc:Choice>{BOX}</mc:Choice><mc:Fallback>{BOX}</mc:Fallback></mc:AlternateContent></r>",
            "B",
        ),
        "AB\n\nBoxed",
    ),
    "a content control": (f"<sdt><sdtPr/><sdtContent>{p('Filled')}</sdtContent></sdt>", "Filled"),
    "a field's result": (p("On ", field("DATE", "1 May")), "On 1 May"),
    "a ticked box": (p(TICKED, '<r><fldChar w:fldCharType="end"/></r>', " Yes"), "☒ Yes"),
    "no hidden text": (p("Seen", run("unseen", "<vanish/>"), run("!", '<vanish w:val="0"/>')), "Seen!"),
    "an exponent": (p("10", run("-3", '<vertAlign w:val="superscript"/>')), "10⁻³"),
    "an equation": (p(f"<m:oMath>{FRACTION}</m:oMath>"), "(a+b)/2"),
    "a symbol": (
        p("5 ", '<r><sym w:font="Symbol" w:char="F06D"/><t>g</t><tab/><t>x</t><br/><t>y</t></r>'),
        "5 μg\tx\ny",
    ),
    "a table in a table": (
        f"<tbl><tr><tc>{p('a')}</tc><tc><tbl><tr><tc>{p('b')}</tc><tc>{p('c')}</tc></tr></tbl></tc></tr></tbl>",
        "a\tb; c",
    ),
}


@pytest.mark.parametrize("case", SHOWN)
def test_the_text_is_what_word_shows(read, case):
    body, text = SHOWN[case]
    assert read(body).text == text


def test_strict_open_xml_reads_as_the_usual_kind(read):
    strict = 'xmlns="http://purl.oclc.org/ooxml/wordprocessingml/main"'
    assert read(docx_of(p("Strict"), strict)).text == "Strict"


def test_each_header_comes_once_and_a_bare_page_number_does_not(read):
    content = docx_of(
        p("Body"), header1=p("Top"), header2=p("Top"), footer1=p(field("PAGE", "2")), footer2=p("End")
    )
    assert read(content).text == "Top\n\nBody\n\nEnd"


def test_links_keep_their_addresses_unless_they_would_run_a_script(read):
    body = p(
        f'<hyperlink r:id="hyperlink">{run("one")}</hyperlink>', " ", field('HYPERLINK "javascript:x"', "two")
    )
    assert read(body, markdown=True).text == "[one](https://example.org/a%20%28b%29) two"


WORDS = st.lists(
    st.sampled_from([*"ab1 *_`[]()<>#-+.!&|~\\=:;é", "&amp;", "<b>", "1. "]), min_size=1, max_size=4
)


@SEEDED
@given(
    st.lists(st.tuples(WORDS.map("".join), st.sets(st.sampled_from(["b", "i", "u"]))), max_size=5),
    st.booleans(),
)
def test_markdown_shows_the_same_characters_with_the_same_emphasis(read, runs, in_table):
    body = p(*(run(text, "".join(f"<{mark}/>" for mark in marks)) for text, marks in runs))
    markdown = read(f"<tbl><tr><tc>{body}</tc></tr></tbl>" if in_table else body, markdown=True).text
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    shown = []
    for node in LexborHTMLParser(html).body.traverse(include_text=True):
        if node.is_text_node:
            marks, outer = set(), node
            while outer := outer.parent:
                marks |= {{"strong": "b", "em": "i"}.get(outer.tag, outer.tag)} & set("biu")
            shown += [(letter, marks) for letter in node.text_content if not letter.isspace()]
    assert shown == [(letter, marks) for text, marks in runs for letter in text if letter != " "]


LAUGHS = "".join(f'<!ENTITY e{at + 1} "{f"&e{at};" * 10}">' for at in range(9))
REFUSALS = {
    "entities": (
        docx_of("&e9;", prologue=f'<!DOCTYPE d [<!ENTITY e0 "ha">{LAUGHS}]>'),
        "limit_exceeded",
        "expand",
    ),
    "deep nesting": (docx_of("<sdt>" * 999 + "</sdt>" * 999), "limit_exceeded", "nests"),
    "endless cells": (
        docx_of('<tbl><tr><tc><tcPr><gridSpan w:val="999999999"/></tcPr></tc></tr></tbl>'),
        "limit_exceeded",
        "cells",
    ),
    "broken XML": (docx_of("<p>"), "invalid_params", "not well-formed"),
    "a cut file": (docx_of(p("a"))[:200], "invalid_params", "cut short"),
    "a PDF": (b"%PDF-1.4", "invalid_params", "is a PDF. Read it with extract_text"),
}


async def test_each_kind_of_bad_input_has_its_own_error(runtime, workspace):
    bomb = {"a bomb": (docx_of(" " * 70_000_000), "limit_exceeded", "unpacks to")}
    for content, code, words in (REFUSALS | bomb).values():
        (workspace / "a.docx").write_bytes(content)
        error = (await runtime.executor.execute("docx_text_extractor", {"file_path": "a.docx"})).unwrap_err()
        assert (error.code, words in error.message) == (code, True), error.message


def test_the_deepest_nesting_that_is_allowed_can_be_read(read):
    assert read("<tbl><tr><tc>" * 82 + p("deep") + "</tc></tr></tbl>" * 82).text == "deep"


@SEEDED
@given(st.integers(0, 900), st.binary(min_size=1, max_size=4))
def test_a_corrupted_file_gives_its_text_or_a_clear_error(tmp_path, place, noise):
    content = docx_of(p("words"))
    (file := tmp_path / "a.docx").write_bytes(content[:place] + noise + content[place + len(noise) :])
    try:
        text, code = read_document(file).text, None
    except SkillError as error:
        text, code = None, error.code
    assert text == "words" or code in ("invalid_params", "limit_exceeded")


MAIL = 'Content-Type: multipart/related; boundary="b"\n\n--b\nContent-Type: text/html\n'


@pytest.mark.parametrize(
    ("name", "chunk", "text"),
    [
        ("a.html", "<h1>Offer</h1>", "Dear\n\n# Offer"),
        ("a.mht", f"{MAIL}Content-Transfer-Encoding: quoted-printable\n\n<p>1 =3D 1\n--b--", "Dear\n\n1 = 1"),
        ("a.txt", "Offer", "Dear\n\nOffer"),
        ("a.rtf", r"{\rtf1 Offer}", "Dear"),
    ],
)
def test_a_file_that_word_merges_in_is_read_or_counted(read, name, chunk, text):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("_rels/.rels", relations({"officeDocument": "word/document.xml"}))
        archive.writestr("word/_rels/document.xml.rels", relations({"aFChunk": name}))
        body = f'<body>{p("Dear")}<altChunk r:id="aFChunk"/></body>'
        archive.writestr("word/document.xml", f"<document {NAMESPACES}>{body}</document>")
        archive.writestr(f"word/{name}", chunk)
    document = read(content.getvalue(), markdown=True)
    assert (document.text, "embedded_files_left_out" in document.metadata) == (text, text == "Dear")


def test_a_header_of_digits_is_kept_unless_it_is_the_pages_number(read):
    assert read(docx_of(p("Body"), header=p("2024"), footer=p(field("PAGE", "1")))).text == "2024\n\nBody"
