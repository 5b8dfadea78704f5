"""Our own scripts, with the real argparse as the oracle."""

import ast
import re
import sys
from textwrap import dedent
from unittest import mock

import jsonschema_rs
import pytest
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

from skillyard.loaders.arguments import read_command_line


class Script:
    def __init__(self, body, options="", parse="parse_args"):
        self.source = (
            f"import argparse, sys\np = argparse.ArgumentParser({options})\n"
            f"{dedent(body)}\nparsed = p.{parse}()"
        )
        self.command_line = read_command_line(ast.parse(self.source))
        self.schema = self.command_line.schema()

    def argv(self, arguments):
        """Fill in the defaults and validate, as the executor does."""
        defaults = {name: p["default"] for name, p in self.schema["properties"].items() if "default" in p}
        jsonschema_rs.validate(self.schema, defaults | arguments)
        return self.command_line.argv(defaults | arguments)

    def parse(self, words):
        names = {}
        with mock.patch.object(sys, "argv", ["script", *words]):
            exec(self.source, names)
        return vars(names["parsed"])

    def call(self, **arguments):
        return self.parse(self.argv(arguments))


SUBCOMMANDS = """
    p.add_argument("--tags", nargs="+")
    p.add_argument("--quiet", action="store_true")
    sub = p.add_subparsers(dest="command")
    get = sub.add_parser("get", aliases=["g"])
    get.add_argument("key")
    get.add_argument("--limit", type=int, default=5)
    get.add_argument("--format", choices=["csv"])
    put = sub.add_parser("put")
    put.add_argument("--key", type=int, nargs="+")
    put.add_argument("--format", choices=["xml"])
"""


@pytest.mark.parametrize(
    ("body", "arguments"),
    [
        ("p.add_argument('--name')", {"name": "--help"}),
        ("p.add_argument('-n')", {"n": "-n"}),
        ("p.add_argument('-n')", {"n": ""}),
        ("p.add_argument('-n')", {"n": "=x"}),
        ("p.add_argument('name')", {"name": "-h"}),
        ("p.add_argument('--x', nargs='+')", {"x": ["-h"]}),
        ("p.add_argument('--x', nargs='+')", {"x": ["- one", "-", "-2"]}),
        ("p.add_argument('--x', nargs=2, type=float)", {"x": [-1e-9, -1e30]}),
        ("p.add_argument('--x', action='append')", {"x": ["-a", "--b"]}),
        ("p.add_argument('--x', action='extend', nargs='+')", {"x": ["-a", "--b"]}),
        ("p.add_argument('--x', nargs='*'); p.add_argument('y', nargs='+')", {"x": [], "y": ["a", "-b"]}),
        ("p.add_argument('x'); p.add_argument('y', nargs='...')", {"x": "ls", "y": ["-l", "--help"]}),
        ("p.add_argument('--x', nargs='...'); p.add_argument('y')", {"x": ["-h"], "y": "a"}),
        ("p.add_argument('--x', type=bool, default=True)", {"x": False}),
        ("p.add_argument('--x', type=int)", {"x": 3.0}),
        ("p.add_argument('-v', action='count')", {"v": 3}),
        ("p.add_argument('--x', action=argparse.BooleanOptionalAction, default=True)", {"x": False}),
        (
            "p.add_argument('--x', action='store_true', default=True)\n"
            "p.add_argument('--plain', dest='x', action='store_false')",
            {"x": False},
        ),
        (SUBCOMMANDS, {"command": "g", "key": "--limit", "tags": ["-t"], "format": "csv"}),
        (SUBCOMMANDS, {"command": "put", "key": [-1, 2], "tags": ["a", "b"], "quiet": True}),
        (
            "p.add_argument('x'); p.add_subparsers(dest='c').add_parser('go').add_argument('y')",
            {"x": "-a", "c": "go", "y": "-b"},
        ),
        (
            "base = argparse.ArgumentParser(add_help=False); base.add_argument('--x', default='d')\n"
            "p = argparse.ArgumentParser(parents=[base])\n"
            "p.add_subparsers(dest='c').add_parser('go', parents=[base])",
            {"c": "go", "x": "given"},
        ),
    ],
)
def test_the_script_receives_the_values_that_were_given(body, arguments):
    assert Script(body).call(**arguments).items() >= arguments.items()


