import json
import threading

import pytest
import pytest_asyncio
from catalog.sites import redirect, reply, running_site, web_runtime

pytestmark = pytest.mark.asyncio(loop_scope="module")
SCRAPE, TABLES, CRAWL = (f"web-scraper.{name}" for name in ("scrape", "extract_tables", "crawl"))
SHOP = """<base href="/shop/">
<div class=item id=a><h2>Red <b>r</b>ake</h2><a href="rake">more</a><ul><li>steel<li>ash</ul></div>
<div class=item id=b><h2>Hoe<br>deluxe<script>x()</script></h2><div>sold out</div></div>"""


@pytest.fixture(scope="module")
def site():
    with running_site() as site:
        yield site


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def web(site, tmp_path_factory):
    async with web_runtime(tmp_path_factory.mktemp("scraper"), allow_hosts=[site.host]) as web:
        yield web


def linking(*targets, head=""):
    return reply(head + "".join(f'<a href="{target}">link</a>' for target in targets))


def paths_in(crawl, site):
    return [page["url"].removeprefix(site.url) or "/" for page in crawl["pages"]]


async def test_selectors_make_records(web, site):
    url = site.serve({"/": reply(SHOP)})
    fields = {
        "id": "@id",
        "name": "h2",
        "link": "a::attr(href)",
        "parts": ["li"],
        "note": "div",
        "cost": ".x",
    }
    found = await web.output(SCRAPE, url=url, selector=".item", fields=fields)
    assert [list(record.values()) for record in found["records"]] == [
        ["a", "Red rake", f"{url}/shop/rake", ["steel", "ash"], None, None],
        ["b", "Hoe deluxe", None, [], "sold out", None],
    ]
    assert found["fields_never_found"] == ["cost"]


async def test_a_bad_selector_or_page_is_named(web, site):
    url = site.serve({"/": reply(SHOP), "/data": reply({})})
    assert "is not a CSS selector" in await web.error(SCRAPE, url=url, selector="//div[")
    assert "Scripts do not run" in await web.error(SCRAPE, url=url, selector=".absent")
    assert "not a web page" in await web.error(SCRAPE, url=f"{url}/data")


async def test_tables_keep_their_columns_through_merged_cells(web, site):
    page = """<table><caption>Crops</caption>
    <tr><th rowspan=2>Bed<th colspan=2>Yield<th rowspan=2>Bed<tr><th>May<th>June
    <tr><th rowspan=2>North<td>1<td><p>2</p><p>kg</p><td>n<tr><td colspan=2>none</table>
    <table><tr><td>a<td><table><tr><td>b<td>c</table></table>"""
    crops, outer, inner = await web.output(TABLES, url=site.serve({"/": reply(page)}))
    assert (crops["caption"], crops["columns"]) == ("Crops", ["Bed", "Yield May", "Yield June", "Bed_4"])
    assert [list(row.values()) for row in crops["rows"]] == [
        ["North", "1", "2 kg", "n"],
        ["North", "none", "none", None],
    ]
    assert outer["rows"] == [{"column_1": "a", "column_2": "b c"}]
    assert inner["rows"] == [{"column_1": "b", "column_2": "c"}]


async def test_a_table_of_huge_spans_is_refused(web, site):
    page = "<table><tr>" + "<td colspan=1000 rowspan=0>x" * 100 + "<tr>" * 100
    assert "limit_exceeded" in await web.error(TABLES, url=site.serve({"/": reply(page)}))


async def test_a_crawl_visits_each_page_of_its_site_once_and_reports_the_rest(web, site):
    with running_site() as other:
        routes = {
            "/": linking(
                "a", "/a#top", "/old", "/gone", "/file", "/out", other.url, "mailto:a@b", "/closed/x"
            ),
            "/a": linking("/", "b"),
            "/b": reply("<title>B</title><p>The end"),
            "/old": redirect("/a"),
            "/out": redirect(other.url),
            "/file": reply(b"%PDF", kind="application/pdf"),
            "/robots.txt": reply("User-agent: *\nDisallow: /closed/", kind="text/plain"),
        }
        crawl = await web.output(CRAWL, url=site.serve(routes))
        assert other.requests == []
    assert paths_in(crawl, site) == ["/", "/a", "/b"]
    assert crawl["pages"][2] == {"url": f"{site.url}/b", "depth": 2, "title": "B", "text": "The end"}
    assert sorted(site.paths) == sorted([*routes, "/gone"])
    reasons = ("404", "not a web page", "outside the crawl", "robots.txt forbids")
    assert all(said in each["reason"] for said, each in zip(reasons, crawl["skipped"], strict=True))
    assert crawl["stopped_by"] is None


