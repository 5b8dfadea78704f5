"""A script's argparse declarations as typed parameters, read without running the script."""

from typing import TYPE_CHECKING

from skillyard.skills.command_line import CommandLine

if TYPE_CHECKING:
    import ast

__all__ = ["CommandLine", "read_command_line"]


def read_command_line(tree: "ast.Module") -> CommandLine | None:
    """The script's command line, or None if it has no argparse or cannot be read with certainty."""
    # Imported late: a warm start decodes cached command lines and reads no source.
    from .reader import read

    return read(tree)
