"""Adds a skill, connects an agent, has it do a job and undoes that. `make demo` runs this.

A real MCP client stands in for the agent, and makes the calls that a model would. All of it happens offline
in a temporary folder, which also serves as the home folder, so nothing is left behind.
"""

import asyncio
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters

EXAMPLES = Path(__file__).resolve().parent


def say(text):
    print(text.rstrip(), flush=True)


def skillyard(*words):
    say(f"$ skillyard {shlex.join(words)}")
    done = subprocess.run([sys.executable, "-m", "skillyard", *words], stdin=subprocess.DEVNULL)
    if done.returncode:
        sys.exit(done.returncode)


def list_receipts():
    say("The project's receipts: " + ", ".join(sorted(map(str, Path().rglob("*.txt")))))


async def act_as_the_agent():
    """Starts the server as Claude Code would, from the entry that `connect` wrote. Gives any error."""
    entry = json.loads(Path(".mcp.json").read_text())["mcpServers"]["skillyard"]
    server = StdioServerParameters(command=entry["command"], args=entry["args"], env=dict(os.environ))
    async with Client(server) as client:
        say("agent> receipts")
        skill = await client.call_tool("receipts", {})
        say(skill.structured_content["instructions"])
        for command in ("python $SKILL_DIR/scripts/file.py inbox", "cat .env"):
            say(f"\nagent> workspace.shell: {command}")
            result = await client.call_tool("workspace__shell", {"command": command, "skill": "receipts"})
            if result.is_error:
                return result.content[0].text
            say(result.structured_content["stdout"] + result.structured_content["stderr"])
    return None


def demonstrate():
    shutil.copytree(EXAMPLES / "inbox", "inbox")
    Path(".env").write_text("BANK_PASSWORD=not-for-skills\n")
    list_receipts()

    say("\n1. Add a skill. A published one would be `skillyard add OWNER/REPO NAME`.\n")
    skillyard("add", str(EXAMPLES / "receipts"), "--yes")

    say("\n2. Connect an agent.\n")
    skillyard("connect", "claude-code")

    say("\n3. The agent reads the skill and follows it, in the sandbox. Your secrets stay closed.\n")
    if error := asyncio.run(act_as_the_agent()):
        sys.exit(error)
    say("")
    list_receipts()

    say("\n4. See what it changed, and take that back.\n")
    skillyard("changes")
    skillyard("undo")
    list_receipts()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="skillyard-demo-") as home:
        for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"):
            os.environ.pop(name, None)
        os.environ["HOME"] = home
        (project := Path(home, "project")).mkdir()
        os.chdir(project)
        demonstrate()
