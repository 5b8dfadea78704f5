"""Imports a pack inside a worker, and finds its skills."""

import importlib
import inspect
import os
import sys
from functools import reduce
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, FileFinder, ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

from skillyard.sandbox.guest.warming import PackLoader
from skillyard.sandbox.messages import Code
from skillyard.skills.function import FunctionSkill
from skillyard.skills.places import is_within

_PACKAGE = "_pack"
_NEVER_SHADOWED = {"__main__", "skillyard", "msgspec", *sys.builtin_module_names}


def add_to_path(code: Code, *folders: str, unshadowed: str = "") -> None:
    """Let the pack's files and libraries come before the interpreter's, as they would in a new process."""

    class PackFinder(FileFinder):
        def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
            return None if fullname == unshadowed else super().find_spec(fullname, target)

    def find_in_pack(folder: str) -> FileFinder:
        if not is_within(folder, code.root):
            raise ImportError(folder)
        return PackFinder(folder, (ExtensionFileLoader, EXTENSION_SUFFIXES), (PackLoader, [".py"]))

    sys.path_hooks.insert(0, find_in_pack)
    for folder in reversed(dict.fromkeys(filter(None, (*folders, code.libraries)))):
        sys.path.insert(0, folder)
        _forget_shadowed(folder, unshadowed)


def _forget_shadowed(folder: str, unshadowed: str) -> None:
    for entry in os.listdir(folder):
        if (
            (name := entry.removesuffix(".py")) not in sys.modules
            or name in _NEVER_SHADOWED
            or name == unshadowed
        ):
            continue
        base = os.path.join(folder, name)
        if os.path.isfile(f"{base}.py") or os.path.isfile(os.path.join(base, "__init__.py")):
            for loaded in [loaded for loaded in sys.modules if loaded.partition(".")[0] == name]:
                del sys.modules[loaded]


def import_code(code: Code) -> ModuleType:
    if not code.module.endswith(".py"):
        if code.root not in sys.path:
            sys.path.insert(0, code.root)
        return importlib.import_module(code.module)
    *folders, stem = code.module.removesuffix(".py").split("/")
    # `email.py` is a natural name for a pack's module, and it, or a library, may import the standard one.
    standard = stem if stem in sys.stdlib_module_names else ""
    add_to_path(code, os.path.join(code.root, *folders), code.root, unshadowed=standard)
    # Inside a package, the module can import its neighbours by relative names as well as by plain ones.
    package = ModuleSpec(_PACKAGE, None, is_package=True)
    package.submodule_search_locations = [code.root]
    sys.modules[_PACKAGE] = module_from_spec(package)
    name, path = ".".join([_PACKAGE, *folders, stem.replace(".", "_")]), os.path.join(code.root, code.module)
    spec = spec_from_file_location(name, path, loader=PackLoader(name, path))
    assert spec
    assert spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def skill_at(module: ModuleType, qualified_name: str) -> FunctionSkill[..., Any]:
    found: Any = reduce(getattr, qualified_name.split("."), module)
    return found if isinstance(found, FunctionSkill) else FunctionSkill(found)


def describe_skills(module: ModuleType) -> dict[str, Any]:
    """By attribute, the stated fields of each skill: what `__all__` lists, or else the public functions."""
    listed = getattr(module, "__all__", None)
    described = {}
    for name, value in vars(module).items():
        is_function = callable(value) and inspect.isfunction(inspect.unwrap(value))
        if listed is None:
            is_own = isinstance(value, FunctionSkill) or getattr(value, "__module__", None) == module.__name__
            wanted = is_own and not name.startswith("_")
        else:
            wanted = name in listed
        if is_function and wanted:
            made = skill_at(module, name)
            described[name] = made.stated_fields() | {"name": made.options.get("name", name)}
    return described
