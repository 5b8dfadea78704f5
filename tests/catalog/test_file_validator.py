import bz2
import gzip
import hashlib
import io
import json
import lzma
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
import pytest_asyncio
import xlsxwriter
from catalog.crashes import crash_while_writing
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from skillyard import Runtime, SkillLimitError, SkillsConfig, SkillValidationError
from skillyard.catalog.file_validator.skills import validate_file
from skillyard.catalog.format_converter.routes import convert_file

SEEDED = settings(derandomize=True, deadline=None, max_examples=25)
PERSON = {
    "type": "object",
    "properties": {"zip": {"type": "string"}, "age": {"type": "integer", "minimum": 0}},
    "required": ["age"],
}
XSD = '<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema">{}</xs:schema>'
AGES = XSD.format(
    '<xs:element name="ages"><xs:complexType><xs:sequence>'
    '<xs:element name="age" type="xs:integer" maxOccurs="unbounded"/>'
    "</xs:sequence></xs:complexType></xs:element>"
)
BINARY = ["pdf", "docx", "xlsx", "parquet", "sqlite", "png", "jpg", "gif", "tiff", "webp", "bmp", "avif"]
BINARY += ["zip", "tar", "tar.gz", "gz", "bz2", "xz"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@pytest.fixture(scope="module")
def check(folder):
    def check(name, content, **arguments):
        (path := folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return validate_file(path, **arguments)

    return check


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.fixture(scope="module")
def samples(folder):
    text = "".join(f"line {number}\n" for number in range(3000)).encode()
    (folder / "a.md").write_text("# Title\n\nWords.")
    convert_file(folder / "a.md", folder / "a.docx", "docx", "a4", None, None)
    canvas = Canvas(str(folder / "a.pdf"))
    canvas.drawString(72, 700, "Words")
    canvas.save()
    with xlsxwriter.Workbook(folder / "a.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["age", 30, -1])
    pl.DataFrame({"age": [30, -1]}).write_parquet(folder / "a.parquet")
    with closing(sqlite3.connect(folder / "a.sqlite")) as database:
        database.executescript("CREATE TABLE t (age INTEGER); INSERT INTO t VALUES (30), (-1)")
    for kind in ("png", "jpg", "gif", "tiff", "webp", "bmp", "avif"):
        Image.radial_gradient("L").save(folder / f"a.{kind}")
    for kind, pack in (("gz", gzip), ("bz2", bz2), ("xz", lzma)):
        (folder / f"a.{kind}").write_bytes(pack.compress(text))
    (folder / "a.zip").write_bytes(zipped({"lines.txt": text}))
    for kind, mode in (("tar", "w"), ("tar.gz", "w:gz")):
        with tarfile.open(folder / f"a.{kind}", mode) as archive:
            archive.add(folder / "a.bmp", "a.bmp")
    return {kind: (folder / f"a.{kind}").read_bytes() for kind in BINARY}


def places(verdict, *keys):
    return [tuple(fault.get(key) for key in keys) for fault in verdict["faults"]]


@pytest_asyncio.fixture(
    scope="module", loop_scope="module", params=[True, False], ids=["namespaces", "floor"]
)
async def confined(request, folder):
    async with Runtime(
        SkillsConfig(enable_builtin=True, workspace=folder, namespaces=request.param)
    ) as runtime:
        yield runtime


@pytest.mark.asyncio(loop_scope="module")
async def test_an_invalid_file_is_a_successful_confined_call_each_time(confined, folder, samples):
    (folder / "ages.xsd").write_text(AGES)
    (folder / "ages.xml").write_text("<ages>\n<age>old</age></ages>")
    calls = [
        {"file_path": "a.parquet", "schema": PERSON},
        {"file_path": "ages.xml", "schema_path": "ages.xsd"},
    ]
    for arguments in calls * 2:
        verdict = (await confined.executor.execute("file-validator.validate_file", arguments)).unwrap().output
        assert verdict["valid"] is False
        assert verdict["checks"] == {"type": "passed", "parse": "passed", "schema": "failed"}


@pytest.mark.parametrize("kind", BINARY)
def test_a_whole_file_is_valid_and_its_first_half_is_not(check, samples, kind):
    whole = check(f"b.{kind}", samples[kind])
    assert (whole["valid"], whole["checks"]) == (True, {"type": "passed", "parse": "passed"})
    assert check(f"b.{kind}", samples[kind][: len(samples[kind]) // 2])["checks"]["parse"] == "failed"


@pytest.mark.parametrize("kind", ["docx", "xlsx", "png", "zip", "tar.gz", "gz", "bz2", "xz"])
@SEEDED
@given(data=st.data())
def test_a_changed_byte_gets_a_verdict_and_no_error(check, samples, kind, data):
    content = bytearray(samples[kind])
    content[data.draw(st.integers(0, len(content) - 1))] ^= 0x55
    verdict = check(f"b.{kind}", content, checksum=hashlib.sha256(samples[kind]).hexdigest())
    assert verdict["checks"]["checksum"] == "failed"


@pytest.mark.parametrize(
    ("name", "content", "real"),
    [
        ("a1.pdf", "<!DOCTYPE html><html><body>Sign in</body></html>", "html"),
        ("a1.csv", "<html><body>404</body></html>", "html"),
        ("a1.csv", '{"error": "expired"}', "json"),
        ("a1.docx", zipped({"a.txt": "x"}), "zip"),
        ("a1.jpg", b"\x7fELF" + bytes(60), "program"),
        ("a1.png", b"", "empty"),
        ("a1.svg", "<a></a>", "xml"),
    ],
    ids=range(7),
)
def test_a_name_that_misleads_is_a_fault(check, name, content, real):
    verdict = check(name, content)
    assert (verdict["valid"], verdict["format"], verdict["checks"]["type"]) == (False, real, "failed")


def test_what_could_not_be_checked_is_said(check, samples):
    assert check("upload", samples["png"])["checks"] == {"type": "not checked", "parse": "passed"}
    assert check("upload", samples["png"], expected_format="JPEG")["checks"]["type"] == "failed"
    verdict = check("blob.bin", bytes(range(32)) * 9)
    assert (verdict["valid"], verdict["checks"]["parse"]) == (None, "not checked")
    assert "not checked" in verdict["notes"][0]
    assert check("blob.bin", bytes(range(32)) * 9, checksum=verdict["sha256"])["valid"] is True


def test_a_locked_pdf_is_checked_only_with_its_password(check):
    canvas = Canvas(content := io.BytesIO(), encrypt="secret")
    canvas.showPage()
    canvas.save()
    assert check("l.pdf", content.getvalue())["checks"]["parse"] == "not checked"
    assert check("l.pdf", content.getvalue(), password="secret")["checks"]["parse"] == "passed"
    with pytest.raises(SkillValidationError, match="wrong"):
        check("l.pdf", content.getvalue(), password="other")


@pytest.mark.parametrize(
    ("algorithm", "form"),
    [("md5", "{}"), ("sha256", "{}  a.txt\n"), ("sha1", "SHA-1: {}"), ("blake2b", "blake2b:{}")],
)
def test_a_checksum_is_taken_as_people_paste_it(check, algorithm, form):
    checksum = form.format(hashlib.new(algorithm, b"abc").hexdigest().upper())
    assert check("a.txt", "abc", checksum=checksum)["checks"]["checksum"] == "passed"
    assert check("a.txt", "abd", checksum=checksum)["checks"]["checksum"] == "failed"


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("f.json", '{\n"a": 1,\n"b": }', 3),
        ("f.json", '{\n"a": 1,\n"a": 2}', 3),
        ("f.json", "[1,\nNaN]", 2),
        ("f.json", b'[\n"caf\xe9"]', 2),
        ("f.jsonl", '{"a": 1}\n\n{"a": }\n', 3),
        ("f.yaml", "a: 1\nb: 2\na: 3\n", 3),
        ("f.yaml", "a: 1\n b: 2\n", 2),
        ("f.toml", "a = 1\nb = \n", 2),
        ("f.xml", "<a>\n<b>\n</a>", 3),
        ("f.xml", "<a>\n<x:b/></a>", 2),
        ("f.xml", b"<a>\ncaf\xe9 noir</a>", 2),
        ("f.xml", "<a/>\n<a/>", 2),
    ],
)
def test_a_syntax_fault_has_its_line(check, name, content, line):
    assert places(check(name, content), "check", "line") == [("parse", line)]


def test_every_ragged_row_is_named(check):
    verdict = check("r.csv", 'a;b;c\n1;"x\ny";3\n4;5\n6;7;8\n1;2;3;4\n7;8;9\n')
    assert places(verdict, "row", "line") == [(3, 4), (5, 6)]
    assert places(check("r.csv", "a,b,c\n1,2,3\n4,5\n6,7,8\n"), "row") == [(3,)]
    assert places(check("r.csv", 'a,b\n1,2\n3,"x\n5,6\n'), "row") == [(3,)]


def test_a_table_cut_off_in_its_last_row_is_invalid(check):
    assert places(check("r.csv", "name,city,age\nAda,Oslo,3\nBob,Rome,4\nCy"), "row") == [(4,)]


def test_a_title_above_a_table_is_a_note_and_no_fault(check):
    verdict = check("r.csv", "Sales report\n\na,b,c\n1,2,3\n4,5,6\n")
    assert verdict["valid"]
    assert "not data" in verdict["notes"][0]


def test_a_fault_in_an_archive_names_its_member(check, samples):
    with zipfile.ZipFile(io.BytesIO(samples["docx"])) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    verdict = check("m.docx", zipped(members | {"word/settings.xml": "<a>\n</b>"}))
    assert places(verdict, "member", "line") == [("word/settings.xml", 2)]
    assert places(check("m.zip", zipped({"../up.txt": "x", "a..b": "x"})), "member") == [("../up.txt",)]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("p.json", '{\n"zip": 1,\n"age": -1}', [("/zip", 2), ("/age", 3)]),
        ("p.jsonl", '{"age": 1}\n{"zip": "1"}\n', [("", 2)]),
        ("p.yaml", "zip: no\nbase: &b {age: 1}\n<<: *b\n---\nage: x\n", [("/age", 5)]),
        ("p.toml", "zip = 2024-01-01\nage = 1.5", [("/age", None)]),
    ],
)
def test_a_schema_fault_has_its_pointer_and_line(check, name, content, expected):
    assert places(check(name, content, schema=PERSON), "pointer", "line") == expected


@pytest.mark.parametrize(
    "schema", [PERSON, {"type": "array", "items": {"$ref": "#/$defs/p"}, "$defs": {"p": PERSON}}]
)
def test_only_the_faulty_cells_of_a_table_break_its_schema(check, samples, schema):
    verdict = check("p.csv", "zip,age\n12345,30\n54321,old\n11111,\n22222,41\n", schema=schema)
    assert places(verdict, "record", "pointer") == [(2, "/1/age"), (3, "/2")]
    for kind in ("xlsx", "parquet", "sqlite"):
        assert places(check(f"p.{kind}", samples[kind], schema=schema), "record", "pointer") == [
            (2, "/1/age")
        ]


@SEEDED
@given(keys=st.lists(st.text(max_size=5), min_size=1, max_size=4, unique=True), data=st.data())
def test_any_key_is_found_on_its_line(check, keys, data):
    at = data.draw(st.integers(0, len(keys) - 1))
    text = json.dumps({key: "]" if place != at else 1 for place, key in enumerate(keys)}, indent=1)
    assert places(check("k.json", text, schema={"additionalProperties": {"type": "string"}}), "line") == [
        (at + 2,)
    ]


def test_an_xsd_fault_has_its_line_and_path_far_down_a_file(check):
    verdict = check("x.xml", "<ages>\n" + "<age>1</age>\n" * 70_000 + "<age>old</age></ages>", schema=AGES)
    assert places(verdict, "line", "pointer") == [(70_002, "/ages/age[70001]")]


def test_many_faults_are_cut_and_marked(check):
    verdict = check("n.json", json.dumps(["x" * 9000] * 500), schema={"items": {"type": "integer"}})
    assert (len(verdict["faults"]), verdict["more_faults"]) == (100, True)
    assert len(json.dumps(verdict)) < 60_000


def test_a_schema_reaches_only_the_files_that_are_named(check, folder):
    (folder / "person.json").write_text(json.dumps(PERSON))
    (folder / "ages.xsd").write_text(AGES)
    for address in (Path, Path.as_uri, lambda path: path.name):
        for name, content, other, schema in (
            ("i.json", "{}", "person.json", {"$ref": str(address(folder / "person.json"))}),
            (
                "i.xml",
                "<ages/>",
                "ages.xsd",
                XSD.format(f'<xs:include schemaLocation="{address(folder / "ages.xsd")}"/>'),
            ),
        ):
            with pytest.raises(SkillValidationError, match="referenced_schemas"):
                check(name, content, schema=schema)
            verdict = check(name, content, schema=schema, referenced_schemas=[folder / other])
            assert verdict["checks"]["schema"] == "failed"


@pytest.mark.parametrize("schema", [None, AGES], ids=["alone", "with a schema"])
def test_a_document_cannot_read_another_file(check, folder, schema):
    (other := folder / "other.txt").write_text("private")
    content = f'<!DOCTYPE ages [<!ENTITY e SYSTEM "{other.as_uri()}">]><ages><age>&e;</age></ages>'
    verdict = check("e.xml", content, schema=schema)
    assert verdict["checks"]["parse"] == "failed"
    assert "private" not in json.dumps(verdict)


def test_what_expands_without_bound_is_refused(check):
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    aliases = "".join(f"a{level + 1}: &a{level + 1} [{f'*a{level},' * 10}]\n" for level in range(10))
    filler = bytes(70 << 20)
    for name, content in {
        "z.xml": f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><a>&e10;</a>',
        "z.yaml": f"a0: &a0 x\n{aliases}",
        "z.json": "[" * 100_000,
        "z.zip": zipped({"filler": filler}),
        "z.gz": gzip.compress(filler),
    }.items():
        with pytest.raises(SkillLimitError):
            check(name, content)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"checksum": "abc123"}, "no whole digest"),
        ({"expected_format": "pfd"}, "Choose among"),
        ({"schema": {"type": "wrong"}}, "schema itself"),
        ({"schema": XSD.format("<xs:oops/>")}, "schema itself"),
        ({"schema": "person.json"}, "schema_path"),
    ],
)
def test_a_faulty_argument_is_an_error_and_no_verdict(check, arguments, words):
    with pytest.raises(SkillValidationError, match=words):
        check("a.json", "{}", **arguments)


