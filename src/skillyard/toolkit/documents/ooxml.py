"""What zipped documents share: the package, and for Word and PowerPoint
its properties, charts, diagrams and equations."""

import posixpath
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from skillyard import SkillValidationError
from skillyard.toolkit.archives import DAMAGE, check_listing, parse_xml

from .blocks import Block, Span, Table, check_cells, paragraph
from .formulas import side_by_side, term
from .metafiles import drawn_text

_SCHEMAS = "http://schemas.openxmlformats.org"
A = f"{{{_SCHEMAS}/drawingml/2006/main}}"
C = f"{{{_SCHEMAS}/drawingml/2006/chart}}"
M = f"{{{_SCHEMAS}/officeDocument/2006/math}}"
R = f"{{{_SCHEMAS}/officeDocument/2006/relationships}}"
ALTERNATIVES = f"{{{_SCHEMAS}/markup-compatibility/2006}}AlternateContent"

_STRICT = re.compile(rb"""(xmlns(?::\w+)?=["'])http://purl\.oclc\.org/ooxml/(\w+)/""")
_LONG_FRACTION = re.compile(r"-?\d{1,15}\.(?=\d{6})\d+(?<=[\d.]{17})(?:E-\d+)?")
_PROPERTIES = {
    **{name: name for name in ("title", "subject", "keywords", "description", "category", "language")},
    "creator": "author",
    "lastModifiedBy": "last_modified_by",
    "created": "created",
    "modified": "modified",
    "revision": "revision",
    "Company": "company",
    "Application": "application",
    "Pages": "pages",
    "Words": "words",
}
_FORMULAS = {
    "f": "{num}/{den}",
    "sSup": "{e}^{sup}",
    "sSub": "{e}_{sub}",
    "sSubSup": "{e}_{sub}^{sup}",
    "sPre": "_{sub}^{sup} {e}",
    "rad": "√{e}",
    "nary": "{sign}_{sub}^{sup} {e}",
    "limLow": "{e}_{lim}",
    "limUpp": "{e}^{lim}",
    "func": "{fName} {e}",
}


class Relation(NamedTuple):
    kind: str
    target: str
    """The name of a part, or an address outside the file."""


class Part(NamedTuple):
    package: "Package"
    root: Element
    relations: dict[str, Relation]

    def follow(self, relation_id: str | None) -> "Part":
        return self.package.part(self.address(relation_id))

    def address(self, relation_id: str | None) -> str:
        return self.relations.get(relation_id or "", Relation("", "")).target

    def pictures(self) -> list[bytes]:
        """In the order in which the part shows them."""
        shown = (each.get(f"{R}embed") for each in self.root.iter(f"{A}blip"))
        return self.package.read_pictures(map(self.address, shown))

    def drawn_text(self, relation_id: str | None) -> list[Block]:
        """The words of a picture that holds them as text."""
        name = self.address(relation_id)
        return (
            drawn_text(self.package.read(name))
            if name.lower().endswith((".emf", ".wmf")) and name in self.package
            else []
        )

    def related(self, kind: str) -> list["Part"]:
        names = dict.fromkeys(each.target for each in self.relations.values() if each.kind == kind)
        return [self.package.part(name) for name in names if name in self.package]


class Package:
    def __init__(self, archive: zipfile.ZipFile, file_name: str) -> None:
        self._archive, self._file_name = archive, file_name
        self._members = {member.filename.lower(): member for member in archive.infolist()}
        self._top = Part(self, Element(""), self.relations(""))

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._members

    def names(self) -> list[str]:
        return self._archive.namelist()

    def main(self) -> Part:
        for part in self._top.related("officeDocument"):
            return part
        raise zipfile.BadZipFile("its main part is missing")

    def part(self, name: str) -> Part:
        return Part(self, self._parse(name), self.relations(name))

    def properties(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for kind in ("core-properties", "extended-properties", "extendedProperties"):
            for element in (each for part in self._top.related(kind) for each in part.root):
                if (key := _PROPERTIES.get(local_name(element))) and (text := (element.text or "").strip()):
                    found[key] = whole_number(text) if key in ("pages", "words", "revision") else text
        custom = (each for part in self._top.related("custom-properties") for each in part.root)
        if values := {each.get("name", ""): "".join(each.itertext()) for each in custom}:
            found["custom"] = values
        return found

    def read(self, name: str) -> bytes:
        if name not in self:
            raise zipfile.BadZipFile(f"its part {name!r} is missing")
        member = self._members[name.lower()]
        with self._archive.open(member) as file:
            return file.read(member.file_size + 1)  # Without a size, it would unpack past the stated one.

    def read_pictures(self, names: Iterable[str]) -> list[bytes]:
        """Those that lie within the file, each once."""
        return [self.read(name) for name in dict.fromkeys(names) if name in self]

    def _parse(self, name: str) -> Element:
        content = self.read(name)
        if name.endswith("styles.xml"):  # Most of it is a list for Word's menus.
            start, end = content.find(b"<w:latentStyles"), content.find(b"</w:latentStyles>")
            content = (
                content[:start] + content[end + len(b"</w:latentStyles>") :] if 0 < start < end else content
            )
        if b"purl.oclc.org" in content:  # Strict Open XML differs in little but its namespaces.
            content = _STRICT.sub(rb"\1%b/\2/2006/" % _SCHEMAS.encode(), content)
        return parse_xml(content, f"The part {name} of {self._file_name!r}")

    def relations(self, name: str) -> dict[str, Relation]:
        folder, file = posixpath.split(name)
        listing = posixpath.join(folder, "_rels", f"{file}.rels")
        relations = {}
        for entry in self._parse(listing) if listing in self else ():
            target = entry.get("Target", "")
            if entry.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join("/", folder, unquote(target))).lstrip("/")
            relations[entry.get("Id", "")] = Relation(entry.get("Type", "").rpartition("/")[2], target)
        return relations


