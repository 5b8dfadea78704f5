import ast
import subprocess
import sys
from textwrap import dedent

import msgspec
import pytest

from skillyard.loaders.arguments import CommandLine, read_command_line


def read(source):
    return read_command_line(ast.parse(dedent(source)))


def around(body):
    return f"import argparse, os, sys\np = argparse.ArgumentParser()\n{dedent(body)}\np.parse_args()"


def properties(body):
    return read(around(body)).schema()["properties"]


REPORT = '''
"""Summarise a table."""
import argparse
from pathlib import Path

FORMATS = {"json": print, "csv": print}
LIMIT = 2 * 5

def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="The table")
    parser.add_argument("-n", "--max-rows", type=int, default=LIMIT, help="Rows (default: %(default)s, 1%%)")
    parser.add_argument("--format", choices=sorted(FORMATS), required=True, help=f"{' or '.join(FORMATS)}")
    parser.add_argument("--size", nargs=2, type=float)
    parser.add_argument("--no-header", dest="header", action="store_false", help=f"See {Path.home()}")
    parser.add_argument("--debug", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version="1")
    args = parser.parse_args()

if __name__ == "__main__":
    raise SystemExit(main())
'''


def test_declarations_become_named_typed_described_parameters():
    command_line = read(REPORT)
    assert command_line.description == "Summarise a table."
    assert command_line.schema() == {
        "type": "object",
        "properties": {
            "table": {"type": "string", "description": "The table"},
            "max_rows": {"type": "integer", "default": 10, "description": "Rows (default: 10, 1%)"},
            "format": {"type": "string", "enum": ["csv", "json"], "description": "json or csv"},
            "size": {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2},
            "no_header": {"type": "boolean", "default": False, "description": "See …"},
        },
        "additionalProperties": False,
        "required": ["table", "format"],
    }


def test_a_cached_command_line_works_without_the_reader():
    program = """
import sys, msgspec
from skillyard.loaders.arguments import CommandLine
line = msgspec.json.decode(sys.stdin.read(), type=CommandLine)
print(*line.argv({"table": "t", "format": "csv"}), "skillyard.loaders.arguments.reader" in sys.modules)
"""
    cached = msgspec.json.encode(read(REPORT))
    assert msgspec.json.decode(cached, type=CommandLine) == read(REPORT)
    done = subprocess.run([sys.executable, "-c", program], input=cached, capture_output=True, check=True)
    assert done.stdout.split() == [b"t", b"--format", b"csv", b"False"]


def test_one_enum_picks_the_subcommand_and_options_say_where_they_belong():
    schema = read(
        around("""
        sub = p.add_subparsers(dest="action")
        sub.required = True
        listing = sub.add_parser("list", aliases=["ls"], help="Show all")
        listing.add_argument("--limit", type=int, default=5)
        add = sub.add_parser("remote").add_subparsers(required=True).add_parser("add")
        add.add_argument("url", help="Where")
        """)
    ).schema()
    assert schema["properties"] == {
        "action": {
            "type": "string",
            "enum": ["list", "ls", "remote add"],
            "description": "The subcommand to run.\nlist (or ls): Show all",
        },
        "limit": {"type": "integer", "description": "For list: Default: 5."},
        "url": {"type": "string", "description": "For remote add: Where. Required."},
    }
    assert schema["required"] == ["action"]
    chosen = {"properties": {"action": {"enum": ["remote add"]}}, "required": ["action"]}
    assert schema["allOf"] == [{"if": chosen, "then": {"required": ["url"]}}]


def test_names_that_are_reserved_or_taken_are_changed_by_rule():
    names = properties("""
        p.add_argument("args")
        p.add_argument("--stdin", action="store_true")
        p.add_argument("input")
        p.add_argument("--input", dest="other")
        p.add_argument("-o", dest="output")
        p.add_argument("--command")
        p.add_subparsers().add_parser("go")
    """)
    assert " ".join(names) == "subcommand script_args script_stdin input input_option output command"


