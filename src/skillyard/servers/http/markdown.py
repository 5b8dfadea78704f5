"""A skill's instructions as a tree that the console draws. It holds text and plain tags, and never markup."""

from typing import Any, TypeAlias

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

Node: TypeAlias = str | dict[str, Any]
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def markdown_tree(text: str) -> list[Node]:
    """Each node is a text, or `{tag, children}` with perhaps `href` or `start`."""
    return _children_of(SyntaxTreeNode(_PARSER.parse(text)))


def _children_of(parent: SyntaxTreeNode) -> list[Node]:
    return [node for child in parent.children for node in _nodes_for(child)]


def _nodes_for(node: SyntaxTreeNode) -> list[Node]:
    match node.type:
        case "text":
            return [node.content]
        case "softbreak":
            return [" "]
        case "image":  # Nothing is loaded, so it stays as it was written.
            return [f"![{node.content}]({node.attrs.get('src', '')})"]
        case "fence" | "code_block":
            # What follows a fence is shown too, unless it only names a language, since a model reads it.
            extra = "" if len(node.info.split()) <= 1 else f"{node.info}\n"
            return [{"tag": "pre", "children": [extra + node.content.removesuffix("\n")]}]
        case "code_inline":
            return [{"tag": "code", "children": [node.content]}]
    if node.type == "inline" or node.hidden:
        return _children_of(node)
    attributes = {key: value for key, value in node.attrs.items() if key in ("href", "start")}
    return [{"tag": node.tag, "children": _children_of(node), **attributes}]