@pytest.mark.parametrize(
    ("rules", "visited", "stopped_by"),
    [
        ({"max_depth": 1}, ["/", "/docs/a", "/blog?sort=1"], "max_depth"),
        ({"max_pages": 2}, ["/", "/docs/a"], "max_pages"),
        ({"include": ["/docs/*"]}, ["/", "/docs/a", "/docs/b"], None),
        ({"exclude": ["?sort=", "*/b"]}, ["/", "/docs/a"], None),
    ],
)
async def test_rules_bound_a_crawl(web, site, rules, visited, stopped_by):
    routes = {
        "/": linking("/docs/a", "/blog?sort=1"),
        "/docs/a": linking("b"),
        "/docs/b": reply(),
        "/blog": reply(),
    }
    crawl = await web.output(CRAWL, url=site.serve(routes), **rules)
    assert (paths_in(crawl, site), crawl["stopped_by"]) == (visited, stopped_by)
    assert len(site.requests) == len(visited) + 1


async def test_robots_rules_hold_through_redirects_and_nofollow(web, site):
    routes = {
        "/robots.txt": reply("User-agent: skillyard\nDisallow: /closed", kind="text/plain"),
        "/": reply('<a href="/way">a</a><a href="/shy">b</a><a rel="ugc nofollow" href="/ad">c</a>'),
        "/way": redirect("/closed"),
        "/shy": linking("/hidden", head='<meta name="ROBOTS" content="noindex, nofollow">'),
    }
    await web.output(CRAWL, url=site.serve(routes))
    assert sorted(site.paths) == sorted(routes)
    assert "robots.txt forbids" in await web.error(CRAWL, url=f"{site.url}/closed")
    assert "rules are unknown" in await web.error(CRAWL, url=site.serve({"/robots.txt": reply(status=500)}))


@pytest.mark.parametrize(("robots", "delay"), [("User-agent: *\nCrawl-delay: 0.3", 0), ("", 0.3)])
async def test_a_delay_spaces_the_requests(web, site, robots, delay):
    url = site.serve({"/robots.txt": reply(robots), "/": linking("a", "b"), "/a": reply(), "/b": reply()})
    await web.output(CRAWL, url=url, delay=delay)
    assert site.requests[-1].time - site.requests[0].time >= 0.6


async def test_a_crawl_that_runs_out_of_time_gives_what_it_has(web, site):
    released = threading.Event()
    url = site.serve({"/": linking("/slow"), "/slow": lambda _: released.wait(60) and None})
    crawl = await web.output(CRAWL, url=url, max_seconds=2)
    released.set()
    assert (paths_in(crawl, site), crawl["stopped_by"]) == (["/"], "max_seconds")


async def test_records_of_a_crawl_go_to_a_file(web, site):
    url = site.serve({"/": reply(SHOP), "/shop/rake": reply("<div class=item><h2>Tine</h2></div>")})
    crawl = await web.output(
        CRAWL, url=url, selector=".item", fields={"name": "h2"}, destination="shop.jsonl"
    )
    lines = (web.runtime.config.workspace / "shop.jsonl").read_text().splitlines()
    names = [[record["name"] for record in json.loads(line)["records"]] for line in lines]
    assert (crawl["page_count"], crawl["pages"], names) == (2, [], [["Red rake", "Hoe deluxe"], ["Tine"]])


async def test_an_elements_text_is_the_same_with_or_without_tags_in_it(web, site):
    url = site.serve({"/": reply("<ul><li><a>a</a><li>a</ul><p hidden>a<p hidden><b>a</b>")})
    assert (await web.output(SCRAPE, url=url, selector="li, p"))["records"] == [{"text": "a"}] * 4


async def test_a_page_that_nests_without_end_is_refused(web, site):
    assert "limit_exceeded" in await web.error(SCRAPE, url=site.serve({"/": reply("<div>" * 20_000)}))


@pytest.mark.parametrize(("rule", "pages"), [("noindex, nofollow", 1), ("max-image-preview:none", 2)])
async def test_a_robots_rule_is_read_alike_from_a_header_and_a_tag(web, site, rule, pages):
    link = "<a href=a>a</a>"
    for start in (reply(link, X_Robots_Tag=rule), reply(f'<meta name=robots content="{rule}">{link}')):
        assert (await web.output(CRAWL, url=site.serve({"/": start, "/a": reply()})))["page_count"] == pages


async def test_a_crawl_follows_relative_links_in_a_folder_with_an_escaped_name(web, site):
    url = site.serve({"/caf%C3%A9%20x/a": linking("b"), "/caf%C3%A9%20x/b": reply()})
    assert (await web.output(CRAWL, url=f"{url}/café x/a"))["page_count"] == 2
