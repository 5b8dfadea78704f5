import base64
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import uvicorn
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from parity.processes import eventually
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from skillyard import FunctionSkill, Runtime, SkillDefinition, SkillsConfig
from skillyard.servers.http import HttpApp
from skillyard.servers.http.server import listen

NASTY = 'it\'s "$(touch ran)" `x` !! \\ \\/ é 😀 \u202e\U000e0041\x9b\nJSON\ntrue'


def test_nothing_shows_without_a_token_and_signing_out_forgets_it(visit, server):
    console = visit(server.url + "/console")
    page = console.page
    console.sign_in("wrong")
    expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    assert "lab" not in page.content().replace("label", "")
    console.sign_in(" token-of-bob ")
    expect(page.get_by_role("banner")).to_contain_text("bob")
    page.reload()
    expect(page.get_by_role("link", name="echo")).to_be_visible()
    expect(page.get_by_role("link", name="tidy")).to_have_count(0)
    page.goto(page.url + "#/skills/lab.tidy")
    expect(page.get_by_role("alert")).to_contain_text("needs 'tidy'")
    console.press("Sign out")
    expect(console.field("Token")).to_be_visible()
    assert page.evaluate("sessionStorage.length + localStorage.length + document.cookie.length") == 0


def test_a_skill_is_found_run_and_inspected_by_keyboard_alone(console):
    page, keys = console.page, console.page.keyboard
    keys.press("/")
    keys.type("math_calculate")
    keys.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("math_calculate")
    for _ in range(3):
        keys.press("Tab")
    keys.type("2**64+1")
    keys.press("Enter")
    expect(console.result).to_contain_text("18446744073709551617")
    for key in ("Shift+Tab", "Shift+Tab", "ArrowRight"):
        keys.press(key)
    expect(page.get_by_role("tabpanel", name="Access")).to_contain_text("Confined")
    for key in ("/", "ArrowDown"):
        keys.press(key)
    expect(page.get_by_role("link", name="math_calculate")).to_be_focused()


def test_the_form_sends_each_type_and_leaves_out_what_is_empty(console):
    field, press = console.field, console.press
    console.open("lab.order")
    field("size").select_option("3")
    assert console.run() == '{"size":3}'
    field("gift").uncheck()
    field("urgent").select_option("false")
    field("card").check()
    for name in ("labels", "labels", "labels", "buyer", "boss"):
        press(f"Add to {name}")
        console.page.keyboard.type(f"{name}, too")
    console.page.get_by_role("button", name="Remove from labels").first.click()
    field("Kind of payment").select_option("Cash")
    typed = {"count": "18446744073709551617", "price": " .5", "weights": "1, -2.5\n3e2", "coins": "0"}
    sent = console.run(**typed, text=" two\nlines ", other='{"2024": 1.0, "2023": null}')
    assert '"other":{"2024":1.0,"2023":null}' in sent
    assert json.loads(sent) == {
        "size": 3,
        "count": 2**64 + 1,
        "price": 0.5,
        "gift": False,
        "urgent": False,
        "weights": [1, -2.5, 300],
        "extras": ["card"],
        "labels": ["labels, too"] * 2,
        "buyer": {"name": "buyer, too", "boss": {"name": "boss, too"}},
        "payment": {"coins": 0},
        "text": " two\nlines ",
        "other": {"2024": 1, "2023": None},
    }
    field("Edit as JSON").check()
    assert console.run() == sent


def test_a_wrong_field_is_named_and_focused_and_nothing_is_sent(console):
    console.open("lab.order")
    console.press("Run")
    expect(console.page.get_by_role("alert")).to_have_text("size needs a value.")
    console.field("size").select_option("small")
    for name, typed, cause in [
        ("count", "1.5", "not a whole number"),
        ("price", "1,5", "not a number"),
        ("weights", "1,5 2,5", "may be part of a number"),
        ("weights", "1,250", "may be part of a number"),
        ("weights", "1 200\n1 300\n950", "may be part of a number"),
        ("other", "{'a': 1}", "not valid JSON"),
    ]:
        console.field(name).fill(typed)
        console.press("Run")
        expect(console.page.get_by_role("alert")).to_contain_text(cause)
        expect(console.field(name)).to_be_focused()
        console.field(name).clear()
    assert not any("streams" in url for url in console.urls)
    console.run("Failed", count="-1")
    expect(console.result.get_by_role("alert")).to_contain_text("cannot take -1 for 'count'")


