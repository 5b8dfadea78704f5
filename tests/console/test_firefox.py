"""The console in Firefox. Playwright cannot open a page in Debian's build, so this speaks WebDriver BiDi."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest
from websockets.sync.client import connect

ENTER = "\ue007"


class Firefox:
    def __init__(self, connection):
        self._connection = connection
        self.send("session.new", capabilities={})
        self.tab = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self._connection.send(json.dumps({"id": 1, "method": method, "params": params}))
        answer = json.loads(self._connection.recv(60))
        assert answer["type"] == "success", answer
        return answer["result"]

    def evaluate(self, script):
        target = {"context": self.tab}
        return self.send("script.evaluate", expression=script, target=target, awaitPromise=False)["result"]

    def wait_for(self, text):
        deadline = time.monotonic() + 60
        while text not in (shown := self.evaluate("document.body.innerText")["value"]):
            assert time.monotonic() < deadline, shown
            time.sleep(0.1)

    def type(self, selector, text):
        self.evaluate(f"document.querySelector('{selector}').focus()")
        keys = [{"type": move, "value": key} for key in text for move in ("keyDown", "keyUp")]
        self.send(
            "input.performActions", context=self.tab, actions=[{"type": "key", "id": "0", "actions": keys}]
        )


@pytest.fixture
def firefox(tmp_path):
    with ExitStack() as stack:
        # Whatever the browser asks of other hosts goes to this socket, which takes no connection.
        dead_end = stack.enter_context(socket.socket())
        dead_end.bind(("127.0.0.1", 0))
        host, port = dead_end.getsockname()
        settings = {"proxy.type": 1, "proxy.failover_direct": False, "proxy.allow_bypass": False}
        settings |= {"proxy.http": host, "proxy.http_port": port, "proxy.ssl": host, "proxy.ssl_port": port}
        settings |= {"dns.disabled": True, "trr.mode": 5}
        settings |= {"captive-portal-service.enabled": False, "connectivity-service.enabled": False}
        (profile := tmp_path / "profile").mkdir()
        lines = [f'user_pref("network.{key}", {json.dumps(value)});\n' for key, value in settings.items()]
        (profile / "user.js").write_text("".join(lines))
        command = [
            "firefox-esr",
            "--headless",
            "--no-remote",
            "--profile",
            profile,
            "--remote-debugging-port=0",
        ]
        browser = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(browser.terminate)
        address = next(line.split()[-1] for line in browser.stderr if "listening on ws://" in line)
        yield Firefox(stack.enter_context(connect(f"{address}/session", proxy=None, open_timeout=60)))


def test_a_person_signs_in_runs_a_skill_reloads_and_brings_a_file(firefox, server, tmp_path):
    firefox.send(
        "browsingContext.navigate", context=firefox.tab, url=server.after("Console: "), wait="complete"
    )
    firefox.wait_for("Sign in")
    firefox.type("#token", f"token-of-ada{ENTER}")
    firefox.wait_for("Sign out")

    firefox.evaluate("location.hash = '#/skills/math_calculate'")
    firefox.wait_for("Nothing has run")
    firefox.type("form.card textarea", f"111*111{ENTER}")
    firefox.wait_for("12321")
    firefox.send("browsingContext.reload", context=firefox.tab, wait="complete")
    firefox.wait_for("Arguments")
    assert firefox.evaluate("document.querySelector('form.card textarea').value")["value"] == "111*111"

    firefox.evaluate("location.hash = '#/files'")
    firefox.wait_for("sales.csv")
    (own := tmp_path / "brought.txt").write_text("from my computer")
    chooser = {"sharedId": firefox.evaluate("document.querySelector('input[type=file]')")["sharedId"]}
    firefox.send("input.setFiles", context=firefox.tab, element=chooser, files=[str(own)])
    deadline = time.monotonic() + 60
    while not (arrived := server.workspace / own.name).exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert arrived.read_text() == "from my computer"
