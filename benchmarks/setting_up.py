"""How many published scripts get past their imports, before and after `skillyard setup`.

    python benchmarks/setting_up.py FOLDER_OF_SKILLS ... [--skills 40] [--seed 19]

Run it with a Skillyard that has no extras, whose libraries a script could import too. It draws a seeded
sample of the skills that have Python or JavaScript entry scripts, and runs each with `--help`, confined and
with no network. A script fails if it ends by naming a module or package that it lacks. Skills that need
PyTorch, TensorFlow or JAX are left out, and named.
"""

import argparse
import asyncio
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

from skillyard import Runtime, SkillsConfig
from skillyard.loaders.entry_scripts import find_scripts
from skillyard.loaders.needs.reader import read_needs
from skillyard.loaders.scan import find_packs

LACKS = re.compile(
    r"needs the (module|npm package)|ModuleNotFoundError|ImportError|Cannot find (module|package)|"
    r"pip3? install|npm install|not installed"
)
VERY_LARGE = re.compile(r"^(torch|tensorflow|jaxlib|nvidia-\S+)==", re.MULTILINE)


def has_scripts(pack):
    return any(script.language != "shell" for script in find_scripts(pack.path, pack.code, pack.document))


def is_very_large(pack):
    for need in read_needs(pack):
        if need.kind == "python" and need.requirement:
            command = [
                find_uv_bin(),
                "pip",
                "compile",
                "-",
                "--only-binary=:all:",
                f"--python={sys.executable}",
            ]
            if VERY_LARGE.search(
                subprocess.run(command, input=need.requirement, capture_output=True, text=True).stdout
            ):
                return True
    return False


async def try_scripts(pack, state):
    """By script, the end of its error if it lacks an import, or else nothing."""
    outcomes = {}
    with tempfile.TemporaryDirectory() as workspace:
        config = SkillsConfig(
            skill_paths=[pack.path], workspace=workspace, state_dir=state, limits={"*": {"timeout": 120}}
        )
        async with Runtime(config) as runtime:
            for entry in runtime.registry.entries():
                if (file := entry.skill.bundled_file) and not file.endswith((".sh", ".bash")):
                    result = await runtime.executor.execute(entry.definition.name, {"args": ["--help"]})
                    error = result.unwrap_err() if result.is_err() else None
                    is_failure = error and (
                        LACKS.search(error.message) or error.code in ("timeout", "limit_exceeded")
                    )
                    outcomes[entry.definition.name] = (
                        " ".join(error.message.split())[:300] if is_failure else ""
                    )
    return outcomes


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--skills", type=int, default=40)
    parser.add_argument("--seed", type=int, default=19)
    args = parser.parse_args()
    packs = [pack for pack in find_packs([str(Path(one).resolve()) for one in args.folders]) if pack.code]
    random.Random(args.seed).shuffle(packs)
    before, after, left_out, tried = {}, {}, [], 0
    with tempfile.TemporaryDirectory() as state:
        (config := Path(state, "config.yaml")).write_text(f"state_dir: {state}")
        for pack in filter(has_scripts, packs):
            if tried == args.skills:
                break
            if is_very_large(pack):
                left_out.append(Path(pack.path).name)
                continue
            tried += 1
            before |= (outcomes := asyncio.run(try_scripts(pack, state)))
            if any(need.requirement for need in read_needs(pack)):
                setup = [sys.executable, "-m", "skillyard", "setup", pack.path, "--yes", "--config", config]
                subprocess.run(setup, capture_output=True)
                outcomes = asyncio.run(try_scripts(pack, state))
            after |= outcomes
            print(
                f"{Path(pack.path).name}: {len(outcomes)}",
                {name: why for name, why in outcomes.items() if why},
                flush=True,
            )
    for title, outcomes in (("before", before), ("after", after)):
        passed = sum(not why for why in outcomes.values())
        print(f"{title} setup: {passed} of {len(outcomes)} scripts in {tried} skills")
    print("Left out as very large:", ", ".join(left_out) or "none")


if __name__ == "__main__":
    main()
