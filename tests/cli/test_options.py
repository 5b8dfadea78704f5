import shutil
import socket

import pytest

from skillyard.cli.commands import COMMANDS

WHERE = "def where(): return __file__"


def names(done):
    return {definition["name"] for definition in done.json}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_is_in_the_help_and_takes_the_shared_options(cli, command):
    assert f"\n  {command} " in cli().out
    assert cli(command, "--help") == cli("help", command)
    assert "--allow-network PACK" in cli(command, "--help").out


def test_the_version_is_the_installed_one(cli):
    from importlib.metadata import version

    assert cli("--version").out == f"skillyard {version('skillyard')}\n"


def test_the_usual_folders_are_scanned_and_the_project_comes_before_home(cli, write_pack, workspace, home):
    places = {"a": workspace / ".claude", "b": home / ".agents", "c": home / ".claude"}
    for name, place in places.items():
        shutil.move(write_pack(name, WHERE), place / "skills" / name)
    shutil.copytree(write_pack("both", WHERE), home / ".agents/skills/both")
    assert {"a.where", "b.where", "c.where"} <= names(cli("list", "--json"))
    assert cli("run", "both.where").out.startswith(str(workspace))


def test_a_named_workspace_is_scanned_and_is_where_paths_start(cli, tmp_path, monkeypatch, workspace):
    cli("new", "mine")
    (workspace / "a.txt").write_text("one one")
    monkeypatch.chdir(tmp_path)
    assert cli("run", "mine.count_words", "file_path=a.txt", "--workspace", workspace).json == {"one": 2}


def test_named_folders_replace_the_usual_ones_and_add_to_the_config(cli, write_pack, workspace):
    write_pack("usual", WHERE)
    for name in ("filed", "flagged"):
        shutil.move(write_pack(name, WHERE), workspace / name)
    (workspace / "c.yaml").write_text("skill_paths: [filed]\nenable_builtin: false")
    assert names(cli("list", "--json", "--config", "c.yaml")) == {"filed.where"}
    both = cli("list", "--json", "--config", "c.yaml", "--skills", "flagged")
    assert names(both) == {"filed.where", "flagged.where"}


def test_a_config_is_read_only_when_named_and_keeps_the_builtins_on(cli, workspace):
    (workspace / "skillyard.yaml").write_text("max_retires: 1")
    assert cli("list").code == 0
    assert "Did you mean 'max_retries'?" in cli("list", "--config", "skillyard.yaml").err
    (workspace / "skillyard.yaml").write_text("max_retries: 1")
    assert "math_calculate" in names(cli("list", "--json", "--config", "skillyard.yaml"))


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("user_tokens: {ada: '${ADA_TOKEN}'}", "user_tokens.ada"),
        ("user_tokens: {ada: $ADA_TOKEN}", "user_tokens.ada"),
        ("backup_keys: {home: {passphrase: '${PHRASE:-s3cret}'}}", "backup_keys.home.passphrase"),
        ("secrets: {a: {host: a.example, type: bearer, token: '${TOKEN}'}}", "secrets.a.token"),
        ("model_endpoint: {url: 'http://127.0.0.1:1', model: m, key: '${KEY}'}", "model_endpoint.key"),
        ("web_search: {provider: brave, api_key: '${KEY}'}", "web_search.api_key"),
        ("redis_url: redis://s3cret:${PASSWORD}@127.0.0.1:1", "redis_url"),
        ("nats: {url: 'nats://127.0.0.1:1', token: '${TOKEN}'}", "nats.token"),
    ],
)
def test_a_variable_that_would_not_be_read_is_never_taken_for_the_secret(cli, workspace, written, said):
    (workspace / "c.yaml").write_text(f"enable_builtin: false\n{written}")
    refused = cli("list", "--config", "c.yaml")
    assert refused.code == 2
    assert said in refused.err
    assert "variable" in refused.err
    assert "s3cret" not in refused.err


def test_a_variable_that_is_not_set_stops_only_the_server_that_names_it(cli, workspace, monkeypatch):
    monkeypatch.delenv("KEY", raising=False)
    (workspace / "c.yaml").write_text("mcp_servers: {up: {command: a, args: [--key, '${KEY}']}}")
    listed = cli("list", "--config", "c.yaml")
    assert (listed.code, "math_calculate" in listed.out) == (0, True)
    assert "up is not working: its config names the variable KEY" in listed.err


def test_a_dollar_sign_may_stand_in_a_secret(cli, workspace):
    (workspace / "c.yaml").write_text("enable_builtin: false\nuser_tokens: {ada: $ECRET1, bob: pa$$_word}")
    assert cli("list", "--config", "c.yaml").code == 0


def test_a_limit_outranks_the_same_one_in_the_config_and_keeps_the_others(cli, workspace):
    (workspace / "c.yaml").write_text("limits: {math_calculate: {timeout: 1, process_limit: 7}}")
    shown = cli("show", "math_calculate", "--json", "--config", "c.yaml", "--limit", "timeout=99").json
    assert (shown["timeout_seconds"], shown["process_limit"]) == (99, 7)


def test_the_flags_that_errors_name_grant_the_network_and_variables(cli, write_pack, workspace, monkeypatch):
    source = """
        import os, socket
        def send(port: int):
            socket.create_connection(("127.0.0.1", port)).close()
            return os.environ["KEY"] + os.environ["OTHER"]
    """
    write_pack("net", source, "execution: {requires_network: true, environment: [KEY, OTHER]}")
    (workspace / "c.yaml").write_text("allow_env: {net: [OTHER]}")
    monkeypatch.setenv("KEY", "a")
    monkeypatch.setenv("OTHER", "b")
    with socket.create_server(("127.0.0.1", 0)) as server:
        words = ["run", "net.send", f"port={server.getsockname()[1]}", "--config", "c.yaml"]
        for _ in range(3):  # The network, a variable, and the host, which is a private one.
            refused = cli(*words)
            assert refused.code == 5
            words += refused.err.partition("rant it with ")[2].rstrip(".\n").split()
        assert cli(*words).out == "ab\n"


def test_without_landlock_a_pack_runs_only_with_unconfined(without_landlock, write_pack):
    write_pack("mine", WHERE)
    refused = without_landlock("run", "mine.where")
    assert (refused.code, "--unconfined" in refused.err) == (9, True)
    allowed = without_landlock("run", "mine.where", "--unconfined")
    assert (allowed.code, "ran unconfined" in allowed.err) == (0, True)
