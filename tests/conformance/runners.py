"""The ways of running a skill. To add one, write its entry in RUNNERS."""

import json
import shutil
from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path

import pytest

PAYLOAD = Path(__file__).with_name("payload")
LIMITS = {
    "memory_limit_mb": 96,
    "process_limit": 8,
    "scratch_limit_mb": 16,
    "output_limit_mb": 8,
    "file_limit_mb": 80,
}
SHORT_DEADLINE = 0.3
_COMMON = {"timeout": 40, **LIMITS}
_SKILLS = {
    **{name: {} for name in ("act", "view", "edit", "produce", "nest")},
    **{name: {"timeout": SHORT_DEADLINE} for name in ("hasty", "produce_hastily")},
    "roomy": {"memory_limit_mb": 1024},
    "online": {"requires_network": True, "environment": ["GRANTED"]},
}
ENTRY_SCRIPT = 'import runaways\n\nif __name__ == "__main__":\n    runaways.main()\n'


def copy_cases(folder):
    folder.mkdir(parents=True)
    for name in ("runaways.py", "trespass.py", "ordinary.py", "programs.py"):
        shutil.copy(PAYLOAD / name, folder)


def _write_manifest(folder, skills, execution=(), **keys):
    settings = {name: {"execution": _SKILLS[name]} for name in skills}
    manifest = {"name": folder.name, "execution": _COMMON | dict(execution), "skills": settings, **keys}
    (folder / "pack.yaml").write_text(json.dumps(manifest))


def _install_pack(folder, at_import):
    copy_cases(folder)
    (folder / "tools.py").write_text((PAYLOAD / "tools.py").read_text() + at_import)
    _write_manifest(folder, _SKILLS, {"sandbox_level": folder.name}, module="tools.py")
    return []


def _install_functions(folder, at_import):
    copy_cases(folder)
    in_workers = f"import sys\nif not hasattr(sys, 'importing_own_functions'):\n    {at_import or 'pass'}"
    (folder / "tools.py").write_text((PAYLOAD / "tools.py").read_text() + in_workers)
    functions = []
    for name, own in _SKILLS.items():
        options = {"name": f"{folder.name}.{name}", "sandbox_level": "basic", **_COMMON, **own}
        options["timeout_seconds"] = options.pop("timeout")
        functions.append([str(folder), "tools", name, options])
    return functions


def _install_scripts(folder, at_import):
    copy_cases(folder / "scripts")
    (folder / "SKILL.md").write_text(f"---\nname: {folder.name}\ndescription: Runs cases.\n---\nRun one.\n")
    names = _SKILLS.keys() - {"nest"}
    for name in names:
        (folder / "scripts" / f"{name}.py").write_text(ENTRY_SCRIPT.replace("\n\n", f"\n{at_import}\n", 1))
    _write_manifest(folder, names)
    return []


def _function_params(case, arguments, grant):
    return {"case": case, "arguments": arguments} | ({"grant": grant} if grant else {})


def _script_params(case, arguments, grant):
    """A script needs no grant, as it has the whole workspace."""
    return {"args": [case, json.dumps(arguments)]}


@dataclass(frozen=True)
class Runner:
    name: str
    install: Callable
    """Writes the skills into a folder, and gives the functions that the host must register."""
    params: Callable = _function_params
    reuses_workers: bool = False
    has_path_arguments: bool = True
    cases: Container[str] | None = None
    """The cases that it can run, if not all."""


BASIC = Runner("basic", _install_pack, reuses_workers=True)
STRICT = Runner("strict", _install_pack)
FUNCTION = Runner("function", _install_functions, reuses_workers=True)
SCRIPT = Runner("script", _install_scripts, _script_params, has_path_arguments=False)
RUNNERS = [BASIC, STRICT, FUNCTION, SCRIPT]
FUNCTION_RUNNERS = [runner for runner in RUNNERS if runner.has_path_arguments]


def through(*cases, runners=RUNNERS):
    """Gives a test each `case` with each `runner` that can run it."""
    pairs = [
        pytest.param(runner, case, id=f"{runner.name}-{case}")
        for runner in runners
        for case in cases
        if runner.cases is None or case in runner.cases
    ]
    return pytest.mark.parametrize(("runner", "case"), pairs)
