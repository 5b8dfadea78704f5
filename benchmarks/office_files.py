"""How many of a folder's office files are read rightly, beside markitdown if it is installed.

    python benchmarks/office_files.py FOLDER

A file is read rightly if the result holds 90% of the different words of its reference. The reference of NAME
is NAME.txt. Where that is missing it is made, by LibreOffice, pdftotext or Python's email package. Files
whose reference has no words, such as locked ones, are not counted.
"""

import email
import email.policy
import html
import re
import subprocess
import sys
import tempfile
import time
import unicodedata
import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

WRITER, IMPRESS = ("doc", "docx", "odt", "rtf"), ("ppt", "pptx", "odp")


def words(text):
    return set(
        re.findall(r"[^\W\d_]{3,}", unicodedata.normalize("NFKC", text.replace("\xad", "")).casefold())
    )


def without_tags(page):
    return html.unescape(re.sub(r"(?is)<(head|style|script)\b.*?</\1>|<!--.*?-->|<[^>]*>", " ", page))


def pdf_text(path):
    return subprocess.run(["pdftotext", path, "-"], capture_output=True).stdout.decode(errors="replace")


def make_references(files):
    with tempfile.TemporaryDirectory() as folder:
        for kinds, target in ((WRITER, "txt:Text (encoded):UTF8"), (IMPRESS, "pdf")):
            for kind in kinds:  # One kind at a time, since the results are named by their stems.
                if chosen := [file for file in files if file.suffix == f".{kind}"]:
                    office = ["soffice", f"-env:UserInstallation=file://{folder}/profile", "--headless"]
                    arguments = ["--convert-to", target, "--outdir", f"{folder}/{kind}", *chosen]
                    subprocess.run([*office, *arguments], capture_output=True)
        for file in files:
            kind, text = file.suffix[1:], ""
            made = Path(folder, kind, file.name)
            with suppress(Exception):  # It then has no reference.
                if kind in WRITER:
                    text = made.with_suffix(".txt").read_text()
                elif kind in (*IMPRESS, "pdf"):
                    text = pdf_text(made.with_suffix(".pdf") if kind in IMPRESS else file)
                elif kind == "epub":
                    with zipfile.ZipFile(file) as book:
                        pages = (book.read(name) for name in book.namelist() if "htm" in name[-5:])
                        text = " ".join(without_tags(page.decode()) for page in pages)
                elif kind == "eml":
                    message = email.message_from_bytes(file.read_bytes(), policy=email.policy.default)
                    text = f"{message['subject'] or ''} {without_tags(message.get_body().get_content())}"
            Path(f"{file}.txt").write_text(text, errors="replace")


def readers():
    with suppress(ImportError):
        from skillyard.toolkit.documents import read_document

        yield "skillyard", lambda file: read_document(file).text
    with suppress(ImportError):
        from markitdown import MarkItDown

        peer = MarkItDown()
        yield "markitdown", lambda file: peer.convert(file).markdown


def main(folder):
    files = sorted(file for file in folder.iterdir() if file.suffix != ".txt")
    make_references([file for file in files if not Path(f"{file}.txt").exists()])
    references = {file: found for file in files if (found := words(Path(f"{file}.txt").read_text()))}
    for name, read in readers():
        right, start = Counter(), time.process_time()
        for file, expected in references.items():
            try:
                text = read(file)
                # Marks may stand within a word, as where one letter is struck out.
                missing = sorted(
                    expected - words(text) - words(re.sub(r"\[-|-\]|\[\^[\w-]+\]|[*~]|-\n", "", text))
                )
            except Exception as error:
                missing = [repr(error)[:100], *expected]
            right[file.suffix] += (is_right := len(missing) <= 0.1 * len(expected))
            if not is_right and name == "skillyard":
                print(f"  {file.name}: {len(missing)} of {len(expected)} words missing: {missing[:6]}")
        totals = Counter(file.suffix for file in references)
        print(
            f"{name}: {right.total()} of {len(references)} in {time.process_time() - start:.0f} CPU-seconds"
        )
        print("  " + ", ".join(f"{kind[1:]} {right[kind]}/{total}" for kind, total in sorted(totals.items())))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
