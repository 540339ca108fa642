import math
from collections import Counter
from graphlib import TopologicalSorter

import torch

from tests.answers import right, wrong
from tests.answers.autograd.graph_orders import (
    breadth,
    breadth_first,
    every_path,
    kahn,
    marked_on_push,
    recursive,
    sorted_from_leaves,
)


@right("Scalar")
class WithClosures:
    def __init__(self, value, inputs=(), send=None):
        self.value, self.grad, self.inputs, self.send = value, 0, inputs, send

    def lift(self, other):
        return other if isinstance(other, WithClosures) else type(self)(other)

    def __add__(self, other):
        other = self.lift(other)
        return type(self)(self.value + other.value, (self, other), lambda g: (g, g))

    def __mul__(self, other):
        other = self.lift(other)
        a, b = self.value, other.value
        return type(self)(a * b, (self, other), lambda g: (g * b, g * a))

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other):
        return self + -1 * other

    def __rsub__(self, other):
        return -1 * self + other

    def __pow__(self, n):
        return type(self)(self.value**n, (self,), lambda g: (n and g * n * self.value ** (n - 1),))

    def tanh(self):
        return type(self)(math.tanh(self.value), (self,), lambda g: (g - g * math.tanh(self.value) ** 2,))

    def order(self):
        return sorted_from_leaves(self, lambda node: node.inputs)[::-1]

    def backward(self):
        self.grad += 1
        for node in self.order():
            if node.inputs:
                for source, share in zip(node.inputs, node.send(node.grad)):
                    source.grad += share
                node.grad = 0


@wrong("Scalar", "uneven_paths")
class BreadthFirst(WithClosures):
    def order(self):
        return breadth_first(self, lambda node: node.inputs)


@wrong("Scalar", "follows_every_path")
class PathByPath(WithClosures):
    def order(self):
        return every_path(self, lambda node: node.inputs)


@wrong("Scalar", "barred")
class AsksPyTorch(WithClosures):
    def tanh(self):
        slope = torch.func.grad(torch.tanh)(torch.tensor(self.value)).item()
        return type(self)(math.tanh(self.value), (self,), lambda g: (g * slope,))


def inputs(s):
    return [source for source, _ in s.sources]


@right("Scalar")
class First:
    walk = staticmethod(kahn)

    def __init__(self, value, sources=()):
        self.value, self.grad, self.sources = value, 0.0, sources

    def lift(self, o):
        return o if isinstance(o, First) else type(self)(o)

    def __add__(self, o):
        o = self.lift(o)
        return type(self)(self.value + o.value, [(self, 1.0), (o, 1.0)])

    def __mul__(self, o):
        o = self.lift(o)
        return type(self)(self.value * o.value, [(self, o.value), (o, self.value)])

    def __sub__(self, o):
        return self + o * -1

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, number):
        return self * -1 + number

    def __pow__(self, e):
        return type(self)(self.value**e, [(self, e * self.value ** (e - 1) if e else 0.0)])

    def tanh(self):
        t = math.tanh(self.value)
        return type(self)(t, [(self, 1 - t * t)])

    def backward(self):
        total = Counter({self: 1.0})
        for s in self.walk(self, inputs):
            s.grad += total[s]
            for source, slope in s.sources:
                total[source] += slope * total[s]


def push(order):
    for s in order:
        for source, slope in s.sources:
            source.grad += slope * s.grad


@right("Scalar")
class Resetting(First):
    def backward(self):
        order = kahn(self, inputs)
        for s in order:
            if s.sources:
                s.grad = 0.0
        self.grad += 1
        push(order)


@right("Scalar")
class ForwardMode(First):
    def __init__(self, value, sources=()):
        self.value, self.grad, self.slopes = value, 0.0, Counter() if sources else {self: 1.0}
        for source, slope in sources:
            for leaf, inner in source.slopes.items():
                self.slopes[leaf] += slope * inner

    def lift(self, o):
        if not isinstance(o, First):
            o = ForwardMode(o)
            o.slopes = {}
        return o

    def backward(self):
        for leaf, slope in self.slopes.items():
            leaf.grad += slope


@wrong("Scalar", "stale_gradients")
class Stale(First):
    """Inner gradients survive to the next call (as in micrograd)."""

    def backward(self):
        self.grad = 1.0
        push(kahn(self, inputs))


