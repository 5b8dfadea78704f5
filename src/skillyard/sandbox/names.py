"""The names that are protected in a granted folder. docs/reference/sandbox.md says at which depths."""

import fnmatch
import os
import re
from functools import lru_cache


def _either(patterns: str) -> str:
    return "|".join(map(fnmatch.translate, patterns.split()))


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile(_either(patterns), re.IGNORECASE)


_SETTINGS = _either(
    """.env* *.env .ssh .aws .azure .gcloud .oci .gnupg .kube .docker .netrc _netrc .npmrc .pypirc .pgpass
    .my.cnf .git-credentials .vault-token .password-store .secrets credentials.json .*_history
    secrets.json secrets.y*ml secrets.toml secrets.ini secrets.txt id_rsa id_dsa id_ecdsa id_ed25519
    .boto .s3cfg .terraformrc .terraform.d terraform.rc rclone.conf kubeconfig"""
)
_KEYS = _either(
    """*.key *.pem *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *_rsa *_dsa *_ecdsa *_ed25519 id_*_sk
    id_rsa[._-]* id_dsa[._-]* id_ecdsa[._-]* id_ed25519[._-]* *.tfstate *.tfstate.* *.kubeconfig
    *[._-]credentials.json credentials.tfrc.json *credentials.csv *accesskeys.csv client_secret*.json
    *service[_-]account*.json *serviceaccount*.json *firebase-adminsdk*.json *[_-]sa[_-]key.json sa-key.json
    gcp[_-]*key*.json *.publishsettings"""
)
_TEMPLATE_WORDS = "(?:example|sample|template|tmpl|tpl|dist)"
_TEMPLATES = rf".*[._-]{_TEMPLATE_WORDS}(?:\.(?:env|json))?\Z|\.?{_TEMPLATE_WORDS}\.env\Z"
# PEM files hold certificates as often as keys, and people name them accordingly.
_PUBLIC = (
    r".*\.pub\Z|(?!.*priv)(?:.*[._-])?pub(?:lic)?(?:[._-]?key)?\.(?:pem|key)\Z"
    r"|(?!.*(?:key|priv))(?:(?:.*[._-])?(?:root)?ca(?:[._-].*)?|.*(?:cert|chain|bundle|crt|csr|dhparam).*)\.pem\Z"
)

# The exceptions come last, so that an ordinary name is never tested against them.
SECRET_NAMES = re.compile(f"(?={_SETTINGS}|(?={_KEYS})(?!{_PUBLIC}))(?!{_TEMPLATES})(?s:.*)", re.IGNORECASE)
"""No skill may read these."""
SECRET_SETTINGS = re.compile(f"(?!{_TEMPLATES})(?:{_SETTINGS})", re.IGNORECASE)
"""The secrets that other programs also obey. A skill may generate a key, but it may not make these."""
STAND_IN_PREFIX = "skillyardstandin"
"""Letters and digits alone, so that no encoding for a URL or a header changes a stand-in."""

_RUN_BY_GIT = ".gitmodules .husky .githooks .pre-commit-config.yaml lefthook.y*ml .lefthook*"
RUN_BY_GIT_NAMES = _any_of(_RUN_BY_GIT)
"""At the top of a repository, these say what git and its hooks run."""
_AGENT_INSTRUCTIONS = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md")
"""Coding agents obey these in every folder."""
OBEYED_NAMES = _any_of(
    f"""{_RUN_BY_GIT} {" ".join(_AGENT_INSTRUCTIONS)} .git .gitconfig .hg .github .gitlab-ci.yml .vscode .idea
    .devcontainer .agents .claude .claude.json .codex .cursor .cursorrules .gemini .mcp.json .config .local
    .venv .bash* .z*rc .zprofile .zshenv .profile skillyard.y*ml skillyard.lock application.y*ml"""
)
"""Other programs act on what these hold, outside any sandbox. A skill neither changes nor makes them.

`.git` is the exception for scripts and the shell, where `git/rules.py` decides entry by entry.
"""
CONFIG_NAMES = _any_of("pyproject.toml setup.cfg setup.py package.json Makefile pack.yaml SKILL.md")
"""A skill may make these, as a project generator does, but not change the user's own."""


@lru_cache(maxsize=50_000)
def is_secret_name(name: str) -> bool:
    """For a folder that is listed on every call, such as a workspace with thousands of loose files."""
    return bool(SECRET_NAMES.match(name))


def instructs_agents(path: str) -> bool:
    return os.path.basename(path) in _AGENT_INSTRUCTIONS and not is_library(path)


def is_library(path: str) -> bool:
    """Published packages often hold an AGENTS.md, and must still be installed and removed."""
    return "/node_modules/" in f"{path}/" or "/site-packages/" in f"{path}/"
