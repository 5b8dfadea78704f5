"""Measure the converter and the validator through the executor, with the sandbox on.

Usage: python benchmarks/conversion.py CORPUS [fidelity] [scaling] [validation]

fidelity    The share of each source's letters and digits that the converted file holds, by their counts.
scaling     Seconds for a document, and for one four times as long.
validation  The corpus files that are called invalid, and the copies cut to half that are called valid.
"""

import asyncio
import gzip
import re
import shutil
import sys
import tempfile
import time
import unicodedata
from collections import Counter
from pathlib import Path

from skillyard import Runtime, SkillsConfig
from skillyard.toolkit.documents.reader import read_document

SHAPES = {
    "prose": lambda n: "".join(
        f"## Part {at}\n\n{'Some *plain* words of part ' * 30}{at}.\n\n- one\n- two {at}\n\n"
        for at in range(n)
    ),
    "table": lambda n: (
        "| a | b | c |\n|-|-|-|\n" + "".join(f"| {at} | row {at} | x |\n" for at in range(n * 5))
    ),
    "notes": lambda n: "".join(f"Claim {at}.[^{at}]\n\n[^{at}]: Source {at}.\n\n" for at in range(n * 2)),
    "one paragraph": lambda n: "".join(f"word{at} and " for at in range(n * 50)),
}


def letters(path):
    without_labels = re.sub(r"\[\^[\w-]+\]", "", read_document(path).text)
    return Counter(filter(str.isalnum, unicodedata.normalize("NFKC", without_labels)))


def files_of(kind, corpus, folder):
    for path in sorted((corpus / kind).rglob(f"*.{kind}*")):
        if path.suffix == ".gz":
            (folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
        yield folder / path.stem if path.suffix == ".gz" else path


async def convert(runtime, source, output):
    arguments = {"file_path": str(source), "output_path": str(output), "overwrite": True}
    return await runtime.executor.execute("format-converter.convert", arguments)


async def fidelity(runtime, corpus, folder):
    for kind, target in (
        ("docx", "pdf"),
        ("html", "pdf"),
        ("html", "docx"),
        ("pdf", "docx"),
        ("pdf", "html"),
    ):
        shares = {}
        for source in files_of(kind, corpus, folder):
            result = await convert(runtime, source, output := folder / f"out.{target}")
            if result.is_err():
                print(f"  refused {source.name[:30]}: {result.unwrap_err().message[:140]}")
            elif wanted := letters(source):
                shares[source.name[:30]] = (wanted & letters(output)).total() / wanted.total()
        worst = {name: round(shares[name], 3) for name in sorted(shares, key=shares.get)[:3]}
        print(
            f"{kind} to {target}: {len(shares)} files, mean {sum(shares.values()) / len(shares):.4f}, {worst}"
        )


async def scaling(runtime, _, folder):
    for shape, make in SHAPES.items():
        for target in ("pdf", "docx"):
            seconds = []
            for size in (1, 500, 2000):
                (source := folder / "long.md").write_text(make(size))
                start = time.perf_counter()
                (await convert(runtime, source, folder / f"long.{target}")).unwrap()
                seconds.append(f"{source.stat().st_size >> 10} KB {time.perf_counter() - start:.2f} s")
            print(f"{shape} to {target}: {', '.join(seconds)}")


async def validation(runtime, corpus, folder):
    async def faults(path):
        result = await runtime.executor.execute("file-validator.validate_file", {"file_path": str(path)})
        return result.unwrap().output["faults"]

    for kind in ("pdf", "docx", "xlsx", "html", "csv"):
        files = sorted(path for path in (corpus / kind).rglob("*.*") if path.is_file())
        invalid = halves = missed = 0
        for path in files:
            if found := await faults(path):
                invalid += 1
                print(f"  {path.name[:40]}: {str(found[0])[:170]}")
            if path.suffix not in (".html", ".csv", ".txt", ".md", ".psv"):
                half = Path(shutil.copy(path, folder))
                half.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
                halves += 1
                missed += not await faults(half)
        print(f"{kind}: {invalid} of {len(files)} invalid; {missed} of {halves} halves pass")


async def main(corpus, *chosen):
    corpus = Path(corpus).resolve()
    with tempfile.TemporaryDirectory() as folder:
        config = SkillsConfig(enable_builtin=True, workspace=folder, read_paths=[corpus])
        async with Runtime(config) as runtime:
            for measure in (fidelity, scaling, validation):
                if not chosen or measure.__name__ in chosen:
                    await measure(runtime, corpus, Path(folder))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
