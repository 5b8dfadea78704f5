"""What the readers of each language report."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple, TypeAlias

from skillyard.skills.hosts import parse_host

Kind: TypeAlias = Literal["python", "npm", "program", "host", "variable"]

_URL = re.compile(
    r"(?:https?|wss?)://((?:[a-z0-9-]+\.)+[a-z]{2,}|localhost|\d+\.\d+\.\d+\.\d+)(:\d{1,5})?(?=[/?#\s\"']|$)",
    re.IGNORECASE,
)
# Blanks to fill in, and the names of XML and JSON vocabularies, which nobody fetches.
_NOT_CONTACTED = re.compile(
    r"(^|\.)(w3\.org|purl\.org|schema\.org|json-schema\.org|sitemaps\.org|openxmlformats\.org)$|"
    r"^(schemas?|ns)\.|(^|[.-])(your|my-?(app|site|api|company|domain|org|server))|^0\.0\.0\.0$"
)
_ONLY_AN_EXAMPLE = re.compile(
    r"(^|\.)(example(\.\w+)?|test|invalid|local|localhost|internal|(company|domain|site|target)\.com)$|^127\."
)
_KEY = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASS|PAT|CREDENTIALS?)$")
_ORDINARY_VARIABLE = re.compile(
    r"HOME|PATH|USER(NAME|PROFILE)?|LOGNAME|SHELL|PWD|TERM|LANG|TZ|TE?MP(DIR)?|CI|DEBUG|NO_COLOR|EDITOR|DISPLAY|"
    r"(LOCAL)?APPDATA|PROGRAM(FILES|DATA).*|COLUMNS|VIRTUAL_ENV|SKILL_DIR|(LC|XDG|CLAUDE|NODE|LD)_.*|PYTHON.*"
)


class Clue(NamedTuple):
    """One place in a file that points to a need."""

    kind: Kind | Literal["import", "mention"]
    """An `import` names a Python module. A `mention` names a Python package where prose may follow it, so
    it counts only if something else bears it out."""
    name: str
    line: int
    optional: bool = False
    requirement: str = ""
    """What to install, for a package that can be installed."""


def host_clues(text: str, line: int, is_code: bool = True) -> Iterator[Clue]:
    """The host, if the text starts with an address. Instructions use some hosts merely as examples."""
    if (url := _URL.match(text)) and not _NOT_CONTACTED.search(host := url[1].lower()):
        port = url[2] if url[2] not in (None, ":80", ":443") else ""
        with suppress(ValueError):
            yield Clue(
                "host",
                str(parse_host(host + port)),
                line,
                not is_code and bool(_ONLY_AN_EXAMPLE.search(host)),
            )


def variable_clues(name: str, line: int, required: bool = False) -> Iterator[Clue]:
    """A script that looks for a key seldom works without it. Other variables mostly have a default."""
    if re.fullmatch(r"[A-Z][A-Z0-9_]+", name) and not _ORDINARY_VARIABLE.fullmatch(name):
        yield Clue("variable", name, line, optional=not (required or is_key(name)))


def is_key(name: str) -> bool:
    return bool(_KEY.search(name))
