import base64
import json
from urllib.parse import parse_qsl, quote

import pytest
import pytest_asyncio
from catalog.sites import in_turn, redirect, reply, running_site, web_runtime

from skillyard import Runtime, SkillsConfig

pytestmark = pytest.mark.asyncio(loop_scope="module")
REQUEST, GET_ALL = "api-client.request", "api-client.get_all"
VALUE = "hunter2/very+private"
PAIR = base64.b64encode(f"ada:{VALUE}".encode()).decode()


@pytest.fixture(scope="module")
def site():
    with running_site() as site:
        yield site


@pytest.fixture(scope="module")
def other():
    with running_site() as site:
        yield site


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def web(site, other, tmp_path_factory):
    oauth = {"type": "oauth2", "token_url": f"{other.url}/token", "client_id": "app", "client_secret": VALUE}
    secrets = {
        "bearer": {"type": "bearer", "token": {"env": "WEB_TEST_TOKEN"}},
        "basic": {"type": "basic", "username": "ada", "password": VALUE},
        "header": {"type": "key", "key": VALUE},
        "query": {"type": "key", "key": VALUE, "query": "api_key"},
        "oauth": oauth | {"scope": "read"},
        "oauth_body": oauth | {"send_in": "body"},
        "adas": {"type": "bearer", "token": VALUE, "users": ["ada"]},
        "unset": {"type": "bearer", "token": {"env": "WEB_TEST_UNSET"}},
    }
    secrets = {name: {"host": site.url, **secret} for name, secret in secrets.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WEB_TEST_TOKEN", VALUE)
        folder = tmp_path_factory.mktemp("api")
        async with web_runtime(folder, allow_hosts=[site.host, other.host], secrets=secrets) as web:
            yield web


def echo(status):
    def answer(request):
        seen = {"target": request.target, "headers": dict(request.headers)}
        return reply(seen, status, X_Seen=json.dumps(seen), Set_Cookie="session=hunter2")

    return answer


async def test_http_request_is_off_until_it_is_named(site, tmp_path):
    async with Runtime(SkillsConfig(enable_builtin=True, workspace=tmp_path)) as runtime:
        error = (await runtime.executor.execute("http_request", {"url": site.url})).unwrap_err()
    assert "--builtin http_request" in error.message


@pytest.mark.parametrize(
    ("given", "kind", "sent"),
    [
        ({"body": {"a": [1]}}, "application/json", b'{"a":[1]}'),
        ({"body": '{"a": 1}'}, "application/json", b'{"a": 1}'),
        ({"body": "é", "headers": {"Content-Type": "text/x"}}, "text/x", "é".encode()),
        ({"form": {"a": ["b&c", 2]}}, "application/x-www-form-urlencoded", b"a=b%26c&a=2"),
    ],
)
async def test_http_request_sends_a_body_and_a_query(web, site, given, kind, sent):
    url = site.serve({"/": reply({"id": 7}, 201)})
    answer = await web.output(
        "http_request", url=f"{url}?x=1", method="POST", query={"q": "a&b=%41", "on": True}, **given
    )
    (request,) = site.requests
    assert (answer["status"], answer["body"]) == (201, {"id": 7})
    assert (request.headers["Content-Type"], request.body) == (kind, sent)
    assert request.query == {"x": "1", "q": "a&b=%41", "on": "true"}


@pytest.mark.parametrize("headers", [{"X": "a\r\nY: b"}, {"Host": "a"}, {"a b": "c"}])
async def test_a_header_cannot_change_the_request_around_it(web, site, headers):
    assert "invalid_params" in await web.error("http_request", url=site.serve({}), headers=headers)
    assert site.requests == []


async def test_api_client_changes_nothing_without_a_secret(web, site):
    assert "permission_denied" in await web.error(REQUEST, url=site.serve({}), method="DELETE")
    assert site.requests == []


@pytest.mark.parametrize(
    ("secret", "sent"),
    [("bearer", f"Bearer {VALUE}"), ("basic", f"Basic {PAIR}"), ("header", VALUE), ("query", VALUE)],
)
@pytest.mark.parametrize("status", [200, 400])
async def test_a_secret_reaches_its_host_and_never_comes_back(web, site, secret, sent, status):
    url, logs = site.serve({"/": echo(status)}), []
    outcome = await web.runtime.executor.execute(REQUEST, {"url": url, "secret": secret}, on_log=logs.append)
    (request,) = site.requests
    assert sent in (
        request.headers["Authorization"],
        request.headers["X-API-Key"],
        request.query.get("api_key"),
    )
    shown = str(outcome.unwrap() if status == 200 else outcome.unwrap_err().message) + str(logs)
    assert "[secret]" in shown
    assert "hunter2" not in shown + repr(web.runtime.config)
    assert PAIR not in shown


async def test_a_secret_that_a_server_kept_is_hidden_from_a_later_call(web, site):
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in VALUE)
    url = site.serve({"/": reply(f'["{escaped}"]', kind="application/json")})
    assert (await web.output("http_request", url=url))["body"] == ["[secret]"]


