"""Follows calls: into the script's own functions and classes, and into argparse."""

import argparse
import ast
from abc import ABC, abstractmethod
from functools import partial
from typing import Any

from .folding import FUNCTIONS, READING_METHODS, items_of
from .machine import Exit, Machine, Return
from .parsers import DECLARING, PARSING, REPORTING, Declaration, Group, Parser, Subparsers, declare, is_name
from .values import UNKNOWN, Argv, Class, Function, Imported, Method, Object, Scope, Super, Uncertain

MAX_CALL_DEPTH = 16
_ARGUMENT_PARSER = "argparse.ArgumentParser"
_EXITS = {"sys.exit", "exit", "quit", "os._exit"}
_HARMLESS = {"print", "isinstance", "repr", "json.dumps", "argcomplete.autocomplete"}
_OPAQUE = {"exec", "eval", "globals", "locals"}
_MUTATORS = {"append", "extend", "update", "setdefault", "pop"}
_UNSAFE_TO_OVERRIDE = {name for name in dir(argparse.ArgumentParser) if name[:2] != "__"} - REPORTING


class Parsed(Exception):
    """The script has reached the call that parses its command line, which ends the walk."""

    def __init__(self, parser: Parser, method: str) -> None:
        self.parser, self.method = parser, method


class Calls(Machine, ABC):
    def __init__(self) -> None:
        super().__init__()
        self.stack: list[tuple[Function, Any]] = []  # Each running function, with its first argument.

    @abstractmethod
    def run_body(self, function: Function) -> Any: ...

    def call(self, callee: Any, args: list[Any], keywords: dict[str, Any], complete: bool = True) -> Any:
        """`complete` is false if the call also unpacks arguments that are unknown."""
        receiver, name = (callee.receiver, callee.target) if isinstance(callee, Method) else (None, None)
        if isinstance(receiver, Declaration) and isinstance(name, str):
            return self._call_argparse(receiver, name, args, keywords, complete)
        if complete:
            if isinstance(name, Function):
                return self._call_function(name, [receiver, *args], keywords)
            if isinstance(name, str):
                return self._call_method(receiver, name, args, keywords)
            if isinstance(callee, Function):
                return self._call_function(callee, args, keywords)
            if isinstance(callee, Class):
                return self._instantiate(callee, args, keywords)
            if isinstance(callee, Imported):
                return self._call_imported(callee.name, args, keywords)
        return self._call_unknown(callee, args, keywords)

    def _call_unknown(self, callee: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        for value in list(self.budget.leaves([callee, args, keywords])):
            if isinstance(value, Function):
                # It may be called, with anything.
                self.branch(partial(self._call_function, value, [], {}, complete=False), lambda: None)
        return self.unknown_after(callee, args, keywords)

    def unknown_after(self, *values: Any) -> Any:
        self.lose(values)
        return UNKNOWN

    def _call_imported(self, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        if name in _EXITS:
            raise Exit
        if name in _OPAQUE:
            raise Uncertain(f"{name}() can change anything")
        if name == _ARGUMENT_PARSER:
            parser = Parser(self.budget.steps)
            self._call_argparse(parser, "__init__", args, keywords, True)
            return parser
        if name == "super" and self.stack and (owner := self.stack[-1][0].owner):
            return Super(self.stack[-1][1], owner.cls)
        if args and isinstance(args[0], Argv) and name in ("list", "tuple", "len", "bool"):
            self.inspects_argv |= name in ("len", "bool")
            return args[0] if name in ("list", "tuple") else UNKNOWN
        if name in FUNCTIONS:
            args = [items_of(each) or UNKNOWN if isinstance(each, Class) else each for each in args]
            result = self.fold.function(name, args, keywords)
            return self.fresh(result) if result is not UNKNOWN else self.unknown_from(args)
        return UNKNOWN if name in _HARMLESS else self._call_unknown(None, args, keywords)

    def unknown_from(self, values: Any) -> Any:
        """For an operation that changes no data, but whose result is unknown."""
        return self.unknown_after(
            [x for x in self.budget.leaves(values) if isinstance(x, Declaration | Argv)]
        )

    def _call_method(self, receiver: Any, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(receiver, Argv) and name == "copy":
            return receiver
        if isinstance(receiver, str) or name in READING_METHODS:
            result = self.fold.method(receiver, name, args, keywords)
            return result if result is not UNKNOWN else self.unknown_from([receiver, args])
        if name in _MUTATORS and hasattr(receiver, name) and self.can_change(receiver):
            # Keys and positions must be known; what is stored need not be.
            if name in ("extend", "update"):
                foldable = all(isinstance(each, dict if name == "update" else list | tuple) for each in args)
                self.budget.spend(sum(map(len, args)) if foldable else 0)
            else:
                foldable = name == "append" or self.budget.is_known(args[:1])
            if foldable:
                return self.fold.apply(getattr(receiver, name), *args, **keywords)
        return self.unknown_after(receiver, args, keywords)

    def _call_function(
        self, function: Function, args: list[Any], keywords: dict[str, Any], complete: bool = True
    ) -> Any:
        if len(self.stack) >= MAX_CALL_DEPTH or any(function is running for running, _ in self.stack):
            return self.unknown_after(args, keywords)
        caller, doubt, jumps = self.scope, self.doubt, self.jumps
        names = self._parameters(function, args, keywords)
        self.scope, self.jumps = (
            Scope(function.scope, names if complete else dict.fromkeys(names, UNKNOWN)),
            [],
        )
        self.stack.append((function, args[0] if args else UNKNOWN))
        try:
            try:
                results = [self.run_body(function)]
            except Return as jump:
                results = [jump.args[0]]
            except Exit:
                results = []
            results += [jump.args[0] for jump in self.jumps if isinstance(jump, Return)]
            if not results:
                raise Exit
            return self.merge(results)
        finally:
            self.stack.pop()
            self.scope, self.doubt, self.jumps = caller, doubt, jumps

    def _parameters(self, function: Function, args: list[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        spec: ast.arguments = function.node.args
        ordered = [each.arg for each in spec.posonlyargs + spec.args]
        names: dict[str, Any] = dict.fromkeys(ordered + [each.arg for each in spec.kwonlyargs], UNKNOWN)
        self.budget.spend(len(names))
        extra = {name: value for name, value in keywords.items() if name not in names}
        names |= function.defaults | dict(zip(ordered, args, strict=False))
        names |= {name: value for name, value in keywords.items() if name not in extra}
        if spec.vararg:
            names[spec.vararg.arg] = tuple(args[len(ordered) :])
        if spec.kwarg:
            names[spec.kwarg.arg] = self.fresh(extra)
        return names

    def _instantiate(self, cls: Class, args: list[Any], keywords: dict[str, Any]) -> Any:
        if _ARGUMENT_PARSER not in cls.foreign:
            instance = Object(self.budget.steps, cls)
        elif len(cls.foreign) > 1 or any(_UNSAFE_TO_OVERRIDE & c.attributes.keys() for c in cls.lineage()):
            raise Uncertain("a parser class changes how arguments are read")
        else:
            instance = Parser(self.budget.steps, cls)
        self.call(self.get_attribute(instance, "__init__"), args, keywords)
        return instance

    def _call_argparse(
        self, receiver: Declaration, name: str, args: list[Any], keywords: dict[str, Any], complete: bool
    ) -> Any:
        if name in ("error", "exit"):
            raise Exit
        if name in REPORTING:
            return UNKNOWN
        parser = receiver.parser if isinstance(receiver, Group) else receiver
        if name == "set_defaults" and isinstance(parser, Parser):
            self.budget.spend(len(parser.arguments))
            if not complete:
                parser.forget_defaults()
            parser.set_defaults(keywords if self.can_change(parser) else dict.fromkeys(keywords, UNKNOWN))
            return None
        if not complete:
            raise Uncertain(f"{name} is given unknown arguments")
        if name in PARSING and isinstance(receiver, Parser):
            return self._parse(
                receiver, name, dict(zip(("args", "namespace"), args, strict=False)) | keywords
            )
        if not self.can_change(receiver):
            raise Uncertain(f"{name} is called under a condition")
        if name == "__init__" and isinstance(receiver, Parser):
            receiver.configure(args, keywords, self.budget)
            return None
        if name == "add_parser" and isinstance(receiver, Subparsers):
            return self._add_parser(receiver, args, keywords)
        if name in DECLARING and isinstance(receiver, Parser | Group):
            self.budget.spend(len(parser.arguments) // 16 if isinstance(parser, Parser) else 0)
            return declare(receiver, name, args, keywords)
        raise Uncertain(f"an unusual {name}")

    def _add_parser(self, subparsers: Subparsers, args: list[Any], keywords: dict[str, Any]) -> Parser:
        aliases = self.iterate(keywords.pop("aliases", ()))
        names = [args[0] if args else keywords.pop("name", None), *([None] if aliases is None else aliases)]
        if not all(is_name(name) and name.split() == [name] and name[0] != "-" for name in names):
            raise Uncertain("a subcommand of unknown name")
        help_text = keywords.pop("help", None)
        parser = self.call(subparsers.settings["parser_class"] or Imported(_ARGUMENT_PARSER), [], keywords)
        if not isinstance(parser, Parser):
            raise Uncertain("an unknown parser class")
        subparsers.commands.append((names, help_text, parser))
        return parser

    def _parse(self, parser: Parser, method: str, given: dict[str, Any]) -> Any:
        words = given.get("args")
        if isinstance(words, list) and words[-1:] in (["-h"], ["--help"]):
            raise Exit
        if words not in (None, Argv(1)):
            raise Uncertain("something other than the command line is parsed")
        if given.get("namespace") is not None:
            parser.forget_defaults()
        raise Parsed(parser, method)
