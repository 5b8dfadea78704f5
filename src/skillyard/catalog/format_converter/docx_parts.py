"""The parts of a Word file that do not depend on its text."""

SCHEMAS = "http://schemas.openxmlformats.org"
RELATIONSHIPS = f"{SCHEMAS}/officeDocument/2006/relationships"
NAMESPACES = (
    f'xmlns:w="{SCHEMAS}/wordprocessingml/2006/main" xmlns:r="{RELATIONSHIPS}" '
    f'xmlns:wp="{SCHEMAS}/drawingml/2006/wordprocessingDrawing" xmlns:a="{SCHEMAS}/drawingml/2006/main" '
    f'xmlns:pic="{SCHEMAS}/drawingml/2006/picture"'
)
WORD_PARTS = ("styles", "numbering", "settings", "footnotes")
# In twentieths of a point, as are all lengths but those of pictures.
INDENT = 480
# In points.
CELL_SIZE, SMALLEST_CELL_SIZE = 10, 6

_MEDIA = "application/vnd.openxmlformats-"
_MONO = '<w:rFonts w:ascii="Consolas" w:hAnsi="Consolas" w:cs="Consolas"/>'
_GREY = '<w:shd w:val="clear" w:color="auto" w:fill="F2F2F2"/>'
_LINE = 'w:val="single" w:color="AAAAAA"'


def _size(half_points: int) -> str:
    return f'<w:sz w:val="{half_points}"/><w:szCs w:val="{half_points}"/>'


def _style(key: str, name: str, paragraph: str | None, run: str = "", after: str = "") -> str:
    kind, base = ("character", "") if paragraph is None else ("paragraph", '<w:basedOn w:val="Normal"/>')
    return (
        f'<w:style w:type="{kind}" w:styleId="{key}"><w:name w:val="{name}"/>{base}{after}<w:qFormat/>'
        + ("" if paragraph is None else f"<w:pPr>{paragraph}</w:pPr>")
        + f"<w:rPr>{run}</w:rPr></w:style>"
    )


