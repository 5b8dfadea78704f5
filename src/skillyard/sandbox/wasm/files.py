"""A call's grants as WASI folders.

WASI opens whole folders only. So a granted file, or a granted folder with secrets in it, is copied to a
private folder that the guest sees as its root, where it has the same path as outside.
"""

import filecmp
import os
import shutil
import stat
import tempfile
from typing import TYPE_CHECKING, BinaryIO, cast

from skillyard.sandbox.wasm.orders import Access, Kind, Stop
from skillyard.skills.errors import SkillExecutionError, SkillPermissionError
from skillyard.skills.paths import PathGrants
from skillyard.skills.places import is_within, pinned, within_any

if TYPE_CHECKING:
    from skillyard.sandbox.workspace import Workspace

_ENTRY_BYTES = 1024


async def plan_access(access: Access, grants: PathGrants, workspace: "Workspace", skill_name: str) -> None:
    """In the host: decide what is opened as it is, and what is copied."""
    hidden, read_only, _ = await workspace.find_closed(grants.read, grants.write)
    changed_folders = list(filter(os.path.isdir, grants.write))
    for folder in changed_folders:
        # At the top, it could also make a `.git` or the like, which other programs then obey.
        if any(is_within(closed, folder) for closed in (*hidden, *read_only, *workspace.readable)):
            raise SkillPermissionError(
                f"{skill_name} is a WASM skill, so it can be given only the whole of a folder to change, and "
                f"{folder} is the workspace or holds secrets or configuration. Name a folder inside it."
            )
    access.staging = grants.staging
    access.folders = dict.fromkeys([*changed_folders, *grants.staging], True)
    access.edited = [path for path in grants.write if not within_any(path, changed_folders)]
    for path in sorted(grants.read):
        if within_any(path, [*access.folders, *access.copied]):
            continue
        if os.path.isdir(path) and not any(is_within(inner, path) for inner in (*hidden, *access.edited)):
            access.folders[path] = False
        else:
            access.copied.append(path)
    access.copied += [path for path in access.edited if not within_any(path, access.copied)]
    if access.copied:
        access.hidden = list(map(os.fsencode, hidden))
        access.view = os.path.realpath(tempfile.mkdtemp(prefix="skillyard-"))


def fill_view(access: Access, room: int) -> None:
    """In the worker, where the deadline covers the copying."""
    hidden = {*map(os.fsdecode, access.hidden), *access.staging, access.view}
    waiting = list(access.copied)
    while waiting:
        if (path := waiting.pop()) in hidden:
            continue
        try:
            with pinned(os.path.dirname(path)) as folder:
                source = os.path.join(folder, os.path.basename(path))
                status = os.lstat(source)
                if (room := room - max(status.st_size, _ENTRY_BYTES)) < 0:
                    raise Stop(Kind.EXCEEDED, "scratch_limit_mb")
                _copy(source, status, _copy_of(path, access))
                if stat.S_ISDIR(status.st_mode):
                    waiting += [os.path.join(path, name) for name in os.listdir(source)]
        except OSError as error:
            raise Stop(Kind.FAILED, f"could not be given {path!r}: {error.strerror}") from error


def _copy(source: str, status: os.stat_result, copy: str) -> None:
    os.makedirs(os.path.dirname(copy), exist_ok=True)
    if stat.S_ISDIR(status.st_mode):
        os.mkdir(copy)
    elif stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), copy)  # WASI follows it no further than the view.
    elif stat.S_ISREG(status.st_mode):
        with _open_unlinked(source, "rb") as original, open(copy, "xb") as made:
            shutil.copyfileobj(original, made)
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))


def keep_edits(access: Access, skill_name: str) -> None:
    """In the host, after a success: write each edited copy back over its original."""
    for path in access.edited:
        copy = _copy_of(path, access)
        if os.path.realpath(copy) != copy or not os.path.isfile(copy):
            raise SkillExecutionError(f"{skill_name} left no file as {path}, so the original stays.")
    for path in access.edited:
        if filecmp.cmp(_copy_of(path, access), path, shallow=False):
            continue
        with (
            _open_unlinked(_copy_of(path, access), "rb") as edited,
            pinned(os.path.dirname(path)) as folder,
            _open_unlinked(os.path.join(folder, os.path.basename(path)), "r+b") as original,
        ):
            shutil.copyfileobj(edited, original)
            original.truncate()


def _copy_of(path: str, access: Access) -> str:
    return access.view + os.path.splitdrive(path)[1]


def _open_unlinked(path: str, mode: str) -> BinaryIO:
    no_links = getattr(os, "O_NOFOLLOW", 0)
    return cast(BinaryIO, open(path, mode, opener=lambda name, flags: os.open(name, flags | no_links)))
