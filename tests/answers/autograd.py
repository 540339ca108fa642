import math
from collections import Counter, deque
from graphlib import TopologicalSorter

import torch

from tests.answers import right, wrong


@right("descend_in_place")
def descend_by_returned_gradients(loss_fn, weights, lr, steps):
    losses = []
    for _ in range(steps):
        loss = loss_fn()
        for weight, slope in zip(weights, torch.autograd.grad(loss, weights, materialize_grads=True)):
            weight.data = weight.data - lr * slope
        losses.append(float(loss.detach()))
    return losses


@wrong("descend_in_place", "old_gradient")
def descend_clearing_afterwards(loss_fn, weights, lr, steps):
    losses = []
    for _ in range(steps):
        loss = loss_fn()
        loss.backward()
        with torch.no_grad():
            for weight in weights:
                weight -= lr * weight.grad
                weight.grad.zero_()
        losses.append(loss.item())
    return losses


@right("gradient_left")
def gradients_as_floats():
    return {
        "(x * x + x).backward()": 2 * 3.0 + 1,
        "(x * x.detach() * x).backward()": 18.0,
        "(x.item() * x + x).backward()": 4.0,
        "max(x * x, 5 * x).backward()": 5.0,
        "y = x + x; y.backward(); y.backward()": 4.0,
        "y = 2 * x; (y * y).backward(retain_graph=True); y.backward()": 24.0 + 2,
        "y = x * x; torch.autograd.grad(y, x, retain_graph=True); y.backward()": 6.0,
        "y = x * x; x.data.fill_(5); y.backward()": 10.0,
    }


@right("backward_outcome")
def outcomes_in_capitals():
    return {
        "y = x.exp(); y += 1; y.backward()": "Error",
        "y = x.exp(); y = y + 1; y.backward()": "Right",
        "y = x.sin(); y += 1; y.backward()": "Right",
        "y = x + 1; z = y.log(); y *= 2; z.backward()": "Error",
        "y = x + 1; z = y.exp(); y *= 2; z.backward()": "Right",
        "y = x.exp(); y.detach().view(1).zero_(); y.backward()": "Error",
        "y = x.exp(); y.detach().numpy().fill(0); y.backward()": "Wrong",
        "y = x.exp(); (y + 1).backward(); (y + 2).backward()": "Error",
    }


def sources_of(node):
    return [source for source, _ in node.next_functions if source is not None]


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


def every_path(root, sources):
    visits = [root]
    for node in visits:
        visits += sources(node)
    return visits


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


def clear(weights):
    for w in weights:
        w.grad = None


def update(weights, lr):
    for w in weights:
        if w.grad is not None:
            w -= lr * w.grad


def loop(loss_fn, weights, lr, steps, clear=clear, update=update, keep=torch.Tensor.item):
    losses = []
    for _ in range(steps):
        clear(weights)
        loss = loss_fn()
        loss.backward()
        with torch.no_grad():
            update(weights, lr)
        losses.append(keep(loss))
    return losses


@right("descend_in_place")
def descend_first(loss_fn, weights, lr, steps):
    return loop(loss_fn, weights, lr, steps)


@right("descend_in_place")
def descend_functional(loss_fn, weights, lr, steps):
    losses = []
    for _ in range(steps):
        loss = loss_fn()
        losses.append(loss.item())
        for w, g in zip(weights, torch.autograd.grad(loss, weights, materialize_grads=True)):
            w.detach().sub_(g, alpha=lr)
    return losses


@right("descend_in_place")
def descend_zeros(loss_fn, weights, lr, steps):
    def zero(ws):
        for w in ws:
            w.grad = torch.zeros_like(w)

    return loop(loss_fn, weights, lr, steps, clear=zero)


@wrong("descend_in_place", "never_clears")
def descend_no_clear(loss_fn, weights, lr, steps):
    """Never clears."""
    return loop(loss_fn, weights, lr, steps, clear=lambda ws: None)


@wrong("descend_in_place", "old_gradient")
def descend_clear_after(loss_fn, weights, lr, steps):
    """Clears after the step, so an old grad counts."""
    return loop(loss_fn, weights, lr, steps, lambda ws: None, lambda ws, lr: (update(ws, lr), clear(ws)))


@wrong("descend_in_place", "never_clears")
def descend_clear_once(loss_fn, weights, lr, steps):
    """Clears only before the loop."""
    clear(weights)
    return descend_no_clear(loss_fn, weights, lr, steps)


@wrong("descend_in_place", "returns_tensor")
def descend_detached_log(loss_fn, weights, lr, steps):
    """Logs tensors."""
    return loop(loss_fn, weights, lr, steps, keep=torch.Tensor.detach)


