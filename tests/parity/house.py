"""The skills that every front serves, one or more for each way of running."""

import asyncio

from wasmtime import wat2wasm

from skillyard import Runtime, skill

TOOLS = '''
import os, time
from skillyard import InputPath

def scale(values: list[float], factor: int = 2, negate: bool = False) -> dict:
    """Multiply each value."""
    return {"values": [value * factor * (-1 if negate else 1) for value in values]}

def read(file: InputPath) -> str:
    """Read a file."""
    return open(file, encoding="utf-8").read()

def crash() -> None:
    """End without an answer."""
    os._exit(3)

def linger() -> None:
    """Outlast the deadline."""
    time.sleep(60)

def flood() -> str:
    """Return too much."""
    return "x" * 2_000_000
'''
SCRIPT = '''"""Greet someone."""
import argparse, sys

parser = argparse.ArgumentParser()
parser.add_argument("--name", required=True)
parser.add_argument("--times", type=int, default=1)
args = parser.parse_args()
if args.times < 0:
    sys.exit("no greeting")
print(f"Hello {args.name}" + "!" * args.times)
'''
# It answers with its request, which the host puts right after the start of the answer.
MIRROR = r"""(module (memory (export "memory") 1)
  (data (i32.const 0) "{\"success\":true,\"result\":")
  (func (export "alloc") (param i32) (result i32) (i32.const 25))
  (func (export "execute") (param $at i32) (param $size i32) (result i64)
    (i32.store8 (i32.add (local.get $at) (local.get $size)) (i32.const 125))
    (i64.extend_i32_u (i32.add (local.get $size) (i32.const 26)))))"""
TRAP = MIRROR.replace("(i32.store8", "(unreachable) (i32.store8")

FILES = {
    "config.yaml": """{skill_paths: [skills], workspace: workspace, enable_builtin: false, limits: {
        tools.linger: {timeout: 0.3}, tools.flood: {output_limit_mb: 1}}}""",
    "workspace/note.txt": "Grüße\n",
    "workspace/.env": "KEY=1",
    "skills/tools/pack.yaml": "{name: tools, module: tools.py}",
    "skills/tools/tools.py": TOOLS,
    "skills/online/pack.yaml": "{name: online, module: tools.py, execution: {requires_network: true}}",
    "skills/online/tools.py": "def fetch() -> None:\n    'Ask for the network.'",
    "skills/broken/pack.yaml": "{name: broken, module: missing.py}",
    "skills/greeter/SKILL.md": "---\nname: greeter\ndescription: Greets.\n---\nRun scripts/greet.py.\n",
    "skills/greeter/scripts/greet.py": SCRIPT,
    "skills/mirror/pack.yaml": "{name: mirror, wasm: skill.wasm}",
    "skills/mirror/skill.wasm": wat2wasm(MIRROR),
    "skills/trap/pack.yaml": "{name: trap, wasm: skill.wasm}",
    "skills/trap/skill.wasm": wat2wasm(TRAP),
}


async def add(a: int, b: int = 10) -> int:
    """Add two integers."""
    return a + b


def repeat(words: str, place: dict[str, str] | None = None) -> list:
    """Give the arguments back."""
    return [words, place]


async def fail() -> None:
    """Raise."""
    raise ValueError("out of paper")


@skill(timeout_seconds=0.05)
async def wait() -> None:
    """Outlast the deadline."""
    await asyncio.sleep(60)


class FurnishedRuntime(Runtime):
    """With the in-process skills, which no config file can give."""

    async def start(self):
        await super().start()
        guarded = (
            skill(name="pay", permissions=["pay"])(add),
            skill(name="ask", requires_confirmation=True)(add),
        )
        for one in (add, repeat, fail, wait, skill(name="retired")(add), *guarded):
            self.registry.register(one)
        self.registry.disable("retired")


def build(folder):
    """Writes the packs and the workspace, and gives their config file."""
    for name, content in FILES.items():
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / "config.yaml"
