"""How many real CSV files the reader gets right: python benchmarks/csv_files.py CLONE [--show HALF]

CLONE is a clone of github.com/ws-garcia/CSVsniffer or of github.com/HPI-Information-Systems/Pollock, whose
authors labelled each file's dialect. A hash of the name puts each file into the tuning half or the held-out
half. Study only the tuning half's faults.

A file is right if it is read with its types, and every record that the labelled dialect gives is either a row
with the same cells, a row of the header, or reported as left out. Full records may not be left out as
titles or notes.
"""

import argparse
import csv
import io
import json
import zlib
from collections import Counter
from pathlib import Path

from skillyard import SkillError
from skillyard.toolkit.tables import read_table

SETS = {
    "GitHub": (
        "CSV_Wrangling/data/github/Manual_Dialect_Annotation.txt",
        "CSV_Wrangling/data/github/Curated files",
    ),
    "W3C CSVW": ("W3C-CSVW-Dialect_annotations.txt", "W3C-CSVW"),
    "Pollock": ("Dialect_annotations.txt", "CSV"),
}
SIGNS = {"comma": ",", "semicolon": ";", "tab": "\t", "vslash": "|", "nsign": "#", "space": " ", "colon": ":"}
SIGNS |= {"doublequote": '"', "singlequote": "'"}


def labelled(corpus):
    """Give each set's name, with its files and their dialects."""
    if (survey := corpus / "survey").is_dir():
        labels = {
            path: survey / "dialects" / f"{path.name}_dialect.json" for path in sorted(survey.glob("csv/*"))
        }
        found = {
            path: json.loads(label.read_text()).get("dialect")
            for path, label in labels.items()
            if label.exists()
        }
        yield "Pollock's survey", {path: dialect for path, dialect in found.items() if dialect}
        return
    for name, (labels, folder) in SETS.items():
        rows = csv.DictReader((corpus / labels).read_text().splitlines()[1:], delimiter="|")
        yield (
            name,
            {
                corpus / folder / row["file_name"]: {
                    "delimiter": SIGNS[row["fields_delimiter"]],
                    "quotechar": SIGNS[row["quotechar"]],
                    "escapechar": "\\" * (row["escapechar"] == "backslash"),
                }
                for row in rows
            },
        )


def filled(row):
    return tuple(" ".join(cell.split()) for cell in row if cell and cell.strip())


def verdict(path, label):
    try:
        read_table(path).frame.collect()
        table = read_table(path, typed=False)
    except SkillError as error:
        return "refused", error.message
    text = path.read_bytes().decode(table.metadata["encoding"]).removeprefix("\ufeff")
    dialect = {"delimiter": label["delimiter"] or "\x1f", "quotechar": label["quotechar"] or '"'}
    dialect["escapechar"] = "\\" if label["escapechar"] == "\\" else None
    records = Counter(
        filter(None, map(filled, csv.reader(io.StringIO(text, newline=""), skipinitialspace=True, **dialect)))
    )
    rows = Counter(map(filled, table.frame.collect().rows()))
    left_out = [entry for entry in table.metadata.get("rows_left_out", []) if entry["reason"] != "empty"]
    reported = sum(entry["count"] for entry in left_out)
    if changed := rows - records:
        return "misread", f"{changed.total()} rows such as {next(iter(changed))}"
    lost, width = records - rows, max(map(len, rows), default=0)
    full = sum(count for record, count in lost.items() if len(record) >= width and record[0][0] != "#")
    repeats = sum(entry["count"] for entry in left_out if entry["reason"] in ("repeated header", "total"))
    if lost.total() > reported + 2 or full > repeats + 3:
        return "misread", f"{rows.total()} rows of {records.total()}, and left out {left_out}"
    return "right", ""


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--show", choices=["tuning", "held-out"], help="List this half's faults.")
    parser.add_argument("--only", choices=["tuning", "held-out"])
    arguments = parser.parse_args()
    for name, files in labelled(arguments.corpus):
        counts = {"tuning": Counter(), "held-out": Counter()}
        for path, label in files.items():
            half = "held-out" if zlib.crc32(path.name.encode()) % 2 else "tuning"
            if path.is_file() and arguments.only in (None, half):
                outcome, reason = verdict(path, label)
                counts[half][outcome] += 1
                if reason and half == arguments.show:
                    print(f"    {path.name}: {outcome}: {reason[:170]}")
        for half, count in counts.items():
            outcomes = ", ".join(f"{count[outcome]} {outcome}" for outcome in ("right", "refused", "misread"))
            print(f"{name}, {half} half of {count.total()} files: {outcomes}")


if __name__ == "__main__":
    main()
