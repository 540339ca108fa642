from collections import deque
from graphlib import TopologicalSorter

from tests.answers import right, wrong
from tests.answers.autograd.graph_orders import (
    behind,
    breadth,
    breadth_first,
    every_path,
    kahn,
    marked_on_push,
    recursive,
    sorted_from_leaves,
)


def sources_of(node):
    return [source for source, _ in node.next_functions if source is not None]


def by_recursion(root, sources):
    seen, order = set(), []

    def visit(node):
        if node not in seen:
            seen.add(node)
            for source in sources(node):
                visit(source)
            order.append(node)

    visit(root)
    return order[::-1]


@right("backward_order")
def order_by_graphlib(output):
    return sorted_from_leaves(output.grad_fn, sources_of)[::-1]


@wrong("backward_order", "forward_order")
def order_not_reversed(output):
    return sorted_from_leaves(output.grad_fn, sources_of)


@wrong("backward_order", "too_early")
def order_breadth_first(output):
    return breadth_first(output.grad_fn, sources_of)


@wrong("backward_order", "recurses")
def order_by_recursion(output):
    return by_recursion(output.grad_fn, sources_of)


@wrong("backward_order", "repeats")
def order_with_repeats(output):
    return every_path(output.grad_fn, sources_of)


@wrong("backward_order", "follows_every_path")
def order_by_last_visit(output):
    return list(dict.fromkeys(every_path(output.grad_fn, sources_of)[::-1]))[::-1]


@wrong("backward_order", "omits_leaves")
def order_without_leaves(output):
    return [node for node in order_by_graphlib(output) if node.next_functions]


@wrong("backward_order", "lists_none")
def order_with_none(output):
    return by_recursion(output.grad_fn, lambda node: [s for s, _ in node.next_functions] if node else [])


@right("backward_order")
def order_first(output):
    return kahn(output.grad_fn)


@right("backward_order")
def order_graphlib(output):
    return list(TopologicalSorter({n: behind(n) for n in breadth(output.grad_fn)}).static_order())[::-1]


@right("backward_order")
def order_quadratic(output):
    nodes = breadth(output.grad_fn)
    arrows, order = {n: behind(n) for n in nodes}, []
    while arrows:
        targets = {t for ts in arrows.values() for t in ts}
        for n in [n for n in arrows if n not in targets]:
            order.append(n)
            del arrows[n]
    return order


@wrong("backward_order", "too_early")
def order_breadth(output):
    """Breadth first, with no waiting."""
    return breadth(output.grad_fn)


@wrong("backward_order", "recurses")
def order_recursive(output):
    """Recurses."""
    return recursive(output.grad_fn)


@wrong("backward_order", "forward_order")
def order_reversed(output):
    """Leaves first."""
    return kahn(output.grad_fn)[::-1]


@wrong("backward_order", "too_early")
def order_marked_on_push(output):
    """Post-order, but marks a node when it is pushed."""
    return marked_on_push(output.grad_fn)


@wrong("backward_order", "omits_nodes")
def order_double_arrow(output):
    """Counts h * h as two arrows, but releases one."""
    return kahn(output.grad_fn, release=set)


@wrong("backward_order", "follows_none")
def order_none(output):
    """Does not skip None."""
    return kahn(output.grad_fn, lambda node: [n for n, _ in node.next_functions])


@wrong("backward_order", "follows_every_path")
def order_paths(output):
    """Follows every path."""
    order, queue = {}, deque([output.grad_fn])
    while queue:
        node = queue.popleft()
        order.pop(node, None)
        order[node] = None
        queue.extend(behind(node))
    return list(order)


@wrong("backward_order", "omits_leaves")
def order_no_leaves(output):
    """Leaves out AccumulateGrad."""
    return [n for n in kahn(output.grad_fn) if n.next_functions]


@wrong("backward_order", "omits_first")
def starts_behind_the_output(output):
    order, found = [], [output.grad_fn]
    while found:
        sources = [source for source, _ in found.pop().next_functions if source is not None]
        order += sources
        found += sources
    return order