async def test_a_secret_is_only_for_its_host_and_its_users(web, site, other):
    assert "is bound to" in await web.error(REQUEST, url=other.serve({}), secret="oauth")
    url = site.serve({"/": reply({})})
    assert "no secret of that name" in await web.error(REQUEST, "bob", url=url, secret="adas")
    assert other.requests == site.requests == []
    assert await web.output(REQUEST, "ada", url=url, secret="adas")
    assert (await web.output("api-client.list_secrets", "ada"))["adas"] == url
    assert "adas" not in await web.output("api-client.list_secrets", "bob")


async def test_a_secret_that_is_set_up_wrongly_says_what_to_mend(web, site):
    error = await web.error(REQUEST, url=site.url, secret="unset")
    assert error.startswith("unavailable")
    assert "WEB_TEST_UNSET" in error
    with pytest.raises(ValueError, match=r"secrets\.a: there is no key 'tokn'\. Did you mean 'token'\?"):
        SkillsConfig(secrets={"a": {"host": site.url, "type": "bearer", "tokn": VALUE}})


@pytest.mark.parametrize("secret", ["bearer", "header", "query"])
async def test_credentials_follow_a_redirect_only_within_their_host(web, site, other, secret):
    other.serve({"/b": redirect(f"{site.url}/back")})
    routes = {
        "/": redirect("/b"),
        "/b": lambda request: redirect(other.url + request.target),
        "/back": reply({}),
    }
    await web.output(REQUEST, url=site.serve(routes), secret=secret, headers={"X-Own": "hunter2"})
    carried = [f"{each.target} {each.headers}".count("hunter2") for each in site.requests + other.requests]
    assert carried == [2, 2, 0, 0]


async def test_a_redirect_takes_neither_a_secret_nor_a_body_to_another_host(web, site, other):
    routes = {"/leak": redirect(f"{other.serve({})}/?t={quote(VALUE)}"), "/move": redirect(other.url, 307)}
    url = site.serve(routes)
    assert "secret in the URL" in await web.error(REQUEST, url=f"{url}/leak", secret="bearer")
    assert "redirects this POST" in await web.error(
        "http_request", url=f"{url}/move", method="POST", body="a"
    )
    assert other.requests == []


async def test_an_oauth_token_is_kept_hidden_and_renewed_when_refused(web, site, other):
    other.serve(
        {"/token": in_turn(*(reply({"access_token": f"token-{n}", "expires_in": "900"}) for n in "ab"))}
    )
    url = site.serve({"/": in_turn(reply(["token-a"]), reply(status=401), reply(["token-b"]))})
    for _ in range(2):
        assert (await web.output(REQUEST, url=url, secret="oauth"))["body"] == ["[secret]"]
    assert [each.headers["Authorization"][-1] for each in site.requests] == ["a", "a", "b"]
    asked = other.requests[0]
    assert asked.body == b"grant_type=client_credentials&scope=read"
    assert base64.b64decode(asked.headers["Authorization"][6:]).decode() == f"app:{quote(VALUE, safe='')}"


async def test_a_refused_oauth_client_is_told_why_without_its_secret(web, site, other):
    other.serve(
        {"/token": lambda request: reply({"error": "invalid_client", "got": request.body.decode()}, 401)}
    )
    error = await web.error(REQUEST, url=site.url, secret="oauth_body")
    assert dict(parse_qsl(other.requests[0].body.decode()))["client_secret"] == VALUE
    assert "invalid_client" in error
    assert "hunter2" not in error


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
@pytest.mark.parametrize("answer", [reply(status=503), None], ids=["busy", "hung up"])
async def test_an_unsafe_method_is_sent_once(web, site, method, answer):
    url = site.serve({"/": redirect("/b", 307), "/b": answer})
    assert (await web.error("http_request", url=url, method=method)).startswith("failed")
    assert site.paths == ["/", "/b"]


def paged(request):
    query = request.query
    at = int(query.get("at", 0)) + 2 * (int(query.get("page", 1)) - 1)
    items, onward = list(range(5))[at : at + 2], at + 2 if at < 3 else None
    link = onward and f"{request.path}?at={onward}&api_key={quote(query['api_key'])}"
    if request.path == "/link":
        return reply(items, **{"Link": f'</link>; rel="first", <{link}>; rel="next"'} if link else {})
    if request.path == "/next":
        return reply({"results": items, "next": link})
    return reply({"data": {"rows": items}, "meta": {"cursor": onward}})