WAYS_TO_DECLARE = {
    "aliased imports": """
        from argparse import ArgumentParser as Parser
        import sys as system
        p = Parser(); p.add_argument("--a"); p.add_argument("--b"); p.parse_args(system.argv[1:])
    """,
    "helpers": """
        import argparse, sys
        def option(parser, *names, **more):
            more.setdefault("help", "")
            parser.add_argument(*names, **more)
        def build(extra=False):
            parser = argparse.ArgumentParser()
            option(parser.add_argument_group("Main"), "--a")
            if extra:
                option(parser, "--b")
            return parser
        def main(argv=None):
            build(extra=True).parse_args(sys.argv[1:] if argv is None else argv)
        try:
            sys.exit(main())
        except KeyboardInterrupt:
            pass
    """,
    "a subclass": """
        import argparse
        class Parser(argparse.ArgumentParser):
            def __init__(self, **settings):
                super().__init__(**settings)
                self.add_argument("--a")
            def error(self, message):
                raise SystemExit(message)
        p = Parser(prog="x"); p.add_argument("--b"); p.parse_args()
    """,
    "an application class": """
        import argparse, asyncio
        class App:
            NAMES = ("a", "b")
            def __init__(self):
                self.parser = argparse.ArgumentParser()
                for name in self.NAMES:
                    self.parser.add_argument("--" + name)
            async def run(self):
                self.parser.parse_args()
        asyncio.run(App().run())
    """,
    "loops": """
        import argparse
        p = argparse.ArgumentParser()
        for name, more in {"a": {"type": int}, "skip": {}, "b": dict(help="B"), "end": {}, "c": {}}.items():
            if name == "skip":
                continue
            if name == "end":
                break
            p.add_argument(f"--{name}", **more)
        p.parse_args()
    """,
    "parents and resolved conflicts": """
        import argparse as ap
        base = ap.ArgumentParser(add_help=False); base.add_argument("--a"); base.add_argument("--b")
        p = ap.ArgumentParser(parents=[base], conflict_handler="resolve"); p.add_argument("--b")
        p.parse_known_args()
    """,
    "an early return before the parser is made": """
        import argparse, os
        def main():
            if os.getenv("OFF"):
                return 1
            p = argparse.ArgumentParser(); p.add_argument("--a")
            if os.getenv("BAD"):
                p.error("bad")
            p.add_argument("--b")
            if not p.parse_args().a:
                p.parse_args(["--help"])
        main()
    """,
}


@pytest.mark.parametrize("source", WAYS_TO_DECLARE.values(), ids=WAYS_TO_DECLARE)
def test_a_parser_is_found_however_it_is_built(source):
    assert list(read(source).schema()["properties"]) == ["a", "b"]


@pytest.mark.parametrize(
    ("setup", "keywords", "expected"),
    [
        ("", "type=int, choices=range(1, 4)", {"type": "integer", "enum": [1, 2, 3]}),
        ("", "type=int, choices=range(101)", {"type": "integer", "minimum": 0, "maximum": 100}),
        ("C = ['a']; C.append('b'); C += ['c']", "choices=C", {"type": "string", "enum": ["a", "b", "c"]}),
        ("C = ['a']\nif os.name: C.append('b')", "choices=C", {"type": "string"}),
        ("C = ['a']; os.fill(C)", "choices=C", {"type": "string"}),
        ("C = {'k': ['a']}; C[os.name].append('b')", "choices=C['k']", {"type": "string"}),
        ("C = ['a']; C.remove('a')", "choices=C", {"type": "string"}),
        ("D = 1\nif os.name: D = 2", "type=int, default=D", {"type": "integer"}),
        ("D = 1\nfor _ in os.environ: D += 1", "type=int, default=D", {"type": "integer"}),
        ("D = 1\ndef f():\n global D\n D = 2\nf()", "type=int, default=D", {"type": "integer", "default": 2}),
        ("D = 1\ndef f():\n global D\n D = 2\nos.call(f)", "type=int, default=D", {"type": "integer"}),
        ("C = ['a']\ndef f(): C.append('b')\nos.call(f)", "choices=C", {"type": "string"}),
        ("D = 1\nfrom local import *", "type=int, default=D", {"type": "integer"}),
        ("", "type=int, choices=range(1, 65536)", {"type": "integer", "minimum": 1, "maximum": 65535}),
        ("", "default=os.getenv('X', 'y')", {"type": "string"}),
        ("", "type=float, default=float('inf')", {"type": "number"}),
        ("def n(t):\n if int(t) < 0: raise ValueError(t)\n return int(t)", "type=n", {"type": "integer"}),
        ("def n(t): return int(t.rstrip('k'))", "type=n", {"type": "string"}),
        (
            "import enum\nclass E(str, enum.Enum):\n A = 'a'\n B = 'b'",
            "choices=[e.value for e in E], default=E.B.value",
            {"type": "string", "enum": ["a", "b"], "default": "b"},
        ),
        (
            "C = {'a': 1}\ndef add(f): C[f.__name__] = f\n@add\ndef b(): ...",
            "choices=list(C)",
            {"type": "string"},
        ),
        (
            "import dataclasses\n@dataclasses.dataclass\nclass K:\n n: int = 1",
            "type=int, default=K(2).n",
            {"type": "integer"},
        ),
    ],
)
def test_the_schema_states_only_what_is_known(setup, keywords, expected):
    assert properties(f"{setup}\np.add_argument('--x', {keywords})") == {"x": expected}


