import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from installing.conftest import skill, write_files

from skillyard.loaders.dependencies.npm import split_requirement
from skillyard.loaders.dependencies.requirements import parse_need
from skillyard.loaders.needs.markdown import markdown_clues
from skillyard.loaders.needs.reader import read_needs
from skillyard.loaders.scan import pack_at
from skillyard.servers.http import HttpApp


@pytest.fixture
def needs(workspace):
    """Each need as `kind name`, with `=REQUIREMENT` if `setup` installs it, and `?` if it is optional."""

    def needs(body="Do it.", files=None):
        write_files(workspace, skill("kit", body, files, under=".agents/skills"))
        return [
            f"{need.kind} {need.name}{'=' * bool(need.requirement)}{need.requirement}{'?' * need.optional}"
            for need in read_needs(pack_at(str(workspace / ".agents/skills/kit")))
        ]

    return needs


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Run `pip install Alpha 'beta[x]>=2'` first.", ["python alpha=alpha", "python beta=beta[x]>=2"]),
        (
            "```bash\n$ python3 -m pip install -U alpha \\\n  beta  # gamma\n```",
            ["python alpha=alpha", "python beta=beta"],
        ),
        ("1. Then:\n   ```\n   uv pip install alpha && echo done\n   ```", ["python alpha=alpha"]),
        (
            "```sh\nuv run --with alpha go.py\n```",
            [
                "python alpha=alpha",
            ],
        ),
        ("You must pip install pandas before you start.", ["python pandas=pandas"]),
        ("Just pip install whatever you need.", []),
        ("`pip install -r requirements.txt`, `pip install -e .` or `pip install <name>`", []),
        ("`pip install package-name git+https://example.com/a.git`", []),
        ("Never run `pip install alpha`.", []),
        ("`pip install --index-url https://example.com/simple alpha`", ["python alpha"]),
        ("`npm install -g left @scope2/right@^2`", ["npm @scope2/right=@scope2/right@^2", "npm left=left"]),
        ("`npm install someone/repo file:../x`", []),
        (
            "```python\nfrom PIL import Image\nimport my_project\nimport torch\n```",
            ["python pillow=pillow?", "python torch?"],
        ),
        ("```bash\ncat a | jq . && frobnicate\necho 'git gh'\n```", ["program jq"]),
        (
            '```bash\ncurl -H "Key: $TIDES_API_KEY" https://api.tides.org/v1 -o "$OUT"\n```',
            ["program curl", "host api.tides.org", "variable TIDES_API_KEY"],
        ),
        (
            "```\ncurl https://api.example.com https://your-site.com\n```",
            ["program curl", "host api.example.com?"],
        ),
        ("See https://docs.tides.org. Set `TIDES_TOKEN` in the environment.", ["variable TIDES_TOKEN"]),
    ],
)
def test_instructions_show_needs(needs, body, expected):
    assert needs(body) == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import os, yaml, helper\nfrom . import x\nfrom lib.tools import y", ["python pyyaml=pyyaml"]),
        ("import obscure", ["python obscure"]),
        (
            "import obscure\nprint('Run pip install python-obscure to go on')",
            ["python python-obscure=python-obscure"],
        ),
        (
            "try:\n import ob\nexcept ImportError:\n raise SystemExit('pip install odd-name')",
            ["python odd-name=odd-name"],
        ),
        (
            "try:\n import cv2\nexcept ImportError:\n cv2 = None",
            ["python opencv-python-headless=opencv-python-headless?"],
        ),
        (
            "from google import genai\nfrom google.cloud import nothing",
            ["python google", "python google-genai=google-genai"],
        ),
        ("import typing\nif typing.TYPE_CHECKING:\n import pandas", []),
        (
            "import subprocess\nsubprocess.run(['frob', '-v'])\nsubprocess.run('ls -l', shell=True)",
            ["program frob"],
        ),
        (
            "import os\nos.environ['REGION']\nos.getenv('LEVEL', 1)\nos.getenv('HOME')",
            ["variable LEVEL?", "variable REGION"],
        ),
        (
            "import urllib.request\nAPI = f'https://api.tides.org:8443/{1}'\nprint('https://docs.tides.org')\n"
            "FEED = 'http://localhost:81/a'\nurllib.request.urlopen(FEED)",
            ["host api.tides.org:8443", "host localhost:81"],
        ),
        ("URL = 'https://api.tides.org'", []),
        ("def (", []),
    ],
)
def test_python_shows_needs(needs, code, expected):
    own = {
        "scripts/helper.py": "",
        "lib/tools.py": "",
        "tests/test_go.py": "import pytest",
        "assets/a.py": "import flask",
    }
    assert needs(files={"scripts/go.py": code} | own) == expected


