import gzip
import io
import struct
import zipfile
from email.message import EmailMessage
from pathlib import Path

import compressed_rtf
import docx
import pptx
import pptx.chart.data
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skillyard import SkillError, SkillLimitError, SkillValidationError
from skillyard.toolkit.documents import detect_type, read_document
from skillyard.toolkit.documents.html import read_html
from skillyard.toolkit.documents.metafiles import drawn_text
from skillyard.toolkit.documents.render import render

SAVED = Path(__file__).parent / "documents"
SEEDED = settings(
    derandomize=True,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="file", **choices):
        (tmp_path / name).write_bytes(content)
        return read_document(tmp_path / name, **choices)

    return read


def saved(name):
    return gzip.decompress((SAVED / f"{name}.gz").read_bytes())


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def word_file(text):
    (document := docx.Document()).add_paragraph(text)
    document.save(content := io.BytesIO())
    return content.getvalue()


def email(subject, body, **attachments):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "Zoë <zoe@example.org>", "bo@example.org", subject
    message.set_content(body, cte="base64")
    for name, content in attachments.items():
        kind = {"maintype": "application", "subtype": "octet-stream"} if isinstance(content, bytes) else {}
        message.add_attachment(content, filename=name, **kind)
    return message


def compound_file(tree):
    """Streams are padded with zeros to 4,096 bytes, below which they would need a second table."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF
    entries, data, table = [], b"", [0xFFFFFFFD] * 2

    def store(content):
        nonlocal data
        first, count = len(table), -(-len(content) // 512)
        table.extend([*range(first + 1, first + count), end])
        data += content.ljust(count * 512, b"\0")
        return first

    def add(name, content, sibling, kind=1):
        place, child, first, size = len(entries), free, end, 0
        entries.append(b"")
        if isinstance(content, dict):
            for inner in content.items():
                child = add(*inner, child)
        else:
            kind, size = 2, max(len(content), 4096)
            first = store(content.ljust(size, b"\0"))
        fields = name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, free, sibling, child, first, size
        entries[place] = struct.pack("<64sHBB3I36xIQ", *fields)
        return place

    add("Root Entry", tree, free, kind=5)
    directory = store(b"".join(entries))
    header = struct.pack("<16x5H6x11I", 62, 3, 0xFFFE, 9, 6, 0, 2, directory, 0, 4096, end, 0, end, 0, 0, 1)
    header = (bytes.fromhex("d0cf11e0a1b11ae1") + header).ljust(512, b"\xff")
    return header + struct.pack(f"<{len(table)}I", *table).ljust(1024, b"\xff") + data


def texts(**properties):
    return {f"__substg1.0_{key[1:]}001F": text.encode("utf-16-le") for key, text in properties.items()}


def outlook_message():
    sent = struct.pack("<32xHH4xQ", 0x40, 0x39, 133537680000000000)
    inner = {"__properties_version1.0": b"", **texts(_0037="Earlier", _1000="The first offer")}
    return compound_file(
        {
            "__properties_version1.0": sent,
            **texts(
                _0037="Größe",
                _0C1A="Zoë",
                _0C1F="/O=EXCHANGE",
                _5D01="zoe@example.org",
                _1000="It is not due",
            ),
            "__substg1.0_10090102": compressed_rtf.compress(rb"{\rtf1 It is {\strike not} due}"),
            "__recip_version1.0_#00000000": {
                "__properties_version1.0": struct.pack("<8xHH4xQ", 3, 0x0C15, 2),
                **texts(_3001="Bo", _39FE="bo@example.org"),
            },
            "__attach_version1.0_#00000000": {
                **texts(_3707="terms.rtf"),
                "__substg1.0_37010102": rb"{\rtf1 Net 30}",
            },
            "__attach_version1.0_#00000001": {**texts(_3001="Earlier"), "__substg1.0_3701000D": inner},
        }
    )


def book(**more):
    chapters = '<item id="a" href="a%20b.xhtml"/><item id="z" href="z.xhtml"/><item id="s" href="s.css"/>'
    order = '<itemref idref="z"/><itemref idref="a"/>'
    return zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<container><rootfile full-path="in/book.opf"/></container>',
            "in/book.opf": f"<package><title>Tides</title>{chapters}{order}</package>",
            "in/z.xhtml": "<html><head><title/></head><body><h1>Ebb</h1><img src='x.png'/></body></html>",
            "in/a b.xhtml": '<p>Flow <span class="old">never</span> returns</p>',
            "in/s.css": "p { margin: 0 } .old { text-decoration: line-through }",
            **more,
        }
    )


@pytest.mark.parametrize("kind", ["doc", "odt", "rtf"])
def test_each_word_processors_file_gives_what_its_page_shows(read, kind):
    document = read(saved(f"terms.{kind}"))
    assert document.metadata["format"] == kind
    assert "[-not-] refundable 10² [-dbl-]\n" in document.text
    assert all(
        part in document.text for part in ("HEADERTEXT", "FOOTERTEXT", "Ann: COMMENTTEXT", "c0\tc1\nc2\tc3")
    )
    assert "HIDDEN" not in document.text
    assert "DELETED" not in document.text
    marked_up = read(saved(f"terms.{kind}"), markdown=True).text
    assert all(part in marked_up for part in ("# Title one", "<s>not</s>", "| c2 | c3 |"))


@pytest.mark.parametrize("kind", ["ppt", "odp"])
def test_each_slide_is_a_page_with_its_notes(read, kind):
    document = read(saved(f"slides.{kind}"), markdown=True, page_range=[3])
    assert document.text.replace("- ", "") == "# T2\n\nbody2\n\nNotes: note2"
    assert (document.metadata["page_count"], document.metadata["hidden_pages"]) == (3, [2])


def test_an_old_word_files_lists_have_their_numbers(read):
    assert read(saved("lists.doc")).text_with_notes == (
        "Intro\n\n4. Terms\n   a. Fees\n   b. Dues\n5. Notice\n\nBetween\n\n- Dot\n- Dash\n\n"
        "More\n\nI. One\nII. Two\n\n1. In cell 2. Also\tx"
    )


def record(kind, *parts, version=15):
    return struct.pack("<2HI", version, kind, sum(map(len, parts))) + b"".join(parts)


def old_slide(*shapes, before=b""):
    """A PPT file of one slide. Each shape is its text, the style record of that, and PowerPoint's own XML."""

    def shape(text, style=b"", runs="", place=0):
        source = f'<s xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main"><a:p>{runs}</a:p></s>'
        package = zipped({"drs/shapexml.xml": source})
        extra = record(0xF122, struct.pack("<HI", 0xC3A9, len(package)), package, version=0x13)
        words = (0xFA8, text.encode()) if text.isascii() else (0xFA0, text.encode("utf-16-le"))
        atoms = [(0xF9F, struct.pack("<I", 4)), words, *[(0xFA1, style)] * bool(style)]
        anchor = record(0xF010, struct.pack("<4h", place, place, place + 200, place + 900), version=0)
        return record(0xF004, extra, anchor, record(0xF00D, *(record(*atom, version=0) for atom in atoms)))

    drawing = record(0x40C, record(0xF002, record(0xF003, *(shape(*each) for each in shapes))))
    return compound_file({"PowerPoint Document": before + record(0x3EE, drawing)})


