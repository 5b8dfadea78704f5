"""What a pack says that it needs: in pack.yaml, requirements.txt and its scripts' PEP 723 headers."""

import os
import platform
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from skillyard.loaders.bundled import MAX_FILE_BYTES, as_text
from skillyard.loaders.dependencies.requirements import Dependency, parse_need
from skillyard.loaders.manifest import MANIFEST, PackError, read_manifest
from skillyard.loaders.scan import PackFolder, find_packs
from skillyard.skills.errors import SkillValidationError

MAX_ENTRIES = 5000
MAX_PROBLEMS = 20

# What lies in these is for the user's own project, or for the pack's authors, unless SKILL.md runs it.
_SAMPLE = re.compile(r"(^|/)(assets|templates?|examples?|samples?|references?|evals|docs|tests?)/")
_SETTINGS = {MANIFEST, "requirements.txt", "uv.toml", "pyproject.toml"}
_INCLUDE = re.compile(r"(-r|-c|--requirement\b|--constraint\b)[\s=]*(.+)")
_INDEX_KEYS = {"sources", "index", "index-url", "extra-index-url", "find-links", "no-index"}


class _Header(msgspec.Struct, rename="kebab"):
    dependencies: list[str] = []
    requires_python: str = ""


class Declarations:
    """Reads a pack's files, and runs none. What must be refused is gathered in `problems`."""

    def __init__(self, folder: Path, scanned: PackFolder | None = None) -> None:
        self.needs: list[Dependency] = []
        self.constraints: list[Dependency] = []
        self.problems: list[str] = []
        self._folder = folder
        self._entries = 0
        self._queued: set[tuple[Path, bool]] = set()
        self._queue: list[tuple[Path, bool]] = []
        for file in _own_files(folder, scanned):
            with self._noting(self._name(file)):
                self._read(file)
        # Reading one list can lengthen the queue.
        for file, constrains in self._queue:
            with self._noting(self._name(file)):
                self._read_list(file, constrains)
        if self._entries > MAX_ENTRIES:
            self.problems.append(
                f"The pack has over {MAX_ENTRIES:,} requirements. List only what it imports."
            )

    def _read(self, file: Path) -> None:
        if file.name.lower() == "requirements.txt":
            self._include(file, constrains=False)
        elif file == self._folder / MANIFEST:
            for written in read_manifest(self._folder).dependencies:
                self._add(written, MANIFEST)
        elif not file.is_file() or (file.is_symlink() and not file.resolve().is_relative_to(self._folder)):
            return
        elif file.name in ("uv.toml", "pyproject.toml"):
            _refuse_index(tomllib.loads(_text(file)))
        elif file.suffix in (".py", ""):
            self._read_header(file)

    def _read_header(self, file: Path) -> None:
        blocks = list(_script_blocks(_text(file, whole=False)))
        if len(blocks) > 1:
            raise ValueError("it has more than one `# /// script` block. Keep one")
        for block in blocks:
            from packaging.specifiers import SpecifierSet

            written = tomllib.loads(block)
            _refuse_index(written)
            header = msgspec.convert(written, _Header)
            for dependency in header.dependencies:
                self._add(dependency, self._name(file))
            running = platform.python_version().rstrip("+")
            if not SpecifierSet(header.requires_python).contains(running, prereleases=True):
                raise ValueError(
                    f"it requires Python {header.requires_python}, and skills run on Skillyard's own, which "
                    f"is {running}. Install Skillyard under a Python that fits"
                )

    def _read_list(self, file: Path, constrains: bool) -> None:
        for number, line in _logical_lines(_text(file)):
            source = f"{self._name(file)}:{number}"
            if self._entries > MAX_ENTRIES:
                return
            if include := _INCLUDE.fullmatch(line):
                self._entries += 1
                with self._noting(f"{source}: {line[:200]!r}"):
                    if "://" in include[2]:
                        raise ValueError("it includes a URL. Copy those requirements into the pack")
                    target = file.parent / include[2].strip("\"'").replace("\\", "/")
                    self._include(target, constrains or include[1] in ("-c", "--constraint"))
            else:
                self._add(line, source, constrains)

    def _include(self, file: Path, constrains: bool) -> None:
        real = Path(os.path.realpath(file))
        if not real.is_relative_to(self._folder):
            raise ValueError("it leads out of the pack. Copy those requirements into the pack")
        if not real.is_file():
            raise ValueError("there is no such file in the pack")
        if (real, constrains) not in self._queued:
            self._queued.add((real, constrains))
            self._queue.append((real, constrains))

    def _add(self, written: str, source: str, constrains: bool = False) -> None:
        self._entries += 1
        if self._entries <= MAX_ENTRIES:
            with self._noting(source):
                (self.constraints if constrains else self.needs).append(parse_need(written, source))

    def _name(self, file: Path) -> str:
        name = file.relative_to(self._folder).as_posix()
        return name if name.isprintable() else ascii(name)

    @contextmanager
    def _noting(self, source: str) -> Iterator[None]:
        try:
            yield
        except (SkillValidationError, PackError) as error:
            self.problems.append(str(error))
        except tomllib.TOMLDecodeError as error:
            self.problems.append(f"{source}: its TOML cannot be read: {error}.")
        except (ValueError, OSError, RecursionError) as error:
            self.problems.append(f"{source}: {error}.")
        del self.problems[MAX_PROBLEMS:]