def test_true_gives_a_flag_without_its_optional_value():
    script = Script("p.add_argument('--log', nargs='?', const='auto'); p.add_argument('x')")
    assert script.call(log=True, x="-a") == {"log": "auto", "x": "-a"}
    assert script.call(log=False, x="a") == {"log": None, "x": "a"}


def test_true_is_not_mistaken_for_a_default_of_one():
    assert Script("p.add_argument('-j', type=int, nargs='?', const=8, default=1)").call(j=True) == {"j": 8}


def test_a_skipped_positional_keeps_its_default():
    script = Script("p.add_argument('a', nargs='?', default='.'); p.add_argument('b', nargs='?')")
    assert script.call(b="x") == {"a": ".", "b": "x"}


def test_a_value_is_never_read_as_a_file_of_arguments():
    script = Script("p.add_argument('--to'); p.add_argument('x', nargs='?')", "fromfile_prefix_chars='@'")
    assert script.call(to="@home")["to"] == "@home"
    with pytest.raises(ValueError, match="'@home' in 'x' as a file"):
        script.argv({"x": "@home"})


@pytest.mark.parametrize(
    "body",
    [
        "p.add_argument('--x', action='append', default=['a'])",
        "p.add_argument('-v', action='count', default=1)",
        "p.add_argument('--x', default=5); p.add_argument('--y', default=None)",
        "p.add_argument('--x', default='auto', choices=['a'])",
        "p.add_argument('--x', default='-d'); p.add_argument('--y', nargs='+', default=['-a', '-b'])",
        "p.add_argument('--x', default=argparse.SUPPRESS)",
        "g = p.add_mutually_exclusive_group()\n"
        "g.add_argument('--x', default='aa'); g.add_argument('--y', default='bb')",
        SUBCOMMANDS,
    ],
)
def test_filled_in_defaults_add_nothing_to_the_command_line(body):
    assert Script(body).argv({}) == []


@pytest.mark.parametrize(
    "more",
    [
        "if len(sys.argv) == 1: sys.exit()",
        "def later(): return '--x' in sys.argv",
        "p.set_defaults(x=2)",
        "p.set_defaults(**sys.settings)",
        "p.add_argument('--other', dest='x')",
        "p.add_subparsers().add_parser('go').set_defaults(x=2)",
    ],
)
def test_a_value_equal_to_the_default_is_passed_if_the_script_could_tell(more):
    declaration = "p.add_argument('--x', type=int, default=1)"
    assert Script(declaration).argv({"x": 1}) == []
    assert Script(f"{declaration}\n{more}").argv({"x": 1}) == ["--x", "1"]


EXCLUSIVE = """
    g = p.add_mutually_exclusive_group(required=True)
    g.add_argument("--a", action="store_true")
    g.add_argument("--b", default="b")
"""


def test_a_false_switch_does_not_count_in_an_exclusive_group():
    assert Script(EXCLUSIVE).call(a=False, b="x") == {"a": False, "b": "x"}


@pytest.mark.parametrize(
    ("body", "arguments", "message"),
    [
        (EXCLUSIVE, {"a": True, "b": "x"}, "'a' and 'b' exclude each other"),
        (EXCLUSIVE, {}, "requires one of: a, b"),
        (SUBCOMMANDS, {"command": "put", "limit": 1}, "'put' does not take 'limit'.*one of: get, g"),
        (SUBCOMMANDS, {"limit": 1}, "'limit' belongs to a subcommand"),
        (SUBCOMMANDS, {"command": "put", "format": "csv"}, "Give one of: xml"),
        (SUBCOMMANDS, {"command": "put", "key": "k"}, "type integer"),
        (SUBCOMMANDS, {"command": "put", "tags": ["a", "b"]}, "the word after 'tags'"),
        ("p.add_argument('--x', nargs='+')", {"x": ["a", "-h"]}, "'-h' in 'x' as an option"),
        ("p.add_argument('x', nargs='...')", {"x": ["-h"]}, "'-h' in 'x' as an option"),
        ("p.add_argument('--x')", {"x": "--"}, "drops the value '--'"),
        ("p.add_argument('--x')", {"x": "a\0"}, "NUL"),
        ("p.add_argument('--x', action='store_true', default=True)", {"x": False}, "no way to turn 'x' off"),
        ("p.add_argument('--x', action='store_true', required=True)", {"x": False}, "Set it to true"),
        ("p.add_argument('a', nargs='?'); p.add_argument('b', nargs='?')", {"b": "x"}, "Give 'a' too"),
        ("p.add_argument('a', nargs='*'); p.add_argument('b', nargs='?')", {"b": "x"}, "as part of 'a'"),
        (
            "p.add_argument('--out-a'); p.add_argument('--out-b')\n"
            "p.add_subparsers().add_parser('go').add_argument('--out')",
            {"command": "go", "out": "x"},
            "cannot tell '--out' from --out-a or --out-b",
        ),
    ],
)
def test_what_argparse_cannot_be_told_is_refused_with_the_cause(body, arguments, message):
    with pytest.raises(ValueError, match=message):
        Script(body).argv(arguments)


