import shutil
from pathlib import Path

import pytest
from parity.processes import Command
from playwright.sync_api import expect, sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]
CONFIG = """
user_tokens: {ada: token-of-ada, bob: token-of-bob, eve: token-of-eve}
builtin_skills: [math_calculate, current_datetime, chart-generator, data-processor]
user_permissions: {ada: [tidy]}
"""


# For one module only: while Playwright's event loop lives, no async test can run.
@pytest.fixture(scope="module")
def browser():
    assert shutil.which("chromium"), "These tests need chromium on PATH."
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    top = tmp_path_factory.mktemp("console")
    skills = shutil.copytree(Path(__file__).with_name("skills"), top / "the team's skills")
    (workspace := top / "workspace").mkdir()
    (workspace / ".env").write_text("KEY=1")
    (workspace / "sales.csv").write_text("city,sold\n" + "".join(f"town {n},{n}\n" for n in range(150)))
    (config := top / "config.yaml").write_text(CONFIG)
    server = Command(["serve", "--port", "0", "--skills", skills, "--config", config], workspace)
    server.workspace = workspace
    yield server
    server.close()


class Console:
    def __init__(self, page, address, token):
        self.page, self.base = page, address.partition("/console")[0]
        self.result = page.get_by_role("region", name="Result")
        self.faults, self.urls = [], []
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("console", lambda note: "Security Policy" in note.text and self.faults.append(note.text))
        page.on("request", lambda request: self.urls.append(request.url))
        page.goto(address)
        if token:
            self.sign_in(token)
            page.get_by_role("button", name="Sign out").wait_for()

    def check(self):
        """No script has failed, and no request has strayed or shown a token."""
        assert self.faults == []
        assert [url for url in self.urls if not url.startswith(self.base) or "token-of" in url] == []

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
        expect(self.result.get_by_role("status")).to_contain_text(outcome)
        return sent.value.post_data


@pytest.fixture
def visit(browser):
    opened = []

    def visit(address, token=None, **options):
        opened.append(console := Console(browser.new_page(**options), address, token))
        return console

    yield visit
    for console in opened:
        console.page.context.close()
        console.check()


@pytest.fixture(scope="module")
def tab_of_ada(browser, server):
    page = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
    return Console(page, server.after("Console: "), "token-of-ada")


@pytest.fixture
def console(tab_of_ada, server):
    """One tab serves most tests, since a new one costs more than a test does."""
    yield tab_of_ada
    try:
        tab_of_ada.check()
    finally:
        tab_of_ada.faults, tab_of_ada.urls = [], []
        tab_of_ada.page.goto(server.after("Console: "))
        tab_of_ada.field("Search skills").wait_for()
