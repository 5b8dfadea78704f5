"""Fuzzes what Skillyard parses itself, each against an oracle.

    .venv/bin/uv pip install -p .venv/bin/python atheris
    .venv/bin/python tests/fuzz.py TARGET -max_total_time=60

A target draws its input from a `Random`, which atheris steers by coverage. It takes libFuzzer's options, and
the path of a saved `crash-*` file replays that input. tests/test_fuzz.py gives each target a few fixed seeds.
"""

import argparse
import ast
import asyncio
import gc
import json
import re
import sys
from contextlib import suppress
from functools import cache
from random import Random
from types import FunctionType, SimpleNamespace
from typing import Any
from urllib.parse import parse_qsl, unquote

import yaml
from fuzz_files import change_records, locks, needs
from fuzz_gateway import dns_queries, http_requests
from fuzz_inputs import soup, value

from skillyard import Pack, SkillDefinition, SkillError, SkillExecutor, SkillRegistry
from skillyard.loaders.arguments import read_command_line
from skillyard.loaders.document import parse_front_matter, split
from skillyard.sandbox.messages import Ended, Inspect
from skillyard.sandbox.process import Process
from skillyard.sandbox.workers import FunctionWorker
from skillyard.skills.call import Call, Listeners
from skillyard.skills.yamlfile import parse_yaml
from skillyard.toolfs import ToolFS


class Pipe(Process):
    """Says what it was given, in pieces of one size, and then exits."""

    confined = True

    def __init__(self, said, size):
        super().__init__()
        self.link = SimpleNamespace(attach=lambda call: None)  # It never reaches for the network.
        self.pieces = [said[at : at + size] for at in range(0, len(said), size)]

    def write(self, data):
        while self.pieces:
            self.on_stdout(self.pieces.pop(0))
        self.kill()

    def kill(self):
        if not self.ended.done():
            self.ended.set_result(Ended(0, 0))

    close_input = kill


async def worker_messages(random):
    """A worker gives an answer or a SkillError, and the same one however its bytes are cut up."""
    odd = [0, -1, 2**70, 1e308, None, True, "", "\ud800", "x\n", "failed", [1, 2, True]]
    messages = [
        {"type": "Ready"},
        {"type": "Advance", "done": 1, "total": None, "message": "é"},
        {"type": "Request", "id": 0, "skill": "other", "arguments": {}},
        {"type": "Answer", "id": 0, "output": [1], "metadata": {}, "usage": [1, 0, False], "loaded": None},
        {"type": "Answer", "id": 0, "failure": {"code": "failed", "message": "no", "metadata": {}}},
    ]
    said = bytearray()
    for message in (random.choice(messages) for _ in range(random.randint(1, 4))):
        fields = {key: each if random.randrange(12) else value(random, odd) for key, each in message.items()}
        said += json.dumps(fields).encode() + b"\n"
    for at in (random.randrange(len(said)) for _ in range(random.choice([0, 0, 1, 3]))):
        said[at : at + random.randrange(2)] = random.choice([b"\n", b"\xff", b"[" * 2000, b"9" * 5000, b'"'])

    async def hear(size):
        call = Call(SkillDefinition("skill", ""), {})
        call.listeners = Listeners(on_progress=(progress := []).append)
        try:
            return await FunctionWorker(Pipe(bytes(said), size)).ask(call, Inspect(0)), progress
        except SkillError as error:
            return error.message, progress

    assert await hear(len(said)) == await hear(random.randint(1, 50)), said


YAML = [
    *":#'\"[]{},|>-?\\\t\xa0\x85\u2028é",
    ": ",
    "\n",
    "\n  ",
    "\n- ",
    "a",
    "b: ",
    "&a ",
    "*a",
    "<<: ",
    "0x_",
]
YAML += ["!!int ", "!!bool ", "!!timestamp ", "!!binary ", "!!float ", "!!set ", "2024-13-45", "1:30", "---"]
PROSE = ["Use when:", "mail", "it's", '"it"', "'so'", "[x]", "{y}", "*.pdf", "@me", "`z`", "a:b", "C#", "50%"]


