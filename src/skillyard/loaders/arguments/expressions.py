"""Works out what can be known of an expression's value."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from .calls import Calls
from .parsers import DECLARING, PARSING
from .values import (
    UNKNOWN,
    Argv,
    Function,
    Imported,
    Method,
    Scope,
    Uncertain,
    current,
    is_data,
    is_huge,
    truth,
)


class Expressions(Calls):
    def __init__(self) -> None:
        super().__init__()
        self.seen: set[ast.AST] = set()
        self.last_call: ast.Call | None = None

    def evaluate(self, node: ast.expr | None) -> Any:
        if node is None:
            return None
        self.budget.spend()
        self.seen.add(node)
        return current(self._evaluate(node))

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value if is_data(value) and not is_huge(value) else UNKNOWN
            case ast.Name(name):
                return self.scope.lookup(name)
            case ast.Attribute(owner, name):
                value = self.get_attribute(self.evaluate(owner), name)
                if name in DECLARING | PARSING and not isinstance(value, Method | Function):
                    raise Uncertain(f"{name} is called on something unknown")
                return value
            case ast.Call():
                return self._call(node)
            case ast.List(elements) | ast.Tuple(elements) | ast.Set(elements):
                items, complete = self._spread(elements)
                if not complete:
                    return self.unknown_after(items)
                if isinstance(node, ast.Set):
                    return self.fold.function("set", [items], {})
                return tuple(items) if isinstance(node, ast.Tuple) else self.fresh(items)
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return self._dict([self._entries(key, self.evaluate(value)) for key, value in pairs])
            case ast.JoinedStr(parts):
                return self.fold.concatenate([self.evaluate(part) for part in parts])
            case ast.FormattedValue(inner, conversion, spec):
                return self.fold.format(self.evaluate(inner), conversion, self.evaluate(spec) or "")
            case ast.UnaryOp(ast.Not(), operand):
                known = self.test(operand)
                return UNKNOWN if known is None else not known
            case ast.UnaryOp(op, operand):
                return self.operate(op, self.evaluate(operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self.operate(op, self.evaluate(left), self.evaluate(right))
            case ast.BoolOp(op, operands):
                return self._short_circuit(operands, isinstance(op, ast.Or))
            case ast.IfExp(test, body, orelse):
                return self.choose(test, lambda: self.evaluate(body), lambda: self.evaluate(orelse))
            case ast.Subscript(owner, index):
                return self._subscript(self.evaluate(owner), index)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.Lambda():
                return self.define(node, [])
            case ast.NamedExpr(target, inner):
                self.assign(target, value := self.evaluate(inner))
                return value
            case ast.Await(inner):
                return self.evaluate(inner)
            case ast.Yield() | ast.YieldFrom():
                raise Uncertain("a generator runs before the command line is parsed")
        children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        return self.unknown_from([self.evaluate(child) for child in children])

    def test(self, node: ast.expr) -> bool | None:
        value = self.evaluate(node)
        self.inspects_argv |= isinstance(value, Argv)
        return truth(value)

    def choose(self, test: ast.expr, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        known = self.test(test)
        return self.branch(then, otherwise) if known is None else then() if known else otherwise()

    def operate(self, op: ast.AST, *operands: Any) -> Any:
        if isinstance(op, ast.cmpop):
            self.inspects_argv |= Argv in map(type, operands) and not isinstance(op, ast.Is | ast.IsNot)
            return self.fold.operate(op, *operands)
        result = self.fold.operate(op, *operands)
        return result if result is not UNKNOWN else self.unknown_from(operands)

    def define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, decorators: list[Any]) -> Any:
        spec = node.args
        self.budget.spend(len(spec.posonlyargs) + len(spec.args) + len(spec.kwonlyargs))
        marks = {each.name if isinstance(each, Imported) else "?" for each in decorators}
        pairs: list[tuple[ast.arg, ast.expr | None]] = [
            *zip(reversed(spec.posonlyargs + spec.args), reversed(spec.defaults), strict=False),
            *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
        ]
        return Function(node, self.scope, {each.arg: self.evaluate(value) for each, value in pairs}, marks)

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, value)
            case ast.Attribute(owner, name):
                self.set_attribute(self.evaluate(owner), name, value)
            case ast.Subscript(owner, index):
                container, key = self.evaluate(owner), self.evaluate(index)
                if isinstance(container, dict) and isinstance(key, str | int) and self.can_change(container):
                    container[key] = value
                else:
                    self.lose([container, value])
            case ast.Tuple(targets) | ast.List(targets):
                items = self.iterate(value)
                if items is None or len(items) != len(targets) or ast.Starred in map(type, targets):
                    items = [self.unknown_after(value)] * len(targets)
                for each, item in zip(targets, items, strict=True):
                    self.assign(each.value if isinstance(each, ast.Starred) else each, item)

    def _call(self, node: ast.Call) -> Any:
        callee = self.evaluate(node.func)
        args, complete = self._spread(node.args)
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg:
                keywords[keyword.arg] = value
            elif isinstance(value, dict) and all(isinstance(key, str) for key in value):
                self.budget.spend(len(value))
                keywords |= {key: current(item) for key, item in value.items()}
            else:
                complete = False
        self.last_call = node
        return self.call(callee, args, keywords, complete)

    def _spread(self, nodes: list[ast.expr]) -> tuple[list[Any], bool]:
        """The values, and whether every starred one could be unpacked."""
        values, complete = [], True
        for node in nodes:
            if isinstance(node, ast.Starred):
                items = self.iterate(self.evaluate(node.value))
                values += items or []
                complete &= items is not None
            else:
                values.append(self.evaluate(node))
        return values, complete

    def _entries(self, key: ast.expr | None, value: Any) -> list[tuple[Any, Any]]:
        if key:
            return [(self.evaluate(key), value)]
        return list(value.items()) if isinstance(value, dict) else [(UNKNOWN, value)]

    def _dict(self, groups: list[list[tuple[Any, Any]]]) -> Any:
        entries = [entry for group in groups for entry in group]
        if not self.budget.is_known([key for key, _ in entries]):
            return self.unknown_after(entries)
        return self.fresh(self.fold.apply(dict, entries))

    def _short_circuit(self, operands: list[ast.expr], stop_at: bool) -> Any:
        self.budget.spend(len(operands))
        value = self.evaluate(operands[0])
        if len(operands) == 1 or truth(value) is stop_at:
            return value
        if truth(value) is not None:
            return self._short_circuit(operands[1:], stop_at)
        if isinstance(value, Argv):
            self.inspects_argv = True
            value = value if stop_at else UNKNOWN
        return self.branch(lambda: value, lambda: self._short_circuit(operands[1:], stop_at))

    def _subscript(self, owner: Any, index: ast.expr) -> Any:
        is_slice = isinstance(index, ast.Slice)
        nodes = [index.lower, index.upper, index.step] if isinstance(index, ast.Slice) else [index]
        parts = [self.evaluate(node) for node in nodes]
        if isinstance(owner, Argv):
            if parts in ([None, None, None], [1, None, None]):
                return Argv(owner.start + (parts[0] or 0))
            if parts == [0] and owner.start == 0:
                return UNKNOWN
            raise Uncertain("the script reads sys.argv by hand")
        if is_data(owner) and self.budget.is_known(parts):
            return self.fold.apply(operator.getitem, owner, slice(*parts) if is_slice else parts[0])
        # Any one of the items may now be changed unseen.
        items = list(owner.values()) if isinstance(owner, dict) else owner
        return self.unknown_after(tuple(items) if isinstance(items, list | tuple) else ())

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Any:
        results: list[Any] = []

        def produce(clauses: list[ast.comprehension]) -> bool:
            """Whether all that the clauses yield is known."""
            if not clauses:
                is_pair = isinstance(node, ast.DictComp)
                parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
                values = tuple(self.evaluate(part) for part in parts)
                results.append(values if is_pair else values[0])
                return True
            items = self.iterate(self.evaluate(clauses[0].iter))
            certain = items is not None
            for item in [UNKNOWN] if items is None else items:
                self.assign(clauses[0].target, item)
                tests = [self.test(test) for test in clauses[0].ifs]
                if items is None or None in tests:
                    certain = self.branch(lambda: produce(clauses[1:]) and False, lambda: False)
                elif all(tests):
                    certain &= produce(clauses[1:])
            return certain

        outer, doubt, self.scope = self.scope, self.doubt, Scope(self.scope)
        if isinstance(node, ast.GeneratorExp):
            self.doubt = self.budget.steps  # It may be run in part, later, or never.
        try:
            is_known = produce(node.generators)
        finally:
            self.scope, self.doubt = outer, doubt
        for child in ast.walk(node):
            self.budget.spend()
            if isinstance(child, ast.NamedExpr):  # It binds a name outside the comprehension.
                self.forget(child.target)
        if not is_known:
            return self.unknown_after(results)
        if isinstance(node, ast.DictComp):
            return self._dict([results])
        return (
            self.fold.function("set", [results], {}) if isinstance(node, ast.SetComp) else self.fresh(results)
        )
