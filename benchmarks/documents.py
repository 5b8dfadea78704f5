"""Measures the extractors against kreuzberg and markitdown, and the search of a folder.

    python benchmarks/documents.py CORPUS [quality] [pdf] [docx] [search]

CORPUS holds pdf/py-pdf (py-pdf/sample-files, with the book of py-pdf/benchmarks), docx (the test files of
mammoth and markitdown) and html (scrapinghub/article-extraction-benchmark). Skillyard runs through the
executor with the sandbox on. The peers run in this process, warm and unconfined, with no cache and no OCR.
"""

import asyncio
import gzip
import json
import re
import shutil
import statistics
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

from timing import race, readable, report

from skillyard import Runtime, SkillsConfig

BOOK = "pdf/py-pdf/GeoTopo-komprimiert.pdf"


def shingles(text):
    words = re.findall(r"\w+", text)
    return Counter(tuple(words[at : at + 4]) for at in range(max(len(words) - 3, 1)))


async def quality(run, corpus, scratch):
    from rapidfuzz.fuzz import ratio

    text = (await run("pdf_text_extractor", file_path=corpus / BOOK)).output
    print(
        f"Book: {ratio(text, (corpus / 'pdf/py-pdf/GeoTopo-book.txt').read_text()) / 100:.4f} (target 0.96)"
    )
    truth = json.loads((corpus / "html/ground-truth.json").read_text())
    precisions, recalls = [], []
    for page in sorted((corpus / "html/articles").iterdir()):
        source = gzip.decompress(page.read_bytes()).decode()
        found = shingles((await run("html_content_extractor", html_content=source, main_content=True)).output)
        wanted = shingles(truth[page.name.partition(".")[0]]["articleBody"])
        precisions.append((found & wanted).total() / found.total())
        recalls.append((found & wanted).total() / wanted.total())
    by_page = statistics.mean(map(statistics.harmonic_mean, zip(precisions, recalls, strict=True)))
    of_means = statistics.harmonic_mean([statistics.mean(precisions), statistics.mean(recalls)])
    print(
        f"Articles, {len(recalls)} pages: mean F1 {by_page:.4f}, F1 of the means {of_means:.4f} (target 0.95)"
    )


async def compare(run, skill, file, peer, read, target):
    async def rival():
        read(str(file))

    started = time.perf_counter()
    await rival()
    rivals = {"Skillyard": lambda: run(skill, file_path=file), peer: rival}
    if time.perf_counter() - started < 2:
        times = await race(rivals, 0.1)
    else:  # It is too slow to be timed more than once.
        started = time.perf_counter()
        await rival()
        once = {peer: time.perf_counter() - started}
        times = await race({"Skillyard": rivals["Skillyard"]}, 0.1) | once
    report(f"Text of {file.name}", times, target)


async def pdf(run, corpus, scratch):
    from kreuzberg import ExtractionConfig, extract_file_sync
    from markitdown import MarkItDown

    config = ExtractionConfig(use_cache=False)
    await compare(
        run,
        "pdf_text_extractor",
        corpus / BOOK,
        "kreuzberg",
        lambda path: extract_file_sync(path, config=config),
        2,
    )
    for name in ("pdf/markitdown/test.pdf", "pdf/py-pdf/pdflatex-4-pages.pdf", BOOK):
        await compare(run, "pdf_text_extractor", corpus / name, "markitdown", MarkItDown().convert, 10)


async def docx(run, corpus, scratch):
    from markitdown import MarkItDown

    paper, long = corpus / "docx/markitdown/test.docx", scratch / "test-200-times.docx"
    with zipfile.ZipFile(paper) as source, zipfile.ZipFile(long, "w", zipfile.ZIP_DEFLATED) as copy:
        for name in source.namelist():
            body = rb"(?s)(?<=<w:body>).*(?=<w:sectPr)"
            copy.writestr(name, re.sub(body, lambda found: found[0] * 200, source.read(name)))
    for file in (
        corpus / "docx/mammoth/single-paragraph.docx",
        corpus / "docx/mammoth/tables.docx",
        paper,
        long,
    ):
        await compare(run, "docx_text_extractor", file, "markitdown", MarkItDown().convert, 2)


async def search(run, corpus, scratch):
    for copies in (1, 30):
        (folder := scratch / f"books-{copies}").mkdir()
        for number in range(copies):
            shutil.copy(corpus / BOOK, folder / f"{number}.pdf")
        await run("document-search.search", query="warm", folder=corpus / "docx")
        first, *later = [
            (await run("document-search.search", query="kompakter Raum", folder=folder)).duration_ms / 1000
            for _ in range(6)
        ]
        again = statistics.median(later)
        print(f"Search of {copies} x the book: first {readable(first)}, again {readable(again)}")


async def main(corpus, *chosen):
    corpus = Path(corpus).resolve()
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as state:
        config = SkillsConfig(enable_builtin=True, workspace=scratch, read_paths=[corpus], state_dir=state)
        async with Runtime(config) as runtime:

            async def run(skill, **arguments):
                given = {
                    key: str(value) if isinstance(value, Path) else value for key, value in arguments.items()
                }
                return (await runtime.executor.execute(skill, given)).unwrap()

            for part in (quality, pdf, docx, search):
                if part.__name__ in chosen or not chosen:
                    await part(run, corpus, Path(scratch))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