@pytest.mark.parametrize(
    "body",
    [
        "if os.name == 'nt': p.add_argument('--x')",
        "os.name and p.add_argument('--x')",
        "try:\n import yaml\n p.add_argument('--x')\nexcept ImportError: pass",
        "for name in os.environ: p.add_argument('--x')",
        "for name in 'ab':\n if os.getenv(name): continue\n p.add_argument(name)",
        "for name in 'ab':\n p.add_argument(name)\n if os.name: continue\n else: break",
        "[p.add_argument(name) for name in 'ab' if os.getenv(name)]",
        "def f():\n if os.name: return\n p.add_argument('--x')\nf()",
        "def f(): p.add_argument('--x')\nos.call(f)",
        "from shared import common\ndef f(): common(p)\nf()",
        "from shared import common\ndef f(): common(p)\nos.call(f)",
        "from shared import base\np = argparse.ArgumentParser(parents=[base])",
        "from shared import p",
        "p.add_argument(os.name)",
        "p.add_argument('--x', **os.environ)",
        "p.add_argument('--x', nargs=os.cpu_count())",
        "p.add_argument('--x', required=bool(os.name))",
        "p.add_argument('--x', action=os.Action)",
        "p.add_argument('--x').required = True",
        "p.add_argument('--x'); p.add_argument('--x')",
        "p.add_argument('--x', help='\\ud800')",
        "p.add_argument('--x', nargs=True)",
        "p._actions.pop()",
        "p.add_argument('x', nargs='?'); p.add_subparsers().add_parser('go')",
        "p = argparse.ArgumentParser(prefix_chars='+')",
        "p.parse_known_args(); p.add_argument('--x')",
        "argparse.ArgumentParser().parse_known_args()",
        "p.parse_args(sys.argv[2:])",
        "p.parse_args(['fixed'])",
        "sys.argv.pop(1)",
        "sys.argv = ['x']",
        "if sys.argv[1] == 'old': sys.exit()",
        "exec(os.name)",
        "class P(argparse.ArgumentParser):\n def _parse_optional(self, word): ...\np = P()",
    ],
)
def test_a_command_line_in_doubt_is_not_typed(body):
    assert read(around("")) is not None
    assert read(around(body)) is None


@pytest.mark.parametrize("source", ["print(1)", "import optparse\noptparse.OptionParser().parse_args()"])
def test_a_script_without_argparse_is_not_typed(source):
    assert read(source) is None


def test_reading_runs_nothing(tmp_path):
    marker = tmp_path / "ran"
    assert properties(f"p.add_argument('--x', default=open({str(marker)!r}, 'w').name)")
    assert not marker.exists()


GROWTH = {
    "nested loops": "for a in range(999):\n for b in range(999):\n  for c in range(999): pass",
    "doubled text": "s = 'x'\nfor _ in range(99): s += s",
    "doubled list": "s = [1]\nfor _ in range(99): s += s",
    "shared nesting": "s = (1,)\nfor _ in range(99): s = (s, s)\nstr(s)",
    "nested keys": "s = (1,)\nfor _ in range(99): s = (s, s)\ndict([(s, 1)])",
    "wide zips": "r = list(range(1999))\nw = [r for _ in r]\nkept = [zip(*w) for _ in r]",
    "a cycle": "s = []\ns.append(s)\np.add_argument('--x', default=s)",
    "doubled calls": "def f0(): pass\n"
    + "".join(f"def f{n + 1}(): {f'f{n}();' * 9}\n" for n in range(12))
    + "f12()",
    "deep expression": "x = " + "+".join(["1"] * 900),
    "many nodes": "def unused():\n" + " x\n" * 70_000,
    "aliases of aliases": "q = p\nfor _ in range(7):\n"
    " q = q.add_subparsers(required=True).add_parser('z', aliases=list('abcdefghijklmnop'))",
}


@pytest.mark.parametrize("body", GROWTH.values(), ids=GROWTH)
def test_source_that_asks_for_too_much_work_is_not_typed(body):
    assert read(around(body)) is None


@pytest.mark.parametrize(
    "value",
    [
        "'x' * 10**12",
        "9**9**9",
        pytest.param("0x" + "f" * 5000, id="a long number"),
        "f'{1:>999999999999}'",
        "'%999999999999d' % 1",
        "'{:>999999999999}'.format(1)",
        "'{0.__class__}'.format(1)",
        "list(range(999999999999))",
        "dict([range(999999999999)])",
        "''.join(range(999999999999))",
        "(lambda f: f(f))(lambda f: f(f))",
    ],
)
def test_a_costly_value_is_left_unknown(value):
    assert properties(f"p.add_argument('--x', default={value})") == {"x": {"type": "string"}}


@pytest.mark.parametrize(
    ("change", "default"),
    [
        ("os.load(Settings)", "Settings.size"),
        ("os.load(settings := Settings())", "settings.size"),
        ("assert sizes.pop()", "sizes[-1]"),
        ("[size := each for each in sizes]", "size"),
        ("later = (sizes.pop() for _ in 'a')", "sizes[-1]"),
        ("os.load([lambda: sizes.pop()])", "sizes[-1]"),
    ],
)
def test_a_default_that_the_script_may_have_changed_is_never_misread(change, default):
    start = "size, sizes = 1, [3, 2]\nclass Settings: size = 1"
    found = properties(f"{start}\n{change}\np.add_argument('--x', type=int, default={default})")
    assert found["x"].get("default") == (3 if change.startswith("assert") else None)
