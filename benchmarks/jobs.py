"""How many real jobs an MCP client finishes by following published skills, at default settings.

    python benchmarks/jobs.py SKILLS_FOLDER [SKILL ...]

jobs.yaml lists the jobs, and the repository of each skill. Copy those skills into SKILLS_FOLDER. The steps
are fixed ones that a model wrote after the skills' instructions, and use only the tools that the server
lists. Each job's packages are installed first, into a state folder that is kept beside SKILLS_FOLDER.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from mcp import Client, StdioServerParameters
from timing import figure

SKILLYARD = [sys.executable, "-m", "skillyard"]
IDENTITY = "[user]\nname = Ann\nemail = ann@example.com\n[init]\ndefaultBranch = main\n"


def prepare(job, folder, skills, environment):
    """What the user has before the job starts. Only this file's own commands run unconfined."""
    folder.mkdir()
    subprocess.run(["bash", "-ec", job.get("given", "")], cwd=folder, env=environment, check=True)
    if packages := job.get("packages"):
        words = (
            ["setup", job["skill"], "--yes"]
            if packages == "setup"
            else ["deps", "add", job["skill"], *packages]
        )
        subprocess.run([*SKILLYARD, *words, "--skills", skills], env=environment, capture_output=True)


async def problem_with(job, folder, client, listed):
    async def call(name, **arguments):
        if (name := name.replace(".", "__")) in listed:
            return await client.call_tool(name, arguments)
        return await client.call_tool("call_skill", {"name": name, "arguments": arguments})

    skill, printed, images = job["skill"], "", 0
    if (await call(skill)).is_error:
        return "its instructions could not be read"
    steps = [
        ("write_file", {"path": f"{folder}/{name}", "content": text})
        for name, text in job.get("write", {}).items()
    ]
    steps += [("shell", {"command": command, "skill": skill}) for command in [f"cd {folder}", *job["run"]]]
    steps += [("read_file", {"path": os.path.join(folder, job["look"])})] if "look" in job else []
    for name, arguments in steps:
        result = await call(f"workspace.{name}", **arguments)
        output = result.structured_content or {}
        if result.is_error or output.get("exit_code"):
            return f"{arguments.get('command', name)}: {result.content[0].text[-1500:]}"
        printed += output.get("stdout", "")
        images += sum(block.type == "image" for block in result.content)
    if job.get("prints", "") not in printed:
        return f"it printed {printed[-600:]!r}"
    return "no image reached the model" if job.get("shows") and not images else None


async def main(skills, only, top):
    jobs = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
    jobs = [job for job in jobs if job["skill"] in only or not only]
    (workspace := top / "workspace").mkdir()
    (top / "gitconfig").write_text(IDENTITY)
    environment = os.environ | {"XDG_STATE_HOME": f"{skills}-state", "GIT_CONFIG_GLOBAL": f"{top}/gitconfig"}
    for number, job in enumerate(jobs):
        prepare(job, workspace / str(number), skills, environment)
    arguments = [*SKILLYARD[1:], "mcp", "--workspace", str(workspace), "--skills", skills]
    finished = 0
    async with Client(
        StdioServerParameters(command=sys.executable, args=arguments, env=environment)
    ) as client:
        listed = {tool.name for tool in (await client.list_tools()).tools}
        for number, job in enumerate(jobs):
            problem = await problem_with(job, workspace / str(number), client, listed)
            finished += not problem
            print(
                f"{'FAILED' if problem else 'done'}: {job['skill']}: {job['job']}. {problem or ''}",
                flush=True,
            )
    figure(f"Jobs finished, of {len(jobs)}", finished, "jobs", at_least=round(len(jobs) * 24 / 25))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(os.path.abspath(sys.argv[1]), sys.argv[2:], Path(temporary).resolve()))
