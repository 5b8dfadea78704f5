"""The names that are protected in a granted folder: secrets at any depth, and the others at its top."""

import fnmatch
import re


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns.split())), re.IGNORECASE)


SECRET_NAMES = _any_of(
    """.env* *.env .ssh .aws .azure .gcloud .gnupg .kube .docker .netrc _netrc .npmrc .pypirc .pgpass .my.cnf
    .git-credentials .vault-token .password-store .secrets credentials.json .*_history
    secrets.json secrets.y*ml secrets.toml secrets.ini secrets.txt id_rsa id_dsa id_ecdsa id_ed25519"""
)
OBEYED_NAMES = _any_of(
    """.git .gitconfig .gitmodules .hg .github .gitlab-ci.yml .husky .pre-commit-config.yaml .vscode .idea
    .devcontainer .agents .claude .claude.json .codex .cursor .gemini .mcp.json .config .local .venv
    .bash* .z*rc .zprofile .zshenv .profile skillyard.y*ml application.y*ml"""
)
"""Other programs act on what these hold, outside any sandbox. A skill neither changes nor makes them."""
CONFIG_NAMES = _any_of("pyproject.toml setup.cfg setup.py package.json Makefile pack.yaml SKILL.md")
"""A skill may make these, as a project generator does, but not change the user's own."""