def test_struck_text_on_an_old_slide_is_marked_in_either_form(read):
    run = '<a:r><a:rPr strike="{}Strike"/><a:t>{}</a:t></a:r>'.format
    style = struct.pack("<IHIH 2I 2IHH 2I", 17, 0, 0x800, 1, 6, 0, 7, 0x20100, 0x100, 20, 4, 0)
    slide = old_slide(
        ("It is not due",),
        ("It is not due", b"", run("no", "__ __ ") + run("sng", "___") + run("no", " ___"), 500),
        ("Größe 9 😀 #1 70", style),
    )
    assert read(slide).text_with_notes == "It is not due\n\nIt is [-not-] due\n\nGröße [-9 😀 #1-] 70"
    assert "<s>not</s>" in read(slide, markdown=True).text
    assert "struck out but is not marked" in read(old_slide(("Edited since", b"", run("sng", "__")))).notes[0]


def test_what_a_master_prints_on_every_slide_comes_once(read):
    deck = pptx.Presentation()
    slides = [deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (5, 1)]
    for slide, title in zip(slides, ("One", "Two"), strict=True):
        slide.shapes.title.text = title
    (box := slides[0].shapes.add_textbox(0, 0, 9, 9)).text_frame.text = "Confidential"
    deck.slide_master.shapes.element.append(box.element)
    deck.save(content := io.BytesIO())
    assert read(content.getvalue()).text == "One\n\nConfidential\n\nTwo"


