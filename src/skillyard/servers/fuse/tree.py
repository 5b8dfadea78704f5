"""What the mounted folder lists. Nothing here runs a skill."""

from typing import TypeAlias

import msgspec

from skillyard.core.entry import Entry
from skillyard.core.mounts import ROOT, Mount
from skillyard.core.permissions import missing_permissions
from skillyard.runtime import Runtime
from skillyard.skills import jsonvalue

Listing: TypeAlias = dict[str, bytes | None]
"""By name, a file's content, or None for a folder."""


class Tree:
    """One revision of the registry, as one user sees it. Use it on the runtime's loop."""

    def __init__(self, runtime: Runtime, user_id: str | None) -> None:
        self._registry = runtime.registry
        self._held = runtime.executor.permissions.held_by(user_id)
        self.revision = self._registry.revision
        self.mounts = {mount.mount_path.removeprefix(ROOT): mount for mount in self._registry.mounts}
        self.folders: dict[str, Listing] = {"": {}}
        """By path, with the root as the empty one, the folders that each folder holds."""
        for path in self.mounts:
            self.folders.setdefault(path, {})
            while path:
                path, _, name = path.rpartition("/")
                self.folders.setdefault(path, {})[name] = None

    def listing(self, path: str) -> Listing:
        mount = self.mounts[path]
        operations = {
            name: entry
            for name, entry in self._registry.mounts.operations(mount.name).items()
            if entry.enabled and not missing_permissions(entry.definition, self._held)
        }
        files: Listing = {"README.md": self._readme(mount, operations).encode(errors="backslashreplace")}
        for name, entry in operations.items():
            files[f"{name}.json"] = msgspec.json.format(jsonvalue.encode(entry.definition)) + b"\n"
        return files | self.folders[path]

    def _readme(self, mount: Mount, operations: dict[str, Entry]) -> str:
        pack = self._registry.packs.get(mount.name)
        parts = [f"# {mount.name} {mount.version}", pack.description if pack else ""]
        parts += dict.fromkeys(entry.skill.instructions for entry in operations.values())
        parts += [
            "## Operations",
            "Read `OPERATION?KEY=VALUE&...` to run one. `OPERATION.json` has its schema.",
        ]
        for name, entry in operations.items():
            keys = "&".join(f"{key}=..." for key in entry.definition.parameters_schema.get("properties", ()))
            parts += [f"### `{name}?{keys}`", entry.definition.description]
        return "\n\n".join(filter(None, map(str.strip, parts))) + "\n"