def test_progress_and_log_are_live_and_cancel_ends_the_worker(console, server):
    console.open("lab.slow")
    console.run("Running")
    sleeper = server.sleeper()
    console.open("lab.echo")
    console.open("lab.slow")
    expect(console.result).to_contain_text("1 of 4 · warming up")
    expect(console.field("Log")).to_contain_text("a line of the log")
    assert console.field("Progress").evaluate("bar => bar.position") == 0.25
    assert sleeper.is_running()
    console.press("Cancel")
    expect(console.result.get_by_role("status")).to_have_text("Cancelled")
    eventually(lambda: not sleeper.is_running())
    console.press("Calls", "tab")
    expect(console.page.get_by_role("tabpanel", name="Calls").locator("summary")).to_contain_text("cancelled")


def test_a_skill_that_asks_first_runs_only_once_confirmed_also_when_nested(console):
    dialog = console.page.get_by_role("dialog", name="Run lab.risky?")
    console.open("lab.risky")
    console.field("value").fill("plain words")
    console.press("Run")
    expect(dialog).to_contain_text('"value": "plain words"')
    console.page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    assert not any("streams" in url for url in console.urls)
    console.press("Run")
    console.press("Confirm and run")
    expect(console.result).to_contain_text("'plain words'")
    console.open("lab.errand")
    console.press("Run")
    expect(dialog).to_contain_text('"value": 1')
    console.press("Confirm and run")
    expect(console.result).to_contain_text("Succeeded")


def test_tables_are_drawn_as_tables_a_page_at_a_time(console):
    rows = console.result.get_by_role("row")
    console.open("data-processor.query")
    console.run(sql="select * from data order by sold", file_path="sales.csv", limit="150")
    expect(rows.nth(3).get_by_role("cell")).to_have_text(["town 2", "2"])
    expect(rows).to_have_count(101)
    console.press("Show more")
    expect(rows).to_have_count(151)
    console.open("lab.echo")
    console.run(value='[{"2024": 1.50, "2023": "a"}, {"2023": null, "new": [1, 2]}]')
    expect(rows.locator("th, td")).to_have_text(["2024", "2023", "new", "1.5", "a", "", "", "null", "1, 2"])


def test_a_chart_is_drawn_in_each_format(console):
    console.open("chart-generator.generate_chart")
    console.field("chart_type").select_option("bar")
    for name in ("png", "svg", "html"):
        console.field("output_format").select_option(name)
        console.run(data='{"A": 3, "B": 5}')
        expect(console.result).to_contain_text(f"Download {name.upper()}")
        assert console.result.get_by_role("img").evaluate("i => i.decode().then(() => i.naturalWidth)") > 300
    with console.page.expect_download() as saved:
        console.press("Download HTML")
    assert saved.value.path().read_text().startswith("<!doctype html>")
    console.field("output_format").select_option("png")
    console.run(output_path="my chart.png")
    expect(console.result).to_contain_text("Download PNG")


