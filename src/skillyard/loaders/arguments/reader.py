"""Reads a script's command line by walking it as far as its call of `parse_args`."""

import ast
from itertools import islice

import msgspec

from skillyard.skills.command_line import CommandLine

from .calls import Parsed
from .machine import Jump
from .parsers import DECLARING, PARSING, setting
from .statements import Walker
from .summary import summarise
from .values import Uncertain

MAX_NODES = 200_000


def read(tree: ast.Module) -> CommandLine | None:
    try:
        # The round trip refuses text that could not be cached or sent, such as half a surrogate pair.
        return msgspec.json.decode(msgspec.json.encode(_read(tree)), type=CommandLine)
    except (Uncertain, Jump, RecursionError, UnicodeError):
        return None


def _read(tree: ast.Module) -> CommandLine:
    nodes = list(islice(ast.walk(tree), MAX_NODES + 1))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    if len(nodes) > MAX_NODES or not any(node.attr in PARSING for node in attributes):
        raise Uncertain("too large, or no argparse")
    walker = Walker()
    walker.scope.names["__doc__"] = ast.get_docstring(tree, clean=False)
    try:
        walker.run(tree.body)
    except Parsed as parsed:
        parser, method = parsed.parser, parsed.method
    else:
        raise Uncertain("the command line is never parsed")

    if "known" in method and not setting(parser, "add_help", bool, True):
        raise Uncertain("this parser only takes a first look")
    parsing = ast.dump(walker.last_call.func) if walker.last_call else ""
    for node in attributes:
        if node not in walker.seen and (
            node.attr in DECLARING or (node.attr in PARSING and ast.dump(node) != parsing)
        ):
            raise Uncertain(f"{node.attr} is also called where the walk did not go")
    inspects_argv = walker.inspects_argv or any(
        node not in walker.seen and "argv" in (getattr(node, "attr", None), getattr(node, "id", None))
        for node in nodes
    )
    return summarise(parser, walker.budget, intermixed="intermixed" in method, inspects_argv=inspects_argv)
