"""Seeded inputs of any size. Each file is made once, in the current folder, and named by its size."""

import base64
import random
import subprocess
import sys
import zipfile
from functools import cache, wraps
from itertools import accumulate
from pathlib import Path

import numpy as np
import polars as pl

FRAMES = (
    "The council in Lisbon said that the {} of the {} was a good thing for the {}.",
    "Maria Jensen loved the new {} and wrote about its {} and its {} in a letter.",
    "We had a wonderful time with the {}, although the {} came late from the {}.",
    "People who work on the {} think that every {} should have a better {} next year.",
)
KEY = "sk-only-a-benchmark-4f9c2b7e"
LAST = "Zanzibar"
"""Ends each text, so that an answer shows that all of it was read."""


@cache
def _vocabulary():
    """Words that are as uneven in frequency as real ones."""
    draw = random.Random(0)
    syllables = [first + second for first in "bcdfglmnprst" for second in ("a", "e", "in", "or", "er", "al")]
    words = ["".join(draw.choices(syllables, k=draw.randint(2, 3))) for _ in range(20_000)]
    return words, list(accumulate(1 / rank for rank in range(1, len(words) + 1)))


@cache
def paragraphs(count, seed=0):
    """Of five sentences, and about 430 characters."""
    draw, (words, weights) = random.Random(seed), _vocabulary()

    def sentence():
        return draw.choice(FRAMES).format(*draw.choices(words, cum_weights=weights, k=3))

    made = [" ".join(sentence() for _ in range(5)) for _ in range(count)]
    return [*made[:-1], f"{made[-1]} Then they sailed to {LAST}."]


def prose(count, seed=0):
    return "\n\n".join(paragraphs(count, seed))


def html(count, links=""):
    parts = (
        f'<div class="item"><h2>Part {number}</h2><p>{text}</p></div>'
        for number, text in enumerate(paragraphs(count))
    )
    return (
        f"<!doctype html><html><head><title>Notes</title></head><body>{links}{''.join(parts)}</body></html>"
    )


def made_once(suffix):
    def decorate(write):
        @wraps(write)
        def name_of(count):
            if not (path := Path(f"{write.__name__}-{count}{suffix}")).exists():
                write(path, count)
            return path.name

        return name_of

    return decorate


@cache
def orders(rows):
    """`load` rises, has a daily cycle and one spike. `level` steps up halfway. `total` is 3 x `units`."""
    draw, place = np.random.default_rng(0), np.arange(rows)
    units = draw.poisson(20, rows)
    load = 50 + 20 * place / rows + 10 * np.sin(place * np.pi / 12) + draw.normal(size=rows)
    load[rows * 3 // 4] += 100
    columns = {
        "id": place,
        "time": (946_684_800_000 + 3_600_000 * place).astype("datetime64[ms]"),
        "region": pl.Series(["north", "south", "east", "west"]).gather(place % 4),
        "channel": pl.Series(["shop", "web"]).gather(place // 4 % 2),
        "units": units,
        "total": (3 * units + draw.normal(size=rows)).round(2),
        "load": load.round(3),
        "level": (10 * (place >= rows // 2) + draw.normal(size=rows)).round(3),
    }
    return pl.DataFrame(columns)


@made_once(".csv")
def table(path, rows):
    orders(rows).write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")


@made_once(".xlsx")
def workbook(path, rows):
    orders(rows).write_excel(path)


@made_once(".json")
def records(path, rows):
    orders(rows).write_json(path)


@made_once(".csv")
def posts(path, count):
    texts = [text[:150] for text in paragraphs(count)]
    columns = {
        "Date": (1_600_000_000_000 + 1_020_000 * np.arange(count)).astype("datetime64[ms]"),
        "Post text": [f"{text} #tag{number % 50}" for number, text in enumerate(texts)],
        "Likes": np.arange(count) % 97,
    }
    pl.DataFrame(columns).write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")


@made_once(".md")
def markdown(path, count):
    path.write_text(
        "".join(f"## Part {number}\n\n{text}\n\n" for number, text in enumerate(paragraphs(count)))
    )


@made_once(".pdf")
def pdf(path, pages):
    # In a process of its own, whose threads and memory end with it.
    script = "import sys, typst; typst.compile(sys.stdin.buffer.read(), output=sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, path], input=prose(pages * 9).encode(), check=True)


@made_once(".docx")
def docx(path, count):
    formats = "http://schemas.openxmlformats.org"
    body = "".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in paragraphs(count))
    kind = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{formats}/package/2006/content-types">'
        f'<Override PartName="/word/document.xml" ContentType="{kind}"/></Types>',
        "_rels/.rels": f'<Relationships xmlns="{formats}/package/2006/relationships"><Relationship Id="r" '
        f'Type="{formats}/officeDocument/2006/relationships/officeDocument" Target="word/document.xml"/>'
        "</Relationships>",
        "word/document.xml": f'<w:document xmlns:w="{formats}/wordprocessingml/2006/main">'
        f"<w:body>{body}</w:body></w:document>",
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, text in parts.items():
            file.writestr(name, text)


@made_once("")
def folder(path, count):
    """Each text is in two files."""
    path.mkdir()
    for number, text in enumerate(paragraphs(count // 2)):
        (path / f"note-{number}.txt").write_text(f"{number}. {text}")
        (path / f"note-{number}.md").write_text(f"{number}. {text}")


def rows_in_parquet(encoded):
    return pl.read_parquet(base64.b64decode(encoded)).height
