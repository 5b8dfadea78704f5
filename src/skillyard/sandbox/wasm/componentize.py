"""Turns the functions of a Python pack into a component, with componentize-py."""

import ast
import asyncio
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from skillyard.sandbox.messages import Code
from skillyard.sandbox.names import SECRET_NAMES
from skillyard.sandbox.process import worker_environment
from skillyard.sandbox.wasm.binary import description_section
from skillyard.skills import errors, jsonvalue
from skillyard.skills.definition import SkillOptions
from skillyard.skills.disk import write_whole
from skillyard.skills.errors import SkillExecutionError, SkillTimeoutError, SkillUnavailableError
from skillyard.skills.extras import how_to_add

BUILD_SECONDS = 600
_WORLD = "package skillyard:skill;\nworld skill { export execute: func(request: string) -> string; }\n"
_ENTRY = """import skillyard, wit_world

pack = skillyard.Pack("/0", *{settings!r})

class WitWorld(wit_world.WitWorld):
    def execute(self, request):
        return pack.execute(request)
"""
_RUN = "import sys, componentize_py; sys.exit(componentize_py.script())"
# The standard library imports these only when it first needs them.
_LATE_IMPORTS = (
    *(
        f"encodings.{name}"
        for name in ("ascii", "cp1252", "latin_1", "utf_8_sig", "utf_16", "unicode_escape")
    ),
    *("_strptime", "ast", "copyreg", "difflib", "glob", "heapq", "shutil", "tokenize", "unicodedata"),
)
_NOT_COPIED = shutil.ignore_patterns(
    ".*", "__pycache__", "node_modules", "*.wasm", "*.so", "*.pyd", "componentize-py.toml"
)


def require_componentize() -> None:
    if find_spec("componentize_py") is None:
        raise SkillUnavailableError(f"Building needs componentize-py. {how_to_add('wasm-build')}")


async def componentize(code: Code, found: dict[str, SkillOptions], target: Path) -> None:
    """Write the component, with the skills' descriptions inside it. `found` has them by function."""
    with tempfile.TemporaryDirectory(prefix="skillyard-") as scratch:
        folder = Path(scratch)
        await asyncio.to_thread(_lay_out, code, found, folder)
        await _run_componentize(folder, code)
        described = {stated["name"]: stated for stated in found.values()}
        wasm = (folder / "skill.wasm").read_bytes()
        write_whole(target, wasm + description_section(jsonvalue.encode(described)))


def _lay_out(code: Code, found: dict[str, SkillOptions], folder: Path) -> None:
    """The build imports the pack with these folders open to it, so they are copies, without secrets."""

    def left_out(parent: str, names: list[str]) -> set[str]:
        return {*_NOT_COPIED(parent, names), *filter(SECRET_NAMES.match, names)}

    shutil.copytree(code.root, folder / "pack", symlinks=True, ignore=left_out)
    support = folder / "support"
    if code.libraries:
        shutil.copytree(code.libraries, support, symlinks=True, ignore=_NOT_COPIED)
        shutil.rmtree(support / "skillyard", ignore_errors=True)
    (support / "skillyard" / "skills").mkdir(parents=True)
    shutil.copyfile(Path(__file__).with_name("python_guest.py"), support / "skillyard" / "__init__.py")
    shutil.copy(errors.__file__, support / "skillyard" / "skills")
    functions = {stated["name"]: attribute for attribute, stated in found.items()}
    imports = sorted({*_LATE_IMPORTS, *_imports_in_functions(folder / "pack")})
    entry = _ENTRY.format(settings=(code.module, functions, imports))
    (support / "_skillyard_entry.py").write_text(entry, encoding="utf-8")
    (folder / "skill.wit").write_text(_WORLD)
    # Left to itself, componentize-py would add the host's packages, whose Skillyard cannot run in WASM.
    (folder / "empty" / "site-packages").mkdir(parents=True)


def _imports_in_functions(root: Path) -> Iterator[str]:
    for file in root.rglob("*.py"):
        with suppress(SyntaxError, ValueError, OSError):
            nodes = ast.walk(ast.parse(b"" if file.is_symlink() else file.read_bytes()))
            functions = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
            for node in (inner for function in functions for inner in ast.walk(function)):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    parent = "." * node.level + (f"{node.module}." if node.module else "")
                    yield from (parent + alias.name for alias in node.names)


async def _run_componentize(folder: Path, code: Code) -> None:
    installed = find_spec("componentize_py")
    assert installed
    variables = {"PYTHONPATH": str(Path(installed.origin or "").parents[1]), "VIRTUAL_ENV": "empty"}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", _RUN, "--quiet", "--wit-path", "skill.wit", "componentize"),
        *("--python-path", "pack", "--python-path", "support", "--output", "skill.wasm", "_skillyard_entry"),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=folder,
        env=worker_environment(variables),
    )
    source = os.path.join(code.root, code.module)
    try:
        async with asyncio.timeout(BUILD_SECONDS):
            said = (await process.communicate())[0].decode(errors="replace")
    except TimeoutError as error:
        raise SkillTimeoutError(
            f"{source} took over {BUILD_SECONDS} seconds to build. Move slow work into its functions."
        ) from error
    finally:
        if process.returncode is None:
            process.kill()
            await process.communicate()
    if not process.returncode:
        return
    if missing := re.search(r"No module named '(.*?)'", said):
        raise SkillUnavailableError(
            f"{source} needs the module {missing[1]!r}, which a component does not have. It can use most of "
            "the standard library, and packages in pure Python that `skillyard deps add` gave the pack."
        )
    traceback = re.search(
        r"Traceback.*?(?=\nCaused by|\Z)", said.rpartition("AssertionError: ")[2], re.DOTALL
    )
    raise SkillExecutionError(f"{source} could not be built: {(traceback[0] if traceback else said)[-3000:]}")
