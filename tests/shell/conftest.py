import os
import subprocess

import pytest

WITH_THE_PACK = {
    "enable_builtin": True,
    "builtin_skills": ["workspace"],
    "anonymous_permissions": ["workspace"],
}


class Agent:
    """Calls the `workspace` pack of one runtime."""

    def __init__(self, runtime):
        self.runtime = runtime

    async def call(self, name, user=None, on_progress=None, **params):
        """The result, or the error."""
        outcome = await self.runtime.executor.execute(
            f"workspace.{name}", params, user, on_progress=on_progress
        )
        return outcome.unwrap() if outcome.is_ok() else outcome.unwrap_err()

    async def run(self, command, **params):
        result = await self.call("shell", command=command, **params)
        assert not isinstance(result, Exception), result
        return result.output

    async def ok(self, command, **params):
        """What a command that must succeed prints."""
        output = await self.run(command, **params)
        assert output["exit_code"] == 0, output
        return output["stdout"]

    async def fails(self, command, **params):
        return (await self.run(command, **params))["exit_code"] != 0


@pytest.fixture
def start_agent(start, skills_folder):
    async def start_agent(**settings):
        return Agent(await start(**WITH_THE_PACK | {"skill_paths": [skills_folder]} | settings))

    return start_agent


@pytest.fixture
async def agent(start_agent):
    return await start_agent()


@pytest.fixture(params=[True, False], ids=["namespaces", "no-namespaces"])
def namespaces(request):
    return request.param


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The user has an identity for git, and a credential beside it."""
    (folder := tmp_path / "home").mkdir()
    (folder / ".gitconfig").write_text(
        '[user]\nname = "Ada \\"A\\" Gärtner"\nemail = ada@example.invalid\n[init]\ndefaultBranch = trunk\n'
        "[http]\nextraHeader = Authorization: TOKEN\n"
    )
    monkeypatch.setenv("HOME", str(folder))
    for name in [name for name in os.environ if name.startswith("GIT_") or name == "XDG_CONFIG_HOME"]:
        monkeypatch.delenv(name)
    return folder


@pytest.fixture
def outside(workspace):
    """Runs bash as the user does, with no sandbox."""

    def outside(command, folder=workspace):
        done = subprocess.run(["bash", "-ec", command], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return outside


@pytest.fixture
def write_skill(skills_folder):
    def write_skill(name, files=None, instructions="Run the script.", parent=skills_folder):
        document = f"---\nname: {name}\ndescription: A skill for a test.\n---\n{instructions}\n"
        for path, text in {"SKILL.md": document, **(files or {})}.items():
            (parent / name / path).parent.mkdir(parents=True, exist_ok=True)
            (parent / name / path).write_text(text)
        return parent / name

    return write_skill
