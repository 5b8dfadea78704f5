"""The console's own files. They hold no data, so they need no token."""

from functools import cache
from pathlib import Path

from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp

from skillyard.skills.errors import SkillNotFoundError

CONSOLE = "/console/"

# Not from `mimetypes`, which on Windows may call a script plain text.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-cache",
}


def console_file(path: str) -> ASGIApp:
    if path in ("/", CONSOLE[:-1]):
        return RedirectResponse(CONSOLE[1:])  # Relative, so that it holds under any prefix or proxy.
    if found := _files().get(path.removeprefix(CONSOLE) or "index.html"):
        content, media_type = found
        return Response(content, headers=_HEADERS, media_type=media_type)
    raise SkillNotFoundError(f"The console has no file {path[:200]!r}. Open {CONSOLE}.")


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    files = Path(__file__).with_name("console").iterdir()
    return {file.name: (file.read_bytes(), _TYPES[file.suffix]) for file in files if file.suffix in _TYPES}