def test_an_embedded_workbook_gives_the_cells_that_its_picture_shows(read):
    rows = [["Crop", "kg", "Sold"], ["Beans", "12", "7"], ["Leeks", "", "30"]]
    drawing = struct.pack("<2I32x4s44x", 1, 88, b" EMF")
    for y, row in enumerate(rows):
        # Each row is moved to its place, as Office does with a text box.
        drawing += struct.pack("<2I6fI", 36, 36, 1, 0, 0, 1, 0, 20 * bool(y), 2)
        for x, cell in enumerate(row):
            size = len(cell)
            drawing += struct.pack("<2I28x2i3I16xI", 84, 76 + 6 * size, 90 * x, 0, size, 76, 0, 76 + 2 * size)
            drawing += cell.encode("utf-16-le") + struct.pack(f"<{size}i", *[8] * size)
    with zipfile.ZipFile(io.BytesIO(word_file("Yield"))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    shown = b'</w:t><w:object><v:shape><v:imagedata r:id="e"/></v:shape></w:object>'
    relation = b'<Relationship Id="e" Type="image" Target="e.emf"/></Relationships>'
    for name, old, new in [
        ("document.xml", b"</w:t>", shown),
        ("_rels/document.xml.rels", b"</Relationships>", relation),
    ]:
        members[f"word/{name}"] = members[f"word/{name}"].replace(old, new)
    text = read(zipped(members | {"word/e.emf": drawing})).text
    assert text == "Yield\n\nCrop\tkg\tSold\nBeans\t12\t7\nLeeks\t\t30"


def test_an_opendocument_list_has_its_numbers_and_a_repeated_cell_its_places(read):
    levels = '<n level="1" num-format="1" start-value="4" num-suffix="."/>'
    levels += '<n level="2" num-format="a" display-levels="2"/>'
    inner = "<list><list-item><p>Fees<s c='2'/>due</p></list-item></list>"
    body = f'<list style-name="L"><list-item><p>Terms</p>{inner}</list-item></list>'
    row = '<table><table-row><table-cell number-columns-repeated="%s"/>'
    row += "<table-cell><p>x</p></table-cell></table-row></table>"

    def text_with(body):
        styles = f'<automatic-styles><list-style name="L">{levels}</list-style></automatic-styles>'
        content = f"<d>{styles}<body>{body}</body></d>"
        return zipped({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content})

    assert read(text_with(body + row % 2)).text == "4. Terms\n   4.a Fees  due\n\n\t\tx"
    with pytest.raises(SkillLimitError, match="cells"):
        read(text_with(row % 999_999_999))
    with pytest.raises(SkillLimitError, match="cells"):
        read(text_with(row % 2_000_000 * 3))
    wordy = f'<table-cell number-columns-repeated="9999"><p>{"x" * 9999}</p></table-cell>'
    with pytest.raises(SkillLimitError, match="letters"):
        read(text_with(f"<table><table-row>{wordy}</table-row></table>"))


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (rb"\ansicpg1251 \'cf\'f0\'e8\'e2\'e5\'f2", "Привет"),
        (rb"{\fonttbl{\f0 Arial;}{\f1\fcharset128 Mincho;}}\f1\'93\'fa\'96\'7b\f0  \'e9", "日本 é"),
        (rb"\uc2\u8364\'80\'80 5 \uc1\u-10179?\u-8704?", "€ 5 😀"),
        (rb"a\{b\}\\ {\*\unknown secret}{\pict\bin3 }}}ff}c", "a{b}\\ c"),
        (rb"{\b\*\cs7 kept}", "kept"),
        (rb"Tax{\footnote At 20%}.", "Tax[^1].\n\n[^1]: At 20%"),
        (rb"\intbl a\par b\cell\cell c\cell\row\pard after", "a b\t\tc\n\nafter"),
        (rb"{\listtext 3.\tab}Third\par{\listtext \'b7\tab}Dot", "3. Third\n- Dot"),
    ],
)
def test_rtf_is_read_as_a_word_processor_shows_it(read, source, text):
    assert read(rb"{\rtf1 %b}" % source).text == text


