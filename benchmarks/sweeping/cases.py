"""A case for each built-in skill and each runner.

In `url` and `destination`, `{site}` stands for the loopback server, and `{new}` for a number that is new on
each call.
"""

import math
import os
import shutil
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sweeping import inputs
from sweeping.inputs import LAST, folder, orders, prose, table


@dataclass
class Case:
    skill: str
    small: int
    usual: int
    unit: str
    job: Callable
    variant: str = ""
    once: Callable | None = None
    """Gives the calls that prepare for the job."""
    each_time: Callable | None = None
    """Gives the calls that come before every run of the job, and are timed with it."""
    calls: Callable | None = None
    """For a job that is not one call of the skill. It takes the front and the arguments."""
    only_front: str = ""

    @property
    def title(self):
        return f"{self.skill}, {self.variant}" if self.variant else self.skill


CASES = []


def case(skills, sizes, arguments, check, **more):
    """`arguments` takes the size, and `check` the output and the size."""
    for skill in skills.split():
        CASES.append(Case(skill, *sizes, lambda n: (arguments(n), lambda out: check(out, n)), **more))


def near(found, expected, within=1e-4):
    return math.isclose(found, expected, rel_tol=within)


def text(**more):
    return lambda n: {"text": prose(n), **more}


def file(make, **more):
    return lambda n: {"file_path": make(n), **more}


def whole(out, _):
    return LAST in out


def url(path, **more):
    return lambda n: {"url": "{site}" + path.format(n), **more}


ONE = (1, 1, "call")
ARTICLE = (1, 50, "paragraphs")
REPORT = (2, 500, "paragraphs")
ROWS = (200, 50_000, "rows")
SERIES = (200, 10_000, "rows")
FILES = (4, 500, "files")

# Runners
RUNNERS = {
    "echo": "in process",
    "echoes.warm": "basic",
    "echoes.fresh": "strict",
    "script.echo": "script",
    "wasm": "WASM",
    "remote.warm": "remote",
}
for name, runner in RUNNERS.items():
    case(
        name,
        (1, 100, "paragraphs"),
        lambda n, key="stdin" if runner == "script" else "text": {key: prose(n)},
        lambda out, n: out.get("data", out)["text"] == prose(n),
        variant=runner,
    )

# Small tools
case("current_datetime", ONE, lambda _: {"timezone": "UTC"}, lambda out, _: out.endswith("+00:00"))
case(
    "math_calculate",
    (2, 100, "terms"),
    lambda n: {"expression": " + ".join(f"{term} * 3 / 3" for term in range(n))},
    lambda out, n: int(out) == n * (n - 1) // 2,
)
case(
    "code_execute",
    (1, 1000, "printed lines"),
    lambda n: {"code": f"for line in range({n}): print(line)\n{n} * 2"},
    lambda out, n: out["value"] == n * 2 and len(out["stdout"].split()) == n,
)

# Documents
case("text-extractor.extract_text_from_pdf", (1, 30, "pages"), file(inputs.pdf), whole)
case("text-extractor.extract_text", (1, 30, "pages"), file(inputs.pdf, markdown=True), whole)
case("text-extractor.extract_text_from_docx", REPORT, file(inputs.docx), whole)
case("text-extractor.extract_text_from_html", REPORT, lambda n: {"html_content": inputs.html(n)}, whole)
case(
    "document-search.search",
    FILES,
    lambda n: {"query": LAST, "folder": folder(n)},
    lambda out, n: out["files_searched"] == n and LAST in str(out["passages"][0]),
    variant="of a known folder",
    once=lambda n: [("document-search.search", {"query": "tea", "folder": folder(n)})],
)
for suffix, holds in {
    "pdf": lambda path: Path(path).read_bytes().startswith(b"%PDF"),
    "docx": lambda path: LAST.encode() in zipfile.ZipFile(path).read("word/document.xml"),
}.items():
    case(
        "format-converter.convert",
        (2, 200, "paragraphs"),
        file(inputs.markdown, output_path=f"out.{suffix}", overwrite=True),
        lambda out, _, holds=holds: holds(out["output_path"]),
        variant=f"to {suffix}",
    )
for make, sizes in ((table, ROWS), (inputs.records, SERIES), (inputs.pdf, (1, 30, "pages"))):
    case(
        "file-validator.validate_file", sizes, file(make), lambda out, _: out["valid"], variant=make.__name__
    )

# Tables
for make, sizes in ((table, ROWS), (inputs.workbook, (200, 5000, "rows")), (inputs.records, SERIES)):
    case(
        "data-processor.query",
        sizes,
        file(make, sql="SELECT sum(units) AS units FROM data"),
        lambda out, n: out["rows"] == [{"units": orders(n)["units"].sum()}],
        variant=make.__name__,
    )
