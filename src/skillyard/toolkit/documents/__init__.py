"""The readers of documents. Each library is loaded when a file first needs it.

    from skillyard.toolkit.documents.reader import read_document

    document = read_document(file_path, markdown=True)
    context.metadata.update(document.metadata)
    return document.text

`detect.detect_type(path)` names a file's real type, as its usual suffix: one of the keys of `detect.TYPES`,
    whose values describe them in words. It looks at the content. The suffix counts only where the content
    cannot tell: Markdown from other text, and an HTML fragment from text. CSV and JSON are "txt", and
    `tables.formats` tells those apart. Naming a type does not prove that the file parses: read it for that.
`reader.read_document(path, markdown=False, password=None, page_range=None)` reads each type in
    `reader.READABLE`: pdf, docx, pptx, html, md, txt, xml (as text) and spreadsheets. It gives a
    `blocks.Document`:
    `text`      all of it, with a blank line between pages.
    `pages`     a `Page(text, number, name)` for each page, slide or sheet, counted from 1. Other types have
                one page, whose number is None.
    `metadata`  `format`, and what a reader should know, such as `pages_without_text`.
`html.read_html(source, markdown=False)` does the same for HTML in a string.
`plain.decode(content)` turns bytes into text.

Plain text has a blank line between paragraphs, a line for each list item, and tabs between a table's cells.
Markdown is CommonMark with pipe tables and `[^1]` footnotes. The document's own text is escaped in it. Its
only tags are `<br>` in a cell, and `<b> <i> <u> <s> <sup> <sub> <ins> <del>`. Pictures are left out. A
Markdown file comes back as it is, with whatever HTML it holds.

A type that cannot be read, a missing password and a damaged file each raise a `SkillError` that names the
cause and the fix. So does a PDF with no text at all.
"""
