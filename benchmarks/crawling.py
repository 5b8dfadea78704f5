"""Crawls 500 loopback pages with web-scraper.crawl and with Scrapy, in turns: python benchmarks/crawling.py

Each run is a new process, with 8 requests at once, robots.txt obeyed and no delay. Both write JSON Lines,
which must agree. "Whole command" includes start-up. "Crawl alone" is from the first request that the server
gets to its last.
"""

import asyncio
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from aiohttp import web
from timing import report

PAGES, ROUNDS = 500, 3
SPIDER = """
import sys
import scrapy
from scrapy.crawler import CrawlerProcess

url, job, output = sys.argv[1:]

class Spider(scrapy.Spider):
    name, start_urls = "site", []

    async def start(self):
        yield scrapy.Request(url)

    def parse(self, response):
        page = {"url": response.url, "title": response.css("title::text").get()}
        if job == "records":
            page["records"] = [
                {"name": item.css("h2::text").get(), "price": item.css(".price::text").get()}
                for item in response.css(".item")
            ]
        else:
            page["text"] = " ".join(response.xpath("//body//text()").getall())
        yield page
        yield from response.follow_all(css="a")

off = ("LOG", "COOKIES", "HTTPPROXY", "TELNETCONSOLE", "REMOTE_CONTROL")
process = CrawlerProcess({
    **{f"{name}_ENABLED": False for name in off},
    "ROBOTSTXT_OBEY": True,
    "DOWNLOAD_DELAY": 0,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 8,
    "FEEDS": {output: {"format": "jsonlines"}},
})
process.crawl(Spider)
process.start()
"""
RECORDS = ["selector=.item", 'fields={"name": "h2", "price": ".price"}']


def page(number):
    """About 7 KB: a menu of 10 links, 5 more links and 20 products."""
    chance = random.Random(number)
    targets = [*range(10), *(n for n in range(3 * number + 1, 3 * number + 4) if n < PAGES)]
    links = "".join(f'<li><a href="/{n}">Page {n}</a></li>' for n in targets + chance.sample(range(PAGES), 2))
    words = ["rake", "garden", "steel", "handle", "spring", "durable", "light", "soil"]
    items = "".join(
        f'<div class="item"><h2>Tool {number}-{n}</h2><p>{" ".join(chance.choices(words, k=40))}</p> '
        f'<span class="price">{chance.randrange(99)}.50</span></div>'
        for n in range(20)
    )
    return f"<!doctype html><html><head><title>Page {number}</title></head><body><ul>{links}</ul>{items}"


def commands(url, job):
    ours = ["-m", "skillyard", "run", "web-scraper.crawl", "--allow-host", "127.0.0.1", f"url={url}"]
    ours += [f"max_pages={PAGES}", "max_depth=99", "destination=out.jsonl"]
    return {"Skillyard": ours + RECORDS * (job == "records"), "Scrapy": ["-c", SPIDER, url, job, "out.jsonl"]}


async def run(arguments):
    """How long it took, and what it found."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        process = await asyncio.create_subprocess_exec(
            sys.executable, *arguments, cwd=folder, stdout=asyncio.subprocess.DEVNULL
        )
        assert await process.wait() == 0
        seconds = time.perf_counter() - started
        pages = [json.loads(line) for line in Path(folder, "out.jsonl").read_text().splitlines()]
    found = {
        each["url"]: (
            each["title"],
            each.get("records"),
            [w for w in each.get("text", "").split() if w.isalnum()],
        )
        for each in pages
    }
    return seconds, found


async def main():
    bodies, arrivals = {f"/{number}": page(number) for number in range(PAGES)}, []

    async def answer(request):
        arrivals.append(time.perf_counter())
        body = bodies.get(request.path)
        return web.Response(text=body, content_type="text/html", status=200 if body else 404)

    await (runner := web.ServerRunner(web.Server(answer))).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}/0"
    for job in ("records", "text"):
        times, expected = {"whole command": {}, "crawl alone": {}}, None
        for _ in range(ROUNDS):
            for name, arguments in commands(url, job).items():
                arrivals.clear()
                seconds, found = await run(arguments)
                assert len(found) == PAGES
                assert found == (expected := expected or found)
                times["whole command"].setdefault(name, []).append(seconds)
                times["crawl alone"].setdefault(name, []).append(arrivals[-1] - arrivals[0])
        for span, rivals in times.items():
            medians = {name: statistics.median(each) for name, each in rivals.items()}
            report(f"Crawling {PAGES} pages to {job}, {span}", medians, 2)
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(main())
