import io
import json
import os
import random
import sys
from pathlib import Path

import pytest
from agents import Model, ModelResponse, RunConfig, Runner, Usage
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig, errors
from agents.sandbox.capabilities import Shell
from agents.sandbox.entries import File
from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from skillyard import SkillsConfig
from skillyard.providers.deepagents import SkillyardSandbox, open_sandbox
from skillyard.providers.openai_sandbox import SkillyardSandboxClient

WRITES_AND_PRIES = "echo hi > made.txt; cat .env"


# The suite defines a class's fixture as an instance method, which pytest has begun to warn of.
@pytest.mark.filterwarnings("ignore:Class-scoped fixture")
class TestDeepagentsOwnSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, tmp_path_factory):
        with pytest.MonkeyPatch.context() as patch:
            # The suite starts Python for most operations, which is slow through a version manager's shim.
            patch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
            with open_sandbox(SkillsConfig(workspace=tmp_path_factory.mktemp("workspace"))) as sandbox:
                yield sandbox

    # These expect what deepagents' own BaseSandbox, from which we inherit both methods, no longer does: that
    # `glob` gives relative paths and folders, and that `write` refuses to replace a file.
    test_glob = test_glob_basic_pattern = test_glob_with_directories = test_glob_with_question_mark = None
    test_glob_hidden_files_explicitly = test_glob_with_character_class = test_write_existing_file_fails = None
    test_no_overrides_DO_NOT_OVERRIDE = None

    def test_write_replaces_and_glob_gives_whole_paths(self, sandbox_backend, sandbox_test_root):
        for content in ("first", "second"):
            assert sandbox_backend.write(file := f"{sandbox_test_root}/a.py", content).error is None
        assert sandbox_backend.download_files([file])[0].content == b"second"
        assert [one["path"] for one in sandbox_backend.glob("*.py", sandbox_test_root).matches] == [file]


@pytest.fixture
async def runtime(start, workspace):
    (workspace / ".env").write_text("KEY=hunter2")
    return await start(enable_builtin=True, builtin_skills=["workspace"], anonymous_permissions=["workspace"])


async def test_a_deep_agent_works_in_the_workspace_under_its_rules(runtime, workspace):
    class Scripted(FakeMessagesListChatModel):
        def bind_tools(self, tools, **_):
            return self

    calls = [
        {"id": "1", "name": "execute", "args": {"command": WRITES_AND_PRIES}},
        {"id": "2", "name": "write_file", "args": {"file_path": f"{workspace}/a/b.txt", "content": "b"}},
    ]
    model = Scripted(responses=[AIMessage("", tool_calls=calls), AIMessage("Done.")])
    agent = create_deep_agent(model, backend=(sandbox := SkillyardSandbox(runtime)))
    said = await agent.ainvoke({"messages": ["Go."]})
    assert [(workspace / name).read_text() for name in ("made.txt", "a/b.txt")] == ["hi\n", "b"]
    assert "hunter2" not in str(said)
    assert (await sandbox.aupload_files([(f"{workspace}/.env", b"")]))[0].error == "permission_denied"
    assert (await sandbox.aexecute("sleep 30", timeout=0.2)).exit_code == 124
    with pytest.raises(RuntimeError, match="ainvoke"):
        sandbox.execute("true")


async def test_an_openai_sandbox_agent_works_in_the_workspace_under_its_rules(runtime, workspace):
    arguments = json.dumps({"cmd": f"cat task.txt; {WRITES_AND_PRIES}"})
    text = ResponseOutputText(type="output_text", text="Done.", annotations=[])
    replies = [
        ResponseFunctionToolCall(type="function_call", call_id="1", name="exec_command", arguments=arguments),
        ResponseOutputMessage(type="message", id="2", role="assistant", status="completed", content=[text]),
    ]

    class Scripted(Model):
        async def get_response(self, *_, **__):
            return ModelResponse([replies.pop(0)], Usage(), None)

        def stream_response(self, *_, **__):
            raise NotImplementedError

    manifest = Manifest(entries={"task.txt": File(content=b"Count the tides.")})
    agent = SandboxAgent(name="worker", model=Scripted(), capabilities=[Shell()], default_manifest=manifest)
    settings = RunConfig(
        sandbox=SandboxRunConfig(client=SkillyardSandboxClient(runtime)), tracing_disabled=True
    )
    said = str((await Runner.run(agent, "Go.", run_config=settings)).to_input_list())
    assert ("Count the tides." in said, "hunter2" in said) == (True, False)
    assert sorted(file.name for file in workspace.iterdir()) == [".env", "made.txt", "task.txt"]


async def test_an_openai_session_moves_files_and_resumes_without_losing_any(runtime, workspace):
    client, content = SkillyardSandboxClient(runtime), random.Random(1).randbytes(610_000)
    manifest = Manifest(entries={"task.txt": File(content=b"First.")})
    async with await client.create(manifest=manifest) as session:
        await session.write(Path("deep/data.bin"), io.BytesIO(content))
        await session.write(Path("task.txt"), io.BytesIO(b"Edited."))
        assert (await session.read(Path("deep/data.bin"))).read() == content
        assert await session.read_bounded(Path("deep/data.bin"), max_bytes=3) == content[:3]
        assert [Path(entry.path).name for entry in await session.ls("deep")] == ["data.bin"]
        with pytest.raises(errors.WorkspaceReadNotFoundError):
            await session.read(Path("absent"))
        with pytest.raises(errors.ExecTimeoutError):
            await session.exec("sleep 30", timeout=0.2)
        archive = (await session.persist_workspace()).read()
        assert (content in archive, b"hunter2" in archive) == (True, False)
    await client.delete(session)
    (workspace / "mine.txt").write_text("Made since.")
    state = client.deserialize_session_state(client.serialize_session_state(session.state))
    async with await client.resume(state) as resumed:
        assert (await resumed.exec("cat task.txt mine.txt")).stdout == b"Edited.Made since."
        await resumed.rm("deep", recursive=True)
        await resumed.hydrate_workspace(io.BytesIO(archive))
    assert (workspace / "deep/data.bin").read_bytes() == content
