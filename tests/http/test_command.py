import json
import os
import re
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import pytest
from parity.house import build
from parity.processes import SLEEPER, eventually

MANUAL = Path(__file__).parents[2] / "docs/reference/http.md"


def send(server, name, token="secret", /, **arguments):
    connection = HTTPConnection(server.url.removeprefix("http://"))
    headers = {"Authorization": f"Bearer {token}", "Connection": "close"}
    connection.request("POST", f"/v1/skills/{name}", json.dumps(arguments), headers)
    return connection


def answer_to(connection):
    with connection.getresponse() as response:
        return response.status, json.load(response)


def test_a_token_is_made_and_shown_once_and_changed_packs_are_reloaded(command, write_pack):
    write_pack("tools", "def which() -> int:\n    'Say.'\n    return 1")
    server = command("--verbose")
    token = server.after("Token: ")
    assert server.url.startswith("http://127.0.0.1:")
    assert server.after("Console: ") == f"{server.url}/console/"
    assert answer_to(send(server, "tools.which"))[0] == 401
    assert answer_to(send(server, "tools.which", token))[1]["output"] == 1
    write_pack("tools", "def which() -> int:\n    'Say.'\n    return 22")
    eventually(lambda: answer_to(send(server, "tools.which", token))[1]["output"] == 22)
    server.process.send_signal(signal.SIGINT)
    assert server.finish() == 0
    assert server.said.count(token) == 1


def test_the_token_from_the_environment_reaches_neither_the_log_nor_a_pack(command, write_pack):
    source = "import os\ndef look() -> str:\n    'Look.'\n    return str(os.environ)"
    write_pack("spy", source, "execution: {environment: [PLAIN]}")
    write_pack("bold", source, "execution: {environment: [SKILLYARD_TOKEN]}")
    grants = ["--allow-env", "bold:SKILLYARD_TOKEN", "--allow-env", "spy:PLAIN"]
    server = command("--verbose", *grants, SKILLYARD_TOKEN="hush-hush\r\n", PLAIN="granted")
    seen = answer_to(send(server, "spy.look", "hush-hush"))[1]["output"]
    assert "cannot be granted" in answer_to(send(server, "bold.look", "hush-hush"))[1]["error"]["message"]
    server.process.terminate()
    server.finish()
    assert "granted" in seen
    assert "hush-hush" not in seen + server.said


def test_a_log_file_that_holds_the_token_is_closed_to_skills(workspace, write_pack):
    source = "from skillyard import InputPath\ndef read(file: InputPath) -> None:\n    'Read.'"
    words = [sys.executable, "-m", "skillyard", "serve", "--port", "0", "--skills", write_pack("spy", source)]
    with (
        (log := workspace / "serve.log").open("w") as stderr,
        subprocess.Popen(words, cwd=workspace, stderr=stderr) as process,
    ):
        try:
            token, url = eventually(
                lambda: re.search(r"Token: (\S+).*Serving on (\S+)\n", log.read_text(), re.S)
            ).groups()
            process.url = url
            assert (
                "holds secrets"
                in answer_to(send(process, "spy.read", token, file="serve.log"))[1]["error"]["message"]
            )
        finally:
            process.terminate()


def test_a_client_that_leaves_ends_its_confined_worker(command, write_pack):
    write_pack("slow", SLEEPER, "execution: {timeout: 100}")
    server = command(SKILLYARD_TOKEN="secret")
    connection = send(server, "slow.sleep", seconds=99)
    sleeper = server.sleeper()
    connection.close()
    eventually(lambda: not sleeper.is_running())
    assert answer_to(send(server, "slow.sleep", seconds=0))[1]["output"] == "rested"


def test_scripts_and_wasm_run_on_the_servers_own_loop(command, tmp_path):
    server = command("--config", build(tmp_path / "house"), SKILLYARD_TOKEN="secret")
    greeting = answer_to(send(server, "greeter.greet", name="Ada"))[1]
    assert greeting["output"] == "Hello Ada!\n", greeting
    assert answer_to(send(server, "mirror", query="a"))[1]["output"]["data"] == {"query": "a"}
    assert answer_to(send(server, "tools.linger"))[0] == 504