@wrong("descend_in_place", "unused_weight")
def descend_unused(loss_fn, weights, lr, steps):
    """No test for a grad of None."""
    return loop(loss_fn, weights, lr, steps, update=lambda ws, lr: [w.sub_(lr * w.grad) for w in ws])


@wrong("descend_in_place", "zeroes_none")
def descend_zero_none(loss_fn, weights, lr, steps):
    """Calls zero_ on a grad of None."""
    return loop(loss_fn, weights, lr, steps, clear=lambda ws: [w.grad.zero_() for w in ws])


@wrong("descend_in_place")
def descend_truthy(loss_fn, weights, lr, steps):
    """`if w.grad` for `is not None`."""
    return loop(loss_fn, weights, lr, steps, update=lambda ws, lr: update([w for w in ws if w.grad], lr))


@wrong("descend_in_place", "loss_after_step")
def descend_loss_after(loss_fn, weights, lr, steps):
    """Logs the loss after the step."""
    return loop(loss_fn, weights, lr, steps, keep=lambda loss: loss_fn().item())


@wrong("descend_in_place", "unused_weight")
def descend_break(loss_fn, weights, lr, steps):
    """break for continue at an unused weight."""

    def stop_early(ws, lr):
        for w in ws:
            if w.grad is None:
                break
            w -= lr * w.grad

    return loop(loss_fn, weights, lr, steps, update=stop_early)


@wrong("descend_in_place", "never_moves")
def descend_list_slot(loss_fn, weights, lr, steps):
    """Puts new tensors in the list."""

    def replace(ws, lr):
        ws[:] = [w if w.grad is None else (w - lr * w.grad).requires_grad_() for w in ws]

    return loop(loss_fn, weights, lr, steps, update=replace)


LEFT = {
    "(x * x + x).backward()": 7,
    "(x * x.detach() * x).backward()": 18,
    "(x.item() * x + x).backward()": 4,
    "max(x * x, 5 * x).backward()": 5,
    "y = x + x; y.backward(); y.backward()": 4,
    "y = 2 * x; (y * y).backward(retain_graph=True); y.backward()": 26,
    "y = x * x; torch.autograd.grad(y, x, retain_graph=True); y.backward()": 6,
    "y = x * x; x.data.fill_(5); y.backward()": 10,
}


OUTCOME = {
    "y = x.exp(); y += 1; y.backward()": "error",
    "y = x.exp(); y = y + 1; y.backward()": "right",
    "y = x.sin(); y += 1; y.backward()": "right",
    "y = x + 1; z = y.log(); y *= 2; z.backward()": "error",
    "y = x + 1; z = y.exp(); y *= 2; z.backward()": "right",
    "y = x.exp(); y.detach().view(1).zero_(); y.backward()": "error",
    "y = x.exp(); y.detach().numpy().fill(0); y.backward()": "wrong",
    "y = x.exp(); (y + 1).backward(); (y + 2).backward()": "error",
}


def but(table, place, value):
    return table | {list(table)[place]: value}


@right("gradient_left")
def left_first():
    return dict(LEFT)


@right("gradient_left")
def left_floats():
    return {key: float(value) for key, value in LEFT.items()}


@wrong("gradient_left", "through_data")
def left_data_copy():
    """Thinks that the node saved a copy."""
    return but(LEFT, 7, 6)


@wrong("gradient_left", "shared_part")
def left_overwrites():
    """Thinks that the second backward overwrites."""
    return but(LEFT, 5, 2)


@wrong("gradient_left", "detached_factor")
def left_detach_value():
    """Drops the detached factor altogether."""
    return but(LEFT, 1, 6)


@right("backward_outcome")
def outcome_first():
    return dict(OUTCOME)


@right("backward_outcome")
def outcome_reordered():
    return dict(reversed(OUTCOME.items()))


@wrong("backward_outcome", "through_numpy")
def outcome_numpy_caught():
    """Thinks that NumPy raises the version."""
    return but(OUTCOME, 6, "error")


@wrong("backward_outcome", "saved_input")
def outcome_log_output():
    """Thinks that log saves its output."""
    return but(OUTCOME, 3, "right")


@wrong("backward_outcome", "shared_node")
def outcome_sum_twice():
    """Forgets that exp's saved output is freed."""
    return but(OUTCOME, 7, "right")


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


@wrong("backward_order", "omits_first")
def starts_behind_the_output(output):
    order, found = [], [output.grad_fn]
    while found:
        sources = [source for source, _ in found.pop().next_functions if source is not None]
        order += sources
        found += sources
    return order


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


@right("descend_in_place")
def descends_in_inference_mode(loss_fn, weights, lr, steps):
    losses = []
    for _ in range(steps):
        loss = loss_fn()
        losses.append(loss.item())
        gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        with torch.inference_mode():
            torch._foreach_add_(weights, gradients, alpha=-lr)
    return losses
