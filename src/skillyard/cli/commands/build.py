"""Build a pack's Python functions into a WASM component, with their schemas."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from skillyard.cli import output
from skillyard.cli.startup import config_from, open_runtime
from skillyard.loaders.manifest import MANIFEST, PackError, read_manifest
from skillyard.loaders.wasm import build_wasm
from skillyard.skills.errors import SkillValidationError


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [FOLDER] [OPTION ...]"
    add = parser.add_argument
    add("folder", nargs="?", default=".", type=Path, metavar="FOLDER", help="the pack (default: here)")
    add("--source", metavar="FILE", help="the pack's Python file (default: its `module`, or tools.py)")


async def execute(args: Namespace) -> None:
    folder = args.folder.expanduser().resolve()
    if not (folder / MANIFEST).is_file():
        raise SkillValidationError(
            f"There is no {folder / MANIFEST}. Name a pack's folder, or start one: skillyard new --wasm NAME"
        )
    # No pack is loaded beforehand: this one would be reported as broken until it is built.
    config = replace(config_from(args), skill_paths=(), pack_settings={}, enable_builtin=False)
    async with open_runtime(config) as runtime:
        try:
            manifest = read_manifest(folder)
            source = args.source or manifest.module or "tools.py"
            output.note(f"Building {source}, which takes a little while.")
            target, names = await build_wasm(folder, manifest, source, runtime.pool, runtime.config)
        except PackError as error:
            raise SkillValidationError(str(error)) from error
        except OSError as error:
            raise SkillValidationError(f"{folder} cannot be built: {error}.") from error
    output.print_text(f"Wrote {target}, with the skills {', '.join(names)}.")
    if not manifest.wasm:
        output.print_text(f"To use it, put `wasm: {target.name}` in {MANIFEST}, in place of any `module`.")
