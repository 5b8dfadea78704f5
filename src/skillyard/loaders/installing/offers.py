"""The skills that a source holds, and the files that belong to each."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from skillyard.loaders.bundled import MAX_FILE_BYTES, as_text
from skillyard.loaders.document import parse_front_matter, split
from skillyard.loaders.header import legal_name
from skillyard.loaders.installing.addresses import Address
from skillyard.loaders.installing.contents import LITTER, Contents, File, check_path
from skillyard.loaders.installing.git import git_folder_of, open_commit
from skillyard.loaders.installing.trees import FolderTree, Tree, TreeFile
from skillyard.loaders.manifest import MANIFEST
from skillyard.loaders.scan import DOCUMENTS, FOREIGN_FOLDERS, LANGUAGES
from skillyard.skills.errors import SkillError, SkillLimitError, SkillNotFoundError, did_you_mean
from skillyard.skills.yamlfile import parse_yaml

MAX_FILES = 50_000
MAX_BYTES = 500 << 20
PLUGIN_MARK = ".claude-plugin"

_CODE = tuple(LANGUAGES)
_UPWARD_PATH = re.compile(rb"(?<![\w./])(?:\.\./)+[\w.-][\w./-]*")
_UPWARD_IN_PYTHON = re.compile(rb"__file__\)(?:\.resolve\(\))?(?:\.parents\[(\d)\]|((?:\.parent\b)+))")


class Offer(NamedTuple):
    name: str
    path: str
    """Of its folder in the source. Empty for the top."""
    description: str
    problem: str = ""


@contextmanager
def open_source(address: Address, tell: Callable[[str], object]) -> Iterator["OpenSource"]:
    git_folder = git_folder_of(address.location) if address.is_local else ""
    with ExitStack() as stack:
        if not address.is_local or address.ref or git_folder == address.location:
            yield OpenSource(address, stack.enter_context(open_commit(address)), tell)
            return
        head = None
        with suppress(SkillError):
            head = stack.enter_context(open_commit(address)) if git_folder else None
        tree = FolderTree(address.location, head.entries if head else ())
        yield OpenSource(address, tree, tell, OpenSource(address, head, str) if head else None)


class OpenSource:
    """A source while `add`, `sync` or `update` reads it. `tell` hears of whatever is left out.

    For a git work tree, `committed` is the same source at its last commit.
    """

    def __init__(
        self,
        address: Address,
        tree: Tree,
        tell: Callable[[str], object],
        committed: "OpenSource | None" = None,
    ) -> None:
        self.address = address
        self._tree = tree
        self._tell = tell
        self._committed = committed

    @cached_property
    def offers(self) -> list[Offer]:
        """Of two with one name, the likelier original is first. Repositories keep copies for each agent."""
        within = self.address.within
        found = [
            self._offer(path) for path in self._skill_folders if _is_inside(path, within) or path == within
        ]

        def rank(offer: Offer) -> tuple[object, ...]:
            return (
                offer.name,
                bool(offer.problem),
                "/." in f"/{offer.path}",
                offer.path.count("/"),
                offer.path,
            )

        return sorted(found, key=rank)

    def choose(self, names: Sequence[str]) -> list[Offer]:
        """By name or by path. With no names, one good skill of each name, and none that another holds."""
        first: dict[str, Offer] = {}
        for offer in self.offers:
            first.setdefault(offer.name, offer)
        if names:
            known = {offer.path: offer for offer in self.offers} | {
                key.lower(): one for key, one in first.items()
            }
            chosen = [
                first.get(name) or known.get(name.rstrip("/")) or known.get(name.lower()) for name in names
            ]
            for name, found in zip(names, chosen, strict=True):
                if not found or found.problem:
                    raise SkillNotFoundError(self._why_not(name, found))
            first = {offer.name: offer for offer in chosen if offer}
        else:
            for offer in self.offers:
                if offer.problem or first[offer.name] is not offer:
                    self._tell(f"{offer.path} is left out: {offer.problem or 'another skill has its name.'}")
        paths = {offer.path for offer in first.values() if not offer.problem}
        return [one for one in first.values() if one.path in paths and paths.isdisjoint(_parents(one.path))]

    def contents_of(self, path: str) -> Contents:
        """A skill that runs its plugin's code comes with that code, and keeps its place in it."""
        if path not in self._skill_folders:
            raise SkillNotFoundError(f"{self.address.location} has no skill at {path or 'its top'}.")
        files = self._gather(path)
        plugin = self._plugin_used_by(path, files)
        if plugin is None:
            return Contents(files)
        inner = path.removeprefix(plugin).lstrip("/")
        words = b"\n".join(file.content for name, file in files.items() if name.endswith((".md", *_CODE)))
        named = {name.decode() for name in re.findall(rb"(?:skills|\.\.)/([\w-]+)", words)}
        others = {
            one for one in self._skill_folders if one != plugin and posixpath.basename(one) not in named
        }
        others.difference_update(_parents(path))

        def is_shared(source_path: str) -> bool:
            top = source_path.removeprefix(plugin).lstrip("/").partition("/")[0]
            is_other_skill = not others.isdisjoint(_parents(source_path)) or _is_inside(source_path, path)
            return (top[0] != "." or top == PLUGIN_MARK) and not is_other_skill

        shared = self._gather(plugin, is_shared)
        shared.setdefault(f"{PLUGIN_MARK}/plugin.json", File(b"{}\n"))
        return Contents(shared | {f"{inner}/{name}": file for name, file in files.items()}, inner)

    def commit_holding(self, path: str, contents: Contents) -> str:
        """Nothing, for a plain folder, and for a work tree in which the skill has uncommitted changes."""
        if not self._committed:
            return self._tree.commit
        with suppress(SkillError):
            if _bytes_of(self._committed.contents_of(path)) == _bytes_of(contents):
                return self._committed._tree.commit
        self._tell(
            f"{path or 'The skill'} has changes that are not committed, so the lock pins no commit for it."
        )
        return ""

    @cached_property
    def _skill_folders(self) -> dict[str, str]:
        """By folder, the file that says what the skill is."""
        folders: dict[str, str] = {}
        for path, entry in self._tree.entries.items():
            folder, name = posixpath.split(path)
            if name in (*DOCUMENTS, MANIFEST) and FOREIGN_FOLDERS.isdisjoint(folder.split("/")):
                real = self._tree.resolve(path) if entry.kind == "link" else path
                # A link to another skill's SKILL.md only stands for that skill.
                is_own = real == path or (real and posixpath.basename(real) not in DOCUMENTS)
                if real in self._tree.entries and is_own and (name != MANIFEST or folder not in folders):
                    folders[folder] = real
        return folders

    def _offer(self, folder: str) -> Offer:
        path = self._skill_folders[folder]
        fallback = posixpath.basename(folder or self.address.location.replace("\\", "/")).removesuffix(".git")
        name, entry = legal_name(fallback) or "skill", self._tree.entries[path]
        try:
            if entry.size > MAX_FILE_BYTES or entry.kind == "submodule":
                raise ValueError(f"it is not a file of up to {MAX_FILE_BYTES >> 20} MB.")
            text = as_text(self._tree.read(entry))
            is_manifest = path.endswith(MANIFEST)
            fields = (
                parse_yaml(text, lenient=True) if is_manifest else parse_front_matter(split(text)[0]).fields
            )
            stated, description = (
                value if isinstance(fields, dict) and isinstance(value := fields.get(key), str) else ""
                for key in ("name", "description")
            )
            if not description.strip() and posixpath.join(folder, MANIFEST) not in self._tree.entries:
                raise ValueError("it has no description.")
        except ValueError as error:
            return Offer(name, folder, "", f"{posixpath.basename(path)}: {error}")
        return Offer(legal_name(stated) or name, folder, description.strip())

    def _why_not(self, name: str, broken: Offer | None) -> str:
        if broken:
            return f"{name} could not load, so it was not added. {broken.problem}"
        hint = (
            did_you_mean(name, [offer.name for offer in self.offers]) or " Pass --list to see what it holds."
        )
        return f"{self.address.location} has no skill {name[:200]!r}.{hint}"

    def _gather(self, folder: str, is_wanted: Callable[[str], bool] = bool) -> dict[str, File]:
        entries: dict[str, TreeFile] = {}
        size = 0
        for count, (path, entry) in enumerate(self._walk(folder, "", (folder,), is_wanted)):
            size += entry.size if entry else 0
            if count >= MAX_FILES or size > MAX_BYTES:
                raise SkillLimitError(
                    f"{folder or self.address.location} holds over {MAX_FILES:,} files or "
                    f"{MAX_BYTES >> 20} MB, which is more than one skill may have."
                )
            if entry:
                entries[check_path(path)] = entry
        files = {
            path: File(self._tree.read(entry), entry.kind == "program") for path, entry in entries.items()
        }
        for path, file in files.items():
            if file.content.startswith(b"version https://git-lfs."):
                self._tell(
                    f"{posixpath.join(folder, path)} is only a pointer, since Git LFS files are not fetched."
                )
        return files

    def _walk(
        self, folder: str, prefix: str, visiting: tuple[str, ...], is_wanted: Callable[[str], bool]
    ) -> Iterator[tuple[str, TreeFile | None]]:
        """Each file, by the path that it will have. A link gives no entry of its own, but counts as one."""
        for path in filter(is_wanted, self._tree.under(folder)):
            name, entry = prefix + path.removeprefix(folder).lstrip("/"), self._tree.entries[path]
            if not LITTER.isdisjoint(name.split("/")):
                continue
            real = self._tree.resolve(path) if entry.kind == "link" else path
            target = self._tree.entries.get(real or "")
            if target and target.kind != "submodule":
                yield name, target
                continue
            yield name, None
            if target:
                self._tell(f"{path} is left out, since it is a submodule. Add it from its own repository.")
            elif real is None:
                self._tell(f"{path} is left out, since it is a link to nothing in the source.")
            elif len(visiting) > 8 or real in visiting or _is_inside(path, real):
                self._tell(f"{path} is left out, since it is a link to a folder that holds it.")
            else:
                yield from self._walk(real, f"{name}/", (*visiting, real), is_wanted)

    def _plugin_used_by(self, skill: str, files: dict[str, File]) -> str | None:
        parents = _parents(skill)
        if not parents or f"{PLUGIN_MARK}/plugin.json" in files:
            return None
        texts = {name: file.content for name, file in files.items() if name.endswith((".md", *_CODE))}
        # A marketplace's plugins need no manifest of their own. Each keeps its skills in `skills`.
        by_layout = [posixpath.dirname(one) for one in parents if posixpath.basename(one) == "skills"]
        tops = [
            top for top in parents if posixpath.join(top, PLUGIN_MARK, "plugin.json") in self._tree.entries
        ]
        plugin = max(tops[:1] + by_layout[:1], key=len, default="")
        if any(b"CLAUDE_PLUGIN_ROOT" in text for text in texts.values()):
            return (tops or [plugin])[0]
        reaches_out = any(self._reaches_code(skill, name, text, plugin) for name, text in texts.items())
        return plugin if reaches_out else None

    def _reaches_code(self, skill: str, name: str, text: bytes, plugin: str) -> bool:
        """Whether one of the skill's files names code that lies outside the skill and inside the plugin."""
        file, is_code = posixpath.join(skill, name), name.endswith(_CODE)
        if is_code and b"__file__" in text and self._tree.under(posixpath.join(plugin, PLUGIN_MARK)):
            # `parents[2]` and `.parent.parent.parent` are the same folder.
            climbs = {int(index or chain.count(b".") - 1) for index, chain in _UPWARD_IN_PYTHON.findall(text)}
            if _parents(file).index(plugin) in climbs:
                return True
        for written in (
            set(_UPWARD_PATH.findall(text)) if b"../" in text and (is_code or name in DOCUMENTS) else ()
        ):
            target = self._tree.resolve(posixpath.join(posixpath.dirname(file), written.decode()))
            if target and _is_inside(target, plugin) and not _is_inside(f"{target}/", skill):
                # Instructions often link to another skill's folder, without running anything in it.
                named = [target, *self._tree.under(target)] if is_code else [target]
                if any(path.endswith(_CODE) for path in named):
                    return True
        return False


def _bytes_of(contents: Contents) -> dict[str, bytes]:
    return {path: file.content for path, file in contents.files.items()}


def _parents(path: str) -> list[str]:
    """From the nearest to the top, which is the empty path."""
    parts = path.split("/") if path else []
    return ["/".join(parts[:count]) for count in range(len(parts) - 1, -1, -1)]


def _is_inside(path: str, folder: str) -> bool:
    return not folder or path.startswith(f"{folder}/")