async def front_matter(random):
    """Bad YAML is a ValueError, good YAML is left alone, and repair keeps every word."""
    source = soup(random, YAML, 12)
    with suppress(ValueError):
        parse_yaml(source.encode())
    with suppress(ValueError):
        json.dumps(parse_front_matter(split(f"---\nname: {source}\n---\n")[0]).fields)
    prose = " ".join(random.choice(PROSE) for _ in range(random.randint(2, 5)))
    others = random.choice(["a: [b, c]", "a: &x b\nc: *x", "a: |\n  b: c", "a:\n- b", "a:\n  b: c # d"])
    others += random.choice(["", "\ne:\n  f: g", "\n# e: f: g"])
    wanted = yaml.load(f"{others}\n", yaml.BaseLoader) | {"description": prose}
    assert parse_front_matter(f"description: {prose}\n{others}\n").fields == wanted, (prose, others)


SETTINGS = {
    "default": ["'a'", "2", "X", "L", "L[0]", "D['a']", "f(1)", "C.v", "C().v", "None", "True"],
    "choices": ["L", "D", "range(3)", "sorted(L)", "[*L, 'z']", "[each for each in L if each != X]", "'ab'"],
    "type": ["int", "str", "float", "T"],
    "nargs": ["'?'", "'+'", "'*'", "2", "N"],
    "required": ["True", "B", "not B", "N"],
    "action": ["'store_true'", "'store_false'", "'append'", "'count'", "argparse.BooleanOptionalAction"],
    "dest": ["'same'", "X"],
}
PREAMBLE = """import argparse, contextlib, functools
from outside import UNSEEN, change
X, N, B, T, L, D = 'a', 2, True, int, ['a', 'b'], {'a': 'b'}
def f(a, b='b'): return b
class C: v = 'a'
p = q = argparse.ArgumentParser()
ONCE = iter([1, 1])
"""
STATEMENTS = """X = 'b'; X += 'c'; N = 3; N -= 1; B = UNSEEN; B = False; T = str; L = ['c']; L += ['d']
L.append(X); L.pop(); L.reverse(); L[0] = 'e'; del L[0]; L = L[:]; M = L; M.append('m'); L = M; M = [L]
M[0].append('n'); M = D.get('z', L); M = L or []; M = L if UNSEEN else []; M = list(D.values())
D['l'] = L; D['l'].append('o'); D.update(a='u'); D |= {'c': 'd'}; D.clear(); change(L); change(D)
change(C); change(g); change([g]); change(call=lambda: L.append('p')); C.v = 'b'; setattr(C, 'v', 'c')
g(); g(); X, N = 'd', 1; (X := 'w'); [X := each for each in L]; [L.append(each) for each in 'xy']
(L.append(each) for each in 'xy'); UNSEEN and L.append('q'); assert L.pop(); break; continue; return
raise KeyError; D['missing']; M = D.keys(); M = L.copy(); M = L + []; M = [*reversed(L)]; L = list(M)
list(map(L.append, 'r')); functools.partial(g)(); q = p.add_argument_group()
q = p.add_mutually_exclusive_group(); p.set_defaults(a0=X); M = max([L, L])"""
BLOCKS = """if UNSEEN:; if B:; if X in L:; if not UNSEEN:; for X in L[:]:; for X in D:
for _ in range(UNSEEN):; for _ in 'ab':; while next(ONCE, 0):; with contextlib.suppress(KeyError):
def g():; try:; class E:"""


def statements(random, depth, names):
    for _ in range(random.randint(1, 5 if depth == 2 else 3)):
        kind = random.randrange(4 if depth else 3)
        if kind == 0:
            name = random.choice([f"'--a{next(names)}'"] * 3 + [f"'b{next(names)}'", "f'--{X}'"])
            keys = dict.fromkeys(random.choice([*SETTINGS, "default", "choices"]) for _ in range(2))
            yield f"q.add_argument({name}, {', '.join(f'{k}={random.choice(SETTINGS[k])}' for k in keys)})"
        elif kind < 3:
            yield random.choice(STATEMENTS.replace("\n", "; ").split("; "))
        else:
            yield (head := random.choice(BLOCKS.replace("\n", "; ").split("; ")))
            body = ["global X, N, L"] * (head == "def g():") + [*statements(random, depth - 1, names)]
            yield from (f"  {line}" for line in body)
            yield from ["except KeyError:", "  B = False"] * (head == "try:")


def change(thing=None, call=None):
    """Code that the reader cannot see."""
    if isinstance(thing, type):
        thing.v = "changed"
    elif isinstance(thing, dict):
        thing["a"] = "changed"
    elif isinstance(thing, list) and not (thing and callable(thing[0])):
        thing.append("changed")
    else:
        (call or (thing[0] if isinstance(thing, list) else thing))()