case(
    "data-processor.query",
    (10, 5000, "rows"),
    lambda n: (
        {"sql": f"SELECT n, md5(n::text) FROM generate_series(1, {n}) n", "database": "postgres"}
        | {"output_path": "out.csv", "overwrite": True}
    ),
    lambda out, n: out["row_count"] == n,
    variant="PostgreSQL",
)
case(
    "data-processor.server_rows",
    (10, 5000, "rows"),
    lambda n: {"sql": f"SELECT n FROM generate_series(1, {n}) n"},
    lambda out, n: inputs.rows_in_parquet(out) == n,
)
case(
    "data-processor.transform",
    ROWS,
    file(table, output_path="out.csv", overwrite=True, deduplicate=True, sort=["-total"]),
    lambda out, n: out["row_count"] == n and out["rows"][0]["total"] == orders(n)["total"].max(),
)
for kind, columns in {"line": ("time", "load"), "scatter": ("units", "total")}.items():
    case(
        "chart-generator.generate_chart",
        SERIES,
        file(table, chart_type=kind, x=columns[0], y=[columns[1]], output_path="out.png", overwrite=True),
        lambda out, _: Path(out["path"]).read_bytes().startswith(b"\x89PNG"),
        variant=kind,
    )

# Analysis
for kind in ("summary", "complete"):
    case(
        "data-analyzer.analyze_csv_data",
        ROWS,
        file(table, analysis_type=kind),
        lambda out, n: out["rows"] == n and near(out["columns"][4]["mean"], orders(n)["units"].mean()),
        variant=kind,
    )
case(
    "data-analyzer.calculate_statistics",
    (10, 10_000, "numbers"),
    lambda n: {"data": orders(n)["total"].to_list()},
    lambda out, n: near(out["std"], orders(n)["total"].std()),
)
for method in ("pearson", "kendall"):
    case(
        "data-analyzer.calculate_correlation",
        ROWS,
        file(table, columns=["units", "total", "load"], method=method),
        lambda out, _: out["matrix"][0][1] > 0.9,
        variant=method,
    )
case(
    "data-analyzer.fit_regression",
    ROWS,
    file(table, target="total", predictors=["units", "region"]),
    lambda out, n: out["n"] == n and near(out["coefficients"][1]["estimate"], 3, 0.05),
)
for name, group in {"t_test": "channel", "anova": "region", "rank_test": "region"}.items():
    case(
        f"data-analyzer.{name}",
        ROWS,
        file(table, columns=["total"], group=group),
        lambda out, n: sum(each["n"] for each in out["groups"]) == n and 0 <= out["p_value"] <= 1,
    )
