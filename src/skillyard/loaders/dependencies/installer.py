"""Fills a folder with packages, through uv, without running any of them."""

import configparser
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from skillyard.loaders.dependencies.declared import sets_index
from skillyard.skills.errors import SkillUnavailableError

_UV_INDEX_VARIABLES = (
    *("UV_CONFIG_FILE", "UV_DEFAULT_INDEX", "UV_INDEX"),
    *("UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"),
)
_OVERRULED = ("UV_PROJECT", "UV_WORKING_DIR", "UV_WORKING_DIRECTORY", "UV_COMPILE_BYTECODE")


def install_into(
    target: Path, requirements: Sequence[str], constraints: Sequence[str], build: Sequence[str], *options: str
) -> None:
    """Only the packages named in `build` may be built from source. The target's parent is scratch space.

    `options` are uv's, such as `--upgrade`.
    """
    from uv import find_uv_bin

    command = [find_uv_bin(), "pip", "install", "--quiet", "--color=never", f"--target={target}"]
    command += [f"--python={sys.executable}", "--no-python-downloads", "--no-compile-bytecode"]
    # A worker could not follow a symbolic link into uv's cache.
    command += ["--link-mode=hardlink", "--only-binary=:all:", *(f"--no-binary={name}" for name in build)]
    command += options
    for option, lines in (("requirements", requirements), ("constraints", constraints)):
        if lines:
            (file := target.with_name(f"{option}.txt")).write_text("\n".join(lines))
            # uv splits a constraints path at its spaces, but not a URL.
            command.append(f"--{option}={file.as_uri()}")
    variables = {name: value for name, value in os.environ.items() if name not in _OVERRULED}
    if not _uv_is_configured():
        command += _adopt_pip_index(variables)
    done = run_installer(command, variables)
    if done.returncode:
        raise SkillUnavailableError(_explain(done.stderr))
    if "--dry-run" in options:
        return
    # Compiled here, in isolated mode, so that no search path can lead this Python to a wheel's code.
    # A file that does not compile is no fault: wheels carry templates and code for other versions.
    run_installer([sys.executable, "-I", "-S", "-m", "compileall", "-qq", "-j0", str(target)], variables)


def run_installer(command: list[str], variables: dict[str, str]) -> subprocess.CompletedProcess[str]:
    # An installer looks for a project's settings in its working folder and in every folder above that.
    return subprocess.run(
        command,
        cwd=os.path.abspath(os.sep),
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )


def _explain(said: str) -> str:
    message = f"uv could not install the packages, so nothing was changed.\n{said.strip()[-4000:]}"
    if "building from source is disabled" in " ".join(said.split()) or "no usable wheels" in said:
        message += "\nIf you trust that package to run its build code unconfined, pass --build NAME."
    return message


def _config_folders(program: str) -> list[Path]:
    """From the system's to the user's."""
    shared = os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg"
    own = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    folders = [Path(folder, program) for folder in (*shared.split(os.pathsep), "/etc", own)]
    return [*folders, platformdirs.user_config_path(program, appauthor=False, roaming=True)]


def _uv_is_configured() -> bool:
    files = (folder / "uv.toml" for folder in _config_folders("uv"))
    return any(map(os.environ.get, _UV_INDEX_VARIABLES)) or any(map(sets_index, files))


def _adopt_pip_index(variables: dict[str, str]) -> list[str]:
    """uv reads none of pip's settings, and would ask the public index for an operator's private names."""
    named = variables.get("PIP_CONFIG_FILE", "")
    folders = [Path("/etc"), Path.home() / ".pip", *_config_folders("pip"), Path(sys.prefix)]
    files = [folder / ("pip.ini" if os.name == "nt" else "pip.conf") for folder in folders]
    parser = configparser.RawConfigParser()
    try:
        parser.read([] if named == os.devnull else [*files, named], encoding="utf-8")
    except (configparser.Error, ValueError) as error:
        raise SkillUnavailableError(f"Your pip settings cannot be read: {error}") from error
    sections = [parser[name] for name in ("global", "install") if name in parser]
    pip = {key.upper().replace("-", "_"): value for section in sections for key, value in section.items()}
    pip |= {name[4:]: value for name, value in variables.items() if name.startswith("PIP_") and value}
    # As variables, since a URL may hold a password and a command line is public.
    for key, separator in (("INDEX_URL", " "), ("EXTRA_INDEX_URL", " "), ("FIND_LINKS", ",")):
        places = pip.get(key, "").split()
        if key == "FIND_LINKS":  # pip passes over a folder that is not there, and uv fails.
            places = [place for place in places if "://" in place or os.path.exists(place)]
        if places:
            absolute = (place if "://" in place else os.path.abspath(place) for place in places)
            variables[f"UV_{key}"] = separator.join(absolute)
    return ["--no-index"] if parser.BOOLEAN_STATES.get(pip.get("NO_INDEX", "").lower()) else []
