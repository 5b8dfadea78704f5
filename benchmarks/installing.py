"""Adding 100 skills from a local repository, beside vercel-labs' `skills`.

    npm install --prefix /tmp/peer skills
    python benchmarks/installing.py /tmp/peer/node_modules/.bin/skills [FOLDER_OF_REAL_SKILLS]

Each run is a whole command in a new project with an empty home folder, so nothing is cached. Without a folder
the skills are generated: instructions, a script and a reference page each. With one, its first 100 are used,
and their packages are not installed, as the peer installs none.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SKILLS, ROUNDS = 100, 5
PARAGRAPH = "Read the input, check each row against the rules, and write a short report of what you find.\n\n"
SCRIPT = """import argparse
import json

parser = argparse.ArgumentParser(description="Counts the rows of a file.")
parser.add_argument("file")
with open(parser.parse_args().file) as rows:
    print(json.dumps({"rows": sum(1 for _ in rows)}))
"""


def make_repository(folder, real):
    if real:
        for document in sorted(Path(real).glob("*/SKILL.md"))[:SKILLS]:
            shutil.copytree(document.parent, folder / "skills" / document.parent.name)
    for number in () if real else range(SKILLS):
        head = f"---\nname: skill-{number}\ndescription: Checks files of kind {number}.\n---\n"
        files = {
            "SKILL.md": head + PARAGRAPH * 40,
            "scripts/count.py": SCRIPT,
            "references/a.md": PARAGRAPH * 80,
        }
        for path, text in files.items():
            (file := folder / f"skills/skill-{number}" / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{text}# {number}\n")
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Skills"]):
        subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


def run(command, scratch):
    """Gives the seconds on the clock and on the CPU."""
    home = Path(tempfile.mkdtemp(dir=scratch))
    (project := home / "project").mkdir()
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), "DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
    started, cpu = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run(
        command, cwd=project, env=variables, check=True, capture_output=True, stdin=subprocess.DEVNULL
    )
    seconds = time.perf_counter() - started, sum(os.times()[2:4]) - cpu
    assert len(list(project.glob(".agents/skills/*/SKILL.md"))) == SKILLS
    shutil.rmtree(home)
    return seconds


def main(peer, real=None):
    own = [str(Path(sys.executable).with_name("skillyard")), "add"]
    with tempfile.TemporaryDirectory() as scratch:
        make_repository(repository := Path(scratch, "source"), real)
        for kind, source in (("folder", str(repository)), ("git URL", repository.as_uri())):
            commands = (
                [*own, source, "--yes", *(["--no-setup"] if real else [])],
                [os.path.abspath(peer), "add", source, "--skill", "*", "--agent", "codex", "--yes"],
            )
            rounds = [[run(command, scratch) for command in commands] for _ in range(ROUNDS)]
            for index, clock in enumerate(("clock", "CPU")):
                ours, theirs = (statistics.median(one[side][index] for one in rounds) for side in (0, 1))
                print(
                    f"{kind:8} {clock:6} Skillyard {ours:.2f} s  skills {theirs:.2f} s  {theirs / ours:.1f}x"
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