@wrong("Scalar", "does_not_accumulate")
class ClearsLeaves(First):
    """Clears the leaves too."""

    def backward(self):
        for s in kahn(self, inputs):
            s.grad = 0.0
        super().backward()


@wrong("Scalar", "output_is_a_leaf")
class LeafSet(First):
    """backward on a leaf sets its grad to 1 and does not add."""

    def backward(self):
        order = kahn(self, inputs)
        for s in order:
            if s.sources:
                s.grad = 0.0
        self.grad = 1.0
        push(order)


@wrong("Scalar", "uneven_paths")
class Breadth(First):
    """Walks breadth first."""

    walk = staticmethod(breadth)


@wrong("Scalar", "recurses")
class Recursive(First):
    """Recurses."""

    walk = staticmethod(recursive)


@wrong("Scalar", "uneven_paths")
class MarkedOnPush(First):
    """Marks on push, so the order is sometimes wrong."""

    walk = staticmethod(marked_on_push)


@wrong("Scalar", "follows_every_path")
class Paths(First):
    """Follows every path."""

    def backward(self):
        stack = [(self, 1.0)]
        while stack:
            s, g = stack.pop()
            s.grad += g
            stack += [(source, g * slope) for source, slope in s.sources]


@wrong("Scalar", "reversed_subtraction")
class RsubSwapped(First):
    """1 - x gives x - 1."""

    __rsub__ = First.__sub__


@wrong("Scalar", "tanh_slope_from_input")
class TanhInput(First):
    """Uses 1 - x², not 1 - tanh²."""

    def tanh(self):
        return TanhInput(math.tanh(self.value), [(self, 1 - self.value**2)])


@wrong("Scalar", "large_input")
class TanhOverflow(First):
    """tanh through exp overflows for large inputs."""

    def tanh(self):
        e = math.exp(2 * self.value)
        t = (e - 1) / (e + 1)
        return TanhOverflow(t, [(self, 1 - t * t)])


@wrong("Scalar", "power_at_zero")
class PowDivides(First):
    """Slope as e * out / x fails at 0."""

    def __pow__(self, e):
        return PowDivides(self.value**e, [(self, e * self.value**e / self.value)])


@wrong("Scalar", "power_at_zero")
class PowZero(First):
    """0 ** 0 divides by zero in the slope."""

    def __pow__(self, e):
        return PowZero(self.value**e, [(self, e * self.value ** (e - 1))])


@wrong("Scalar", "leaf_used_twice")
class DictSources(First):
    """Keeps sources in a dict, so x * x loses one use."""

    def __init__(self, value, sources=()):
        super().__init__(value, list(dict(sources).items()))


@wrong("Scalar", "number_not_wrapped")
class FloatOnly(First):
    """Wraps floats but not ints."""

    def lift(self, o):
        return FloatOnly(o) if isinstance(o, float) else o

    def __sub__(self, o):
        return self + o * -1.0

    def __rsub__(self, number):
        return self * -1.0 + number


@wrong("Scalar", "not_new")
class SkipsZero:
    """`sum` starts with `0 + x`, which this hands back as `x` itself."""

    def __init__(self, value, sources=()):
        self.value, self.grad, self.sources = value, 0.0, sources

    def __add__(self, other):
        other = other if isinstance(other, SkipsZero) else SkipsZero(other)
        return SkipsZero(self.value + other.value, [(self, 1), (other, 1)])

    def __mul__(self, other):
        other = other if isinstance(other, SkipsZero) else SkipsZero(other)
        return SkipsZero(self.value * other.value, [(self, other.value), (other, self.value)])

    def __radd__(self, number):
        return self + number if number else self

    __rmul__ = __mul__

    def __sub__(self, other):
        return self + other * -1

    def __rsub__(self, number):
        return self * -1 + number

    def __pow__(self, n):
        return SkipsZero(self.value**n, [(self, n and n * self.value ** (n - 1))])

    def tanh(self):
        return SkipsZero(t := math.tanh(self.value), [(self, 1 - t * t)])

    def backward(self):
        graph, found = {}, [self]
        while found:
            if (node := found.pop()) not in graph:
                graph[node] = [source for source, _ in node.sources]
                found += graph[node]
        slopes = Counter({self: 1.0})
        for node in reversed(list(TopologicalSorter(graph).static_order())):
            node.grad += slopes[node]
            for source, slope in node.sources:
                slopes[source] += slope * slopes[node]
