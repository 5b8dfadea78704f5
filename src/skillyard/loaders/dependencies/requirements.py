"""One requirement from a stranger, cut down to what cannot steer an installer: a name and versions."""

import re
from typing import NamedTuple

from skillyard.skills.errors import SkillValidationError

MAX_LENGTH = 1000

_HASH = re.compile(r" --hash[= ](sha(?:256|384|512):[0-9a-fA-F]+)(?= |$)")
# These are legal package names too, but installers take them for files.
_ARCHIVE = re.compile(r"\.(whl|zip|egg|tar|tgz|tbz|txz|tlz|tar\.\w+)$", re.IGNORECASE)
_PLACE = re.compile(r"^[.~]|[/\\@]")
_VERSIONS = re.compile(r"[\w.*+!<>=~,-]*", re.ASCII)
_ONLY_NAMES = "Only packages from your own index are installed: write a name, such as `pillow>=10`."
_INDEX = "sets where packages come from, which only you decide, in your own uv or pip settings. Remove it."
_OPTIONS = {
    **dict.fromkeys(("-i", "--index-url", "--extra-index-url", "--index", "--default-index"), _INDEX),
    **dict.fromkeys(("-f", "--find-links", "--no-index", "--trusted-host"), _INDEX),
    **dict.fromkeys(("-e", "--editable"), f"is an editable install, which runs code. {_ONLY_NAMES}"),
}


class Dependency(NamedTuple):
    name: str
    requirement: str
    """The name, extras and versions, in one spelling."""
    source: str
    hashes: tuple[str, ...] = ()
    applies: bool = True
    """False if its marker names another system or Python."""

    def line(self) -> str:
        return " --hash=".join((self.requirement, *self.hashes))


def parse_need(written: str, source: str) -> Dependency:
    # Most packs name no package, and `add` reads them all.
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    text = " ".join(written.split())
    hashes = tuple(sorted(set(_HASH.findall(text))))
    text = _HASH.sub("", text)

    def refused(reason: str) -> SkillValidationError:
        return SkillValidationError(f"{source}: {text[:200]!r} {reason}")

    if len(text) > MAX_LENGTH:
        raise refused(f"is longer than {MAX_LENGTH:,} characters. Write one requirement to a line.")
    head = text.partition(";")[0]
    if option := re.search(r"(?:^| )(--[\w-]*|-[a-zA-Z]?)", head):
        raise refused(_OPTIONS.get(option[1], f"holds an installer option. {_ONLY_NAMES}"))
    if "://" in head:
        raise refused(f"names a URL. {_ONLY_NAMES}")
    if _PLACE.search(head):
        raise refused(f"names a path or a URL. {_ONLY_NAMES}")
    try:
        parsed = Requirement(text)
        applies = parsed.marker is None or parsed.marker.evaluate()
    except (ValueError, KeyError, RecursionError) as error:
        raise refused("is not a requirement. Write one such as `pillow` or `pandas==2.2.3`.") from error
    if _ARCHIVE.search(parsed.name) or _ARCHIVE.search(head.strip()):
        raise refused(f"names a file. {_ONLY_NAMES}")
    if not _VERSIONS.fullmatch(versions := str(parsed.specifier)):
        raise refused("has a version that cannot be read. Write one such as `==2.2.3`.")
    name = canonicalize_name(parsed.name)
    extras = ",".join(sorted({canonicalize_name(extra) for extra in parsed.extras}))
    return Dependency(
        name, f"{name}[{extras}]{versions}" if extras else name + versions, source, hashes, applies
    )
