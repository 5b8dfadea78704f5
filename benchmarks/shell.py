"""The shell beside other ways to run a confined command. Needs `pip install nono-py sandlock`.

python benchmarks/shell.py
"""

import asyncio
import itertools
import subprocess
import tempfile
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from sandboxes import rival
from timing import race, race_with_pauses, report

from skillyard import Runtime, SkillsConfig

ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
WITHIN_A_TENTH = round(1 / 1.1, 2)
SEARCH = "grep -rc needle tree | wc -l"
COMPUTE = "awk 'BEGIN { for (n = 0; n < 3000000; n++) sum += n % 7; print sum }'"
READ_BY_PATH = "cat tree/?/*.txt tree/[1-3]?/*.txt | wc -l"


def grow(tree):
    for number in range(20_000):
        (folder := tree / str(number // 50)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text("hay\n" * 200)


@asynccontextmanager
async def our_shell(workspace, **settings):
    packs = {"enable_builtin": True, "builtin_skills": ["workspace"], "anonymous_permissions": ["workspace"]}
    async with Runtime(SkillsConfig(workspace=workspace, **packs, **settings)) as runtime:

        async def shell(command, session="default"):
            params = {"command": command, "session": session}
            output = (await runtime.executor.execute("workspace.shell", params)).unwrap().output
            assert output["exit_code"] == 0, output

        yield shell


async def beside_an_open_bash(shell, workspace):
    """The least that any session can cost: bash reads a line and starts `ls`."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["bash"], cwd=workspace, env=ENVIRONMENT, **pipes) as bash:

        async def bare():
            bash.stdin.write(b"ls; echo\n")
            assert (bash.stdout.readline(), bash.stdout.readline()) == (b"a.txt\n", b"\n")

        return await race({"Skillyard": partial(shell, "ls"), "an open bash, unconfined": bare}, 0.15)


async def beside_unconfined(shell, workspace, command):
    async def unconfined():
        subprocess.run(
            ["bash", "-c", command], cwd=workspace, env=ENVIRONMENT, capture_output=True, check=True
        )

    return await race({"Skillyard": partial(shell, command), "unconfined": unconfined}, 0.1)


async def main(workspace):
    (workspace / "a.txt").touch()
    nono, sandlock = (rival(name, workspace, ["/bin/ls"], b"a.txt\n") for name in ("nono-py", "sandlock"))
    async with our_shell(workspace) as shell:
        report("`ls` in a warm session", await race({"Skillyard": partial(shell, "ls"), "nono-py": nono}), 2)
        report("`ls` in a warm session", await beside_an_open_bash(shell, workspace), None)
        names = map(str, itertools.count())
        anew = {"Skillyard": lambda: shell("ls", next(names)), "sandlock": sandlock}
        report("`ls` in one new session after another, each ending an old one", await race(anew, 0.15), None)
        report("`ls` in a new session, after a pause", await race_with_pauses(anew), 2)
        grow(workspace / "tree")
        report("Searching 20,000 files", await beside_unconfined(shell, workspace, SEARCH), WITHIN_A_TENTH)
        report("Computing", await beside_unconfined(shell, workspace, COMPUTE), WITHIN_A_TENTH)
    async with our_shell(workspace, namespaces=False) as shell:
        times = await beside_unconfined(shell, workspace, READ_BY_PATH)
        report("Reading 2,000 files by their paths, without namespaces", times, None)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary).resolve()))
