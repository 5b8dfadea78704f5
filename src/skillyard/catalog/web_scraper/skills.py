"""Scraping and crawling as skills."""

from typing import Any

from skillyard import Context, OutputPath, skill, skill_param

_TAGS = ["web", "network", "scraping", "html"]
_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_RECORDS = {"type": "array", "items": {"type": "object"}}
_FIELDS = (
    'By name, a CSS selector within the record: "h2" for its text, "a@href" for an attribute, ["li"] for all '
    'matches, "" or "@id" for the record itself.'
)


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties}


@skill(
    category="web",
    tags=_TAGS,
    capabilities=["web_scraping", "data_extraction"],
    supported_formats=["html"],
    examples=[
        "Scrape the product names and prices from this page",
        "Get all the links on this web page",
        "List every link on a page",
        "Extract the headlines from this site with a CSS selector",
    ],
    read_only=True,
    output_schema=_object(url=_TEXT, records=_RECORDS, fields_never_found=_TEXTS),
)
@skill_param("fields", description=f"{_FIELDS} Without it, each record is its text.")
async def scrape(
    url: str, context: Context, selector: str = "html", fields: dict[str, str | list[str]] | None = None
) -> dict[str, Any]:
    """Extract records from a web page with CSS selectors. Scripts on the page do not run.

    Args:
        url: The page's http or https address.
        selector: Matches each record, such as "div.product". By default the page is one record.
    """
    from skillyard.catalog.web_scraper.pages import Extractor, load

    extractor = Extractor(selector, fields or {"text": ""})
    page = await load(url, context)
    records = extractor.records(page.require(selector))
    return {"url": str(page.url), "records": records, "fields_never_found": extractor.never_found()}


@skill(
    category="web",
    tags=[*_TAGS, "table"],
    capabilities=["web_scraping", "table_extraction"],
    supported_formats=["html"],
    examples=["Get the table on this web page as rows", "Extract the rankings table from this URL"],
    read_only=True,
    output_schema={"type": "array", "items": _object(caption=_TEXT, columns=_TEXTS, rows=_RECORDS)},
)
async def extract_tables(url: str, context: Context, selector: str = "table") -> list[dict[str, Any]]:
    """Extract the tables of a web page, each as records named by its header.

    Args:
        url: The page's http or https address.
        selector: Matches the tables, or what holds them, such as "table.results".
    """
    from skillyard.catalog.web_scraper.pages import load
    from skillyard.catalog.web_scraper.tables import tables_in

    return tables_in(await load(url, context), selector)


@skill(
    category="web",
    tags=[*_TAGS, "crawling"],
    capabilities=["web_scraping", "web_crawling"],
    supported_formats=["html"],
    examples=[
        "Crawl this website and collect the text of its pages",
        "Scrape the products from every page of this shop",
        "Find the broken links on my site",
    ],
    output_schema=_object(
        pages={
            "type": "array",
            "items": _object(url=_TEXT, depth={"type": "integer"}, title=_TEXT, text=_TEXT, records=_RECORDS),
        },
        page_count={"type": "integer"},
        skipped={"type": "array", "items": _object(url=_TEXT, linked_from=_TEXT, reason=_TEXT)},
        stopped_by={"type": ["string", "null"], "description": "The limit that left pages unread, if any."},
        fields_never_found=_TEXTS,
    ),
)
@skill_param("fields", description=f"{_FIELDS} Without it and selector, each page gives its text.")
@skill_param("max_depth", minimum=0)
@skill_param("max_pages", minimum=1, maximum=10_000)
@skill_param("delay", minimum=0, maximum=20)
@skill_param("max_seconds", exclusiveMinimum=0)
async def crawl(
    url: str,
    context: Context,
    max_depth: int = 2,
    max_pages: int = 50,
    include: list[str] | None = None,
    exclude: list[str] | None = None,
    selector: str | None = None,
    fields: dict[str, str | list[str]] | None = None,
    delay: float = 0,
    max_seconds: float = 240,
    destination: OutputPath | None = None,
) -> dict[str, Any]:
    """Crawl a website by its links, obeying robots.txt, and give each page's text or records.

    Args:
        url: Where to start. The crawl stays on this host.
        max_depth: How many links away from the start to go.
        max_pages: The most URLs to visit.
        include: Follow only links that match one of these patterns, such as "/docs/*".
        exclude: Follow no link that matches one of these, such as "*?sort=*".
        selector: Matches each record on a page, such as "div.product".
        delay: Seconds between requests, if that is slower than the host's rate limit and Crawl-delay.
        max_seconds: Stop after this long, and give what was found.
        destination: Write the pages to this file as JSON Lines, in place of returning them.
    """
    from skillyard.catalog.web_scraper.crawling import Rules, crawl_site
    from skillyard.catalog.web_scraper.pages import Extractor

    extractor = Extractor(selector or "html", fields or {"text": ""}) if selector or fields else None
    rules = Rules(max_depth, max_pages, include or [], exclude or [], delay, max_seconds)
    return await crawl_site(url, rules, extractor, destination, context)
