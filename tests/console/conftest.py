import shutil
from pathlib import Path

import pytest
from parity.processes import Command
from playwright.sync_api import expect, sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]
AS_FOR_USERS = ["--disable-back-forward-cache"]
LIMIT = ["--limit", "output_limit_mb=33"]
CONFIG = """
user_tokens: {ada: token-of-ada, bob: token-of-bob, eve: token-of-eve}
builtin_skills: [math_calculate, current_datetime, chart-generator, data-processor, text-extractor,
  format-converter]
user_permissions: {ada: [tidy]}
shared_workspace: true
"""


# For one module only: while Playwright's event loop lives, no async test can run.
@pytest.fixture(scope="module")
def tab():
    """One serves every test, since a new one costs more than a test does."""
    assert shutil.which("chromium"), "These tests need chromium on PATH."
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=FLAGS, ignore_default_args=AS_FOR_USERS
        )
        clipboard = ["clipboard-read", "clipboard-write"]
        yield Console(browser.new_page(permissions=clipboard, reduced_motion="reduce"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    top = tmp_path_factory.mktemp("console")
    skills = shutil.copytree(Path(__file__).with_name("skills"), top / "the team's skills")
    (workspace := top / "workspace").mkdir()
    (workspace / ".env").write_text("KEY=1")
    (workspace / "sales.csv").write_text("city,sold\n" + "".join(f"town {n},{n}\n" for n in range(150)))
    (config := top / "config.yaml").write_text(CONFIG)
    server = Command(["serve", "--port", "0", "--skills", skills, "--config", config, *LIMIT], workspace)
    server.workspace, server.skills = workspace, skills
    yield server
    server.close()


class Console:
    def __init__(self, page):
        self.page = page
        self.result = page.get_by_role("region", name="Result")
        self.faults, self.urls = [], []
        self.bases = []
        """Kept from test to test, since a page goes on asking its server for news until it is left."""
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("console", lambda note: "Security Policy" in note.text and self.faults.append(note.text))
        page.on("request", lambda request: self.urls.append(request.url))

    def sign_in(self, token):
        self.page.get_by_label("Token").fill(token)
        self.page.keyboard.press("Enter")

    def open(self, name):
        self.page.evaluate("name => { location.hash = `#/skills/${name}` }", name)
        expect(self.page.get_by_role("heading", level=1)).to_have_text(name)

    def field(self, name):
        return self.page.get_by_label(name, exact=True)

    def press(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).click()

    def run(self, outcome="Succeeded", **values):
        """Gives the body that was sent."""
        for name, value in values.items():
            self.field(name).fill(value)
        with self.page.expect_request("**/v1/streams/*") as sent:
            self.press("Run")
        expect(self.result.get_by_role("status").first).to_contain_text(outcome)
        return sent.value.post_data


@pytest.fixture
def visit(tab):
    """Opens a console. Afterwards no script may have failed, and no request strayed or shown a token."""

    def visit(address, token=None):
        tab.bases.append(address.partition("/console")[0])
        tab.page.goto(address)
        if token not in (kept := tab.page.evaluate("Object.values(sessionStorage)")):
            if kept:
                tab.press("Sign out")
            if token:
                tab.sign_in(token)
        if token:
            tab.page.get_by_role("button", name="Sign out").wait_for()
        return tab

    tab.faults, tab.urls = [], []
    tab.page.set_viewport_size({"width": 1200, "height": 600})
    yield visit
    assert tab.faults == []
    assert [url for url in tab.urls if not url.startswith(tuple(tab.bases)) or "token-of" in url] == []


@pytest.fixture
def console(visit, server):
    return visit(server.after("Console: "), "token-of-ada")
