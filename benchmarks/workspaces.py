"""What the search for secrets adds to a script's call, in larger and larger workspaces.

python benchmarks/workspaces.py
"""

import asyncio
import tempfile
import time
from pathlib import Path

from timing import figure, race

from skillyard import Runtime, SkillsConfig

FILES_A_FOLDER = 10
SETTLING_SECONDS = 3.5
"""A folder that has only just changed is listed on every call."""


def grow(workspace, folders):
    for number in range(folders):
        (folder := workspace / str(number // 1000) / str(number // 50) / str(number)).mkdir(parents=True)
        (first := folder / "0.txt").touch()
        for name in range(1, FILES_A_FOLDER):
            (folder / f"{name}.txt").hardlink_to(first)
    (folder / ".env").touch()
    time.sleep(SETTLING_SECONDS)


async def measure(top, folders):
    grow(workspace := top / f"workspace-{folders}", folders)
    async with Runtime(SkillsConfig(workspace=workspace, skill_paths=[top / "hello"])) as runtime:

        async def call():
            return (await runtime.executor.execute("hello.greet")).unwrap()

        figure(f"The first script among {folders:,} folders", (await call()).duration_ms / 1000, "s")
        figure(f"A later script among {folders:,} folders", (await race({"": call}, 0.1))[""], "s")


async def main():
    with tempfile.TemporaryDirectory() as temporary:
        (scripts := Path(temporary, "hello/scripts")).mkdir(parents=True)
        (scripts.parent / "SKILL.md").write_text("---\nname: hello\ndescription: Greets.\n---\nRun it.\n")
        (scripts / "greet.py").write_text("if __name__ == '__main__':\n    print('Hello')\n")
        for folders in (100, 2000, 20_000):
            await measure(Path(temporary), folders)


if __name__ == "__main__":
    asyncio.run(main())