def real_parser(source, unseen):
    sys.modules["outside"] = SimpleNamespace(UNSEEN=unseen, change=change)
    try:
        exec(source, names := {"__name__": "__main__"})
        return names["p"]
    except Exception:
        return None
    finally:
        del sys.modules["outside"]


async def command_lines(random):
    """What the reader is certain of is true of real argparse, whatever the script finds at run time."""
    source = PREAMBLE + "\n".join(["M = []", "def g(): pass", *statements(random, 2, iter(range(999)))])
    source += f"\np.add_argument('--z', default={random.choice(SETTINGS['default'])})\n"
    source += f"p.add_argument('--y', choices={random.choice(SETTINGS['choices'])})\n"
    if not (read := read_command_line(ast.parse(source + "p.parse_args()"))):
        return
    json.dumps(read.schema())
    for parser in filter(None, (real_parser(source, 0), real_parser(source, 2))):
        assert set(read.root.flags) == set(parser._option_string_actions), source
        for ours, real in zip(read.root.parameters, parser._actions[1:], strict=True):
            assert ours.required == bool(real.required) or not ours.flag, source
            if real.nargs != 0:
                assert ours.nargs == real.nargs, source
                assert ours.default in (None, real.default), source
                assert not ours.choices or set(ours.choices) == set(real.choices), source
                assert ours.type == "string" or ours.type == {int: "integer", float: "number"}[real.type], (
                    source
                )


async def scripts(random):
    """No script makes the reader raise, not even one that Python could not run."""
    forms = """_(_); _(_, _); _(*_); _(**_); _(key=_); _[_]; _[_:_]; _[_:_:_]; (_ + _); (_ % _); (_ * _)
    (_ in _); [_, _]; (_, _); {_: _}; {_}; f"{L:{X}}"; (lambda a=_: _); [_ for X in _]
    {_: _ for X, N in _}; (-_); (_ or _); (_).join(_); (_).format(_); (_).get(_); (_).pop(_)
    (_).update(_); (_).setdefault(_, _); (_).append(_); p.add_argument(_)
    p.add_argument('-x', SETTING=_, SETTING=_); p.add_argument('x', SETTING=_)
    argparse.ArgumentParser(parents=[_], conflict_handler='resolve'); p.add_subparsers(dest=_); (p := _)
    (_).add_parser(_, aliases=_); (_).add_argument('-x', SETTING=_); (_).set_defaults(x=_)
    (_).__init__(_)"""
    atoms = """X N L D C f p q UNSEEN None 0 -1 1e999 4611686018427387904 '' '%s' '{}' '-x' 'go' [] dict
    set zip range sorted min str int len list enumerate reversed textwrap.dedent sys.argv super
    argparse.SUPPRESS"""

    def expression(depth):
        if not depth or not random.randrange(4):
            return random.choice(atoms.split())
        form = random.choice(forms.replace("\n", ";").split(";")).strip()
        for key in random.sample([*SETTINGS, "help"], 2):
            form = form.replace("SETTING", key, 1)
        return re.sub(r"\b_\b", lambda _: f"({expression(depth - 1)})", form)

    lines = [f"{random.choice('qLX')} = {expression(3)}" for _ in range(random.randint(1, 3))]
    source = "\n".join([PREAMBLE, "import sys, textwrap", *lines, "p.parse_args()"])
    try:
        if read := read_command_line(ast.parse(source)):
            json.dumps(read.schema(), allow_nan=False)
    except Exception as error:
        raise AssertionError(lines) from error


async def echo(value: Any = None, a: Any = None, text: Any = None):
    return {"value": value, "a": a, "text": text}


@cache
def toolfs():
    registry = SkillRegistry()
    for name, path in (("a", None), ("deep", "/toolfs/a/b"), ("ab", None)):
        registry.add_pack(Pack(name, mount_path=path), [echo])
    return ToolFS(SimpleNamespace(registry=registry, executor=SkillExecutor(registry)))


