import os
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


def header(*lines):
    return "".join(f"# {line}\n" for line in ("/// script", *lines, "///")) + "print('ready')\n"


def declared(cli):
    (report,) = cli.json("deps", "list", "demo")
    assert report["problems"] == []
    return [need["requirement"] for need in report["declared"]]


def test_the_three_kinds_of_declaration_are_installed_together(cli, publish, write_skill):
    for name in ("alpha", "beta", "gamma", "delta"):
        publish(name, requires=["delta"] if name == "gamma" else [])
    write_skill(
        {
            "pack.yaml": "name: demo\ndependencies: [alpha]\n",
            "scripts/requirements.txt": "beta>=1\n",
            "scripts/go.py": header('dependencies = ["gamma"]', 'requires-python = ">=3.8"'),
        }
    )
    assert cli.json("deps")[0]["status"] == "missing"
    assert set(cli.installed("install", "demo")) == {"alpha", "beta", "gamma", "delta"}
    assert cli("deps")[1].splitlines() == [
        "demo\talpha\t1.0\tpack.yaml",
        "demo\tgamma\t1.0\tscripts/go.py",
        "demo\tbeta>=1\t1.0\tscripts/requirements.txt:1",
        "demo\tdelta\t1.0\tindirect",
    ]


@pytest.mark.parametrize(
    "saved",
    [
        b"alpha>=1\r\nbeta\r\n",
        b"alpha>=1\rbeta",
        b"\xef\xbb\xbfalpha>=1\nbeta\n",
        "alpha>=1\r\nbeta\r\n".encode("utf-16"),
        "# Café\nalpha>=1  # für Bilder\n\n\tbeta \n".encode("cp1252"),
        "Alpha\u00a0>= 1\nBETA\n".encode(),
        b"alpha \\\n  >=1\nbeta \\",
        b"# not continued \\\nalpha (>=1)\nbeta\n",
        "# one comment\u2028gamma\nalpha>=1\nbeta\n".encode(),
        b'alpha>=1\nbeta; python_version >= "3"\ngamma; sys_platform == "plan9"\n',
    ],
)
def test_requirements_read_the_same_however_they_were_saved(cli, write_skill, saved):
    write_skill({"requirements.txt": saved})
    assert declared(cli) == ["alpha>=1", "beta"]


def test_includes_and_constraints_inside_the_pack_are_followed(cli, publish, write_skill):
    for name, version in (("alpha", "1.0"), ("alpha", "2.0"), ("beta", "1.0")):
        publish(name, version)
    write_skill(
        {
            "requirements.txt": "-r lists/base.txt\n--constraint=lists/pins.txt\n",
            "lists/base.txt": "alpha\n-r ../requirements.txt\n",
            "lists/pins.txt": "alpha<2\nbeta==1.0\n",
        }
    )
    assert cli.installed("install", "demo") == {"alpha": "1.0"}


def test_a_pinned_hash_is_checked(cli, publish, write_skill):
    digest = publish("alpha")
    write_skill({"requirements.txt": f"alpha==1.0 \\\n    --hash=sha256:{'0' * 64}\n"})
    assert "hash mismatch" in cli.error("deps", "install", "demo").lower()
    write_skill({"requirements.txt": f"alpha==1.0 \\\n    --hash=sha256:{digest}\n    # via -r base.in\n"})
    assert cli.installed("install", "demo") == {"alpha": "1.0"}


def test_imports_templates_and_other_packs_declare_nothing(cli, write_skill):
    write_skill(
        {
            "scripts/go.py": "import alpha\n",
            "scripts/unclosed.py": '# /// script\n# dependencies = ["alpha"]\n',
            "assets/app/main.py": header('dependencies = ["alpha"]'),
            "assets/app/requirements.txt": "alpha\n",
            "inner/SKILL.md": "---\nname: inner\ndescription: Another.\n---\n",
            "inner/requirements.txt": "alpha\n",
        }
    )
    assert "deps add demo NAME" in cli("deps", "install", "demo")[1]
    assert cli.installed("list", "demo") == {}


def test_a_sample_that_the_instructions_run_declares_its_packages(cli, write_skill):
    instructions = "---\nname: demo\ndescription: Shows.\n---\nRun `uv run examples/go.py`.\n"
    write_skill({"SKILL.md": instructions, "examples/go.py": header('dependencies = ["alpha"]')})
    assert declared(cli) == ["alpha"]


