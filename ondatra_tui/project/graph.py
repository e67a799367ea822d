"""Algorithms on the dependency graph of models."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

Edges = Mapping[str, Sequence[str]]


def reversed_edges(edges: Edges) -> dict[str, list[str]]:
    backward: dict[str, list[str]] = {key: [] for key in edges}
    for key, targets in edges.items():
        for target in targets:
            backward[target].append(key)
    return backward


def reachable(edges: Edges, starts: Iterable[str]) -> set[str]:
    """The starts, and all that the edges lead to from them. A key that `edges` lacks leads nowhere."""
    seen = set(starts)
    pending = list(seen)
    while pending:
        unseen = [key for key in edges.get(pending.pop(), ()) if key not in seen]
        seen.update(unseen)
        pending += unseen
    return seen


def in_order(edges: Edges) -> list[str]:
    """Sort keys topologically. Keys in or downstream of a cycle are left out."""
    sorter = TopologicalSorter(edges)
    with suppress(CycleError):
        sorter.prepare()
    order: list[str] = []
    while ready := sorted(sorter.get_ready()):
        order += ready
        sorter.done(*ready)
    return order


def cycle_through(edges: Edges, start: str) -> list[str] | None:
    """The shortest way from `start` back to itself, with `start` at both ends."""
    came_from: dict[str, str] = {}
    pending = deque([start])
    while pending and start not in came_from:
        key = pending.popleft()
        for target in edges[key]:
            if target not in came_from:
                came_from[target] = key
                pending.append(target)
    if start not in came_from:
        return None
    path = [start, came_from[start]]
    while path[-1] != start:
        path.append(came_from[path[-1]])
    return path[::-1]
