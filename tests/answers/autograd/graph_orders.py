from collections import Counter
from graphlib import TopologicalSorter


def sorted_from_leaves(root, sources):
    graph, found = {}, [root]
    for node in found:
        if node not in graph:
            graph[node] = sources(node)
            found += graph[node]
    return list(TopologicalSorter(graph).static_order())


def breadth_first(root, sources):
    order = [root]
    for node in order:
        order += [source for source in dict.fromkeys(sources(node)) if source not in order]
    return order


def every_path(root, sources):
    visits = [root]
    for node in visits:
        visits += sources(node)
    return visits


def but(table, place, value):
    return table | {list(table)[place]: value}


def behind(node):
    return [n for n, _ in node.next_functions if n is not None]


def kahn(root, behind=behind, count=list, release=list):
    waiting, stack = Counter(), [root]
    while stack:
        for n in count(behind(stack.pop())):
            waiting[n] += 1
            if waiting[n] == 1:
                stack.append(n)
    order = [root]
    for node in order:
        for n in release(behind(node)):
            waiting[n] -= 1
            if waiting[n] == 0:
                order.append(n)
    return order


def breadth(root, behind=behind):
    order, seen = [root], {root}
    for node in order:
        for n in behind(node):
            if n not in seen:
                seen.add(n)
                order.append(n)
    return order


def recursive(root, behind=behind):
    order, seen = [], set()

    def visit(node):
        if node not in seen:
            seen.add(node)
            for n in behind(node):
                visit(n)
            order.append(node)

    visit(root)
    return order[::-1]


def marked_on_push(root, behind=behind):
    order, seen, stack = [], {root}, [(root, False)]
    while stack:
        node, done = stack.pop()
        if done:
            order.append(node)
            continue
        stack.append((node, True))
        for n in behind(node):
            if n not in seen:
                seen.add(n)
                stack.append((n, False))
    return order[::-1]