def test_an_rtf_that_is_cut_short_says_so_and_one_that_nests_without_end_is_refused(read):
    assert read(rb"{\rtf1 Dear {\b all").text_with_notes.startswith(
        "Dear all\n\n[Note: The file is cut short"
    )
    with pytest.raises(SkillLimitError, match="nests"):
        read(rb"{\rtf1" + b"{" * 5000)


def test_a_book_comes_in_its_reading_order(read):
    document = read(book())
    assert document.text_with_notes == "Ebb\n\nFlow [-never-] returns\n\n[Note: Left out: 1 picture.]"
    assert document.metadata["title"] == "Tides"
    with pytest.raises(SkillValidationError, match="DRM"):
        read(book(**{"META-INF/encryption.xml": '<e><CipherReference URI="in/z.xhtml"/></e>'}))


def test_an_email_comes_with_its_attachments_and_names_those_that_cannot_be_read(read):
    earlier = email("Earlier", "The first offer", plan=word_file("Ship in May"))
    document = read(email("Rückfrage", "€5 for the café", fwd=earlier, tool=bytes(range(256))).as_bytes())
    assert document.text.startswith(
        "From: Zoë <zoe@example.org>\nTo: bo@example.org\nSubject: Rückfrage\n\n€5 for the café"
    )
    assert document.pages[-1] == ("Attachment: plan\n\nShip in May", None, "fwd/plan")
    assert document.metadata["attachments"] == ["fwd", "tool"]
    assert "[Note: The attachment 'tool' was not read. It is a binary file" in document.text_with_notes


def test_an_emails_html_is_preferred_and_a_wrong_charset_is_overcome(read):
    (message := email("Price", "Now 9 7")).add_alternative("<p>Now <s>9</s> 7", subtype="html")
    assert read(message.as_bytes()).text.endswith("Price\n\nNow [-9-] 7")
    wrong = (
        "Subject: Grüße\nDate: soon\nContent-Type: text/plain; charset=us-ascii\n\nSchöne Grüße aus München"
    )
    assert read(wrong.encode(), "a.eml").text == "Date: soon\nSubject: Grüße\n\nSchöne Grüße aus München"


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r", b"  \r\n"])
def test_an_email_is_the_same_however_its_lines_end(read, line_end):
    lines = [b"Subject: Hi", b"Content-Transfer-Encoding: quoted-printable", b"", b"Caf=C3=A9 op=", b"ens"]
    source = line_end.join(lines).replace(b"\n  \r\n", b"\n\r\n")
    assert read(source, "a.eml").text == "Subject: Hi\n\nCafé opens"


def test_a_mailbox_gives_each_message_and_a_memo_is_no_email(read, tmp_path):
    box = b"\n".join(
        b"From zoe Mon Jan  1 10:00:00 2024\n" + email(word, word).as_bytes() for word in ("one", "two")
    )
    assert [page.text[-3:] for page in read(box).pages] == ["one", "two"]
    (memo := tmp_path / "memo.txt").write_text("From: Zoe\nTo: All\nSubject: Lunch\nRoom: 4\n\nCome early")
    assert detect_type(memo) == "txt"


def test_messages_within_messages_end_at_a_stated_depth(read):
    message = email("first", "kernel")
    for _ in range(22):
        message = email("again", "shell", fwd=message)
    document = read(message.as_bytes())
    assert "kernel" not in document.text
    assert "more than 20 messages" in document.notes[0]


def test_an_outlook_message_whose_parts_claim_more_than_it_holds_is_refused(read):
    swollen = outlook_message().replace(struct.pack("<Q", 4096), struct.pack("<Q", 60_000))
    with pytest.raises(SkillValidationError, match="more bytes than it has"):
        read(swollen)


def test_an_outlook_message_comes_with_its_people_and_attachments(read):
    assert read(outlook_message()).text == (
        "From: Zoë <zoe@example.org>\nCc: Bo <bo@example.org>\nDate: Fri, 01 Mar 2024 12:00:00 +0000\n"
        "Subject: Größe\n\nIt is [-not-] due\n\nAttachment: terms.rtf\n\nNet 30\n\n"
        "Attachment: Earlier\n\nSubject: Earlier\n\nThe first offer"
    )