def test_a_header_is_read_from_a_script_saved_on_windows(cli, write_skill):
    script = "\ufeff" + header("dependencies = [", '  "alpha",', "", "]").replace("\n", " \r\n")
    write_skill({"scripts/go.py": script})
    assert declared(cli) == ["alpha"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("--index-url https://example.invalid/simple", "where packages come from"),
        ("-ihttps://example.invalid/simple", "where packages come from"),
        ("--extra-index-url=https://example.invalid", "where packages come from"),
        ("-f ./wheels", "where packages come from"),
        ("--no-binary :all:", "installer option"),
        ("alpha --config-settings=x=y", "installer option"),
        ("-alpha", "installer option"),
        ("-e .", "editable"),
        ("alpha @ https://example.invalid/alpha.whl", "a URL"),
        ("git+https://example.invalid/alpha", "a URL"),
        ("alpha@file:vendor", "a path"),
        (".", "a path"),
        ("vendor/alpha", "a path"),
        ("alpha.tar.gz", "a file"),
        ("alpha-1.0-py3-none-any.whl[x]", "a file"),
        ("alpha===1.zip", "a file"),
        ("alpha===${HOME}", "version"),
        ("${PACKAGE}", "not a requirement"),
        ("alpha=1.0", "not a requirement"),
        ("alpha beta", "not a requirement"),
        ("alpha;" + "(" * 490 + "os_name=='x'" + ")" * 490, "alpha;"),
        ("-r ../outside.txt", "out of the pack"),
        ("-c https://example.invalid/pins.txt", "a URL"),
        ("-r absent.txt", "no such file"),
    ],
    ids=lambda value: value[:30],
)
def test_a_line_that_could_steer_the_install_is_refused(cli, publish, write_skill, line, reason):
    publish("alpha")
    folder = write_skill({"requirements.txt": f"alpha\n{line}\n"})
    (folder.parent / "outside.txt").write_text("alpha\n")
    error = cli.error("deps", "install", "demo")
    assert "requirements.txt:2" in error
    assert reason in error
    (report,) = cli.json("deps")
    assert (report["status"], report["installed"]) == ("refused", {})


@pytest.mark.parametrize(
    ("path", "content", "reason"),
    [
        ("pack.yaml", 'name: demo\ndependencies: ["alpha\\n--no-index"]', "where packages come from"),
        ("scripts/go.py", header('dependencies = ["-e ."]'), "editable"),
        ("scripts/go.py", header("[tool.uv.sources]", 'alpha = {path = "."}'), "`sources`"),
        ("scripts/go.py", header('requires-python = ">=4"'), "requires Python >=4"),
        ("scripts/go.py", header('dependencies = "alpha"'), "Expected `array`"),
        ("scripts/go.py", header("dependencies = ["), "TOML"),
        ("scripts/go.py", header() + header(), "more than one"),
        ("uv.toml", '[pip]\nfind-links = ["."]', "`find-links`"),
        ("pyproject.toml", '[[tool.uv.index]]\nurl = "https://example.invalid"', "`index`"),
        ("requirements.txt", "#" * (3 << 20), "larger than 2 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_honoured_is_named(cli, write_skill, path, content, reason):
    write_skill({path: content})
    error = cli.error("deps", "install", "demo")
    assert f"{path}: " in error
    assert reason in error


def test_too_many_requirements_are_refused(cli, write_skill):
    write_skill({"requirements.txt": "alpha\n" * 5001})
    assert "over 5,000" in cli.error("deps", "install", "demo")


def test_a_link_out_of_the_pack_is_refused_without_showing_its_target(cli, write_skill, tmp_path):
    (secret := tmp_path / "secret").write_text("the password\n")
    (write_skill() / "requirements.txt").symlink_to(secret)
    error = cli.error("deps", "install", "demo")
    assert "out of the pack" in error
    assert "the password" not in error


def test_a_pipe_in_the_pack_is_not_waited_for(cli, write_skill):
    for name in ("requirements.txt", "go.py"):
        os.mkfifo(write_skill() / name)
    assert "requirements.txt: " in cli.error("deps", "install", "demo")


PIECES = [
    "alpha",
    ".whl",
    "==",
    "===",
    "1.0",
    "[x]",
    ";",
    "os_name",
    '"',
    "-r",
    "-e",
    "--hash=",
    *" \n\\#@/.,(\0é",
]


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_only_names_and_versions_come_out_of_any_list(cli, write_skill, text):
    write_skill({"requirements.txt": f"beta\nalpha{text}"})
    first, *others = cli.json("deps", "list", "demo")[0]["declared"]
    assert first["requirement"] == "beta"
    for need in others:
        assert re.fullmatch(r"[a-z0-9][a-z0-9-]*(\[[a-z,]+\])?(==[\w.=,-]*)?", need["requirement"], re.ASCII)