AWKWARD = [
    "",
    "-",
    "--",
    "-h",
    "--help",
    "--he",
    "-a",
    "--b0",
    "-1",
    "-1e3",
    "- x",
    "-a b",
    "@x",
    "go",
    "=",
    "a=b",
]
VALUES = {
    "str": st.sampled_from(AWKWARD) | st.text("-=@ ab0é\n", max_size=4) | st.just("plain"),
    "int": st.integers(-9, 9),
    "float": st.floats(allow_nan=False, allow_infinity=False),
}


@st.composite
def declarations(draw, parser, letters, is_last):
    """Lines that declare arguments, the values to give, and what the script must then see."""
    lines, arguments, expected = [], {}, {}
    for letter in letters[: draw(st.integers(0, len(letters)))]:
        flag = draw(st.sampled_from(["", f"-{letter}", f"--{letter}0", f"-{letter}0"]))
        name = flag.lstrip("-") or letter
        kind = draw(st.sampled_from(["str", "str", "int", "float"]))
        action = draw(st.sampled_from(["store", "store", "append", "extend"])) if flag else "store"
        shapes = ["+", "*", 2] if action == "extend" else [None, 1, 2]
        if action != "extend" and (flag or is_last):
            shapes += ["?", "*", "+"] + ["..."] * (is_last and action == "store" and kind == "str")
        nargs = draw(st.sampled_from(shapes))
        values = VALUES[kind]
        if nargs not in (None, "?"):
            least = nargs if isinstance(nargs, int) else int(nargs == "+" or action == "extend")
            values = st.lists(values, min_size=least, max_size=nargs if isinstance(nargs, int) else 3)
        if action == "append":
            values = st.lists(values, min_size=1, max_size=2)
        default = draw(st.none() | values) if action == "store" and flag else None
        lines.append(
            f"{parser}.add_argument({flag or name!r}, action={action!r}, type={kind}, nargs={nargs!r}, "
            f"default={default!r})"
        )
        expected[name] = [] if not flag and nargs in ("*", "...") else default
        if (not flag and nargs not in ("?", "*", "...")) or draw(st.booleans()):
            arguments[name] = expected[name] = draw(values)
    return lines, arguments, expected


@st.composite
def calls(draw):
    depth = draw(st.integers(0, 2))
    body, arguments, expected = [], {}, {}
    for level, letters in enumerate(["abcd", "efg", "ijk"][: depth + 1]):
        parser = "p" + "p" * level
        if level:
            body.append(f"{parser} = {parser[1:]}.add_subparsers().add_parser('go')")
            arguments["command"] = " ".join(["go"] * level)
        lines, values, seen = draw(declarations(parser, letters, level == depth))
        body, arguments, expected = body + lines, arguments | values, expected | seen
    options = draw(st.sampled_from(["", "fromfile_prefix_chars='@'", "allow_abbrev=False"]))
    intermixed = not depth and "..." not in "".join(body) and draw(st.booleans())
    parse = "parse_intermixed_args" if intermixed else "parse_args"
    return "\n".join(body), options, parse, arguments, expected


@given(calls())
@settings(max_examples=400, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
def test_argparse_reads_back_whatever_is_not_refused(call):
    *source, arguments, expected = call
    script = Script(*source)
    jsonschema_rs.validate(script.schema, arguments)
    try:
        words = script.argv(arguments)
    except ValueError as error:
        is_awkward = re.search(r"'[-@]", repr(arguments))
        if not is_awkward and not re.search("the word after|comes after|as part of", str(error)):
            raise
        reject()
    assert script.parse(words) == expected