def test_declarations_give_the_versions_and_other_pages_name_packages(needs):
    files = {
        "requirements.txt": "opencv-python==4.9",
        "go.py": "import cv2, obscure",
        "README.md": "`pip install obscure other`",
    }
    assert needs(files=files) == ["python obscure=obscure", "python opencv-python=opencv-python==4.9"]


def test_javascript_and_shell_show_needs(needs):
    files = {
        "scripts/package.json": '{"dependencies": {"left": "^1", "far": "github:a/b"}, '
        '"devDependencies": {"x": "1"}}',
        "scripts/a.mjs": "import fs from 'node:fs'\nimport {\n a } from 'docx/x'\n"
        "require('path'); require('odd')\n"
        "// import 'no'\nfetch('https://api.tides.org', process.env.TIDES_KEY)",
        "scripts/b.sh": 'MY_TOKEN=1\necho "$MY_TOKEN ${REGION:?}"\n'
        "cat <<END\ngit is prose\nEND\nv=$(ffmpeg -version)",
    }
    assert needs(files=files) == [
        *("npm docx=docx", "npm far", "npm left=left@^1", "npm odd", "program ffmpeg", "program node"),
        *("host api.tides.org", "variable REGION", "variable TIDES_KEY"),
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_script_saved_another_way_shows_the_same_needs(needs, workspace, encoding):
    needs(files={"go.py": ""})
    (workspace / ".agents/skills/kit/go.py").write_bytes("# café\r\nimport yaml\r\n".encode(encoding))
    assert needs() == ["python pyyaml=pyyaml"]


def test_a_link_out_of_the_pack_is_not_read(needs, workspace, tmp_path):
    needs()
    (tmp_path / "private.py").write_text("import private_name")
    (workspace / ".agents/skills/kit/go.py").symlink_to(tmp_path / "private.py")
    assert needs() == []


WORDS = [
    "pip install ",
    "npm i ",
    "```",
    "\n",
    "`",
    "'",
    " ",
    "a",
    "-i",
    "@",
    "/",
    ">=1",
    "[",
    ";",
    "\\",
    ".whl",
]


@settings(derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(WORDS), max_size=20))
def test_whatever_instructions_say_only_plain_requirements_come_out(words):
    for clue in markdown_clues("```\n" + "".join(words)):
        if clue.requirement:
            name = (
                split_requirement(clue.requirement)[0]
                if clue.kind == "npm"
                else parse_need(clue.requirement, "").name
            )
            assert name == clue.name


def test_every_view_of_a_pack_says_what_is_unmet_and_nothing_is_run(cli, workspace):
    script = "import yaml, subprocess\nopen('ran', 'w')\nsubprocess.run(['no-such-program'])"
    write_files(
        workspace, skill("kit", "Run `pip install alpha`.", {"scripts/go.py": script}, ".agents/skills")
    )
    listed = cli("needs", "kit", "--json").json
    assert [(need["kind"], need["name"], need["met"]) for need in listed] == [
        ("python", "alpha", False),
        ("python", "pyyaml", True),
        ("program", "no-such-program", False),
    ]
    assert listed[1]["evidence"] == "scripts/go.py:1: import yaml, subprocess"
    views = [cli("check", ".agents/skills").out, cli("show", "kit").out, cli("show", "kit.go").out]
    for view in [*views, cli("run", "kit").json["instructions"]]:
        assert "alpha (python). Install with `skillyard setup kit`" in view
        assert ("no-such-program" in view, "pyyaml" in view) == (True, False)
    assert not (workspace / "ran").exists()


def test_a_missing_program_gets_the_systems_install_command(cli, workspace, tmp_path, monkeypatch):
    write_files(workspace, skill("kit", "```sh\npdftotext a.pdf\n```", under=".agents/skills"))
    (tmp_path / "dnf").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "sudo dnf install poppler-utils" in cli("needs", "./.agents/skills/kit").err


async def test_the_console_is_told_what_is_unmet(start, workspace):
    write_files(workspace, skill("kit", "Run `pip install alpha`."))
    app = HttpApp(await start(skill_paths=[workspace / "skills"]), auth=False)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client:
        (need,) = (await client.get("/v1/details/kit")).json()["unmet_needs"]
    assert (need["name"], need["fix"]) == ("alpha", "Install with `skillyard setup kit`.")