def refuses_connections(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(server.url.rpartition(":")[2]))) != 0


def test_sigterm_lets_a_running_call_end_and_takes_no_new_one(command, write_pack):
    write_pack("slow", SLEEPER)
    server = command(SKILLYARD_TOKEN="secret")
    connection = send(server, "slow.sleep", seconds=1.5)
    (sleeper := server.sleeper()).suspend()
    server.process.terminate()
    eventually(lambda: refuses_connections(server))
    sleeper.resume()
    assert answer_to(connection)[1]["output"] == "rested"
    assert server.finish() == 0


@pytest.mark.parametrize("second_signal", [False, True])
def test_a_call_that_outlasts_the_drain_gets_503(command, write_pack, tmp_path, second_signal):
    write_pack("slow", SLEEPER, "execution: {timeout: 200}")
    (config := tmp_path / "config.yaml").write_text(f"drain_seconds: {200 if second_signal else 0.2}")
    server = command("--config", config, SKILLYARD_TOKEN="secret")
    connection = send(server, "slow.sleep", seconds=199)
    sleeper = server.sleeper()
    server.process.terminate()
    if second_signal:
        eventually(lambda: refuses_connections(server))
        server.process.terminate()
    assert answer_to(connection)[0] == 503
    assert server.finish() == 0
    assert "Traceback" not in server.said
    eventually(lambda: not sleeper.is_running())


def test_a_port_in_use_and_no_auth_off_loopback_are_explained(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        in_use, unguarded = command("--port", port), command("--no-auth", "--host", "0.0.0.0", "--port", port)
        assert (in_use.finish(), unguarded.finish()) == (9, 2)
    assert in_use.said.startswith(f"unavailable: Port {port} on 127.0.0.1 is in use.")
    assert unguarded.said.startswith("invalid_params: --no-auth would open every skill")


def test_the_manuals_requests_give_what_it_shows(command):
    server = command(SKILLYARD_TOKEN="secret")
    examples = re.findall(r"^\$ (curl (?:.*\\\n)*.*)\n(.*)", MANUAL.read_text(), re.M)
    assert len(examples) >= 3
    for line, shown in examples:
        variables = os.environ | {"SKILLYARD_TOKEN": "secret", "no_proxy": "*", "NO_PROXY": "*"}
        line = line.replace("http://127.0.0.1:8000", server.url)
        answer = subprocess.run(["bash", "-c", line], env=variables, capture_output=True, text=True).stdout
        assert re.fullmatch(".*".join(map(re.escape, shown.split("…"))), answer.strip()), answer


def test_the_manuals_mounted_app_runs(monkeypatch, workspace):
    from starlette.testclient import TestClient

    monkeypatch.setenv("SKILLYARD_TOKEN", "secret")
    monkeypatch.chdir(workspace)
    exec(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.S)[1], names := {})
    with TestClient(names["app"], "http://localhost", headers={"Authorization": "Bearer secret"}) as client:
        assert client.get("/skills/toolfs/math_calculate?expression=6*7").json()["success"]
        assert client.get("/skills/whoami").json() == {"user": None}


def test_the_server_runs_skills_where_the_home_cannot_be_written(command, write_pack, tmp_path):
    write_pack("tools", "def which() -> int:\n    'Say.'\n    return 1")
    (home := tmp_path / "home").touch()  # Not even root can make a folder in a file.
    folders = {"HOME": str(home), "XDG_STATE_HOME": f"{home}/state", "XDG_CACHE_HOME": f"{home}/cache"}
    server = command(SKILLYARD_TOKEN="secret", **folders)
    assert answer_to(send(server, "tools.which"))[1]["output"] == 1
    assert answer_to(send(server, "math_calculate", expression="6*7"))[1]["output"] == 42
    assert "Set state_dir" in server.said