@pytest.mark.parametrize(
    "page",
    [
        "<p>Now <del>90</del> 70",
        '<p>Now <span style="color: red; text-decoration: underline line-through">90</span> 70',
        '<p>Now <span style="TEXT-DECORATION: LINE-THROUGH">90</span> 70',
        "<style>b{/* text-decoration:line-through */}</style><p><b>Now</b> <s>90</s> 70",
        '<p>Now <span class="text-sm line-through">90</span> 70',
        "<style>@media all{b,.was{text-decoration-line:line-through}}</style><p>Now <i class=was>90</i> 70",
    ],
)
@pytest.mark.parametrize("main_content", [False, True])
def test_a_struck_price_on_a_page_is_marked(page, main_content):
    assert (
        "Now [-90-] 70" in read_html(page + " pounds for the whole set." * 12, main_content=main_content).text
    )


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<h1><span aria-hidden=true>Sale</span> Sale <span aria-hidden=true>Sale</span></h1>", "Sale"),
        ("<p aria-hidden=true>Sale</p><p aria-hidden=true>Sale</p>", "Sale"),
        ("<p hidden>Sale</p><p aria-hidden=true>Sale</p>", "Sale"),
        ("<p><b>very</b> <b>very</b> <i aria-hidden=true>good</i>", "very very good"),
    ],
)
def test_a_pages_copy_for_effect_comes_once(page, text):
    assert read_html(page).text == text


def test_a_slides_hand_made_shadow_comes_once(read):
    shapes = (deck := pptx.Presentation()).slides.add_slide(deck.slide_layouts[6]).shapes
    for place, text in [(900_000, "Sale"), (920_000, "Sale"), (920_000, "Now"), (2_000_000, "Sale")]:
        shapes.add_textbox(place, place, 9, 9).text_frame.text = text
    deck.save(content := io.BytesIO())
    assert read(content.getvalue()).text == "Sale\n\nNow\n\nSale"


@pytest.mark.parametrize(
    ("css", "element", "is_struck"),
    [
        (".a{LINE}.a{NONE}", "<i class=a>", False),
        (".a{NONE}.a{LINE}", "<i class=a>", True),
        ("p .a{NONE}.a{LINE}", "<i class=a>", False),
        ("#b,u{LINE}p i.a{NONE}", "<i class=a id=b>", True),
        (".a{LINE !important}#b{NONE}", "<i class=a id=b style='NONE'>", True),
        ("#b{LINE}", "<i id=b style='text-decoration-line: underline'>", False),
        ("", "<i style='LINE; NONE'>", False),
        (".a{LINE}@media print{.a{NONE}}.a:hover{NONE}", "<i class=a>", True),
        (".a{LINE}@media screen{.a{NONE}}", "<i class=a>", False),
        (".a{LINE}.a{text-decoration-color:red}", "<i class=a>", True),
        (".a{LINE}b{NONE}", "<i class=a><b>", True),
        ("s{NONE}", "<s>", False),
        ("del{NONE}", "<del>", True),
    ],
)
@pytest.mark.parametrize("main_content", [False, True])
def test_the_strongest_style_decides_whether_text_is_struck(css, element, is_struck, main_content):
    page = f"<style>{css}</style><p>Now {element}90</b></i></s></del> 70" + " pounds for the whole set." * 12
    page = page.replace("LINE", "text-decoration:line-through").replace("NONE", "text-decoration:none")
    expected = "Now [-90-] 70" if is_struck else "Now 90 70"
    assert expected in read_html(page, main_content=main_content).text


