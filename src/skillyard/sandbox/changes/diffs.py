"""A change as a unified diff."""

import difflib
import os
import stat
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress

from skillyard.sandbox.changes.disk import Disk
from skillyard.sandbox.changes.items import Item, listed
from skillyard.sandbox.changes.journal import Content, Journal, State, relative
from skillyard.skills.definition import MEGABYTE

MAX_FILE_BYTES = 4 * MEGABYTE
MAX_DIFF_CHARACTERS = 8 * MEGABYTE
_MAX_COMPARED_LINES = 5000
"""difflib can take quadratic time, so a longer text with many new lines is shown as replaced whole."""
_MAX_PAIRS_ALIKE = 5000
_CONTEXT = 3


def shown_path(workspace: str, path: str) -> str:
    """A name need not be Unicode, and JSON must be."""
    return os.fsencode(relative(workspace, path)).decode(errors="backslashreplace")


def diff_of(journal: Journal, items: list[Item], is_secret: Callable[[str], bool]) -> str:
    """A model may ask for it, so it shows nothing of a file that is closed to skills."""
    shown, disk = listed(items), Disk()
    moved_from = {item.source: item for item in items if item.source not in (None, item) and not item.content}
    parts, room = [], MAX_DIFF_CHARACTERS
    for number, item in enumerate(shown):
        if room < 0:
            parts.append(f"{len(shown) - number:,} more files are not shown.\n")
            break
        parts.append(text := "".join(_lines(journal, item, moved_from.get(item), disk, is_secret(item.path))))
        room -= len(text)
    disk.relock()
    return "".join(parts)


def _lines(journal: Journal, item: Item, origin: Item | None, disk: Disk, is_secret: bool) -> Iterator[str]:
    name, before, after = _on_one_line(shown_path(journal.workspace, item.path)), item.before, item.after
    if item.source not in (None, item) and not item.content:
        before = None  # The move is shown at its other end.
    if origin:
        yield f"moved {_on_one_line(shown_path(journal.workspace, origin.path))} to {name}\n"
        if not before:
            return
        after = None
    if before and after and before.mode != after.mode and stat.S_IFMT(before.mode) == stat.S_IFMT(after.mode):
        yield f"mode of {name}: {stat.S_IMODE(before.mode):o} to {stat.S_IMODE(after.mode):o}\n"
        if not after.is_file or (item.touched.after and item.touched.after.same_bytes):
            return
    stays_a_file = before and after and before.is_file and after.is_file
    for verb, state in (("removed", before), ("added", after)):
        if state and not (state.is_file and state.size) and not stays_a_file:
            yield f"{verb} {_described(state, name)}\n"
    before, after = (state if state and state.is_file else None for state in (before, after))
    if not any(state and state.size for state in (before, after)):
        return
    labels = [
        (name if os.path.isabs(name) else f"{side}/{name}") if state else "/dev/null"
        for side, state in (("a", before), ("b", after))
    ]
    yield f"--- {labels[0]}\n+++ {labels[1]}\n"
    if is_secret:
        yield "It holds secrets, so its content is not shown.\n"
        return
    old = _kept(journal, item.content) if before else b""
    new = _left(journal, item, after, disk) if after else b""
    sizes = " to ".join(f"{max(state.size, 0) if state else 0:,}" for state in (before, after))
    if old is None or new is None:
        yield f"From {sizes} bytes. It is too large to show, or has changed since.\n"
    elif b"\0" in old or b"\0" in new:
        yield f"Binary, from {sizes} bytes.\n"
    else:
        yield from _hunks(old.splitlines(keepends=True), new.splitlines(keepends=True))


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[str]:
    head = _alike_at_start(old, new)
    tail = _alike_at_start(old[head:][::-1], new[head:][::-1])
    skipped, cut = max(head - _CONTEXT, 0), max(tail - _CONTEXT, 0)
    old, new = old[skipped : len(old) - cut], new[skipped : len(new) - cut]
    # Frequent lines are what makes it slow, and `autojunk` passes over them.
    pairs_alike = sum(count**2 for count in Counter(new).values())
    is_long = len(old) + len(new) > _MAX_COMPARED_LINES
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=pairs_alike > _MAX_PAIRS_ALIKE)
    head, tail = head - skipped, tail - cut
    whole = [
        ("equal", 0, head, 0, head),
        ("replace", head, len(old) - tail, head, len(new) - tail),
        ("equal", len(old) - tail, len(old), len(new) - tail, len(new)),
    ]
    is_hard = is_long and len(set(old) ^ set(new)) > _MAX_COMPARED_LINES // 10
    for group in [whole] if is_hard else matcher.get_grouped_opcodes(_CONTEXT):
        first, last = group[0], group[-1]
        old_span = _span(skipped + first[1], skipped + last[2])
        new_span = _span(skipped + first[3], skipped + last[4])
        yield f"@@ -{old_span} +{new_span} @@\n"
        for tag, old_from, old_to, new_from, new_to in group:
            yield from (_marked(" " if tag == "equal" else "-", line) for line in old[old_from:old_to])
            if tag != "equal":
                yield from (_marked("+", line) for line in new[new_from:new_to])


def _alike_at_start(old: list[bytes], new: list[bytes]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((number for number, (one, other) in pairs if one != other), min(len(old), len(new)))


def _span(start: int, end: int) -> str:
    return f"{start + 1}" if end - start == 1 else f"{start + (end > start)},{end - start}"


def _marked(mark: str, line: bytes) -> str:
    text = mark + line.decode(errors="backslashreplace")
    if text.endswith(("\n", "\r")):
        return text if text.endswith("\n") else f"{text}\n"
    return f"{text}\n\\ No newline at end of file\n"


def _kept(journal: Journal, content: Content | None) -> bytes | None:
    if content and content.size <= MAX_FILE_BYTES and journal.holds(content):
        return b"".join(journal.chunks(content))
    return None


def _left(journal: Journal, item: Item, after: State, disk: Disk) -> bytes | None:
    if item.later_content:
        return _kept(journal, item.later_content)
    with suppress(OSError):
        now = disk.state(item.path)
        if now and (now.size, now.mtime) == (after.size, after.mtime) and now.size <= MAX_FILE_BYTES:
            with disk.open(item.path) as file:
                return file.read(now.size)
    return None


def _described(state: State, name: str) -> str:
    if state.target:
        return f"link {name} -> {_on_one_line(state.target.decode(errors='backslashreplace'))}"
    return f"{'folder' if state.is_folder else 'empty file' if state.is_file else 'special file'} {name}"


def _on_one_line(name: str) -> str:
    """Or a name could pass for further lines of the diff."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)
