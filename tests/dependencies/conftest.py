import hashlib
import json
import os
import subprocess
import sys
import zipfile

import pytest

from skillyard.cli import main


@pytest.fixture
def wheels(tmp_path):
    (folder := tmp_path / "wheels").mkdir()
    return folder


@pytest.fixture(autouse=True)
def local_index(tmp_path, wheels, workspace, monkeypatch):
    """The operator's settings name a folder of wheels and no index, so no test reaches the network."""
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    (settings := tmp_path / "settings/uv/uv.toml").parent.mkdir(parents=True)
    settings.write_text(f"no-index = true\nfind-links = [{str(wheels)!r}]\n")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "my state"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.chdir(workspace)
    return settings


@pytest.fixture
def state(tmp_path):
    return tmp_path / "my state" / "skillyard"


@pytest.fixture
def publish(wheels):
    """Builds a wheel whose module holds its version, and gives the wheel's hash."""

    def publish(name, version="1.0", requires=(), files=None, into=wheels):
        info = f"{name}-{version}.dist-info"
        metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"]
        contents = {
            f"{name}.py": f"VERSION = {version!r}\n",
            f"{info}/METADATA": "".join(metadata + [f"Requires-Dist: {one}\n" for one in requires]),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            **(files or {}),
        }
        contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
        into.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(file := into / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in contents.items():
                wheel.writestr(path, text)
        return hashlib.sha256(file.read_bytes()).hexdigest()

    return publish


@pytest.fixture
def write_skill(skills_folder):
    def write_skill(files=None, name="demo"):
        instructions = {"SKILL.md": f"---\nname: {name}\ndescription: Shows a version.\n---\nRun it.\n"}
        for path, content in (instructions | (files or {})).items():
            (file := skills_folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return skills_folder / name

    return write_skill


class Cli:
    def __init__(self, skills_folder, capture):
        (config := skills_folder.with_name("quick.yaml")).write_text("enable_builtin: false")
        self._options = ["--skills", str(skills_folder), "--config", str(config)]
        self._capture = capture

    def __call__(self, *words):
        code = main([*self._options, *map(str, words)])
        return code, *self._capture.readouterr()

    def json(self, *words):
        code, out, err = self("--json", *words)
        assert code == 0, out + err
        return json.loads(out)

    def error(self, *words):
        code, out, err = self(*words)
        assert code != 0, out
        return err

    def installed(self, *words):
        return self.json("deps", *words)[0]["installed"]

    def start(self, *words):
        program = "import sys; from skillyard.cli import main; sys.exit(main())"
        return subprocess.Popen([sys.executable, "-c", program, *self._options, *words])


@pytest.fixture
def cli(skills_folder, capsys):
    return Cli(skills_folder, capsys)
