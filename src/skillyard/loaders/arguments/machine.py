"""The state of a walk through a script: names, objects, and how sure it is that a line runs."""

import ast
from collections.abc import Callable
from typing import Any

from .folding import Evaluator, items_of
from .parsers import COSMETIC, DECLARING, PARSING, REPORTING, Declaration, Parser, Subparsers
from .values import (
    SPOILED,
    UNKNOWN,
    Argv,
    Budget,
    Class,
    Function,
    Imported,
    Method,
    Object,
    Scope,
    Super,
    Uncertain,
    current,
    either,
    is_data,
)

_IMPORTED = {"sys.argv": Argv(0), "argparse.OPTIONAL": "?", "argparse.ZERO_OR_MORE": "*"}
_IMPORTED |= {"argparse.ONE_OR_MORE": "+", "argparse.REMAINDER": "..."}


class Jump(Exception):
    """Control leaves a block."""


class Exit(Jump):
    """By `raise` or an exit, so that what follows need not allow for it."""


class Return(Jump): ...


class Break(Jump): ...


class Continue(Jump): ...


def imported(name: str) -> Any:
    return _IMPORTED.get(name, Imported(name))


class Machine:
    def __init__(self) -> None:
        self.budget = Budget()
        self.fold = Evaluator(self.budget)
        self.scope = Scope(names={"__name__": "__main__"})
        # When the walk last took a turn that the script might not. Only what was made since can be changed
        # with certainty.
        self.doubt = 0
        self.jumps: list[Jump] = []  # Those that the current function may have taken.
        self.containers: dict[int, tuple[object, int]] = {}
        self.inspects_argv = False

    def branch(self, *paths: Callable[[], Any]) -> Any:
        """Walk paths of which the script takes one, and keep what they agree on."""
        scope, before, doubt, jumps = self.scope, self.scope.names, self.doubt, len(self.jumps)
        outcomes = []
        for path in paths:
            self.budget.spend(1 + len(before) // 8)
            scope.names, self.doubt = dict(before), self.budget.steps
            try:
                outcomes.append((path(), scope.names))
            except Exit:
                pass
            except Jump as jump:
                self.jumps.append(jump)
        self.budget.spend()
        self.doubt = doubt if len(self.jumps) == jumps else self.budget.steps
        if not outcomes:
            scope.names = before
            # Go on by the jump that skips the least, so that no line that may run is missed.
            kinds = [Continue, Break, Return]
            raise min(self.jumps[jumps:], key=lambda jump: kinds.index(type(jump)), default=Exit())
        scope.names = outcomes[0][1]
        for _, names in outcomes[1:]:
            for name, value in names.items():
                if scope.names.setdefault(name, value) is not value:
                    scope.names[name] = self.merge([scope.names[name], value])
        return self.merge([result for result, _ in outcomes])

    def merge(self, values: list[Any]) -> Any:
        merged = either(values)
        if merged is UNKNOWN:
            self.lose(values)
        return merged

    def fresh(self, container: Any) -> Any:
        self.containers[id(container)] = (container, self.budget.steps)
        return container

    def can_change(self, target: Any) -> bool:
        born = target.born if isinstance(target, Object) else self.containers.get(id(target), (None, -1))[1]
        return born >= self.doubt and current(target) is target

    def lose(self, value: Any) -> None:
        """The value goes where the walk cannot follow, so anything may happen to it."""
        pending = [value]
        while pending:
            item = pending.pop()
            self.budget.spend()
            if isinstance(item, Declaration | Argv):
                raise Uncertain("a parser or sys.argv is handed to unknown code")
            if isinstance(item, Method):
                pending.append(item.receiver)
            elif isinstance(item, Object):
                # What a class's body sets may be overwritten too, on the class or on an instance.
                classes = item if isinstance(item, Class) else item.cls
                held = {} if item is classes else dict(item.attributes)
                for cls in classes.lineage() if classes and not classes.members else ():
                    self.budget.spend(len(cls.attributes))
                    held = {name: each for name, each in cls.attributes.items() if is_data(each)} | held
                pending += held.values()
                item.attributes |= dict.fromkeys(held, UNKNOWN)
            elif isinstance(item, dict):
                pending += item.values()
                item.clear()
                item[SPOILED] = SPOILED
            elif isinstance(item, list | tuple):
                pending += item
                if isinstance(item, list):
                    item[:] = [SPOILED]

    def bind(self, name: str, value: Any) -> None:
        self.budget.spend()
        scope = self.scope.outer.get(name, self.scope)
        if scope is not self.scope and self.doubt:
            value = self.merge([scope.names.get(name, value), value])
        scope.names[name] = value

    def forget(self, node: ast.AST) -> None:
        """Make unknown every name that the node binds."""
        for child in ast.walk(node):
            self.budget.spend()
            if isinstance(child, ast.Name) and not isinstance(child.ctx, ast.Load):
                self.bind(child.id, UNKNOWN)
            elif isinstance(child, ast.MatchAs | ast.MatchStar) and child.name:
                self.bind(child.name, UNKNOWN)

    def iterate(self, value: Any) -> list[Any] | None:
        items = items_of(value)
        if items is None:
            self.lose(value)
        self.budget.spend(len(items or ()))
        return items

    def get_attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Imported):
            return imported(f"{owner.name}.{name}") if len(owner.name) < 200 else UNKNOWN
        if is_data(owner) or isinstance(owner, Argv):
            return Method(owner, name)
        if isinstance(owner, Super):
            owner, cls = owner.receiver, owner.base
        elif isinstance(owner, Class):
            cls = owner
        elif not isinstance(owner, Object):
            return UNKNOWN
        elif name in owner.attributes:
            return owner.attributes[name]
        else:
            cls = owner.cls
        found = cls.find(name) if cls else UNKNOWN
        if isinstance(found, Function):
            return self._bind_method(owner, found)
        if isinstance(owner, Declaration) and found is UNKNOWN:
            return self._argparse_attribute(owner, name)
        # A decorator or a foreign base, as of a dataclass, may give class attributes another meaning.
        return found if cls and (not cls.foreign or cls.members or isinstance(owner, Parser)) else UNKNOWN

    def _bind_method(self, owner: Any, function: Function) -> Any:
        if "staticmethod" in function.decorators:
            return function
        if "classmethod" in function.decorators:
            return Method(owner if isinstance(owner, Class) else owner.cls, function)
        if function.decorators:
            self.lose(owner)
            return UNKNOWN
        return function if isinstance(owner, Class) else Method(owner, function)

    def _argparse_attribute(self, owner: Declaration, name: str) -> Any:
        if name in DECLARING | PARSING | REPORTING or name == "__init__":
            return Method(owner, name)
        if isinstance(owner, Subparsers) and name == "choices":
            self.budget.spend(len(owner.commands))
            return {each: parser for names, _, parser in owner.commands for each in names}
        if name in COSMETIC:
            return UNKNOWN
        raise Uncertain(f"argparse's own {name} is used")

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if owner == Imported("sys") and name == "argv":
            raise Uncertain("sys.argv is replaced")
        if isinstance(owner, Imported) and owner.name.startswith("argparse") and name not in REPORTING:
            raise Uncertain("argparse is patched")
        if not isinstance(owner, Object):
            self.lose(value)
            return
        if not self.can_change(owner):
            self.lose([value, owner.attributes.get(name)])
            value = UNKNOWN
        if not isinstance(owner, Declaration):
            owner.attributes[name] = value
        elif name in COSMETIC | REPORTING or (isinstance(owner, Subparsers) and name in ("required", "dest")):
            owner.settings[name] = value
        else:
            raise Uncertain(f"{name} is set on a parser")