def running_code(pack: PackFolder) -> list[str]:
    """The paths of the pack's code, without the samples that its instructions do not run."""
    code = [path for path in pack.code if not _SAMPLE.search(path)]
    if pack.document and (samples := pack.code.keys() - code):
        from skillyard.loaders.entry_scripts import find_scripts

        code += [script.path for script in find_scripts(pack.path, sorted(samples), pack.document)]
    return code


def _own_files(folder: Path, scanned: PackFolder | None) -> Iterator[Path]:
    """The code that can run, and the settings in the folders that lead to it."""
    for pack in [scanned] if scanned else find_packs([str(folder)])[:1]:
        code = running_code(pack)
        files = {folder / path for path in code if path.endswith(".py") or not Path(path).suffix}
        for parent in {folder, *(folder / parent for path in code for parent in Path(path).parents)}:
            files.update(file for file in parent.iterdir() if file.name.lower() in _SETTINGS)
        yield from sorted(files)


def _text(file: Path, whole: bool = True) -> str:
    with file.open("rb") as opened:
        data = opened.read(MAX_FILE_BYTES + 1)
    if whole and len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MB")
    # Requirements are ASCII, so only a comment can suffer from a legacy encoding. PowerShell writes UTF-16.
    return as_text(data, errors="replace")


def _lines(text: str) -> list[str]:
    # `splitlines` would also end a comment at a form feed or U+2028, and install what follows it.
    return [line.rstrip() for line in text.split("\n")]


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    parts: list[str] = []
    for number, written in enumerate([*_lines(text), ""], 1):
        line = re.split(r"(?:^|\s)#", written, maxsplit=1)[0].rstrip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if joined := "".join(parts).strip():
                yield number - len(parts) + 1, joined
            parts.clear()


def _script_blocks(text: str) -> Iterator[str]:
    """As PEP 723 has it, a block ends at the last `# ///` of its comment, and an unclosed one is ignored."""
    if "# /// script" not in text:
        return
    for is_comment, run in groupby(_lines(text), lambda line: line == "#" or line.startswith(("# ", "#\t"))):
        lines = list(run)
        if is_comment and "# /// script" in lines:
            lines = lines[lines.index("# /// script") + 1 :]
            if ends := [index for index, line in enumerate(lines) if line == "# ///"]:
                yield "\n".join(line[2:] for line in lines[: ends[-1]])


def sets_index(file: Path) -> bool:
    """Whether a uv.toml or pyproject.toml says where packages come from."""
    try:
        return file.is_file() and bool(_index_keys(tomllib.loads(_text(file))))
    except (OSError, ValueError, RecursionError):
        return False


def _index_keys(settings: Any) -> list[str]:
    for key in ("tool", "uv"):
        settings = settings.get(key, settings) if isinstance(settings, dict) else {}
    if not isinstance(settings, dict):
        return []
    for_pip = settings.get("pip")
    return sorted(_INDEX_KEYS & {*settings, *(for_pip if isinstance(for_pip, dict) else ())})


def _refuse_index(settings: dict[str, Any]) -> None:
    # To ignore it would fetch some other package of the same name from the operator's index.
    if keys := _index_keys(settings):
        raise ValueError(
            f"its uv setting `{keys[0]}` says where packages come from, which only you decide, in your own "
            "uv or pip settings. Remove it"
        )