STYLES = "".join(
    [
        '<w:docDefaults><w:rPrDefault><w:rPr><w:rFonts w:ascii="Calibri" w:hAnsi="Calibri" w:cs="Arial"/>'
        f"{_size(22)}</w:rPr></w:rPrDefault><w:pPrDefault><w:pPr>"
        '<w:spacing w:after="140" w:line="264" w:lineRule="auto"/>'
        "</w:pPr></w:pPrDefault></w:docDefaults>",
        '<w:style w:type="paragraph" w:default="1" w:styleId="Normal"><w:name w:val="Normal"/></w:style>',
        *(
            _style(
                f"Heading{level}",
                f"heading {level}",
                f'<w:keepNext/><w:spacing w:before="280" w:after="100"/><w:outlineLvl w:val="{level - 1}"/>',
                f"<w:b/><w:bCs/>{_size(size)}",
                '<w:next w:val="Normal"/>',
            )
            for level, size in enumerate((36, 30, 26, 24, 22, 22), 1)
        ),
        _style("ListParagraph", "List Paragraph", '<w:spacing w:after="70"/>'),
        *(
            _style(
                f"Table{size}",
                f"Table Text {size}",
                '<w:spacing w:before="40" w:after="40"/>',
                _size(size * 2),
            )
            for size in range(SMALLEST_CELL_SIZE, CELL_SIZE + 1)
        ),
        _style("Quote", "Quote", f'<w:pBdr><w:left {_LINE} w:sz="18" w:space="8"/></w:pBdr>'),
        _style("SourceCode", "Source Code", _GREY, _MONO + _size(18)),
        _style("FootnoteText", "footnote text", '<w:spacing w:after="40"/>', _size(18)),
        _style("FootnoteReference", "footnote reference", None, '<w:vertAlign w:val="superscript"/>'),
        _style("Hyperlink", "Hyperlink", None, '<w:color w:val="1A4F9C"/><w:u w:val="single"/>'),
        '<w:style w:type="table" w:styleId="TableGrid"><w:name w:val="Table Grid"/><w:tblPr><w:tblBorders>',
        *(
            f'<w:{side} {_LINE} w:sz="4"/>'
            for side in ("top", "left", "bottom", "right", "insideH", "insideV")
        ),
        '</w:tblBorders><w:tblCellMar><w:left w:w="80" w:type="dxa"/><w:right w:w="80" w:type="dxa"/>'
        '</w:tblCellMar></w:tblPr><w:tblStylePr w:type="firstRow"><w:rPr><w:b/><w:bCs/></w:rPr>'
        f"<w:tcPr>{_GREY}</w:tcPr></w:tblStylePr></w:style>",
    ]
)
# In the order that the format demands.
MARKS = {
    "code": _MONO,
    "b": "<w:b/><w:bCs/>",
    "i": "<w:i/><w:iCs/>",
    "s": "<w:strike/>",
    "u": '<w:u w:val="single"/>',
    "sup": '<w:vertAlign w:val="superscript"/>',
    "sub": '<w:vertAlign w:val="subscript"/>',
}
RULE = f'<w:p><w:pPr><w:pBdr><w:bottom {_LINE} w:sz="6" w:space="1"/></w:pBdr></w:pPr></w:p>'
SEPARATORS = "".join(
    f'<w:footnote w:type="{kind}" w:id="{number}"><w:p><w:r><w:{kind}/></w:r></w:p></w:footnote>'
    for number, kind in enumerate(("separator", "continuationSeparator"), -1)
)
SETTINGS = (
    '<w:footnotePr><w:footnote w:id="-1"/><w:footnote w:id="0"/></w:footnotePr><w:compat><w:compatSetting '
    'w:name="compatibilityMode" w:uri="http://schemas.microsoft.com/office/word" w:val="15"/></w:compat>'
)
CONTENT_TYPES = (
    f'<Types xmlns="{SCHEMAS}/package/2006/content-types">'
    f'<Default Extension="rels" ContentType="{_MEDIA}package.relationships+xml"/>'
    '<Default Extension="png" ContentType="image/png"/><Default Extension="jpeg" ContentType="image/jpeg"/>'
    f'<Override PartName="/docProps/core.xml" ContentType="{_MEDIA}package.core-properties+xml"/>'
    + "".join(
        f'<Override PartName="/word/{name.removesuffix(".main")}.xml" '
        f'ContentType="{_MEDIA}officedocument.wordprocessingml.{name}+xml"/>'
        for name in ("document.main", *WORD_PARTS)
    )
    + "</Types>"
)
LIST_KINDS = "".join(
    f'<w:abstractNum w:abstractNumId="{key}"><w:multiLevelType w:val="multilevel"/>'
    + "".join(
        f'<w:lvl w:ilvl="{level}"><w:start w:val="1"/><w:numFmt w:val="{form}"/>'
        f'<w:lvlText w:val="{f"%{level + 1}." if key else "•◦▪"[level % 3]}"/>'
        f'<w:pPr><w:ind w:left="{INDENT * (level + 1)}" w:hanging="{INDENT * 3 // 4}"/></w:pPr></w:lvl>'
        for level in range(9)
    )
    + "</w:abstractNum>"
    for key, form in enumerate(("bullet", "decimal"))
)


def drawing(number: int, relation: str, description: str, width: int, height: int) -> str:
    extent = f'cx="{width}" cy="{height}"'
    return (
        f'<w:r><w:drawing><wp:inline><wp:extent {extent}/><wp:docPr id="{number}" name="Picture {number}" '
        f'descr="{description}"/><a:graphic><a:graphicData uri="{SCHEMAS}/drawingml/2006/picture"><pic:pic>'
        f'<pic:nvPicPr><pic:cNvPr id="{number}" name="Picture {number}"/><pic:cNvPicPr/></pic:nvPicPr>'
        f'<pic:blipFill><a:blip r:embed="{relation}"/><a:stretch><a:fillRect/></a:stretch></pic:blipFill>'
        f'<pic:spPr><a:xfrm><a:off x="0" y="0"/><a:ext {extent}/></a:xfrm><a:prstGeom prst="rect"/>'
        "</pic:spPr></pic:pic></a:graphicData></a:graphic></wp:inline></w:drawing></w:r>"
    )
