"""Each provider is a loopback stand-in, which the `url` setting names."""

import pytest
import pytest_asyncio
from catalog.sites import reply, running_site, web_runtime

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture(scope="module")
def site():
    with running_site() as site:
        yield site


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def web(site, tmp_path_factory):
    async with web_runtime(tmp_path_factory.mktemp("search"), web_search={"url": site.url}) as web:
        yield web


@pytest.fixture
def choose(web, site):
    def choose(routes, **settings):
        chosen = web.runtime.config.builtin_settings["web_search"]
        chosen.update({"api_key": None, **settings, "url": site.serve(routes)})

    return choose


def hit(number):
    return {"title": f"T{number}", "url": f"https://found.test/{number}", "snippet": f"a & {number}"}


async def test_searxng_is_paged_until_there_are_enough_distinct_results(web, site, choose):
    def search(request):
        page = int(request.query["pageno"])
        return reply({"results": [{**hit(n), "content": f"a & {n}"} for n in (page, page + 1)]})

    choose({"/search": search}, provider="searxng")
    assert await web.output("web_search", query="!!g c++ & é", max_results=3) == [hit(1), hit(2), hit(3)]
    assert [each.query for each in site.requests] == [
        {"q": "g c++ & é", "format": "json", "pageno": n} for n in "12"
    ]
    assert "--allow-host" in await web.error("content-fetcher.fetch", url=site.url)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (reply(status=403), "search.formats"),
        (reply({"results": [], "unresponsive_engines": [["bing", "timeout"]]}), "bing: timeout"),
        (reply("<p>Welcome"), "did not answer with JSON"),
        (reply({"other": 1}), "gave no search results"),
    ],
)
async def test_a_failing_provider_is_not_taken_for_an_empty_result(web, choose, answer, said):
    choose({"/search": answer}, provider="searxng")
    assert said in await web.error("web_search", query="a")


async def test_brave_gets_its_key_which_never_comes_back(web, site, choose):
    def search(request):
        number = int(request.query["offset"])
        results = [{**hit(number), "description": f"a &amp; {number}"}]
        return reply({"query": {"more_results_available": number == 0}, "web": {"results": results}})

    choose({"/res/v1/web/search": search}, provider="brave", api_key="brave-key-1")
    assert await web.output("web_search", query="a", max_results=30) == [hit(0), hit(1)]
    assert [(each.headers["X-Subscription-Token"], each.query["count"]) for each in site.requests] == [
        ("brave-key-1", "20")
    ] * 2
    site.serve({"/res/v1/web/search": reply({"detail": "brave-key-1 is invalid"}, 422)})
    assert "[secret] is invalid" in await web.error("web_search", query="a")


async def test_a_provider_that_lacks_its_key_says_how_to_set_it(web, choose):
    choose({}, provider="brave")
    assert "unavailable: Set web_search" in await web.error("web_search", query="a")


async def test_ddgs_reads_a_results_page_that_our_client_fetched(web, site, choose):
    page = "".join(
        f'<div class="result__body"><h2>T{n}</h2><a href="https://found.test/{n}">a &amp; {n}</a></div>'
        for n in "12"
    )
    choose({"/html/": reply(page)}, provider="ddgs")
    assert await web.output("web_search", query="rakes", max_results=2) == [hit(1), hit(2)]
    assert [(each.query["q"], each.headers["User-Agent"]) for each in site.requests] == [
        ("rakes", "Skillyard")
    ]


async def test_ddgs_tries_the_next_engine_and_then_says_that_none_answered(web, site, choose):
    found = '<div class="result css-1"><a href="https://found.test/1"><h2>T1</h2></a><p>a &amp; 1</p></div>'
    choose({"/html/": reply(status=202), "/": reply("<p>form"), "/sp/search": reply(found)}, provider="ddgs")
    assert await web.output("web_search", query="rakes", max_results=1) == [hit(1)]
    assert b"query=rakes" in site.requests[-1].body
    site.serve({"/html/": reply(status=202)})
    error = await web.error("web_search", query="rakes")
    assert error.startswith("unavailable")
    assert "duckduckgo: it answered 202" in error
