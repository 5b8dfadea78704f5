"""Walks a script's statements in the order that they would run."""

import ast
from contextlib import suppress
from functools import partial
from typing import Any

from .expressions import Expressions
from .machine import Break, Continue, Exit, Return, imported
from .values import UNKNOWN, Class, Function, Imported, Method, Object, Scope, Uncertain, is_data

MAX_BASES = 16
_ENUMS = {"enum.Enum", "enum.StrEnum", "enum.IntEnum"}


class Walker(Expressions):
    def run(self, body: list[ast.stmt]) -> None:
        for statement in body:
            self.budget.spend()
            self._run(statement)

    def run_body(self, function: Function) -> Any:
        if isinstance(function.node, ast.Lambda):
            return self.evaluate(function.node.body)
        return self.run(function.node.body)

    def _run(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(expression) | ast.Assert(expression):
                self.evaluate(expression)
            case ast.Assign(targets, expression):
                value = self.evaluate(expression)
                for target in targets:
                    self.assign(target, value)
            case ast.AnnAssign(target, _, ast.expr() as expression):
                self.assign(target, self.evaluate(expression))
            case ast.AugAssign(target, op, expression):
                before, value = self.evaluate(target), self.evaluate(expression)
                if isinstance(before, list) and isinstance(op, ast.Add):
                    self.call(Method(before, "extend"), [value], {})
                elif isinstance(before, list | dict):
                    self.lose([before, value])
                else:
                    self.assign(target, self.operate(op, before, value))
            case ast.Delete(targets):
                for target in targets:
                    if isinstance(target, ast.Subscript):
                        self.lose(self.evaluate(target.value))
                    else:
                        self.assign(target, UNKNOWN)
            case ast.Import(aliases):
                for alias in aliases:
                    name = alias.name if alias.asname else alias.name.partition(".")[0]
                    self.bind(alias.asname or name, Imported(name))
            case ast.ImportFrom(names=[ast.alias("*")]):
                self.budget.spend(len(self.scope.names))
                for name in [n for n, value in self.scope.names.items() if n[0] != "_" and is_data(value)]:
                    self.bind(name, UNKNOWN)
            case ast.ImportFrom(module, aliases, level):
                for alias in aliases:
                    self.bind(alias.asname or alias.name, imported(f"{'.' * level}{module}.{alias.name}"))
            case ast.Global(names) | ast.Nonlocal(names):
                self.budget.spend(len(names))
                *enclosing, top = self.scope.chain()
                holders = enclosing[1:] if isinstance(node, ast.Nonlocal) else []
                self.scope.outer |= {n: next((s for s in holders if n in s.names), top) for n in names}
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                decorators = [self.evaluate(each) for each in node.decorator_list]
                self.bind(node.name, self._decorate(self.define(node, decorators), decorators))
            case ast.ClassDef():
                decorators = [self.evaluate(each) for each in node.decorator_list]
                self.bind(node.name, self._decorate(self._define_class(node), decorators))
            case ast.If(test, body, orelse):
                self.choose(test, partial(self.run, body), partial(self.run, orelse))
            case ast.For() | ast.AsyncFor() | ast.While():
                self._loop(node)
            case ast.Try() | ast.TryStar():
                handlers = [partial(self._handle, handler) for handler in node.handlers]
                self.branch(partial(self.run, node.body + node.orelse), *handlers)
                self.run(node.finalbody)
            case ast.With(items, body) | ast.AsyncWith(items, body):
                for item in items:
                    self.lose(self.evaluate(item.context_expr))
                    if item.optional_vars:
                        self.assign(item.optional_vars, UNKNOWN)
                # A context manager may swallow an error, and the rest of its block with it.
                self.branch(partial(self.run, body), lambda: None)
            case ast.Match(subject, cases):
                self.lose(self.evaluate(subject))
                for case in cases:
                    self.forget(case.pattern)
                self.branch(*(partial(self.run, case.body) for case in cases), lambda: None)
            case ast.Return(returned):
                raise Return(self.evaluate(returned))
            case ast.Raise(error):
                self.evaluate(error)
                raise Exit
            case ast.Break():
                raise Break
            case ast.Continue():
                raise Continue

    def _handle(self, handler: ast.ExceptHandler) -> None:
        if handler.name:
            self.bind(handler.name, UNKNOWN)
        self.run(handler.body)

    def _decorate(self, definition: Any, decorators: list[Any]) -> Any:
        # The script's own decorators are followed, since they may register or wrap what they are given.
        for decorator in reversed(decorators):
            if isinstance(decorator, Function | Method):
                definition = self.call(decorator, [definition], {})
        return definition

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> None:
        doubt, jumps = self.doubt, len(self.jumps)
        items = None if isinstance(node, ast.While) else self.iterate(self.evaluate(node.iter))
        if isinstance(node, ast.While) or items is None:
            self.forget(node)
            if isinstance(node, ast.While):
                self.test(node.test)
            self.branch(partial(self.run, node.body), partial(self.run, node.orelse), lambda: None)
        else:
            broke = False
            try:
                for item in items:
                    self.assign(node.target, item)
                    with suppress(Continue):
                        self.run(node.body)
            except Break:
                broke = True
            if not broke:
                self.run(node.orelse)
        if items is None or self.jumps[jumps:]:
            self.forget(node)
        self.jumps[jumps:] = [jump for jump in self.jumps[jumps:] if isinstance(jump, Return)]
        if not self.jumps[jumps:]:
            self.doubt = doubt

    def _define_class(self, node: ast.ClassDef) -> Class:
        bases = [self.evaluate(base) for base in node.bases]
        base = bases[0] if len(bases) == 1 and isinstance(bases[0], Class) else None
        foreign = {each.name if isinstance(each, Imported) else "?" for each in bases if each is not base}
        foreign |= base.foreign if base else set()
        if node.decorator_list or node.keywords:
            foreign.add("?")
        outer, self.scope = self.scope, Scope(self.scope)
        try:
            self.run(node.body)
            cls = Class(self.budget.steps, base, self.scope.names, frozenset(foreign - {"object"}))
        finally:
            self.scope = outer
        if len(list(cls.lineage())) > MAX_BASES:
            raise Uncertain("classes derive too deeply")
        for value in cls.attributes.values():
            if isinstance(value, Function) and value.scope.names is cls.attributes:
                value.owner, value.scope = cls, outer
        if foreign & _ENUMS:
            values = {n: v for n, v in cls.attributes.items() if n[0] != "_" and not isinstance(v, Function)}
            if all(isinstance(value, str | int) for value in values.values()):
                members = {v: Object(0, cls, {"name": n, "value": v}) for n, v in reversed(values.items())}
                cls.members = [members[value] for value in dict.fromkeys(values.values())]
                cls.attributes |= {name: members[value] for name, value in values.items()}
        return cls