def stacked_boxes(kind, boxes):
    """A file with a box of 100 by 30 points for each place and text."""

    def each(template, unit=1):
        return "".join(
            template.format(at=at * unit, w=100 * unit, h=30 * unit, text=text) for at, text in boxes
        )

    if kind == "ppt":
        return old_slide(*((text, b"", "", at * 8) for at, text in boxes))
    if kind == "rtf":
        box = r"{{\shp{{\*\shpinst\shpleft{at}\shptop{at}\shpright9000\shpbottom1200{{\shptxt {text}}}}}}}"
        return rb"{\rtf1 %b}" % each(box, 10).encode()
    if kind in ("odp", "odt"):
        frames = each('<d:frame x="{at}pt" y="{at}pt" width="3cm" height="1cm"><p>{text}</p></d:frame>')
        body = f"<presentation><page>{frames}</page></presentation>" if kind == "odp" else f"<p>{frames}</p>"
        content = f'<c xmlns:d="urn:oasis:names:tc:opendocument:xmlns:drawing:1.0"><body>{body}</body></c>'
        return zipped({"mimetype": ".presentation" if kind == "odp" else ".text", "content.xml": content})
    words = "<w:txbxContent><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:txbxContent>"
    axes = "".join(f"<position{axis}><posOffset>{{at}}</posOffset></position{axis}>" for axis in "HV")
    frame = '<spPr><a:xfrm><a:off x="{at}" y="{at}"/><a:ext cx="{w}" cy="{h}"/></a:xfrm></spPr>'
    style = "position:absolute;margin-left:{at}pt;margin-top:{at}pt;width:{w}pt;height:{h}pt"
    shapes = {
        "docx": each(f'<anchor>{axes}<extent cx="{{w}}" cy="{{h}}"/><wsp>{words}</wsp></anchor>', 12_700),
        "docx group": "<wgp>" + each(f"<wsp>{frame}{words}</wsp>") + "</wgp>",
        "docx 2007": each(f'<shape style="{style}">{words}</shape>'),
    }[kind]
    drawing = docx.oxml.parse_xml(f"<w:drawing {docx.oxml.ns.nsdecls('w', 'a')}>{shapes}</w:drawing>")
    (document := docx.Document()).add_paragraph().add_run().element.append(drawing)
    document.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("kind", ["docx", "docx group", "docx 2007", "odp", "odt", "ppt", "rtf"])
def test_a_box_that_lies_on_its_twin_comes_once(read, kind):
    boxes = [(10, "Sale"), (12, "Sale"), (12, "Now"), (90, "Sale")]
    assert read(stacked_boxes(kind, boxes)).text == "Sale\n\nNow\n\nSale"


def test_the_label_of_an_embedded_files_icon_is_read_but_not_an_equations_letters():
    def step(kind, content):
        return struct.pack("<IH", 3 + len(content) // 2, kind) + content

    drawing = struct.pack("<2H14x", 1, 9) + step(0x2FA, bytes(10))
    drawing += step(0x2FB, struct.pack("<h11xB4x", -12, 204)) + step(0x12D, b"\1\0")
    drawing += step(0x521, struct.pack("<H6s2h", 5, "Отчёт".encode("cp1251"), 40, 5))
    drawing += step(0xA32, struct.pack("<2h2H8x4s", 54, 5, 4, 2, b"2024"))
    assert render(drawn_text(drawing), False) == "Отчёт\n2024"
    assert render(drawn_text(drawing + step(0x626, b"MathType")), False) == ""


def test_a_charts_values_are_as_typed_and_a_table_in_a_cell_has_no_empty_rows(read):
    (values := pptx.chart.data.CategoryChartData()).categories = ["May"]
    values.add_series("Rain", [0.1 + 0.2])
    shapes = (deck := pptx.Presentation()).slides.add_slide(deck.slide_layouts[6]).shapes
    shapes.add_chart(pptx.enum.chart.XL_CHART_TYPE.LINE, 0, 0, 9, 9, values)
    deck.save(content := io.BytesIO())
    assert read(content.getvalue()).text == "\tRain\nMay\t0.3"
    (document := docx.Document()).add_table(1, 1).cell(0, 0).add_table(3, 4).cell(1, 1).text = "Deep"
    document.save(content := io.BytesIO())
    assert read(content.getvalue()).text == "; Deep"


def test_a_symbol_fonts_letters_are_the_signs_that_it_shows(read):
    (document := docx.Document()).add_paragraph("5 ")
    shapes = (deck := pptx.Presentation()).slides.add_slide(deck.slide_layouts[6]).shapes
    (line := shapes.add_textbox(0, 0, 9, 9).text_frame.paragraphs[0]).text = "5 "
    for paragraph in (document.paragraphs[0], line):
        for text, font in [("m", "Symbol"), ("g ", "Arial"), ("\uf0e0", "Wingdings"), (" \uf0b3", "Symbol")]:
            (run := paragraph.add_run()).text = text
            run.font.name = font
    files = [rb"{\rtf1{\fonttbl{\f1\fcharset2 Symbol;}{\f2 Wingdings;}}5 {\f1 m}g {\f2\'e0} {\f1\u-3917?}}"]
    for each in (document, deck):
        each.save(content := io.BytesIO())
        files.append(content.getvalue())
    assert [read(file).text for file in files] == ["5 μg → ≥"] * 3
    style = struct.pack("<IHI 2IH 2I", 4, 0, 0, 1, 0x800000, 1, 3, 0)
    font = record(0xFB7, "Symbol".encode("utf-16-le").ljust(68, b"\0"), version=0x10)
    assert read(old_slide(("\uf0b375", style), before=font)).text == "≥75"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Поставка вина для магазина в течение недели", "cp1251"),
        ("L\u2019été à Genève", "mac-roman"),
        ("Łoś", "cp1250"),
    ],
)
def test_a_file_of_word_95_is_read_in_its_authors_code_page(read, text, encoding):
    letters = text.encode(encoding) + b"\r"
    places = 0x300, 0x300 + len(letters), len(letters)
    header = struct.pack("<2H16xH2x2I20xI", 0xA5DC, 0x68, 256 * (encoding == "mac-roman"), *places)
    # The second property is a list that claims billions of entries.
    code_page = 1250 if encoding == "cp1250" else 65001
    summary = struct.pack("<44x11I", 48, 40, 2, 1, 24, 2, 32, 2, code_page, 0x1002, 0xFFFFFFFF)
    streams = {"WordDocument": header.ljust(0x300, b"\0") + letters, "\x05SummaryInformation": summary}
    document = read(compound_file(streams))
    assert document.text == text
    assert f"read as {encoding}" in document.notes[0]


