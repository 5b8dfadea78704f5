"""Fills a folder with npm packages from the operator's registry, without running any of them."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from skillyard.loaders.dependencies.installer import run_installer
from skillyard.skills.errors import SkillUnavailableError, SkillValidationError

NpmTree: TypeAlias = dict[str, dict[str, Any]]

_NAME = r"(?:@[a-z0-9][\w.-]*/)?[a-z0-9][\w.-]*"
# With no colon or slash, a range cannot name a URL, a path, a git repository or another package.
_REQUIREMENT = re.compile(rf"({_NAME})(?:@([\w^~<>=*][\w .^~<>=*|+-]*))?", re.ASCII | re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(tgz|tar|tar\.gz)$", re.IGNORECASE)
_PLACE = re.compile(rf"(?:node_modules/{_NAME}/)*node_modules/{_NAME}", re.ASCII | re.IGNORECASE)
_VERSION = re.compile(r"\d+\.\d+\.\d+(?:[-+][\w.+-]*)?", re.ASCII)
# As variables, they also reach any npm that npm starts. Fetching a git dependency can run its code.
_SETTINGS = {
    "ignore_scripts": "true",
    "allow_git": "none",
    "git": os.devnull,
    "omit_lockfile_registry_resolved": "true",
    "lockfile_version": "3",
    "package_lock": "true",
    "global": "false",
    "audit": "false",
    "fund": "false",
    "update_notifier": "false",
    "loglevel": "error",
}
_PRELOAD = Path(__file__).with_name("node-preload.cjs")


def split_requirement(written: str) -> tuple[str, str]:
    """The name and the range of NAME or NAME@RANGE."""
    parts = _REQUIREMENT.fullmatch(written) if len(written) < 500 else None
    if not parts or _ARCHIVE.search(written):
        raise SkillValidationError(
            f"{written[:200]!r} is not an npm package with versions, such as `docx@^9`. Only packages from "
            "your own registry are installed."
        )
    return parts[1], parts[2] or "*"


def resolve(folder: Path, requirements: Sequence[str]) -> NpmTree:
    """The version of every package that the requirements lead to. `folder` is scratch space."""
    _write_project(folder, requirements, {})
    _npm(folder, "install", "--package-lock-only")
    return tree_in(str(folder))


def install_into(target: Path, requirements: Sequence[str], tree: NpmTree) -> None:
    """With a `tree`, exactly its versions are installed."""
    tree = tree or resolve(target, requirements)
    for place, package in tree.items():
        is_plain = _PLACE.fullmatch(place) and _VERSION.fullmatch(str(package.get("version")))
        has_plain_name = re.fullmatch(_NAME, str(package.get("name", "unstated")), re.IGNORECASE)
        if "resolved" in package or "link" in package or not (is_plain and has_plain_name):
            raise SkillUnavailableError(
                f"The npm package {place[:200]!r} comes from a URL, a path or git. Only packages from your "
                "own registry are installed."
            )
    _write_project(target, requirements, tree)
    _npm(target, "ci", "--prefer-offline")
    shutil.copyfile(_PRELOAD, target / _PRELOAD.name)


def tree_in(libraries: str) -> NpmTree:
    if not libraries:
        return {}
    try:
        packages: NpmTree = json.loads(Path(libraries, "package-lock.json").read_bytes())["packages"]
    except FileNotFoundError:
        return {}
    return {place: package for place, package in packages.items() if place}


def _write_project(folder: Path, requirements: Sequence[str], tree: NpmTree) -> None:
    project = {"name": "libraries", "dependencies": dict(map(split_requirement, requirements))}
    (folder / "package.json").write_text(json.dumps(project))
    lock = {"name": "libraries", "lockfileVersion": 3, "packages": {"": project, **tree} if tree else {}}
    (folder / "package-lock.json").write_text(json.dumps(lock))


def _npm(folder: Path, *words: str) -> None:
    if not (program := shutil.which("npm")):
        raise SkillUnavailableError("npm packages need npm. Install Node.js, and put npm on PATH.")
    settings = {f"npm_config_{key}": value for key, value in _SETTINGS.items()}
    variables = {name: value for name, value in os.environ.items() if name.lower() not in settings}
    done = run_installer([program, *words, "--ignore-scripts", f"--prefix={folder}"], variables | settings)
    if done.returncode:
        raise SkillUnavailableError(
            f"npm could not install the packages, so nothing was changed.\n{done.stderr.strip()[-4000:]}"
        )