@pytest.mark.parametrize(
    ("path", "paging"),
    [
        ("/link", {}),
        ("/next", {}),
        ("/deep", {"items_path": "data.rows", "next_path": "meta.cursor", "cursor_param": "at"}),
        ("/deep", {"items_path": "data.rows", "page_param": "page"}),
        ("/deep", {"items_path": "data.rows", "offset_param": "at"}),
    ],
)
async def test_pages_are_collected_and_can_be_resumed(web, site, path, paging):
    url = site.serve({path: paged}) + path
    whole = await web.output(GET_ALL, url=url, secret="query", **paging)
    assert (whole["items"], whole["next_url"]) == ([0, 1, 2, 3, 4], None)
    first = await web.output(GET_ALL, url=url, secret="query", max_pages=1, **paging)
    assert (first["items"], first["stopped"]) == ([0, 1], "It reached max_pages.")
    assert (await web.output(GET_ALL, url=first["next_url"], secret="query", **paging))["items"] == [2, 3, 4]


async def test_paging_that_goes_wrong_keeps_its_items_and_says_why(web, site, other):
    routes = {
        "/same": reply([1]),
        "/away": reply({"items": [1], "next": other.serve({})}),
        "/broken": reply({"items": [1], "next": "/missing"}),
    }
    url = site.serve(routes)
    for path, paging, said in [
        ("/same", {"page_param": "p"}, "same page again"),
        ("/same", {}, "No next page was named"),
        ("/away", {}, "another host"),
        ("/broken", {}, "404"),
    ]:
        found = await web.output(GET_ALL, url=url + path, **paging)
        assert found["items"] == [1]
        assert said in found["stopped"]
    assert other.requests == []


async def test_a_first_page_whose_list_is_null_is_empty_but_a_misspelt_path_is_refused(web, site):
    url = site.serve({"/": reply({"items": None, "total": 0})})
    assert (await web.output(GET_ALL, url=url, items_path="items"))["items"] == []
    assert "Set items_path" in await web.error(GET_ALL, url=url, items_path="item")


@pytest.mark.parametrize("password", ["X", "api_token"])
async def test_a_key_given_as_the_users_name_is_hidden(site, tmp_path, password):
    key = "abcdefghij1234567890"
    secrets = {"desk": {"host": site.url, "type": "basic", "username": key, "password": password}}
    async with web_runtime(tmp_path, allow_hosts=[site.host], secrets=secrets) as web:
        found = await web.output(REQUEST, url=site.serve({"/": reply(["Xavier", key])}), secret="desk")
    assert found["body"] == ["Xavier", "[secret]"]


async def test_a_post_to_a_page_that_has_moved_does_not_pass_for_a_success(web, site):
    routes = {"/a": redirect("/b", 301), "/b": redirect("/b/"), "/b/": reply([]), "/form": redirect("/b/")}
    url = site.serve(routes)
    for path in ("/a", "/b"):
        assert "send it there" in await web.error("http_request", url=url + path, method="POST", body={})
    assert (await web.output("http_request", url=f"{url}/form", method="POST", body={}))["status"] == 200


async def test_a_cookie_follows_a_redirect_unless_a_secret_earned_it_on_another_port(web, site, other):
    url = site.serve({"/": reply(status=302, Location=other.serve({"/": reply("")}), Set_Cookie="id=1")})
    await web.output(REQUEST, url=url)
    await web.output(REQUEST, url=url, secret="bearer")
    assert [request.headers["Cookie"] for request in other.requests] == ["id=1", None]


async def test_a_signed_link_is_sent_as_it_is_written(web, site):
    first, second = "/a%25/b%3Ac?to=https%3A%2F%2Fx%7E", "d%2Ce?sig=%2F%3D"
    url = site.serve({"/a%25/b%3Ac": redirect(second), "/a%25/d%2Ce": reply("")})
    await web.output(REQUEST, url=url + first)
    assert [request.target for request in site.requests] == [first, f"/a%25/{second}"]


@pytest.mark.parametrize("first", [0, 1])
async def test_pages_may_count_from_zero_or_one(web, site, first):
    url = site.serve({"/": lambda got: reply([[1], [2], [3], []][int(got.query.get("page", first)) - first])})
    assert (await web.output(GET_ALL, url=url, page_param="page"))["items"] == [1, 2, 3]


async def test_a_page_that_ignores_its_number_is_taken_once_despite_its_timestamp(web, site):
    url = site.serve({"/": lambda request: reply({"at": request.time, "items": [1]})})
    assert (await web.output(GET_ALL, url=url, page_param="page"))["items"] == [1]


@pytest.mark.parametrize("last", [{}, {"total": 2}, {"items": None}, {"warnings": ["slow"]}])
async def test_a_last_page_may_leave_out_its_list(web, site, last):
    url = site.serve({"/": reply({"items": [1, 2], "next": "/2"}), "/2": reply(last)})
    found = await web.output(GET_ALL, url=url)
    assert (found["items"], found["next_url"], found["stopped"]) == ([1, 2], None, "That was the last page.")


async def test_an_error_in_place_of_a_page_does_not_pass_for_the_end(web, site):
    url = site.serve({"/": reply({"items": [1], "next": "/2"}), "/2": reply({"error": "slow down"})})
    found = await web.output(GET_ALL, url=url)
    assert (found["next_url"], "slow down" in found["stopped"]) == (f"{url}/2", True)
