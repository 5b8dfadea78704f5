"""Finds needs in a Python file, from its syntax tree."""

import ast
import re
import warnings
from collections.abc import Iterator

from skillyard.loaders.needs.clues import Clue, host_clues, variable_clues
from skillyard.loaders.needs.commands import mentioned_packages
from skillyard.loaders.needs.known import BASIC_PROGRAMS, PROGRAMS
from skillyard.loaders.source_files import dotted_name

_USES_NETWORK = re.compile(
    r"(import (\w+, *){0,20}|from )(requests|httpx|aiohttp|urllib|websocket|http\.client)|"
    r"base_url=|[\"']curl\b|api_base"
)
_STARTS_PROGRAM = re.compile(r"(subprocess\.(run|call|Popen)|(.*\.)?check_(call|output)|os\.(system|popen))")
_READS_VARIABLE = ("os.getenv", "getenv", "os.environ.get", "environ.get")
_IMPORT_FAILURES = ("ImportError", "ModuleNotFoundError", "Exception")
_SENDS_REQUEST = re.compile(
    r"get|post|put|patch|delete|head|stream|connect|urlopen|urlretrieve|.*(request|fetch).*"
)
_HOLDS_ADDRESS = re.compile(r"url|uri|endpoint|base|api|host|server", re.IGNORECASE)
_COMMAND_NAME = re.compile(r"(.*_)?(cmd|command|args|argv)", re.IGNORECASE)