async def paths(random):
    """A path reaches only the mount that its whole segments name, with the arguments that urllib reads."""
    pieces = [*"/////aab.%#\\\0é\ud800", "echo", "..", "%2e", "%2F", "%61", "%ff", "skills", "calls", "1"]
    path = random.choice(["/toolfs/a/", "/toolfs/", "/toolfs", ""]) + soup(random, pieces, 5)
    query = soup(
        random, [*"&&==+%?#;2é\ud800", "a=", "&text=", "value", "%20", "%2B", "%26", "%C3%A9", "%ff"]
    )
    answer = await toolfs().read(f"{path}?{query}")
    json.dumps(answer, ensure_ascii=False).encode()
    if answer.get("success"):
        segments = [unquote(each) for each in path.split("/") if each]
        assert not {".", ".."} & set(segments), path
        assert answer["metadata"]["skill_name"] == ("deep" if segments[1:3] == ["a", "b"] else segments[1]), (
            path
        )
        wanted = {"value": [], "a": [], "text": []}
        for key, each in parse_qsl(query, keep_blank_values=True, errors="strict"):
            wanted[key].append(each)
        assert answer["result"] == {k: v if v[1:] else next(iter(v), None) for k, v in wanted.items()}, query


def resolved(data, outputs):
    """The manual's rules for references. Raises where one leads nowhere."""
    if isinstance(data, dict) and "$from" in data:
        assert type(data["$from"]) is int
        assert data.keys() <= {"$from", "path"}
        found, path = outputs[data["$from"]], data.get("path", "")
        for part in (path.split(".") if path else []) if isinstance(path, str) else path:
            if isinstance(found, list):
                found = {str(at - len(found) * end): x for at, x in enumerate(found) for end in (0, 1)}
            found = found[str(part)]
        return found
    if isinstance(data, dict) and data.keys() == {"$literal"}:
        return data["$literal"]
    if isinstance(data, dict):
        return {key: resolved(each, outputs) for key, each in data.items()}
    return [resolved(each, outputs) for each in data] if isinstance(data, list) else data


async def references(random):
    """An operation that succeeds got what a plain reading of its references gives, and no other can."""
    written = []
    for position in range(random.randint(1, 4)):
        parts = ["value", *(random.choice(["a", "0", "1", "-1", "0_0", " 0", ""]) for _ in range(2))]
        parts = parts[: random.randrange(4)]
        earlier = {"$from": random.randrange(position or 1), "path": random.choice([parts, ".".join(parts)])}
        leaves = [0, False, "", None, "x_placeholder", [[1], 2]] + [earlier] * 4 * bool(position)
        written.append(value(random, leaves, ["a", "0", "$literal"] * 5 + ["$from"], 2))
    run = {"type": "execute_code_skill", "skill_path": "/toolfs/a"}
    answer = await toolfs().execute({"operations": [run | {"skill_data": {"value": x}} for x in written]})
    outputs = {}
    for position, (data, result) in enumerate(zip(written, answer["results"], strict=True)):
        try:
            outputs[position] = await echo(resolved(data, outputs))
        except (AssertionError, LookupError, TypeError):
            assert not result["success"], written
            continue
        if not result.get("error", "").startswith("invalid_params: Nothing ran"):
            assert json.dumps(result["code"]["output"]) == json.dumps(outputs[position]), written


WATCHED = {
    worker_messages: "sandbox.workers",
    front_matter: "loaders.document|skills.yamlfile",
    command_lines: "loaders.arguments",
    scripts: "loaders.arguments",
    paths: "toolfs|core.mounts",
    references: "compose.references|compose.steps",
    http_requests: "sandbox.gateway.http",
    dns_queries: "sandbox.gateway.lookups",
    change_records: "sandbox.changes.journal",
    locks: "loaders.installing|loaders.stored",
    needs: "loaders.needs",
}
TARGETS = {each.__name__: each for each in WATCHED}


class Steered(Random):
    """Makes each choice from the fuzzer's next byte."""

    def __init__(self, data):
        super().__init__(0)
        self.data = iter(data)

    def randrange(self, start, stop=None):
        choices = range(start) if stop is None else range(start, stop)
        byte = next(self.data, None)
        return super().choice(choices) if byte is None or len(choices) > 256 else choices[byte % len(choices)]

    def choice(self, choices):
        return choices[self.randrange(len(choices))]


if __name__ == "__main__":
    import atheris

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    args, options = parser.parse_known_args()
    target = TARGETS[args.target]
    with asyncio.Runner() as runner:
        runner.run(target(Random(0)))  # Some modules are imported only when they are first used.
        for each in gc.get_objects():
            if type(each) is FunctionType and re.match(
                f"skillyard.({WATCHED[target]})", each.__module__ or ""
            ):
                atheris.instrument_func(each)
        atheris.Setup(
            [sys.argv[0], "-timeout=10", "-max_len=256", "-len_control=0", *options],
            lambda data: runner.get_loop().run_until_complete(target(Steered(data))),
        )
        atheris.Fuzz()