case(
    "data-analyzer.chi_square_test",
    ROWS,
    file(table, columns=["region", "channel"]),
    lambda out, n: out["n"] == n and out["p_value"] > 0.99,
)
case(
    "data-analyzer.generate_summary",
    (1, 10, "figures"),
    lambda n: {"analysis": {f"region {at}": 700 + at for at in range(n)}},
    lambda out, n: str(699 + n) in out or f"{n - 20} more fields" in out,
)
for name, (column, check) in {
    "trend": ("load", lambda out, n: out["n"] == n and out["slope"] > 0),
    "seasonality": ("load", lambda out, n: out["n"] == n and out["seasonal"]),
    "anomalies": ("load", lambda out, n: n * 3 // 4 + 1 in [each["row"] for each in out["anomalies"]]),
    "change_points": ("level", lambda out, n: out["n"] == n and len(out["change_points"]) == 1),
}.items():
    case(f"pattern-detector.detect_{name}", SERIES, file(table, column=column, time_column="time"), check)
case(
    "social-media-analyzer.analyze", (20, 1000, "posts"), file(inputs.posts), lambda out, n: out["posts"] == n
)

# Language
for name, check in {
    "analyze_readability": lambda out, n: out["sentences"] == 5 * n + 1,
    "analyze_sentiment": lambda out, _: out["label"] == "positive",
    "detect_language": lambda out, _: out["language"] == "en",
    "extract_entities": lambda out, _: "Maria Jensen" in str(out["entities"]),
    "extract_keywords": lambda out, _: len(out["keywords"]) == 10,
}.items():
    case(f"text-analyzer.{name}", (2, 50, "paragraphs"), text(), check)
case(
    "text-transformer.format_text",
    REPORT,
    text(operations=["unwrap", "title", "wrap"]),
    lambda out, _: LAST in out and max(map(len, out.splitlines())) <= 80,
)
case(
    "text-transformer.summarize text_summarize",
    ARTICLE,
    text(max_sentences=2),
    lambda out, n: out[:40] in prose(n) and out.count(".") == 2,
)
case("text-transformer.summarize_with_model", ARTICLE, text(), lambda out, _: LAST in out["summary"])
case(
    "text-transformer.translate text_translate",
    ARTICLE,
    text(target_language="de"),
    lambda out, n: out == prose(n).upper(),
)
case("content-generator.generate", ARTICLE, lambda n: {"prompt": prose(n)}, whole)
case(
    "content-generator.render_template",
    (1, 1000, "rows"),
    lambda n: {
        "template": "{% for row in rows %}Dear {{ row.name }}, you owe {{ row.sum }}.\n{% endfor %}",
        "variables": {"rows": [{"name": f"Customer {row}", "sum": row} for row in range(n)]},
    },
    lambda out, n: out.count("Dear Customer") == n,
)

# Web
case("content-fetcher.fetch", (2, 200, "paragraphs"), url("/page/{}"), lambda out, _: LAST in out["text"])
case(
    "content-fetcher.fetch",
    (2, 200, "paragraphs"),
    url("/page/{}", main_content=True, markdown=True),
    lambda out, _: LAST in out["text"],
    variant="main content",
)
case(
    "web-scraper.scrape",
    (2, 200, "records"),
    url("/page/{}", selector=".item", fields={"title": "h2"}),
    lambda out, n: out["records"][-1] == {"title": f"Part {n - 1}"},
)
case(
    "web-scraper.extract_tables", (2, 500, "rows"), url("/table/{}"), lambda out, n: len(out[0]["rows"]) == n
)
case(
    "web-scraper.crawl",
    (2, 30, "pages"),
    lambda n: url("/site/{}/0", max_pages=n, max_depth=9)(n),
    lambda out, n: out["page_count"] == n,
)
case(
    "api-client.request http_request",
    (1, 1000, "items"),
    url("/items/{}"),
    lambda out, n: len(out["body"]) == n,
)
case(
    "api-client.get_all",
    (1, 10, "pages"),
    lambda n: url("/pages/{}/0", max_pages=n)(n),
    lambda out, n: len(out["items"]) == 100 * n,
)
case("api-client.list_secrets", ONE, lambda _: {}, lambda out, _: "shop" in str(out))
case(
    "web_search",
    (1, 5, "results"),
    lambda n: {"query": "tea", "max_results": n},
    lambda out, n: len(out) == n,
)


# Files
def moves(n, **more):
    """In a copy, since a file that was moved and put back is a changed one to a search."""
    if not os.path.exists(copy := f"moved-{n}"):
        shutil.copytree(folder(n), copy)
    return {"directory": copy, **more}


def backup(n, shelf="one", number=0, size=None):
    os.makedirs(f"{shelf}-{n}", exist_ok=True)
    return {"source": folder(size or n), "destination": f"{shelf}-{n}/{number}.tar.zst", "overwrite": True}


def one_backup(n):
    return [("backup-manager.create_backup", backup(n))]


def many_backups(n):
    return [("backup-manager.create_backup", backup(n, "many", number, 4)) for number in range(n)]


def counts_files(out, n):
    return out["files"] == n


case("file-organizer.organize", FILES, moves, counts_files, variant="dry run")
case(
    "file-organizer.undo",
    FILES,
    moves,
    counts_files,
    variant="with its organize",
    each_time=lambda n: [("file-organizer.organize", moves(n, dry_run=False))],
)
case("file-organizer.find_duplicates", FILES, moves, lambda out, n: out["duplicates"] == n // 2)
case("backup-manager.create_backup", FILES, backup, counts_files)
case(
    "backup-manager.verify_backup",
    FILES,
    lambda n: {"backup": f"one-{n}/0.tar.zst"},
    counts_files,
    once=one_backup,
)
case(
    "backup-manager.restore_backup",
    FILES,
    lambda n: {"backup": f"one-{n}/0.tar.zst", "destination": "restored-{new}"},
    lambda out, n: out["files"] == n == len(os.listdir(out["destination"])),
    once=one_backup,
)
case(
    "backup-manager.list_backups",
    (1, 5, "backups"),
    lambda n: {"directory": f"many-{n}"},
    lambda out, n: len(out["backups"]) == n,
    once=many_backups,
)
case(
    "backup-manager.prune_backups",
    (1, 5, "backups"),
    lambda n: {"directory": f"many-{n}", "keep": 1},
    lambda out, n: len(out["would_remove"]) == n - 1,
    once=many_backups,
)