def test_markup_in_skills_and_outputs_stays_text_and_never_runs(console):
    page = console.page
    script = "<script>top.document.title = 'ran'</script>"
    picture = f'<image href="{page.url}picture"/>'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)">{script}{picture}</svg>'
    console.open("notes")
    console.press("Instructions", "tab")
    expect(page.get_by_role("article").get_by_role("heading")).to_have_text(["Keeping notes", "Example"])
    expect(page.get_by_role("article")).to_contain_text("<script>document.title")
    console.open("lab.echo")
    expect(page.get_by_role("main")).to_contain_text("<img src=x onerror=")
    files = [
        {"mime_type": kind, "data": base64.b64encode(text.encode()).decode()}
        for kind, text in [("image/svg+xml", svg), ("text/html", f"<h1>Hello</h1>{script}")]
    ]
    console.run(
        value=json.dumps({"<u>key</u>": script, "bare": svg, "files": files, "rows": [{script: script}]})
    )
    expect(console.result.get_by_role("img")).to_have_count(2)
    for text in ("<u>key</u>", f"<h1>Hello</h1>{script}"):
        expect(console.result).to_contain_text(text)
    expect(console.result.get_by_role("columnheader")).to_have_text(script)
    expect(page.locator("body :is(script, svg, iframe, u, img[src=x])")).to_have_count(0)
    assert page.title() == "lab.echo · Skillyard"
    assert not any("picture" in url for url in console.urls)


def test_access_shows_the_real_folders_limits_and_missing_grants(console, server):
    panel = console.page.get_by_role("tabpanel", name="Access")
    console.open("notes.jot")
    console.press("Access", "tab")
    expect(panel).to_contain_text(f"deletes anything in:{server.workspace}")
    expect(panel).to_contain_text(f"At the top now:{server.workspace}/.env")
    console.open("weather.forecast")
    expect(console.page.get_by_role("alert")).to_contain_text("--allow-network weather")
    console.press("Access", "tab")
    expect(panel).to_contain_text("Memory99 MB")
    console.open("lab.order")
    console.press("Schema", "tab")
    schema = json.loads(console.field("Parameters").text_content())
    assert schema["properties"]["count"] == {"type": "integer", "minimum": 0}


@pytest.mark.parametrize("padding", [0, 140_000], ids=["short", "longer than an argument may be"])
def test_what_is_copied_runs_and_holds_no_token(console, workspace, padding):
    value = {NASTY: [2**64 + 1, 1.0, True, None, "x" * padding, {}], "2": [], "1": "/"}
    console.open("lab.risky")
    console.field("value").fill(json.dumps(value).replace('"/"', r'"\/"'))
    console.press("Copy as…")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"SKILLYARD_TOKEN": "token-of-ada", "PATH": path, "no_proxy": "*"}
    for tab, program in [("curl", "sh"), ("Python", sys.executable), ("CLI", "sh")]:
        console.press(tab, "tab")
        console.press("Copy")
        expect(console.page.get_by_role("tabpanel", name=tab)).to_contain_text("Copied")
        copied = console.page.evaluate("navigator.clipboard.readText()")
        assert "token-of" not in copied
        for option in ("/config.yaml", "--user ada", "--limit output_limit_mb=33"):
            assert (option in copied) == (tab == "CLI")
        assert copied.replace("\n", "").isprintable()
        done = subprocess.run(
            [program], input=copied, env=variables, cwd=workspace, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        assert (json.loads(done.stdout)["output"] if tab == "curl" else done.stdout.strip()) == ascii(value)


def test_any_json_is_read_and_rewritten_without_loss(console):
    scalars = (
        st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text('a"\\/{[,:\n😀 1')
    )
    values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text('12"}'), inner))
    rewrite = """async text => {
        const { Numeral, parseExactly, pretty } = await import("./json.js");
        const write = (v) => v instanceof Numeral ? v.text : Array.isArray(v) ? `[${v.map(write)}]`
            : v instanceof Map ? `{${[...v].map((pair) => pair.map(write).join(":"))}}` : JSON.stringify(v);
        return [pretty(text), write(parseExactly(text))];
    }"""

    @settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
    @given(values)
    def check(value):
        indented, rewritten = console.page.evaluate(rewrite, json.dumps(value))
        assert indented == json.dumps(value, indent=2)
        assert repr(json.loads(rewritten)) == repr(value)

    check()


