import pytest
from httpx2 import ASGITransport, AsyncClient

from skillyard import Context, skill
from skillyard.servers.http import HttpApp

RUN = "/toolfs/add?a=1&b=2"


@skill(permissions=["pay"])
async def pay(context: Context, user_id: str = "") -> str | None:
    """Pay an invoice."""
    return context.user_id


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


async def test_the_servers_own_address_leads_a_browser_to_the_console(serve):
    client = await serve()
    del client.headers["Authorization"]
    page = await client.get("/", follow_redirects=True)
    assert (page.status_code, page.url.path) == (200, "/console/")


async def test_every_route_but_health_needs_the_token(serve, add):
    client = await serve(add)
    token = client.token
    del client.headers["Authorization"]
    routes = [
        ("GET", path) for path in (RUN, "/v1/skills", "/v1/calls/1", "/openapi.json", "/toolfs/skills", "/x")
    ]
    for method, path in [*routes, ("POST", "/v1/skills/add"), ("POST", "/toolfs/skills/execute")]:
        for written in ("", "Bearer", f"Bearer {token[:-1]}", f"Bearer {token}x", f"Basic {token}", token):
            refused = await client.request(method, path, headers={"Authorization": written})
            assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
            assert token[:-1] not in refused.text
    assert add.runs == 0
    assert (await client.get("/health")).json() == {"status": "ok"}
    assert (await client.get(RUN, headers={"Authorization": f"bearer  {token}"})).status_code == 200


async def test_the_token_decides_the_user_and_what_that_user_sees(serve, add):
    tokens = {"ada": "token-a", "bob": "token-b"}
    client = await serve(add, pay, user_tokens=tokens, user_permissions={"ada": ["pay"]})
    paid = await client.post("/v1/skills/pay", json={"user_id": "bob"}, headers=bearer("token-a"))
    assert paid.json()["output"] == "ada"
    for token, may_pay in [("token-a", True), ("token-b", False), (client.token, False)]:
        client.headers.update(bearer(token))
        status = 200 if may_pay else 403
        assert (await client.post("/v1/skills/pay", json={"user_id": "ada"})).status_code == status
        for path in ("/toolfs/pay?user_id=ada", "/v1/skills/pay"):
            assert (await client.get(path)).status_code == status
        for path in ("/v1/skills", "/v1/skills?q=invoice", "/openapi.json"):
            assert ("Pay an invoice" in (await client.get(path)).text) == may_pay


async def test_no_repr_shows_a_token(serve):
    seen = []

    async def look(request):
        seen.append(repr([request, vars(client.app.gate), vars(client.app), client.runtime.config]))
        raise ValueError

    client = await serve(user_tokens={"ada": "her-token"})
    client.app.add_route("/look", ["GET"], look)
    await client.get("/look")
    assert "her-token" not in seen[0]
    assert client.token not in seen[0]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "needs a token"),
        ({"user_tokens": {"ada": "same", "bob": "same"}}, "'bob' is also another's"),
        ({"user_tokens": {"ada": " "}}, "'ada' must be ASCII"),
        ({"allowed_origins": ["*"]}, "not an origin"),
        ({"server_names": ["https://a.example"]}, "not a host name"),
    ],
)
async def test_an_app_that_would_be_open_or_ambiguous_is_not_made(start, settings, words):
    with pytest.raises(ValueError, match=words):
        HttpApp(await start(**settings))


async def test_only_known_names_and_addresses_are_answered(serve, add):
    client = await serve(add, server_names=["Skills.Example"])
    for host in ("localhost:1", "LOCALHOST.", "[::1]:80", "192.0.2.1", "skills.example:443"):
        assert (await client.get(RUN, headers={"Host": host})).status_code == 200
    for host in ("other.example", "localhost.other.example", "127.0.0.1.example", "a@localhost", ""):
        refused = await client.get(RUN, headers={"Host": host})
        assert refused.status_code == 403
        assert "server_names" in refused.text


async def test_only_its_own_and_the_allowed_origins_may_call(serve, add):
    client = await serve(add, allowed_origins=["https://app.example/"])
    for origin in ("https://other.example", "null", "http://127.0.0.1:1", "http://app.example"):
        assert (await client.get(RUN, headers={"Origin": origin})).status_code == 403
    assert add.runs == 0
    assert (await client.get(RUN, headers={"Origin": str(client.base_url).rstrip("/")})).status_code == 200
    allowed = await client.get(RUN, headers={"Origin": "https://app.example"})
    assert (allowed.status_code, allowed.headers["Access-Control-Allow-Origin"]) == (
        200,
        "https://app.example",
    )
    del client.headers["Authorization"]
    asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    for origin, status in [("https://app.example", 200), ("https://other.example", 400)]:
        assert (
            await client.options("/v1/skills/add", headers={"Origin": origin, **asks})
        ).status_code == status


@pytest.mark.parametrize(
    "headers",
    [
        pytest.param({"Sec-Fetch-Site": "cross-site"}, id="an image"),
        pytest.param({"Sec-Fetch-Site": "same-site"}, id="a page on another port"),
        pytest.param({"Sec-Fetch-Site": "none"}, id="a redirect from a typed address"),
        pytest.param({"User-Agent": "Mozilla/5.0 (Macintosh)"}, id="an old browser"),
        pytest.param(
            {"Sec-Fetch-Site": "cross-site", "Authorization": "Basic YTpi"}, id="a link with a password"
        ),
        pytest.param({"Origin": "https://other.example"}, id="a form"),
        pytest.param({"Host": "rebound.example", **bearer("none")}, id="a rebound name"),
        pytest.param({"Host": "0.0.0.0:8000"}, id="the address that browsers do not trust"),
        pytest.param({"X-Forwarded-For": "192.0.2.1"}, id="a proxy"),
    ],
)
async def test_without_tokens_no_web_page_can_run_a_skill(serve, add, headers):
    client = await serve(add, auth=False, server_names=["*"])
    assert (await client.get(RUN, headers=headers)).status_code == 403
    assert (await client.post("/v1/skills/add", content='{"a":1,"b":2}', headers=headers)).status_code == 403
    assert (await client.post("/toolfs/skills/execute", content="{}", headers=headers)).status_code == 403
    assert add.runs == 0
    assert (await client.get(RUN)).json()["result"] == 3


async def test_without_tokens_a_browser_may_look_and_a_script_of_our_own_may_run(serve, add):
    client = await serve(add, auth=False)
    assert (await client.get("/v1/skills", headers={"Sec-Fetch-Site": "none"})).status_code == 200
    assert (
        await client.get(RUN, headers={"Sec-Fetch-Site": "same-origin", **bearer("none")})
    ).status_code == 200


@pytest.mark.parametrize(
    ("peer", "status"), [("127.0.0.1", 200), ("::ffff:127.0.0.1", 200), ("192.0.2.1", 403)]
)
async def test_a_mounted_app_without_tokens_answers_its_own_machine_alone(start, add, peer, status):
    transport = ASGITransport(HttpApp(await start(add), auth=False), client=(peer, 1))
    async with AsyncClient(transport=transport, base_url="http://localhost") as client:
        assert (await client.get(RUN)).status_code == status
