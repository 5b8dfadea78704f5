"""Runs an import that a module keeps under `if TYPE_CHECKING`, where linters put those of hints alone."""

import ast
import linecache
from contextlib import suppress
from typing import Any


def import_for_hints(name: str, module_globals: dict[str, Any]) -> dict[str, Any]:
    """The name with its value, or nothing if the module has no such import. The module is not changed."""
    file = module_globals.get("__file__") or ""
    linecache.checkcache(file)
    tree = ast.parse("".join(linecache.getlines(file, module_globals)))
    for block in tree.body:
        if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING"):
            for statement in block.body:
                if wanted := _part_that_binds(name, statement):
                    scope = dict(module_globals)
                    with suppress(ImportError):
                        exec(ast.unparse(wanted), scope)
                        return {name: scope[name]}
    return {}


def _part_that_binds(name: str, statement: ast.stmt) -> ast.stmt | None:
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return None
    statement.names = [each for each in statement.names if (each.asname or each.name.split(".")[0]) == name]
    return statement if statement.names else None