def test_recent_calls_are_ones_own_with_errors_logs_and_latency(console, visit, server):
    console.open("lab.echo")
    console.run(value="1")
    eve = visit(server.after("Console: ") + "#/calls", "token-of-eve")
    main = eve.page.get_by_role("main")
    expect(main).to_contain_text("No calls yet")
    for name, outcome in [("current_datetime", "Succeeded"), ("lab.fail", "Failed")]:
        eve.open(name)
        eve.run(outcome)
    eve.press("Recent calls", "link")
    rows = main.locator("summary")
    expect(rows).to_have_text([re.compile(r"lab.failfailed[\d.]+ m?s"), re.compile("current_datetimeok")])
    eve.field("Errors only").check()
    expect(rows).to_have_count(1)
    rows.click()
    expect(main.get_by_role("alert")).to_contain_text("<b>no luck</b>")
    expect(eve.field("Log")).to_contain_text("<i>about to fail</i>")


def test_a_narrow_dark_screen_shows_one_page_and_never_scrolls_sideways(console):
    page = console.page
    page.set_viewport_size({"width": 340, "height": 640})
    page.emulate_media(color_scheme="dark")
    overflow = (
        "Math.max(...[...document.querySelectorAll('html, main')].map(e => e.scrollWidth - e.clientWidth))"
    )
    page.get_by_role("link", name="echo").click()
    expect(console.field("Search skills")).to_be_hidden()
    console.run(value=json.dumps({"w" * 200: [{f"column {n}": "x" * 90 for n in range(20)}]}))
    expect(console.result).to_be_in_viewport()
    for tab in ("Run", "Access", "Schema", "Calls"):
        console.press(tab, "tab")
        expect(page.locator(".spinner:visible")).to_have_count(0)
        assert page.evaluate(overflow) == 0
    assert (
        max(map(int, re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))))
        < 40
    )
    console.press("← All skills", "link")
    expect(console.field("Search skills")).to_be_visible()


@contextmanager
def mounted(workspace, skills, port=0, **options):
    runtime = Runtime(SkillsConfig(workspace=workspace))
    for skill in skills:
        runtime.registry.register(skill)
    app = Starlette(routes=[Mount("/team/tools", HttpApp(runtime, **options))])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", loop="asyncio"))
    with listen("127.0.0.1", port) as listener:
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def numbered(number):
    description = "Feed the walrus." if number == 2777 else f"Count to {number}."

    async def run() -> int:
        return number

    return FunctionSkill(run, SkillDefinition(f"größe{number:04}", description, category=f"c{number % 1000}"))


def test_a_mounted_console_pages_and_searches_thousands_of_skills(visit, workspace):
    with mounted(workspace, map(numbered, range(3000)), auth=False) as port:
        console = visit(f"http://127.0.0.1:{port}/team/tools/console")
        page = console.page
        links = page.get_by_role("navigation", name="Skills").get_by_role("link")
        expect(page.get_by_role("main")).to_contain_text("3,000 skills")
        expect(links).to_have_count(50)
        console.press("Show more skills")
        expect(links).to_have_count(100)
        console.field("Category").select_option("c777")
        expect(links).to_have_count(3)
        console.field("Search skills").fill("zzzz")
        expect(page.get_by_text("No skill matches")).to_be_visible()
        console.field("Search skills").fill("feeding walruses")
        page.keyboard.press("Enter")
        console.run()
        expect(console.result).to_contain_text("2777")


def test_a_server_that_stops_and_returns_with_a_new_token_loses_no_typing(visit, workspace):
    with mounted(workspace, [numbered(1)], token="token-of-old") as port:
        console = visit(f"http://127.0.0.1:{port}/team/tools/console/", "token-of-old")
        console.open("größe0001")
        console.field("Arguments as JSON").fill('{"typed": 1}')
    console.run("Failed")
    expect(console.result).to_contain_text("The server cannot be reached")
    with mounted(workspace, [numbered(1)], port, token="token-of-new"):
        console.press("Run")
        console.sign_in("token-of-new")
        expect(console.field("Arguments as JSON")).to_have_value('{"typed": 1}')
        console.run(**{"Arguments as JSON": "{}"})