@contextmanager
def open_package(path: Path) -> Iterator[Package]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_listing(archive, path)
            yield Package(archive, path.name)
    except (*DAMAGE, OSError) as error:
        raise SkillValidationError(f"{path.name!r} is damaged: {error}. Save or download it again.") from None


def local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def whole_number(text: str | None, default: int = 0) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 10 else default


def signed_number(text: str | None) -> int:
    return -whole_number(text[1:]) if text and text.startswith("-") else whole_number(text)


def frame_of(shape: Element) -> tuple[int, int, int, int] | None:
    """The corner, width and height that a drawn shape states for itself."""
    corner, size = (shape.find(f"{{*}}spPr/{A}xfrm/{A}{name}") for name in ("off", "ext"))
    if corner is None or size is None:
        return None
    x, y, width, height = map(
        signed_number, (corner.get("x"), corner.get("y"), size.get("cx"), size.get("cy"))
    )
    return x, y, width, height


def graphic_blocks(part: Part, graphic: Element) -> Iterator[Block]:
    """The words of a SmartArt diagram, or the title and the values of a chart."""
    for child in graphic:
        if local_name(child) == "relIds":
            yield from map(paragraph, drawn_lines(part.follow(child.get(f"{R}dm")).root))
        elif child.tag == f"{C}chart":
            chart = part.follow(child.get(f"{R}id")).root
            yield from (paragraph(line) for title in chart.iter(f"{C}title") for line in drawn_lines(title))
            yield _chart_table(list(chart.iter(f"{C}ser")))


def drawn_lines(element: Element) -> list[str]:
    return ["".join(text.text or "" for text in line.iter(f"{A}t")) for line in element.iter(f"{A}p")]


def _chart_table(series: list[Element]) -> Table:
    def points(one: Element, *tags: str) -> dict[int, str]:
        found = [point for tag in tags for point in one.findall(f"{C}{tag}//{C}pt")]
        return {
            whole_number(point.get("idx")): _as_typed(point.findtext(f"{C}v", ""))
            for point in reversed(found)
        }

    columns: list[tuple[str, dict[int, str]]] = []
    labels = None
    for one in series:
        if labels != (labels := points(one, "cat", "xVal")):
            columns.append(("", labels))
        columns.append((one.findtext(f"{C}tx//{C}v", ""), points(one, "val", "yVal")))
    places = sorted({at for _, values in columns for at in values})
    check_cells(len(places) * len(columns))
    rows = [[name for name, _ in columns], *([values.get(at, "") for _, values in columns] for at in places)]
    return Table([[[Span(text)] for text in row] for row in rows])


def _as_typed(value: str) -> str:
    """Office stores 4.4 as 4.4000000000000004, and shows no more than 15 digits."""
    return f"{float(value):.15g}" if _LONG_FRACTION.fullmatch(value) else value


def formula(element: Element) -> str:
    """An equation on one line, as in (a+b)/2."""
    name = local_name(element)
    if name == "t":
        return element.text or ""
    parts = [(local_name(child), formula(child)) for child in element if not child.tag.endswith("Pr")]

    def setting(key: str, default: str) -> str:
        found = element.find(f"{M}{name}Pr/{M}{key}")
        return default if found is None else found.get(f"{M}val", "")

    texts = [text for _, text in parts]
    if name == "d":
        return setting("begChr", "(") + setting("sepChr", "|").join(texts) + setting("endChr", ")")
    # A binomial coefficient is a fraction with no bar, and no quotient.
    if name in ("m", "eqArr", "mr") or (name == "f" and setting("type", "") == "noBar"):
        return (", " if name == "mr" else "; ").join(texts)
    if name in ("acc", "bar"):  # The mean of x is not x.
        line = "\N{COMBINING OVERLINE}" if setting("pos", "") == "top" else "\N{COMBINING LOW LINE}"
        return term("".join(texts)) + (
            line if name == "bar" else setting("chr", "\N{COMBINING CIRCUMFLEX ACCENT}")
        )
    if name not in _FORMULAS:
        return side_by_side((text, key in _FORMULAS) for key, text in parts)
    grouped = {key: term(text) for key, text in parts}
    if name == "rad" and grouped.get("deg"):
        return f"{grouped.get('e', '')}^(1/{grouped['deg']})"
    grouped["sign"] = setting("chr", "∫")
    return re.sub(
        r"([_^]?)\{(\w+)\}",
        lambda slot: slot[1] + grouped[slot[2]] if grouped.get(slot[2]) else "",
        _FORMULAS[name],
    )