def python_clues(text: str) -> list[Clue]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
        reader = _Reader(uses_network=bool(_USES_NETWORK.search(text)))
        reader.visit(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # `check` reports the file.
    return reader.clues


class _Reader(ast.NodeVisitor):
    """Gathers the clues of one file."""

    def __init__(self, uses_network: bool) -> None:
        self.clues: list[Clue] = []
        self._uses_network = uses_network
        self._is_optional = False
        self._texts: dict[str, ast.expr] = {}
        """By name, the text that was last assigned to it."""

    def visit_Import(self, node: ast.Import) -> None:
        self.clues += [Clue("import", alias.name, node.lineno, self._is_optional) for alias in node.names]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        # With the imported name, since `google.genai` and `google.auth` are different packages.
        for alias in () if node.level else node.names:
            self.clues.append(Clue("import", f"{node.module}.{alias.name}", node.lineno, self._is_optional))

    def visit_If(self, node: ast.If) -> None:
        for child in (
            node.orelse if dotted_name(node.test).endswith("TYPE_CHECKING") else ast.iter_child_nodes(node)
        ):
            self.visit(child)

    def visit_Try(self, node: ast.Try) -> None:
        """An import is optional if the script carries on without it."""
        handlers = [handler for handler in node.handlers if _catches_import_failure(handler)]
        was_optional, start = self._is_optional, len(self.clues)
        is_guard = any(isinstance(child, ast.Import | ast.ImportFrom) for child in node.body)
        self._is_optional |= is_guard and bool(handlers) and not any(map(_gives_up, handlers))
        for child in node.body:
            self.visit(child)
        self._is_optional, middle = was_optional, len(self.clues)
        for other in (*node.handlers, *node.orelse, *node.finalbody):
            self.visit(other)
        # `except ImportError: exit("pip install X")` says in the skill's own words where a module is from.
        imports = [index for index in range(start, middle) if self.clues[index].kind == "import"]
        advice = [clue for clue in self.clues[middle:] if clue.kind == "mention"]
        if advice and len({self.clues[index].name.partition(".")[0] for index in imports}) == 1:
            for index in imports:
                self.clues[index] = self.clues[index]._replace(requirement=advice[0].requirement)

    def visit_Call(self, node: ast.Call) -> None:
        function, first = dotted_name(node.func), _first_word(node.args[0]) if node.args else ""
        if function in _READS_VARIABLE:
            self.clues += variable_clues(first, node.lineno)
        elif function in ("shutil.which", "which"):
            self._add_program(first, node.lineno, optional=True)
        elif _STARTS_PROGRAM.fullmatch(function):
            self._add_program(first, node.lineno, self._is_optional)
        elif function.endswith("import_module") and first:
            self.clues.append(Clue("import", first, node.lineno, self._is_optional))
        if _SENDS_REQUEST.fullmatch(function.rpartition(".")[2].lower()) or function in _READS_VARIABLE:
            self._add_hosts(*node.args[:2])
        elif function.endswith(("HTTPConnection", "HTTPSConnection")):
            self.clues += host_clues(f"https://{first}", node.lineno)
        elif _STARTS_PROGRAM.fullmatch(function) and first in ("curl", "wget"):
            self._add_hosts(node.args[0])
        self._add_hosts(*(word.value for word in node.keywords if _HOLDS_ADDRESS.search(word.arg or "")))
        self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> None:
        self._note_assignment(dotted_name(node.targets[0]), node.value)
        self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._note_assignment(dotted_name(node.target), node.value)
            self.visit(node.value)

    def visit_For(self, node: ast.For) -> None:
        self._note_assignment(dotted_name(node.target), node.iter)
        self.generic_visit(node)

    def visit_Return(self, node: ast.Return) -> None:
        if isinstance(node.value, ast.JoinedStr):
            self._add_hosts(node.value)
        self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        if isinstance(node.ctx, ast.Load) and dotted_name(node.value) in ("os.environ", "environ"):
            self.clues += variable_clues(_first_word(node.slice), node.lineno, required=True)
        self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(node.value, str) and "install" in node.value:
            self.clues += mentioned_packages(node.value, node.lineno)

    def visit_Name(self, node: ast.Name) -> None:
        """A third of all nodes, and none holds a clue."""

    def _note_assignment(self, name: str, value: ast.expr) -> None:
        if isinstance(value, ast.Constant | ast.JoinedStr):
            self._texts[name] = value
        if _HOLDS_ADDRESS.search(name):
            self._add_hosts(value)
        elif isinstance(value, ast.List) and _COMMAND_NAME.fullmatch(name) and _first_word(value) in PROGRAMS:
            self._add_program(_first_word(value), value.lineno, self._is_optional)

    def _add_hosts(self, *values: ast.expr) -> None:
        """Only for values on their way to a request. Scripts also hold addresses that they merely print."""
        for node in (node for value in values if self._uses_network for node in ast.walk(value)):
            text = self._texts.get(node.id) if isinstance(node, ast.Name) else node
            start = text.values[0] if isinstance(text, ast.JoinedStr) and text.values else text
            if isinstance(start, ast.Constant) and isinstance(start.value, str):
                self.clues += host_clues(start.value, start.lineno)

    def _add_program(self, name: str, line: int, optional: bool) -> None:
        if re.fullmatch(r"[a-zA-Z][\w+-]*", name) and name not in BASIC_PROGRAMS:
            self.clues.append(Clue("program", name, line, optional))


def _first_word(node: ast.expr) -> str:
    """Of a literal text, or of the first item of a literal list."""
    if isinstance(node, ast.List | ast.Tuple) and node.elts:
        return _first_word(node.elts[0])
    if isinstance(node, ast.BinOp):
        return _first_word(node.left)
    if isinstance(node, ast.JoinedStr) and node.values:
        start = node.values[0]
        return _first_word(start) if isinstance(start, ast.Constant) and " " in str(start.value) else ""
    return (
        node.value.partition(" ")[0] if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
    )


def _catches_import_failure(handler: ast.ExceptHandler) -> bool:
    caught = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    return any(kind is None or dotted_name(kind) in _IMPORT_FAILURES for kind in caught)


def _gives_up(handler: ast.ExceptHandler) -> bool:
    nodes: Iterator[ast.AST] = ast.walk(handler)
    return any(
        isinstance(node, ast.Raise)
        or (isinstance(node, ast.Call) and dotted_name(node.func).endswith("exit"))
        for node in nodes
    )
