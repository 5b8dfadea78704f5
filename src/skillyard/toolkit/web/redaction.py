"""Hides secrets in what a server sends back."""

import re
from base64 import b64encode
from html.entities import codepoint2name
from typing import Any

HIDDEN = "[secret]"
_SHORTEST_ENCODED = 8


class Redactor:
    """Knows a secret as it is, escaped for a URL, JSON or HTML, and in base64 or hex."""

    def __init__(self) -> None:
        self._forms: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def add(self, secret: str) -> None:
        if not secret or secret in self._forms:
            return
        data = secret.encode()
        encoded = [data.hex(), data.hex().upper()]
        for shift in range(3):  # Inside longer base64, it may start at any of three places in a group.
            text = b64encode(bytes(shift) + data).decode()[(0, 2, 3)[shift] : (shift + len(data)) * 4 // 3]
            encoded += [text, text.replace("+", "-").replace("/", "_")]
        self._forms |= {secret, data.decode("latin-1")}
        self._forms |= {form for form in encoded if len(form) >= _SHORTEST_ENCODED}
        longest_first = sorted(self._forms, key=len, reverse=True)
        self._pattern = re.compile("|".join("".join(map(_spellings, form)) for form in longest_first))

    def __call__(self, text: str) -> str:
        return self._pattern.sub(HIDDEN, text) if self._pattern else text

    def within(self, value: Any) -> Any:
        """Parsed JSON without the secrets, however the server escaped them."""
        if not self._pattern:
            return value
        if isinstance(value, dict):
            return {self(key): self.within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.within(item) for item in value]
        return self(value) if isinstance(value, str) else HIDDEN if str(value) in self._forms else value


def _spellings(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    code, wide = ord(character), character.encode("utf-16-be").hex(" ", 2).split()
    escaped = [
        "".join(f"%(?:25)*{byte:02x}" for byte in character.encode()),
        "".join(rf"\\+u{unit}" for unit in wide).replace("+", "{1,4}"),
        f"&#0*{code};|&#x0*{code:x};",
        *([f"&{codepoint2name[code]};"] if code in codepoint2name else []),
        *{" ": [r"\+"], "'": ["&apos;"]}.get(character, []),
    ]
    return rf"(?:(?i:{'|'.join(escaped)})|\\{{0,3}}{re.escape(character)})"
