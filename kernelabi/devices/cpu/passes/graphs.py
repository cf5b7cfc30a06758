"""Tarjan's strongly connected components, for call graphs and for loops."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

_Node = TypeVar("_Node", bound=Hashable)


def components(root: _Node, successors: Callable[[_Node], Iterable[_Node]]) -> list[list[_Node]]:
    """Components come in reverse topological order, and each starts with its entry node."""
    found: list[list[_Node]] = []
    open_nodes: list[_Node] = []
    position: dict[_Node, int] = {}  # in `open_nodes`
    lowest: dict[_Node, int] = {}  # of the nodes that are still open
    path = [(root, iter(successors(root)))]
    while path:
        node, onward = path[-1]
        if node not in position:
            position[node] = lowest[node] = len(open_nodes)
            open_nodes.append(node)
        for successor in onward:
            if successor not in position:
                path.append((successor, iter(successors(successor))))
                break
            if successor in lowest:
                lowest[node] = min(lowest[node], lowest[successor])
        else:
            path.pop()
            if lowest[node] < position[node]:
                caller = path[-1][0]
                lowest[caller] = min(lowest[caller], lowest[node])
                continue
            found.append(open_nodes[position[node] :])
            del open_nodes[position[node] :]
            for member in found[-1]:
                del lowest[member]
    return found
