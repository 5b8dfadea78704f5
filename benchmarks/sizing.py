"""What a server, a warm pack and one more worker take in memory: python benchmarks/sizing.py

Figures are proportional set sizes (PSS), which divide a shared page among the processes that map it, so they
add up. Each is the growth of a whole runtime. The models are those that `skillyard deps model` has installed.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import psutil
from timing import figure, not_run

from skillyard import Runtime, SkillsConfig
from skillyard.skills.pack_settings import builtin_values

USERS = 4
SENTENCE = {"text": "Ada Lovelace loved her visit to Turin."}
# A call that names a file has a process of its own, and leaves no worker.
PACKS = {
    "A plain pack": [("plain.add", {"a": 1, "b": 2})],
    "The document pack": [
        ("text-extractor.extract_text", {"file_path": "note.md"}),
        ("text-extractor.extract_text_from_html", {"html_content": "<p>A note.</p>"}),
    ],
    "The data pack": [
        ("data-analyzer.analyze_csv_data", {"file_path": "table.csv"}),
        ("data-analyzer.t_test", {"data": [1, 2, 4, 8], "mu": 1}),
    ],
}
MODELS = {
    "sentiment": ("text-analyzer.analyze_sentiment", SENTENCE),
    "entities": ("text-analyzer.extract_entities", SENTENCE),
    "translation": ("text_translate", SENTENCE | {"target_language": "de", "source_language": "en"}),
}
FILES = {
    "skills/plain/pack.yaml": "{name: plain, module: tools.py}",
    "skills/plain/tools.py": "def add(a: int, b: int) -> int: return a + b",
    "note.md": "# A note",
    "table.csv": "a,b\n1,2\n3,5\n",
}


def megabytes(top):
    return sum(each.memory_full_info().pss for each in [top, *top.children(recursive=True)]) / 2**20


def idle_server():
    command = [sys.executable, "-m", "skillyard", "serve", "--port", "0", "--no-auth"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any(line.startswith("Serving on") for line in server.stderr)
            while server.cpu_percent(0.5):
                pass
            figure("An idle server", megabytes(server), "MB")
        finally:
            server.terminate()


async def pack(title, calls):
    """Users do not share workers, so each new one adds a worker."""
    async with Runtime(SkillsConfig(enable_builtin=True, skill_paths=["skills"])) as runtime:

        async def after(users, steps):
            for user in users:
                for skill, arguments in steps:
                    (await runtime.executor.execute(skill, arguments, f"user-{user}")).unwrap()
            await asyncio.sleep(0.5)
            return megabytes(psutil.Process())

        idle = await after([], [])
        one = await after([0, 0, 0], calls)
        worker = (await after(range(1, USERS), calls[-1:]) - one) / (USERS - 1)
    figure(f"{title}, its warm interpreter and first worker", one - idle, "MB")
    figure(f"{title}, one more warm worker", worker, "MB")


async def main():
    idle_server()
    for title, calls in PACKS.items():
        await pack(title, calls)
    installed = builtin_values(SkillsConfig(), "text-analyzer")["language_models"]
    for kind, call in MODELS.items():
        if installed.get(kind):
            await pack(f"The {kind} model", [call])
        else:
            not_run(f"The {kind} model", f"skillyard deps model {kind}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.makedirs("skills/plain")
        for name, text in FILES.items():
            Path(name).write_text(text)
        asyncio.run(main())
