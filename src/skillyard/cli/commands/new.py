"""Write a small Python pack to start from, into the first skills folder named, or else .agents/skills."""

import os
import shlex
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from skillyard.cli import output
from skillyard.cli.startup import config_from, open_runtime
from skillyard.loaders.manifest import MANIFEST, PACK_NAME
from skillyard.loaders.scan import USUAL_FOLDERS
from skillyard.skills.config import SkillsConfig
from skillyard.skills.errors import SkillValidationError

_MANIFEST = """name: "{name}"
version: 0.1.0
description: Greets people and counts words.
{code}
execution:
  timeout: 30
  memory_limit_mb: 256
"""
_TOOLS = '''"""Each public function is a skill. Its type hints and docstring are what a model sees."""

from collections import Counter

from skillyard import InputPath, SkillValidationError, skill


def greet(name: str, excited: bool = False) -> str:
    """Greet someone by name.

    Args:
        name: Who to greet.
        excited: End with an exclamation mark.
    """
    return f"Hello, {name}{'!' if excited else '.'}"


# A skill runs confined. Of the caller's files, it can open only those in InputPath and OutputPath arguments.
@skill(read_only=True, cacheable=True)
def count_words(file_path: InputPath, top: int = 5) -> dict[str, int]:
    """Count the most frequent words in a text file.

    Args:
        file_path: The file to read.
        top: How many words to report.
    """
    try:
        text = file_path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise SkillValidationError(f"{file_path.name} is not UTF-8 text. Save it as that.") from error
    return dict(Counter(text.casefold().split()).most_common(top))
'''


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s NAME [OPTION ...]"
    parser.add_argument("name", metavar="NAME", help="the pack's name: letters, digits, '_' and '-'")
    parser.add_argument("--wasm", action="store_true", help="make it a WASM pack, built from the same Python")


async def execute(args: Namespace) -> None:
    name = args.name
    if not PACK_NAME.fullmatch(name):
        raise SkillValidationError(
            f"{name[:200]!r} cannot name a pack: use up to 100 letters, digits, '_' or '-'. "
            "--skills DIR says where it goes."
        )
    config = config_from(args)
    # Once a folder is named, the usual ones are not searched.
    named = args.skills or (args.config and SkillsConfig.from_file(args.config).skill_paths)
    folder = Path(named[0] if named else USUAL_FOLDERS[0], name).expanduser()
    if os.path.lexists(folder):
        raise SkillValidationError(f"{folder} already exists. Choose another name, or remove it first.")
    await _require_unused(name, config)
    code = "wasm: skill.wasm" if args.wasm else "module: tools.py"
    try:
        folder.mkdir(parents=True)
        (folder / "tools.py").write_text(_TOOLS, encoding="utf-8")
        (folder / MANIFEST).write_text(_MANIFEST.format(name=name, code=code), encoding="utf-8")
    except OSError as error:
        raise SkillValidationError(
            f"{folder} cannot be written: {error.strerror}. Name another place with --skills DIR."
        ) from error
    words = ["skillyard", "run", f"{name}.greet", "name=World"]
    if named:
        # Its own folder, since nothing is looked for below a --skills folder that is itself a pack.
        words += ["--skills", str(folder.absolute())]
    if args.unconfined:
        words.append("--unconfined")
    steps = "Build them, and run one" if args.wasm else "Run one"
    output.print_text(f"Wrote {folder}. Its skills are the functions in tools.py. {steps}:\n\n")
    if args.wasm:
        build = ["skillyard", "build", str(folder)] + ["--unconfined"] * args.unconfined
        output.print_text(f"  {shlex.join(build)}")
    output.print_text(f"  {shlex.join(words)}")


async def _require_unused(name: str, config: SkillsConfig) -> None:
    existing = [path for path in config.skill_paths if os.path.isdir(os.path.expanduser(path))]
    async with open_runtime(replace(config, skill_paths=existing, pack_settings={})) as runtime:
        if pack := runtime.registry.packs.get(name):
            place = "built in" if pack.builtin else f"in {pack.folder}"
            raise SkillValidationError(f"A pack named {name!r} is already {place}. Choose another name.")