def test_an_xml_file_full_of_faults_gives_the_first_ones(check):
    verdict = check("x.xml", "<ages>\n" + "<age>old</age>\n" * 200_000 + "</ages>", schema=AGES)
    assert places(verdict, "line") == [(line,) for line in range(2, 102)]


def test_damage_that_pdf_readers_hide_is_a_fault(check, folder, samples):
    convert_file(folder / "a.md", folder / "d.pdf", "pdf", "a4", None, None)
    content = (folder / "d.pdf").read_bytes()
    at = content.index(b"stream\n", content.index(b"/FlateDecode")) + 12
    assert check("d.pdf", content)["valid"]
    assert (
        "compressed data" in check("d.pdf", content[:at] + b"rot" + content[at + 3 :])["faults"][0]["message"]
    )
    assert "lost or added" in check("d.pdf", content.replace(b"endobj", b"endobj  "))["faults"][0]["message"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("[1, ]", "no comma"),
        ("// a\n[]", "no comments"),
        ("```\n[]", "fence"),
        ("['a']", "double"),
        ("[1", "early"),
    ],
)
def test_a_common_slip_in_json_is_named(check, content, words):
    assert words in check("s.json", content)["faults"][0]["message"]


@pytest.mark.parametrize("mode", ["wal", "delete"])
async def test_a_database_whose_writer_crashed_gets_no_verdict_without_its_log(tmp_path, mode):
    crash_while_writing(tmp_path / "a.db", mode)
    async with Runtime(SkillsConfig(enable_builtin=True, workspace=tmp_path)) as runtime:
        result = await runtime.executor.execute("file-validator.validate_file", {"file_path": "a.db"})
    assert result.unwrap().output["valid"] is None
    assert "VACUUM INTO" in result.unwrap().output["notes"][0]