def test_an_old_slide_with_an_empty_title_keeps_its_body(read):
    def atom(kind, *numbers):
        return record(kind, struct.pack(f"<{len(numbers)}I", *numbers), version=0)

    body = record(0xFA8, b"Agenda", version=0)
    outline = record(0x3E8, record(0xFF0, atom(0x3F3, 2, 0, 2, 256, 0), atom(0xF9F, 0), atom(0xF9F, 1), body))
    shapes = record(0xF003, record(0xF004, record(0xF00D, atom(0xF9E, 1))))
    stream = outline + record(0x3EE, record(0x40C, record(0xF002, shapes)))
    directory = atom(0x1772, 2 << 20 | 1, 0, len(outline))
    user = atom(0xFF6, 20, 0xE391C05F, len(stream + directory), 0, 0)
    stream += directory + atom(0xFF5, 256, 0, 0, len(stream), 1, 3, 0)
    assert read(compound_file({"PowerPoint Document": stream, "Current User": user})).text == "Agenda"


def test_an_old_slides_table_keeps_its_rows_and_its_empty_cells(read):
    def cell(row, column, text):
        edges = struct.pack("<4i", 90 * column, 20 * row, 90 * column + 90, 20 * row + 20)
        words = record(0xF9F, b"\4\0\0\0", version=0), record(0xFA8, text.encode(), version=0)
        return record(0xF004, record(0xF00F, edges, version=0), record(0xF00D, *words))

    rows = [["Item", "In", "Out"], ["Rent\rMay", "", "500"], ["Gift", "40", ""]]
    cells = (cell(y, x, text) for y, row in enumerate(rows) for x, text in enumerate(row))
    table = record(0xF003, record(0xF004, record(0xF122, struct.pack("<HI", 0x39F, 1), version=0x13)), *cells)
    slide = record(0x3EE, record(0x40C, record(0xF002, record(0xF003, table))))
    assert (
        read(compound_file({"PowerPoint Document": slide})).text == "Item\tIn\tOut\nRent May\t\t500\nGift\t40"
    )


def test_an_endless_header_is_refused(read):
    with pytest.raises(SkillLimitError, match="Subject has more than 200,000"):
        read(b"Subject: " + b"=?utf-8?q?a?= " * 20_000 + b"\n\nHello", "a.eml")


def test_struck_words_and_the_encoding_are_named(read):
    line = (document := docx.Document()).add_paragraph("It is ")
    line.add_run("not ").font.strike = True
    line.add_run("due")
    document.save(content := io.BytesIO())
    assert read(content.getvalue()).text == "It is [-not-] due"
    assert read("Größe".encode("utf-16")).metadata["encoding"] == "utf-16"


