"""A loopback web site, API, search engine and model endpoint: python -m sweeping.site SOCKET"""

import socket
import sys
from functools import cache

from aiohttp import web

from sweeping.inputs import KEY, html, paragraphs, prose

routes = web.RouteTableDef()
page = cache(html)


@cache
def kilobytes_of_text(count):
    """With accents escaped, as many servers write them in JSON."""
    return (rb"Caf\u00e9. " + prose(3).encode())[:1024] * count


def numbers(request):
    return map(int, request.match_info.values())


@routes.get("/page/{count}")
async def article(request):
    return web.Response(text=page(*numbers(request)), content_type="text/html")


@routes.get("/site/{count}/{number}")
async def linked(request):
    count, number = numbers(request)
    targets = [0, *range(5 * number + 1, min(count, 5 * number + 6))]
    links = "".join(f'<a href="{target}">Page {target}</a>' for target in targets)
    return web.Response(text=html(10, links), content_type="text/html")


@routes.get("/table/{count}")
async def table(request):
    rows = "".join(f"<tr><td>{row}<td>Item {row}<td>{row % 97}.50" for row in range(*numbers(request)))
    return web.Response(text=f"<table><tr><th>id<th>name<th>price{rows}</table>", content_type="text/html")


@routes.get("/items/{count}")
async def items(request):
    return web.json_response([{"id": row, "name": f"Item {row}"} for row in range(*numbers(request))])


@routes.get("/pages/{count}/{number}")
async def paged(request):
    count, number = numbers(request)
    following = {"Link": f'<{number + 1}>; rel="next"'} if number + 1 < count else {}
    return web.json_response([{"id": number * 100 + row} for row in range(100)], headers=following)


@routes.get("/text/{kilobytes}")
async def text(request):
    return web.Response(body=kilobytes_of_text(*numbers(request)))


@routes.get("/keyed/{kilobytes}")
async def keyed(request):
    if request.headers.get("Authorization") != f"Bearer {KEY}":
        raise web.HTTPUnauthorized
    return await text(request)


@routes.get("/search")
async def search(request):
    first = 20 * int(request.query["pageno"])
    hits = [
        {"url": f"https://example.com/{first + rank}", "title": request.query["q"], "content": text}
        for rank, text in enumerate(paragraphs(20))
    ]
    return web.json_response({"results": hits})


@routes.post("/v1/chat/completions")
async def chat(request):
    """Translates into capitals. Any other reply is the last sentence of the request."""
    messages = (await request.json())["messages"]
    text = messages[-1]["content"]
    reply = text.upper() if "translator" in messages[0]["content"] else text.rpartition(". ")[2]
    return web.json_response({"choices": [{"message": {"content": reply}, "finish_reason": "stop"}]})


if __name__ == "__main__":
    (app := web.Application(client_max_size=1 << 26)).add_routes(routes)
    web.run_app(app, sock=socket.socket(fileno=int(sys.argv[1])), print=None, access_log=None)
