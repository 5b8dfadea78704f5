"""Loading 5,000 SKILL.md folders, beside the time that skills-ref takes to read their properties.

    pip install skills-ref && python benchmarks/loading.py FOLDER_OF_SKILLS [COUNT]

The skills that skills-ref can read are repeated under new names, with all their files. Each figure is the
median of three fresh processes, without their imports. Only Skillyard has to find the folders.
"""

import asyncio
import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import figure, report

ROUNDS = 3


def make_tree(samples, count, tree):
    import skills_ref

    originals = tree.with_name("originals")
    for number, file in enumerate(sorted(samples.rglob("SKILL.md"))):
        try:
            skills_ref.read_properties(file.parent)
        except skills_ref.SkillError:
            continue
        shutil.copytree(file.parent, originals / str(number), symlinks=True, ignore=lambda *_: ["SKILL.md"])
        shutil.copy(file, originals / str(number))
    folders = sorted(originals.iterdir())
    for number in range(count):
        original, copy = folders[number % len(folders)], tree / f"skill-{number}"
        shutil.copytree(original, copy, symlinks=True, copy_function=os.link, ignore=lambda *_: ["SKILL.md"])
        text = (original / "SKILL.md").read_text()
        (copy / "SKILL.md").write_text(re.sub(r"(?m)^name:.*", f"name: {copy.name}", text, count=1))


def read_with_reference(tree):
    import skills_ref

    folders = list(Path(tree).iterdir())
    started = time.perf_counter()
    names = {skills_ref.read_properties(folder).name for folder in folders}
    return {"seconds": time.perf_counter() - started, "count": len(names)}


async def load(tree, state, then=""):
    from skillyard import Runtime, SkillsConfig

    started = time.perf_counter()
    async with Runtime(SkillsConfig(skill_paths=[tree], state_dir=state)) as runtime:
        if then == "reload":
            started = time.perf_counter()
            await runtime.reload()
        skills = len(runtime.registry.list_skills()) if then == "list" else 0
        return {
            "seconds": time.perf_counter() - started,
            "count": len(runtime.registry.packs),
            "skills": skills,
        }


def measure(count, *arguments):
    command = [sys.executable, __file__, "--measure", *map(str, arguments)]
    figures = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert figures["count"] == count, figures
    return figures


def main(samples, count=5000):
    count = int(count)
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "skills")
        make_tree(Path(samples), count, tree)
        reference, cold, warm = [], [], []
        for number in range(ROUNDS):
            state = Path(scratch, f"state-{number}")
            reference.append(measure(count, tree))
            cold.append(measure(count, tree, state))
            warm.append(measure(count, tree, state))
        for title, runs, target in (("Cold", cold, 2), ("Warm", warm, 5)):
            rivals = {"Skillyard": runs, "skills-ref": reference}
            times = {name: statistics.median(run["seconds"] for run in each) for name, each in rivals.items()}
            report(f"{title} start with {count:,} folders", times, target)
            figure(f"{title} start, memory", runs[0]["megabytes"], "MB")
        figure("A reload with no change", measure(count, tree, state, "reload")["seconds"], "s")
        for title in ("The first start", "A later start"):
            run = measure(count, tree, state, "list")
            figure(f"{title} that lists all {run['skills']:,} skills and scripts", run["seconds"], "s")
            figure(f"{title} that lists them, memory", run["megabytes"], "MB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        tree, *rest = sys.argv[2:]
        figures = asyncio.run(load(tree, *rest)) if rest else read_with_reference(tree)
        print(json.dumps(figures | {"megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10}))
    else:
        main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
