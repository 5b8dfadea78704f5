"""Where skills come from, as a person writes it."""

import os
import re
from typing import NamedTuple
from urllib.parse import unquote

from skillyard.skills.errors import SkillNotFoundError, SkillValidationError

# git's other transports, such as `ext::`, run a command that the address names.
_URL = re.compile(r"((?:https?|ssh|git|file)://)(?:([^/]*)@)?(?!-)([^/]*)(/.*)", re.IGNORECASE)
_SCP = re.compile(r"((?:\w[\w.-]*@)?\w[\w.-]+:)(?![:-]|//)(.+)")
_GITHUB = re.compile(
    r"(?:github:|(?:www\.)?github\.com/)?([A-Za-z0-9][\w-]*/\w[\w.-]*|\w[\w-]*/\.\w[\w.-]*)(/.*)?"
)
_PAGE = re.compile(r"(/[^/]+/.+?)(?:/-)?/(?:tree|blob)/([^/]+)(/.*)?")
_REF = re.compile(r"\w[\w./+-]*")
_FORMS = "Write owner/repo, owner/repo@REF, a git URL or a folder."


class Address(NamedTuple):
    location: str
    """A git URL with no password, or a folder. The lock holds it, and grants are tied to it."""
    ref: str = ""
    """A branch, a tag or a commit. With none, a repository's default branch or a folder's present files."""
    within: str = ""
    """Only skills under this path are offered."""
    with_password: str = ""
    """The URL as it was typed, if it held credentials."""

    @property
    def is_local(self) -> bool:
        return not is_url(self.location)


def is_url(text: str) -> bool:
    return bool(_URL.fullmatch(text) or _SCP.fullmatch(text))


def parse_address(written: str) -> Address:
    """A folder that exists comes before a repository of the same name on GitHub."""
    text = written.strip()
    if not text.isprintable():
        raise SkillValidationError(f"{text[:200]!r} is not a source of skills. {_FORMS}")
    for path, ref in ((text, ""), _split_ref(text)):
        if os.path.basename(path) == "SKILL.md" and os.path.isfile(path):
            path = os.path.dirname(path) or os.curdir
        if os.path.isdir(path := os.path.expanduser(path)):
            return Address(os.path.realpath(path), check_ref(ref))
    if url := _URL.fullmatch(text):
        return _parse_url(*url.groups(""))
    path, ref = _split_ref(text)
    if short := _GITHUB.fullmatch(path):
        address = _parse_url("https://", "", "github.com", f"/{short[1]}{short[2] or ''}")
        return address._replace(ref=check_ref(ref) or address.ref)
    if scp := _SCP.fullmatch(text):
        path, ref = _split_ref(scp[2])
        return Address(scp[1] + path, check_ref(ref))
    if text.startswith((".", "/", "~")):
        raise SkillNotFoundError(f"There is no folder {text[:200]}.")
    raise SkillValidationError(f"{text[:200]!r} is not a source of skills. {_FORMS}")


def check_ref(ref: str) -> str:
    if ref and (not _REF.fullmatch(ref) or ".." in ref):
        raise SkillValidationError(f"{ref[:200]!r} is not the name of a branch, a tag or a commit.")
    return ref


def _parse_url(scheme: str, user: str, host: str, path: str) -> Address:
    scheme, host, within = scheme.lower(), host.lower(), ""
    path, ref = _split_ref(path)
    is_web = scheme.startswith("http")
    if is_web:
        path = re.split(r"[?#]", path)[0].rstrip("/")
        if page := _PAGE.fullmatch(path):
            path, ref, within = page[1], page[2], unquote(page[3] or "").removesuffix("/SKILL.md")
    if is_web and host in ("github.com", "www.github.com"):
        # One spelling for one repository, whose grants would otherwise be asked for again.
        owner, repository, *rest = [*path[1:].split("/"), ""]
        host, path = "github.com", f"/{owner}/{repository.removesuffix('.git')}.git"
        within = within or "/".join(rest).removesuffix("/SKILL.md/")
    if not path.strip("/"):
        raise SkillValidationError(f"{scheme}{host[:200]} names no repository. {_FORMS}")
    # Over HTTP even a bare user name is often a token.
    kept_user = "" if is_web or not user else f"{user.partition(':')[0]}@"
    with_password = f"{scheme}{user}@{host}{path}" if user and kept_user != f"{user}@" else ""
    return Address(f"{scheme}{kept_user}{host}{path}", check_ref(ref), within.strip("/"), with_password)


def _split_ref(text: str) -> tuple[str, str]:
    path, at, ref = text.rpartition("@")
    return (path, ref) if at and path and not path.endswith("/") and ":" not in ref else (text, "")
