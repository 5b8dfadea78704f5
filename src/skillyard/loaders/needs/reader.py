"""Gathers the clues in a pack's files, and joins them into one list of needs."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from skillyard.loaders.bundled import as_text, read_file
from skillyard.loaders.dependencies.declared import Declarations, running_code
from skillyard.loaders.manifest import MANIFEST, PackError, read_manifest
from skillyard.loaders.needs.clues import Clue, Kind
from skillyard.loaders.needs.commands import shell_clues
from skillyard.loaders.needs.javascript import javascript_clues, package_json_clues
from skillyard.loaders.needs.known import PYTHON_PACKAGES, VERY_LARGE
from skillyard.loaders.needs.markdown import markdown_clues
from skillyard.loaders.needs.python_code import python_clues
from skillyard.loaders.scan import FOREIGN_FOLDERS, LANGUAGES, PackFolder
from skillyard.loaders.source_files import interpreter_of
from skillyard.sandbox.plugins import plugin_root
from skillyard.skills.places import is_within

KINDS: tuple[Kind, ...] = ("python", "npm", "program", "host", "variable")
MAX_EVIDENCE = 3

_READERS: dict[str, Callable[[str], Iterable[Clue]]] = {
    "python": python_clues,
    "shell": shell_clues,
    "javascript": javascript_clues,
}
_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$|[._](test|spec|min)\.[cm]?js$")
_PLUGIN_PATH = re.compile(r"CLAUDE_PLUGIN_ROOT\}?\"?/([\w-][\w.-]*)")
_PACKAGE_AFFIX = re.compile(r"^(python-|py-?)|(-python|-py|-binary|-headless|-contrib|-cpu|-sdk)+$")
_KNOWN_PACKAGES = frozenset(PYTHON_PACKAGES.values())


@dataclass
class Need:
    kind: Kind
    name: str
    optional: bool = True
    requirement: str = ""
    """What `setup` installs. Empty if nothing says which package it is."""
    modules: set[str] = field(default_factory=set)
    """The Python modules that the pack imports from it."""
    evidence: list[str] = field(default_factory=list)


def read_needs(pack: PackFolder) -> list[Need]:
    return _Survey(pack).needs()


class _Survey:
    """Reads one pack. Declarations come first, so their versions outrank those of any other clue."""

    def __init__(self, pack: PackFolder) -> None:
        self._pack = pack
        self._needs: dict[tuple[Kind, str], Need] = {}
        self._imports: list[tuple[Clue, str]] = []
        self._mentions: dict[str, str] = {}
        self._own_modules = set(sys.stdlib_module_names) | {"skillyard", "__main__"}

    def needs(self) -> list[Need]:
        pack = self._pack
        self._read_declarations()
        code = [path for path in running_code(pack) if not _TEST.search(path)]
        for folder in sorted(
            {str(parent) for path in ("x", *code) for parent in PurePosixPath(path).parents}
        ):
            self._read(os.path.normpath(f"{folder}/package.json"), package_json_clues)
        instructions = self._read(pack.document, markdown_clues) if pack.document else ""
        for path in code:
            self._read_code(path, pack.path)
        self._note_modules(pack.code)
        self._read_plugin(instructions)
        if any(not _known_package(clue.name) for clue, _ in self._imports if self._is_foreign(clue)):
            self._read_other_pages()
        for clue, evidence in self._imports:
            if self._is_foreign(clue):
                self._add_import(clue, evidence)
        return sorted(self._needs.values(), key=lambda need: (KINDS.index(need.kind), need.name))

    def _read_declarations(self) -> None:
        for declared in Declarations(Path(self._pack.path), self._pack).needs:
            if declared.applies:
                evidence = f"{declared.source}: {declared.requirement}"
                self._add("python", declared.name, evidence, requirement=declared.requirement)
        with suppress(PackError):
            manifest = read_manifest(Path(self._pack.path)) if self._pack.has_manifest else None
            for name in (manifest and manifest.definition_fields().get("environment")) or ():
                self._add("variable", name, f"{MANIFEST}: environment")

    def _read_code(self, path: str, top: str) -> None:
        language = LANGUAGES.get(os.path.splitext(path)[1]) or interpreter_of(self._text(path, top))
        if language:
            self._read(path, _READERS[language], top)
        if language == "javascript":
            self._add("program", "node", f"{path} is JavaScript")

    def _read_plugin(self, instructions: str) -> None:
        """The code that the instructions run from the plugin around the pack."""
        named = set(_PLUGIN_PATH.findall(instructions)) - {"skills"}
        plugin = plugin_root(self._pack.path) if named or "plugin-code" in self._pack.path else None
        if not plugin or plugin == self._pack.path:
            return
        for folder, folders, files in os.walk(plugin):
            folders[:] = sorted(set(folders) - FOREIGN_FOLDERS - {"skills", "tests"})
            for name in sorted(files):
                shared = os.path.relpath(os.path.join(folder, name), plugin).replace(os.sep, "/")
                path = os.path.relpath(os.path.join(folder, name), self._pack.path)
                self._note_modules([shared])
                if named and name == "package.json":
                    self._read(path, package_json_clues, plugin)
                elif shared.partition("/")[0] in named and not _TEST.search(shared):
                    self._read_code(path, plugin)

    def _read_other_pages(self) -> None:
        """A README or a reference page may say which package an import is from."""
        top = Path(self._pack.path)
        inner = [page for page in top.glob("*/*.md") if not page.parent.is_symlink()]
        for page in sorted([*top.glob("*.md"), *inner]):
            for clue in markdown_clues(self._text(str(page.relative_to(top)), self._pack.path)):
                if clue.kind in ("python", "mention") and clue.requirement:
                    self._mentions.setdefault(clue.name, clue.requirement)

    def _read(self, path: str, reader: Callable[[str], Iterable[Clue]], top: str = "") -> str:
        text = self._text(path, top or self._pack.path)
        lines = text.split("\n")
        for clue in reader(text) if text else ():
            evidence = f"{path}:{clue.line}: {' '.join(lines[clue.line - 1][:400].split())[:100]}"
            if clue.kind == "import":
                self._imports.append((clue, evidence))
            elif clue.kind != "mention":
                self._add(clue.kind, clue.name, evidence, clue.optional, clue.requirement)
            else:
                self._mentions.setdefault(clue.name, clue.requirement)
                if path == self._pack.document and clue.name in _KNOWN_PACKAGES:
                    self._add("python", clue.name, evidence, requirement=clue.requirement)
        return text

    def _text(self, path: str, top: str) -> str:
        """Nothing, for a file that is missing, too large, or a link that leads out."""
        if not os.path.lexists(written := os.path.join(self._pack.path, path)):
            return ""
        real = os.path.realpath(written) if os.path.islink(written) else os.path.normpath(written)
        try:
            data = read_file(real) if is_within(real, top) else b""
        except ValueError:
            return ""
        # Every name that matters is ASCII, so a file in a legacy encoding gives the same needs.
        return as_text(data, errors="replace")

    def _note_modules(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path.endswith(".py"):
                self._own_modules.update(path.removesuffix(".py").split("/"))

    def _is_foreign(self, clue: Clue) -> bool:
        return clue.name.partition(".")[0] not in self._own_modules

    def _add_import(self, clue: Clue, evidence: str) -> None:
        module, known = _known_package(clue.name) or (clue.name.partition(".")[0], "")
        stated = {need.name: need.requirement for need in self._needs.values() if need.kind == "python"}
        candidates = {**self._mentions, **{name: line for name, line in stated.items() if line}}
        spellings = {_stem(spelling) for spelling in ([known] if known else _prefixes(clue.name))}
        # What the pack installs anyway comes before what it merely mentions.
        ordered = [*filter(stated.get, stated), *self._mentions]
        if name := next((name for name in ordered if _stem(name) in spellings), ""):
            requirement = candidates[name]
        else:
            requirement = known or clue.requirement
            name = re.split(r"[^\w-]", requirement)[0] or module
        is_example = evidence.startswith(f"{self._pack.document}:")
        if is_example and not requirement:
            return
        if clue.optional and name in VERY_LARGE:
            requirement = ""
        self._add("python", name, evidence, clue.optional, requirement).modules.add(module)

    def _add(
        self, kind: Kind, name: str, evidence: str, optional: bool = False, requirement: str = ""
    ) -> Need:
        need = self._needs.setdefault((kind, name), Need(kind, name))
        if need.optional and not optional:
            need.optional, need.evidence = False, []
        need.requirement = need.requirement or requirement
        if evidence not in need.evidence and len(need.evidence) < MAX_EVIDENCE and optional == need.optional:
            need.evidence.append(evidence)
        return need


def _prefixes(module: str) -> Iterator[str]:
    parts = module.split(".")
    return (".".join(parts[:count]) for count in range(len(parts), 0, -1))


def _known_package(module: str) -> tuple[str, str] | None:
    return next(
        ((name, PYTHON_PACKAGES[name]) for name in _prefixes(module) if name in PYTHON_PACKAGES), None
    )


def _stem(name: str) -> str:
    """What `docx`, `python-docx` and `Py_Docx` have in common."""
    return _PACKAGE_AFFIX.sub("", re.sub(r"[._]", "-", name.lower())).replace("-", "")
