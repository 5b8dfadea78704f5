"""The shell beside other ways to run a confined command. Needs `pip install nono-py sandlock`.

python benchmarks/shell.py
"""

import asyncio
import itertools
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import nono_py
import sandlock
from timing import race, report

from skillyard import Runtime, SkillsConfig

SYSTEM = ["/usr", "/bin", "/lib", "/etc", "/dev"]
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
WORK = {
    "Searching 20,000 files": "grep -rc needle tree | wc -l",
    "Computing": "awk 'BEGIN { for (n = 0; n < 3000000; n++) sum += n % 7; print sum }'",
}


def grow(tree):
    for number in range(20_000):
        (folder := tree / str(number // 50)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text("hay\n" * 200)


async def with_pauses(rivals):
    """As an agent calls: the machine has finished with the last call before the next one comes."""
    times = {name: [] for name in rivals}
    for _ in range(60):
        for name, call in rivals.items():
            await asyncio.sleep(0.05)
            started = time.perf_counter()
            await call()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(each) for name, each in times.items()}


async def main(workspace):
    (workspace / "a.txt").touch()
    capabilities = nono_py.CapabilitySet()
    for folder in SYSTEM:
        capabilities.allow_path(folder, nono_py.AccessMode.READ)
    capabilities.allow_path(str(workspace), nono_py.AccessMode.READ_WRITE)
    capabilities.block_network()

    async def nono():
        assert nono_py.sandboxed_exec(capabilities, ["/bin/ls"], cwd=str(workspace)).stdout == b"a.txt\n"

    async def in_sandlock():
        box = sandlock.Sandbox(fs_readable=SYSTEM, fs_writable=[str(workspace)], cwd=str(workspace))
        assert box.run(["/bin/ls"]).stdout == b"a.txt\n"

    config = SkillsConfig(
        workspace=workspace,
        enable_builtin=True,
        builtin_skills=["workspace"],
        anonymous_permissions=["workspace"],
    )
    async with Runtime(config) as runtime:

        async def shell(command, session="default"):
            params = {"command": command, "session": session}
            output = (await runtime.executor.execute("workspace.shell", params)).unwrap().output
            assert output["exit_code"] == 0, output

        times = await race({"Skillyard": lambda: shell("ls"), "nono-py": nono})
        report("`ls` in a warm session", times, 2)
        names = map(str, itertools.count())
        times = await race({"Skillyard": lambda: shell("ls", next(names)), "sandlock": in_sandlock})
        report("`ls` in one new session after another, each ending an old one", times, None)
        times = await with_pauses({"Skillyard": lambda: shell("ls", next(names)), "sandlock": in_sandlock})
        report("`ls` in a new session, after a pause", times, 2)
        grow(workspace / "tree")
        for title, command in WORK.items():

            async def unconfined(command=command):
                subprocess.run(
                    ["bash", "-c", command], cwd=workspace, env=ENVIRONMENT, capture_output=True, check=True
                )

            times = await race(
                {"Skillyard": lambda command=command: shell(command), "unconfined": unconfined}
            )
            report(title, times, round(1 / 1.1, 2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary).resolve()))