SAMPLES = {
    "a.eml": email("Rückfrage", "Hello", fwd=email("b", "c"), plan=rb"{\rtf1 x}").as_bytes(),
    "a.msg": outlook_message(),
    "a.epub": book(),
    "a.ppt": old_slide(("It is not due", b"", '<a:r><a:rPr strike="sngStrike"/></a:r>')),
    **{name: saved(name) for name in ("terms.doc", "lists.doc", "terms.rtf", "terms.odt")},
}


@pytest.mark.parametrize("name", SAMPLES)
@SEEDED
@given(place=st.floats(0, 1), noise=st.binary(max_size=8), is_cut=st.booleans())
def test_a_damaged_file_gives_text_or_a_clear_error(read, name, place, noise, is_cut):
    content = SAMPLES[name]
    at = int(place * len(content))
    try:
        outcome = read(content[:at] + noise + (b"" if is_cut else content[at + len(noise) :]), name).text
    except SkillError as error:
        outcome = error.message
    assert outcome.encode().decode() == outcome


async def test_the_extractor_the_converter_and_the_search_read_alike(start, workspace):
    runtime = await start(
        enable_builtin=True, builtin_skills=["text-extractor", "format-converter", "document-search"]
    )
    message = email("Offer", "See within", terms=saved("terms.doc"), tides=book())
    (workspace / "offer.eml").write_bytes(message.as_bytes())

    async def run(name, **arguments):
        return (await runtime.executor.execute(name, arguments)).unwrap().output

    text = await run("text-extractor.extract_text", file_path="offer.eml")
    assert "The fee is [-not-] refundable" in text
    assert text.endswith("hidden characters. In 'tides': Left out: 1 picture.]")
    found = await run("document-search.search", query="refundable", folder=".")
    assert [(each["file"], each["attachment"]) for each in found["passages"]] == [("offer.eml", "terms")]
    converted = await run("format-converter.convert", file_path="offer.eml", output_path="offer.html")
    assert converted["notes"] == [
        "In 'terms': Left out: 6 hidden characters.",
        "In 'tides': Left out: 1 picture.",
    ]
    assert "refundable" in (workspace / "offer.html").read_text()


def test_what_a_style_strikes_out_in_an_old_word_file_is_marked(read):
    assert read(saved("styled.doc")).text_with_notes == (
        "[-Clause 4 is void-].\n\n[-Struck-] but this stands\n\nThe deposit is [-not yet-] due.\n\n"
        "[Note: Left out: 7 hidden characters.]"
    )


def test_stacked_boxes_in_an_old_word_file_come_once(read):
    assert read(saved("boxes.doc")).text.count("Grand opening") == 2


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_each_kind_of_workbook_gives_what_its_sheet_shows(read, kind):
    text = read(saved(f"prices.{kind}")).text_with_notes
    assert "Art\tWert\nr1\t001-2345[^1]\nr2\t12.3%\nr3\t1,234.50 €\nr4\t72:00\n" in text
    assert text.endswith(
        "[-Alt-]\t[-99-]\nist [-nicht-] bezahlt\t1\n\n[^1]: Comment on B2: Prüfen\n\n"
        "[Note: Left out: 1 hidden row, 1 hidden column.]"
    )


def test_a_wide_cell_in_rtf_leaves_its_neighbours_in_their_columns(read):
    wide = rb"\trowd\cellx2000\cellx3000\intbl Sum\cell 9\cell\row"
    plain = rb"\trowd\cellx1000\cellx2000\cellx3000\intbl Nail\cell 3\cell 9\cell\row"
    assert read(rb"{\rtf1 %b%b\pard End}" % (plain, wide)).text == "Nail\t3\t9\nSum\t\t9\n\nEnd"


def test_a_word_that_flowed_mail_breaks_is_whole(read):
    head = b"From: a@example.org\nMIME-Version: 1.0\nContent-Type: text/plain; format=flowed; DelSp=Yes\n\n"
    assert read(head + b"The air \nship is  \nlate.\n-- \nBo\n", kind="eml").text.endswith(
        "The airship is late.\n-- \nBo"
    )
