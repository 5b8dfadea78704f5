"""What a query does with its tables and columns, as DuckDB's syntax tree shows it.

All names here are in lower case, since SQL ignores case.
"""

from collections.abc import Collection, Iterator
from typing import Any, TypeAlias

Node: TypeAlias = dict[str, Any]

_ORDERING_TESTS = ("COMPARE_LESSTHAN", "COMPARE_GREATERTHAN", "COMPARE_BETWEEN", "COMPARE_NOT_BETWEEN")
_EQUALITY_TESTS = ("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN")
_ORDERING_FUNCTIONS = ("min", "max", "greatest", "least", "median", "quantile", "percentile", "list_sort")
_SUMMING_FUNCTIONS = ("sum", "fsum", "kahan_sum", "avg", "favg", "mean", "median", "stddev", "var")
# What these give no longer depends on how the text of their argument sorts.
_CONVERTING_FUNCTIONS = ("count", "length", "len", "strptime", "try_strptime", "approx_count_distinct")


def nodes(tree: Any) -> Iterator[Node]:
    pending = [tree]
    while pending:
        if isinstance(node := pending.pop(), list):
            pending += node
        elif isinstance(node, dict):
            yield node
            pending += node.values()


def function_of(node: Node) -> str:
    return str(node.get("function_name", "")).lower()


def table_names(tree: Node) -> list[str]:
    """Give the tables that the query reads, as it spells them. Those that WITH defines are among them."""
    return sorted({node["table_name"] for node in nodes(tree) if node.get("type") == "BASE_TABLE"})


def defined_tables(tree: Node) -> set[str]:
    return {entry["key"].lower() for node in nodes(tree) for entry in node.get("cte_map", {}).get("map", [])}


def needed_columns(tree: Node) -> set[str] | None:
    """Give every name that may be a column's, or None if the query can reach columns without naming them."""
    names = set()
    for node in nodes(tree):
        if _is_unnamed(node) or node.get("ref_type") == "NATURAL" or "column_name_alias" in node:
            return None
        if node.get("type") in ("PIVOT", "SHOW_REF"):
            return None
        names |= {name.lower() for name in node.get("column_names", []) + node.get("using_columns", [])}
    # A table's own name stands for its whole row.
    tables = {
        str(node.get("alias", node["table_name"])).lower() for node in nodes(tree) if "table_name" in node
    }
    whole_rows = any(
        [table] == [*map(str.lower, node.get("column_names", []))] for node in nodes(tree) for table in tables
    )
    return None if whole_rows else names


def select_list(tree: Node) -> list[Node]:
    """Give the items that name the result's columns."""
    while "children" in tree:
        tree = tree["children"][0]
    return list(tree.get("select_list", []))


class Uses:
    """Follows one column through a query, also under the aliases that the query gives it."""

    def __init__(self, tree: Node, column: str) -> None:
        self._tree, self._names = tree, {column.lower()}
        count = 0
        while count < len(self._names):
            count = len(self._names)
            for node in nodes(tree):
                self._names |= {name.lower() for name in self._aliases(node)}

    def is_ordered(self) -> bool:
        """Tell whether the query sorts the column, ranks it or compares its size, without casting it."""
        for node in nodes(self._tree):
            ranks = function_of(node).startswith(_ORDERING_FUNCTIONS + _SUMMING_FUNCTIONS)
            if (ranks or str(node.get("type")).startswith(_ORDERING_TESTS)) and self._holds(_operands(node)):
                return True
            # The second argument of these is the one that is ranked.
            if function_of(node).startswith(("arg_m", "argm")) and self._holds(node.get("arguments", [])[1:]):
                return True
            if self._holds([node.get("orders"), node.get("arg_orders")]) or self._is_sorted_by_place(node):
                return True
        return False

    def is_matched(self) -> bool:
        """Tell whether the query tests the column for equality, without casting it."""
        return any(node.get("type") in _EQUALITY_TESTS and self._holds(node) for node in nodes(self._tree))

    def is_summed(self) -> bool:
        sums = (node for node in nodes(self._tree) if function_of(node).startswith(_SUMMING_FUNCTIONS))
        return any(self._holds(node, through_casts=True) for node in sums)

    def selects_rows(self) -> bool:
        """Tell whether the query filters or groups by the column."""
        parts = ("where_clause", "group_expressions", "filter", "when_expr", "partitions")
        for node in nodes(self._tree):
            chosen = [node.get(part) for part in parts]
            groups_by_place = any(map(_is_place, node.get("group_expressions", [])))
            if groups_by_place or node.get("aggregate_handling") == "FORCE_AGGREGATES":
                chosen += [item for item in node["select_list"] if item["class"] == "COLUMN_REF"]
            if self._holds(chosen, through_casts=True):
                return True
        return False

    def _aliases(self, node: Node) -> Collection[str]:
        if "class" in node:
            return [node["alias"]] if "alias" in node and self._holds(node) else []
        if names := node.get("aliases") or node.get("column_name_alias"):
            return names if "table_name" in node or self._holds(node) else []
        if node.get("type") != "SET_OPERATION_NODE":
            return []
        rows = zip(*map(select_list, node["children"]), strict=False)
        firsts = [items[0] for items in rows if self._holds(list(items))]
        return [item.get("alias") or item.get("column_names", [""])[-1] for item in firsts]

    def _is_sorted_by_place(self, node: Node) -> bool:
        items = select_list(node) if "modifiers" in node else []
        for order in (
            order for modifier in node.get("modifiers", []) for order in modifier.get("orders", [])
        ):
            if _is_place(order["expression"]):
                place = int(order["expression"]["literal"]["text"])
                is_shifted = any(map(_is_unnamed, items[:place]))
                if self._holds(items[:place] if is_shifted else items[place - 1 : place]):
                    return True
        return False

    def _holds(self, tree: Any, through_casts: bool = False) -> bool:
        """Tell whether an expression's value can be the column's."""

        def passes_on(node: Node) -> bool:
            return through_casts or not (
                node.get("class") == "CAST" or function_of(node) in _CONVERTING_FUNCTIONS
            )

        pending = [tree]
        while pending:
            if isinstance(node := pending.pop(), list):
                pending += node
            elif isinstance(node, dict) and passes_on(node):
                if _is_unnamed(node) or node.get("column_names", [""])[-1].lower() in self._names:
                    return True
                pending += node.values() if through_casts else _operands(node)
        return False


def _operands(node: Node) -> list[Any]:
    """Give the parts of a node that its value is made of, and not those that only choose rows."""
    choosing = (
        "when_expr",
        "filter",
        "filter_expr",
        "where_clause",
        "partitions",
        "group_expressions",
        "having",
    )
    return [part for key, part in node.items() if key not in choosing]


def _is_unnamed(node: Node) -> bool:
    return node.get("class") in ("STAR", "POSITIONAL_REFERENCE")


def _is_place(node: Node) -> bool:
    return bool(node.get("literal", {}).get("kind") == "INTEGER")
