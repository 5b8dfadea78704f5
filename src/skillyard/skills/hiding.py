"""The hiding of secrets in text, in JSON values and in streams."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

HIDDEN = "[hidden]"
SHORTEST_SECRET = 8
"""To hide a value such as `1` or `info` would garble every result."""
NO_SECRETS = re.compile(r"PATH|HOME|USER|SHELL|TMPDIR|TZ|LANG|LC_\w+")
SECRET_NAME = re.compile(
    r"(?i)key|token|secret|pass|pwd|phrase|auth|cred|licen|cookie|session|hook|(\b|_)pat\b"
)
_SHORTEST_NAMED_SECRET = 4
_LONGEST_ESCAPE = 32
_ESCAPED_LETTER = re.compile(r"\\u00(?i:3[0-9]|[46][1-9a-f]|[57][0-9a])")
"""An ASCII letter or digit as a JSON escape. Only that can hide an anchor: an escaped accent cannot."""


class Redactor:
    """Finds secrets as they are, escaped for a URL, JSON or HTML, and in base64, hex or UTF-16.

    The gateway uses one on answers, and the executor on results, errors and logs. Bytes are searched as
    Latin-1 text.
    """

    def __init__(self, secrets: Iterable[str] = (), replacement: str = HIDDEN) -> None:
        self._replacement = replacement
        self._patterns: dict[str, str] = {}
        """By each form of a secret, the expression that matches it."""
        self._anchors: set[str] = set()
        """Every match holds one, unless it is escaped. A plain search is far quicker than the expression."""
        self._compiled: dict[str, Any] = {}
        self._longest = 0
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str) -> None:
        if not secret or secret in self._patterns:
            return
        data = secret.encode(errors="surrogateescape")
        encoded = [data.hex(), data.hex().upper()]
        for shift in range(3):  # Inside longer base64, it may start at any of three places in a group.
            text = b64encode(bytes(shift) + data).decode()[(0, 2, 3)[shift] : (shift + len(data)) * 4 // 3]
            encoded += [text, text.replace("+", "-").replace("/", "_")]
        for form in {
            secret,
            data.decode("latin-1"),
            *(one for one in encoded if len(one) >= SHORTEST_SECRET),
        }:
            self._patterns[form] = "".join(_spellings(each, form == secret) for each in form)
            runs = re.findall("[A-Za-z0-9]*", form)
            self._anchors.add(max(runs, key=len))
            plain = sum(map(len, runs))
            self._longest = max(self._longest, 9 * plain + (len(form) - plain) * _LONGEST_ESCAPE)
        in_utf16 = "\0".join(secret)
        self._patterns.setdefault(in_utf16, re.escape(in_utf16))
        self._anchors.add(in_utf16)
        self._compiled.clear()

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def __call__(self, text: str) -> str:
        return self.replace(text, lambda _: self._replacement)

    def replace(self, text: str, replacement_for: Callable[[str], str]) -> str:
        if not (self and (any(map(text.__contains__, self._anchors)) or _ESCAPED_LETTER.search(text))):
            return text
        if "whole" not in self._compiled:
            self._compiled["whole"] = re.compile(self._expression())
        return str(self._compiled["whole"].sub(lambda found: replacement_for(found[0]), text))

    def within(self, value: Any) -> Any:
        """A JSON value without the secrets."""
        if not self._patterns:
            return value
        if isinstance(value, dict):
            return {self.within(key): self.within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.within(item) for item in value]
        if isinstance(value, str):
            return self(value)
        return self._replacement if type(value) is int and str(value) in self._patterns else value

    def split_unfinished(self, text: str) -> tuple[str, str]:
        """For a piece of a stream: what may go out now, and an end that may be the start of a secret."""
        if not self._patterns:
            return text, ""
        if "partial" not in self._compiled:
            import regex  # The standard module cannot tell that a match runs past the end of the text.

            self._compiled["partial"] = regex.compile(f"(?:{self._expression()})(?!)")
        found = self._compiled["partial"].search(text, max(0, len(text) - self._longest), partial=True)
        return (text[: found.start()], text[found.start() :]) if found else (text, "")

    def _expression(self) -> str:
        return "|".join(self._patterns[form] for form in sorted(self._patterns, key=len, reverse=True))


class HiddenStream:
    """Hides secrets in text that comes in pieces, also where one is split between two pieces."""

    def __init__(self, redactor: Redactor, hide: Callable[[str], str] | None = None) -> None:
        self.redactor = redactor
        self._hide = hide or redactor
        self._held = ""

    def feed(self, text: str, is_last: bool = False) -> str:
        text = self._hide(self._held + text)
        text, self._held = (text, "") if is_last else self.redactor.split_unfinished(text)
        return text


def values_to_hide(variables: Mapping[str, str]) -> Iterator[str]:
    """The values of granted variables, and the password within one that is a URL."""
    for name, value in variables.items():
        shortest = _SHORTEST_NAMED_SECRET if SECRET_NAME.search(name) else SHORTEST_SECRET
        passwords = re.findall(r"://[^/:@]*:([^/@]+)@", value)
        if not NO_SECRETS.fullmatch(name):
            yield from (text for text in (value.strip(), *passwords) if len(text) >= shortest)


def _spellings(character: str, may_be_escaped: bool) -> str:
    if character.isascii() and character.isalnum():
        return rf"(?:{character}|\\{{1,4}}u(?i:{ord(character):04x}))" if may_be_escaped else character
    from html.entities import codepoint2name

    code, wide = ord(character), character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escaped = [
        "".join(f"%(?:25){{0,2}}{byte:02x}" for byte in character.encode(errors="surrogateescape")),
        "".join(rf"\\{{1,4}}u{unit}" for unit in wide),
        f"&#0{{0,4}}{code};|&#x0{{0,4}}{code:x};",
        *([f"&{codepoint2name[code]};"] if code in codepoint2name else []),
        *{" ": [r"\+"], "'": ["&apos;"], "\n": [r"\\{1,4}n"]}.get(character, []),
    ]
    return rf"(?:(?i:{'|'.join(escaped)})|\\{{0,3}}{re.escape(character)})"
