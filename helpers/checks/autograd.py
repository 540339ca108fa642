import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

import torch
from torch import Tensor

from helpers.checks.how import NO_AUTOGRAD
from helpers.grading import Answer, Draw, Exercise, Prediction, require
from helpers.grading.probes import python_steps
from helpers.reference import autograd as reference

CHAIN_LENGTH = 3000
DEFAULT_RECURSION_LIMIT = 1000
LADDER = "many forks in a row, x = x * 0.25 + x * 0.75 again and again"

descend_in_place = Exercise(
    reference.descend_in_place,
    mutates=True,
    hints=[
        "Run it for three steps on `loss = w * w`, and print `w` and `w.grad` after each. "
        "Which of them changes, and which should?",
        "Assigning to a loop variable changes no tensor. And `backward()` adds to whatever `.grad` holds, "
        "or leaves it at None if the loss does not use that weight.",
        "Each step: clear every gradient, compute the loss, run backward, update in place each weight that "
        "has a gradient, and keep the loss as a Python number.",
    ],
)


def _descend(
    answer: Answer, draw: Draw, steps: int, *, used_before: bool = False, spare: bool = False
) -> dict[str, object]:
    x, y = draw(5, 3), draw(5)
    named = {"w": draw(3), **({"unused": draw(2)} if spare else {}), "b": draw()}
    weights = [weight.requires_grad_() for weight in named.values()]
    if used_before:
        for weight in weights:
            weight.grad = draw(*weight.shape)

    def loss_fn() -> Tensor:
        return ((x @ named["w"] + named["b"] - y) ** 2).mean()

    losses = answer(loss_fn, weights, 0.07, steps)
    message = "Afterwards, a weight is no longer a leaf that requires grad, so it could not be trained again."
    require(all(weight.is_leaf and weight.requires_grad for weight in named.values()), "not_a_leaf", message)
    return {**named, "the losses": losses}


@descend_in_place.case("one step")
def one_step(answer: Answer, draw: Draw) -> object:
    return _descend(answer, draw, 1)


@descend_in_place.case(
    "four steps",
    cause="One step is right, but several are not. Each needs a new loss, and its own gradient alone.",
    control=one_step,
)
def several_steps(answer: Answer, draw: Draw) -> object:
    return _descend(answer, draw, 4)


@descend_in_place.case(
    "weights that arrive with a gradient",
    cause="It works for weights with no `.grad`, but not for those that arrive with one. An old "
    "gradient must have no effect, and `backward()` adds to whatever is there.",
    control=several_steps,
)
def old_gradient(answer: Answer, draw: Draw) -> object:
    return _descend(answer, draw, 2, used_before=True)


@descend_in_place.case(
    "a weight that the loss does not use",
    cause="It goes wrong when the loss does not use one weight. `backward()` leaves that one's `.grad` at "
    "None, and the others must still move.",
    control=old_gradient,
    explains_crash=True,
)
def unused_weight(answer: Answer, draw: Draw) -> object:
    arrivals = {"with no gradients": False, "with old gradients": True}
    return {name: _descend(answer, draw, 2, spare=True, used_before=used) for name, used in arrivals.items()}


@descend_in_place.case(
    "no steps",
    cause="It goes wrong with `steps=0`. Then nothing moves, and the list of losses is empty.",
    control=several_steps,
    explains_crash=True,
)
def no_steps(answer: Answer, draw: Draw) -> object:
    return _descend(answer, draw, 0)


@descend_in_place.slips(
    never_moves="The caller's weights never change. An assignment such as `weight = weight - ...` only "
    "gives a name to a new tensor. And a gradient that is cleared before the update moves "
    "nothing.",
    never_clears="The gradients pile up: each step uses the sum of all the gradients so far.",
    zeroes_none="You call `zero_` on None. That is the `.grad` of a weight that has had no backward pass.",
    climbs="You step along the gradient, which is uphill.",
    ignores_lr="You step by the whole gradient. `lr` has no effect.",
    loss_after_step="You record the loss from after each step. The one from before it is wanted.",
)
def slipped_descent(
    slip: str, loss_fn: Callable[[], Tensor], weights: list[Tensor], lr: float, steps: int
) -> list[float]:
    rate = {"never_moves": 0.0, "climbs": -lr, "ignores_lr": 1.0}.get(slip, lr)
    losses = []
    for _ in range(steps):
        for weight in weights * (slip != "never_clears"):
            old: Any = weight.grad
            weight.grad = old.zero_() if slip == "zeroes_none" else None
        loss = loss_fn()
        loss.backward()
        for weight in weights:
            weight.detach().sub_(0 if weight.grad is None else rate * weight.grad)
        losses.append((loss_fn() if slip == "loss_after_step" else loss).item())
    return losses


@descend_in_place.starter
def first_attempt(loss_fn: Any, weights: Any, lr: float, steps: int) -> Any:
    losses = []
    for _ in range(steps):
        loss = loss_fn()
        loss.backward()
        with torch.no_grad():
            for weight in weights:
                weight = weight - lr * weight.grad
        losses.append(loss)
    return losses


Line = Callable[[Tensor], object]


def _gradient_after(line: Line, start: float) -> float:
    x = torch.tensor(float(start), requires_grad=True)
    line(x)
    assert x.grad is not None
    return x.grad.item()


gradient_left = Prediction(
    reference.gradient_left,
    hints=[
        "Sketch the graph of what really ran. Which uses of `x` have an arrow to the leaf, and which are "
        "plain numbers?",
        "Every path from the output to `x` contributes, and so does every call of `backward`. A product's "
        "node multiplies by the other factor, as it finds it in memory at that time.",
        "For each `backward`, replace whatever is cut off from the graph by its value, differentiate what "
        "is left, and add the result to `x.grad`. `torch.autograd.grad` only returns its result.",
    ],
)


def _leaves(key: str, explanation: str) -> Callable[[Line], None]:
    return lambda line: gradient_left.item(key, line.__name__, lambda: _gradient_after(line, 3), explanation)


@_leaves("(x * x + x).backward()", "Three arrows lead to `x`. What does each bring, and how are they joined?")
def several_paths(x: Tensor) -> None:
    (x * x + x).backward()


@_leaves(
    "(x * x.detach() * x).backward()",
    "A detached factor still counts in the product, but as a constant: no gradient flows through it.",
)
def detached_factor(x: Tensor) -> None:
    (x * x.detach() * x).backward()


@_leaves(
    "(x.item() * x + x).backward()",
    "`.item()` gives a Python number, and autograd cannot know where that came from.",
)
def item_as_factor(x: Tensor) -> None:
    (x.item() * x + x).backward()


@_leaves(
    "max(x * x, 5 * x).backward()",
    "Python's `max` hands back one of its two arguments. Which has the larger value, and what is its graph?",
)
def python_branch(x: Tensor) -> None:
    max(x * x, 5 * x).backward()


@_leaves(
    "y = x + x; y.backward(); y.backward()",
    "An addition saves nothing, so it can be run twice. What does the second call do to `.grad`?",
)
def two_calls(x: Tensor) -> None:
    y = x + x
    y.backward()
    y.backward()


@_leaves(
    "y = 2 * x; (y * y).backward(retain_graph=True); y.backward()",
    "Work out each call alone, starting from a gradient of 1. Then think what `x.grad` does with the two.",
)
def shared_part(x: Tensor) -> None:
    y = 2 * x
    (y * y).backward(retain_graph=True)
    y.backward()


@_leaves(
    "y = x * x; torch.autograd.grad(y, x, retain_graph=True); y.backward()",
    "Both calls compute the slope. Where does each of them put it?",
)
def returned_not_stored(x: Tensor) -> None:
    y = x * x
    torch.autograd.grad(y, x, retain_graph=True)
    y.backward()


@_leaves(
    "y = x * x; x.data.fill_(5); y.backward()",
    "The product saved `x` itself, and no copy. What does backward find there, and does it notice?",
)
def through_data(x: Tensor) -> None:
    y = x * x
    x.data.fill_(5)
    y.backward()


backward_outcome = Prediction(
    reference.backward_outcome,
    hints=[
        "First find what each operation saves: its input, its output or nothing. Write down its derivative, "
        "or draw it with `show_autograd`.",
        "Writing to a tensor matters only if some node has saved that memory. Then the question is whether "
        "the version counter sees the write.",
        "Saved and written through PyTorch's views or `detach` is an error, as is saved and already freed. "
        "Saved and written behind the counter's back is silently wrong. All else is right.",
    ],
)


def _ends(key: str, true_slope: float, explanation: str) -> Callable[[Line], None]:
    """`true_slope` is that at x = 1 of what the line computed."""

    def measure(line: Line) -> str:
        try:
            return "right" if math.isclose(_gradient_after(line, 1.0), true_slope, rel_tol=1e-5) else "wrong"
        except RuntimeError:
            return "error"

    return lambda line: backward_outcome.item(key, line.__name__, lambda: measure(line), explanation)


@_ends(
    "y = x.exp(); y += 1; y.backward()",
    math.e,
    "The slope of `exp` is `exp` itself. So which tensor does it save, and what does `+=` do to that?",
)
def saved_output(x: Tensor) -> None:
    y = x.exp()
    y += 1
    y.backward()


@_ends(
    "y = x.exp(); y = y + 1; y.backward()",
    math.e,
    "`y = y + 1` reuses a name. Does it write to the tensor that had the name before?",
)
def name_reused(x: Tensor) -> None:
    y = x.exp()
    y = y + 1
    y.backward()


@_ends(
    "y = x.sin(); y += 1; y.backward()",
    math.cos(1),
    "The slope of sin(x) is cos(x). Does that need the input or the output, and which is overwritten?",
)
def output_not_saved(x: Tensor) -> None:
    y = x.sin()
    y += 1
    y.backward()


@_ends(
    "y = x + 1; z = y.log(); y *= 2; z.backward()",
    0.5,
    "`y *= 2` comes after `z` was computed, but before backward. What does the slope of log(y) need?",
)
def saved_input(x: Tensor) -> None:
    y = x + 1
    z = y.log()
    y *= 2
    z.backward()


@_ends(
    "y = x + 1; z = y.exp(); y *= 2; z.backward()",
    math.e**2,
    "Only the nodes behind `z` will run, and `y *= 2` is not one of them. Has any of those saved `y`?",
)
def input_not_saved(x: Tensor) -> None:
    y = x + 1
    z = y.exp()
    y *= 2
    z.backward()


@_ends(
    "y = x.exp(); y.detach().view(1).zero_(); y.backward()",
    math.e,
    "`detach` and `view` both share the memory of `y`. Do they share its version counter too?",
)
def through_a_view(x: Tensor) -> None:
    y = x.exp()
    y.detach().view(1).zero_()
    y.backward()


@_ends(
    "y = x.exp(); y.detach().numpy().fill(0); y.backward()",
    math.e,
    "The array shares the memory of `y`. Does NumPy know about PyTorch's version counter?",
)
def through_numpy(x: Tensor) -> None:
    y = x.exp()
    y.detach().numpy().fill(0)
    y.backward()


@_ends(
    "y = x.exp(); (y + 1).backward(); (y + 2).backward()",
    2 * math.e,
    "The two sums are different tensors, but their graphs share a node. What did the first call do to it?",
)
def shared_node(x: Tensor) -> None:
    y = x.exp()
    (y + 1).backward()
    (y + 2).backward()


def _ladder(x: Any, rungs: int) -> Any:
    for _ in range(rungs):
        x = x * 0.25 + x * 0.75
    return x


def _require_one_visit(answer: Answer, walk_of: Callable[[int], Callable[[], object]]) -> None:
    """Twice the rungs are twice the nodes, and 64 times the paths."""
    counts = []
    for rungs in (6, 12):
        walk = walk_of(rungs)
        with answer.running(), python_steps() as steps:
            walk()
        counts.append(steps.total())
    require(
        counts[1] < 16 * counts[0],
        "follows_every_path",
        "Your answer goes through a shared node once for every path that leads to it. Each fork doubles "
        "the work, so a deep graph would never finish.",
        f"twice as many nodes took {counts[1] // counts[0]} times as many steps",
    )


@contextmanager
def _without_deep_recursion(answer: Answer) -> Iterator[None]:
    limit = sys.getrecursionlimit()  # Jupyter raises it.
    sys.setrecursionlimit(DEFAULT_RECURSION_LIMIT)
    try:
        with answer.running():
            try:
                yield
            except RecursionError:
                message = "Python runs out of stack. Keep a list of the nodes to visit, and loop over that."
                require(False, "recurses", message)
    finally:
        sys.setrecursionlimit(limit)


backward_order = Exercise(
    reference.backward_order,
    compared=False,
    hints=[
        "Draw `h = x.exp(); h.sin().cos() + h`. Two arrows lead to the node of `h`. When may it run?",
        "A node is ready once every arrow into it has delivered. So you need to know, before you start, "
        "how many arrows lead to each node.",
        "Walk the graph as the lesson does, skipping None and going behind each node only once, and count "
        "the arrows into each node. Then start again "
        "from the output: take a ready node, and lower the count of each node that it points to. One whose "
        "count reaches 0 is ready.",
    ],
)


def _sources(node: Any) -> list[Any]:
    return [source for source, _ in node.next_functions if source is not None]


def _judge_order(order: Any, output: Tensor) -> None:
    require(order is not None, "no_return", "Your function returns None. Is a `return` missing?")
    require(isinstance(order, list), "wrong_type", f"Return a list, not a {type(order).__name__}.")
    graph, found = {}, [output.grad_fn]
    while found:
        if (node := found.pop()) not in graph:
            graph[node] = _sources(node)
            found += graph[node]
    shown = f"yours: {', '.join(type(item).__name__ for item in order[:10])}{', ...' * (len(order) > 10)}"
    message = "Your list holds None, which stands for an input that needs no gradient. Leave it out."
    require(all(item is not None for item in order), "lists_none", message, shown)
    message = "Your list holds something that is no node. `next_functions` gives pairs: (node, number)."
    require(all(hasattr(item, "next_functions") for item in order), "not_nodes", message, shown)
    place = {node: number for number, node in enumerate(order)}
    require(len(place) == len(order), "repeats", "A node is in your list more than once.", shown)
    missing = [node for node in graph if node not in place]
    message = "The `AccumulateGrad` nodes of the leaves are missing. They have to run too."
    require(not missing or any(graph[node] for node in missing), "omits_leaves", message, shown)
    message = "The first node, `output.grad_fn` itself, is missing from your list."
    require(missing != [output.grad_fn], "omits_first", message, shown)
    message = f"Your list has {len(graph) - len(missing)} of the graph's {len(graph)} nodes."
    if any(len(set(sources)) < len(sources) for sources in graph.values()):
        message += " Here, two arrows lead from one node to the same other node."
    if not missing:
        message = "Your list holds a node that is not behind `output`."
    require(place.keys() == graph.keys(), "omits_nodes", message, shown)
    arrows = [(node, source) for node in graph for source in graph[node]]
    if early := [(node, source) for node, source in arrows if place[source] < place[node]]:
        message = "Your list is in the order of the forward pass. Backward starts at the output."
        require(len(early) < len(arrows), "forward_order", message, shown)
        sender, receiver = (type(node).__name__ for node in early[0])
        message = f"`{receiver}` comes too early: `{sender}` has yet to pass it its share of the gradient."
        require(False, "too_early", message, shown)


def _order(answer: Answer, draw: Draw, *formulas: Callable[[Tensor, Tensor], Tensor]) -> None:
    for formula in formulas:
        output = formula(draw(2).requires_grad_(), draw(2).requires_grad_())
        _judge_order(answer.run(answer.function, output), output)


@backward_order.case("a chain, x.exp().sin().sum()")
def single_file(answer: Answer, draw: Draw) -> None:
    _order(answer, draw, lambda x, y: x.exp().sin().sum())


@backward_order.case(
    "a tree, x.exp() * y.exp()",
    cause="A chain works, but a node with two inputs does not. `next_functions` has one pair for each input.",
    control=single_file,
    explains_crash=True,
)
def tree(answer: Answer, draw: Draw) -> None:
    _order(answer, draw, lambda x, y: x.exp() * y.exp())


@backward_order.case(
    "a constant, x.exp() * 2",
    cause="It goes wrong when an operation has a constant input. For an input that needs no gradient, "
    "`next_functions` has None in place of a node.",
    control=tree,
    explains_crash=True,
)
def follows_none(answer: Answer, draw: Draw) -> None:
    _order(answer, draw, lambda x, y: x.exp() * 2)


@backward_order.case("a node used twice, h = x.exp(); h * h")
def double_arrow(answer: Answer, draw: Draw) -> None:
    _order(answer, draw, lambda x, y: (h := x.exp()) * h)


@backward_order.case("a diamond, h = x.exp(); h.sin() * h.cos()")
def diamond_of_nodes(answer: Answer, draw: Draw) -> None:
    _order(answer, draw, lambda x, y: (h := x.exp()).sin() * h.cos())


@backward_order.case("a short cut beside a long way, h = x.exp(); h.sin().cos() + h, in either order")
def short_cut(answer: Answer, draw: Draw) -> None:
    _order(
        answer, draw, lambda x, y: (h := x.exp()).sin().cos() + h, lambda x, y: (h := x.exp()) + h.sin().cos()
    )


@backward_order.case("a tangle of shared nodes, and a node with two outputs")
def tangle(answer: Answer, draw: Draw) -> None:
    _order(
        answer,
        draw,
        lambda x, y: torch.stack([(a := x * y), (b := a.sin() + y), (c := b.cos() * a).exp(), x, c + b]),
        lambda x, y: (halves := torch.cat([x, y]).chunk(2))[0].exp() * halves[1],
    )


@backward_order.case(LADDER)
def ladder_of_nodes(answer: Answer, draw: Draw) -> None:
    def walk_of(rungs: int) -> Callable[[], object]:
        output = _ladder(draw(2).requires_grad_(), rungs)
        _judge_order(answer.run(answer.function, output), output)
        return lambda: answer.function(output)

    _require_one_visit(answer, walk_of)


@backward_order.case(f"a chain of {CHAIN_LENGTH:,} operations")
def chain_of_nodes(answer: Answer, draw: Draw) -> None:
    output = draw(2).requires_grad_()
    for _ in range(CHAIN_LENGTH):
        output = output.sin()
    with _without_deep_recursion(answer):
        order = answer.function(output)
    _judge_order(order, output)


Scalar = Exercise(
    reference.Scalar,
    barred=[NO_AUTOGRAD],
    seconds=20,
    hints=[
        "Get `(x * y).backward()` right first. At the moment that an operation runs, it knows its inputs and "
        "its own slope for each of them. Backward needs nothing else. A Python number can become a leaf "
        "that nobody looks at.",
        "The gradient that arrives at a value is a sum, over its uses, of the user's gradient times the "
        "user's slope. So the order is that of the last exercise. Only leaves should remember a gradient "
        "from one call to the next.",
        "In `backward`, keep a dictionary of the gradients of this call, which starts with 1 for `self`. "
        "Take the values in backward order. Add slope times gradient to the entry of each source, and add "
        "the entry of a leaf to its `grad`.",
    ],
)


def _slopes(answer: Answer, formula: Callable[..., Any], **values: float) -> dict[str, object]:
    with answer.running():
        leaves = {name: answer.function(value) for name, value in values.items()}
        try:
            result = formula(*leaves.values())
        except AttributeError as error:
            message = (
                f"You use a Python {type(error.obj).__name__} as if it were a Scalar. Wrap it in one first."
            )
            require(not isinstance(error.obj, int | float), "number_not_wrapped", message, str(error))
            raise
        message = f"An operation returns {type(result).__name__}, where it should return a new Scalar."
        require(isinstance(result, type(leaves["x"])), "not_a_scalar", message)
        value = float(result.value)
        result.backward()
        unchanged = all(leaves[name].value == start for name, start in values.items())
        require(unchanged, "changes_operand", "An operation changes the value of one of its inputs.")
        grads = {f"{name}.grad": float(leaf.grad) for name, leaf in leaves.items()}
    at = " and ".join(f"{name} = {start}" for name, start in values.items())
    return {f"at {at}": {"the value": value, **grads}}


@Scalar.case("a sum, x + y")
def addition(answer: Answer, draw: Draw) -> object:
    return _slopes(answer, lambda x, y: x + y, x=0.7, y=-1.3)


@Scalar.case("a product, x * y")
def product(answer: Answer, draw: Draw) -> object:
    return _slopes(answer, lambda x, y: x * y, x=0.7, y=-1.3)


@Scalar.case("a difference, x - y")
def difference(answer: Answer, draw: Draw) -> object:
    return _slopes(answer, lambda x, y: x - y, x=0.7, y=-1.3)


@Scalar.case("a power, x ** 3")
def cube(answer: Answer, draw: Draw) -> object:
    return _slopes(answer, lambda x: x**3, x=0.7) | _slopes(answer, lambda x: x**3, x=-1.3)


@Scalar.case(
    "a power, x ** -0.5",
    cause="`x ** 3` works, but not an exponent that is negative and not whole. It can be any Python number.",
    control=cube,
    explains_crash=True,
)
def inverse_root(answer: Answer, draw: Draw) -> object:
    return _slopes(answer, lambda x: x**-0.5, x=0.7)


@Scalar.case("the bend, x.tanh()")
def squashed(answer: Answer, draw: Draw) -> object:
    return _slopes(answer, lambda x: x.tanh(), x=0.7)


@Scalar.case(
    "powers at x = 0, x ** 3, x ** 0 and x ** 1",
    cause="Powers work at other values, but not at x = 0. These slopes exist there, but a division by x "
    "fails, and so does x ** -1.",
    control=cube,
    explains_crash=True,
)
def power_at_zero(answer: Answer, draw: Draw) -> object:
    return {f"x ** {n}": _slopes(answer, partial(pow, exp=n), x=0.0) for n in (3, 0, 1)}


@Scalar.case(
    "a product with a factor of 0, x * y",
    cause="A product works, but not when a factor is 0. The slope for each factor is still the other one.",
    control=product,
    explains_crash=True,
)
def zero_factor(answer: Answer, draw: Draw) -> object:
    return _slopes(answer, lambda x, y: x * y, x=0.0, y=-1.3)


@Scalar.case(
    "the bend at x = ±800",
    cause="`tanh` goes wrong for a large input. `math.exp` and `math.cosh` overflow; `math.tanh` copes.",
    control=squashed,
    explains_crash=True,
)
def large_input(answer: Answer, draw: Draw) -> object:
    return _slopes(answer, lambda x: x.tanh(), x=800.0) | _slopes(answer, lambda x: x.tanh(), x=-800.0)


@Scalar.case(
    "a chain, ((x * y + z).tanh() ** 2 - w).tanh()",
    cause="Each operation is right alone, but a chain of them is not. Each must multiply its own slope by "
    "the gradient that arrives from above, and so must run after the one above.",
    control=squashed,
)
def chained(answer: Answer, draw: Draw) -> object:
    return _slopes(
        answer, lambda x, y, z, w: ((x * y + z).tanh() ** 2 - w).tanh(), x=0.7, y=-1.3, z=0.4, w=0.9
    )


@Scalar.case(
    "numbers on the right, ((x + 2) * 1.5 - 1 + 0.5) * 2 - 0.5",
    cause="A Python number on the right of an operator goes wrong. It can be an int or a float.",
    control=chained,
    explains_crash=True,
)
def number_on_right(answer: Answer, draw: Draw) -> object:
    return _slopes(answer, lambda x: ((x + 2) * 1.5 - 1 + 0.5) * 2 - 0.5, x=0.7)


@Scalar.case(
    "numbers on the left, 1 - 3 * (0.5 + x)",
    cause="A Python number on the left goes wrong. Python then calls `__radd__`, `__rmul__` or "
    "`__rsub__`: `1 - x` is `x.__rsub__(1)`.",
    control=number_on_right,
    explains_crash=True,
)
def number_on_left(answer: Answer, draw: Draw) -> object:
    return _slopes(answer, lambda x: 1 - 3 * (0.5 + x), x=0.7)


@Scalar.case("operations that keep the value, such as 0 + x")
def neutral_numbers(answer: Answer, draw: Draw) -> object:
    with answer.running():
        x = answer.function(0.7)
        results = {
            "0 + x": 0 + x,
            "x + 0": x + 0,
            "x - 0": x - 0,
            "1 * x": 1 * x,
            "x * 1": x * 1,
            "x ** 1": x**1,
        }
    for formula, result in results.items():
        require(
            result is not x, "not_new", f"`{formula}` gives `x` itself. Each operation returns a new Scalar."
        )
    return {}


@Scalar.case(
    "a leaf used several times, x * x + (x + x)",
    cause="A leaf that is used several times goes wrong. It gets the sum of what all its uses send.",
    control=chained,
)
def leaf_used_twice(answer: Answer, draw: Draw) -> object:
    return _slopes(answer, lambda x: x * x + (x + x), x=0.7)


@Scalar.case(
    "two leaves of equal value, x.tanh() - y ** 3",
    cause="It goes wrong when two different leaves have the same value. Each is still a Scalar of its "
    "own, with its own `grad`.",
    control=leaf_used_twice,
)
def equal_values(answer: Answer, draw: Draw) -> object:
    return _slopes(answer, lambda x, y: x.tanh() - y**3, x=0.7, y=0.7)


ONCE_AND_COMPLETE = "A value must pass its gradient on once, and only when all its users have sent theirs."


@Scalar.case(
    "a diamond, h = x * y; h.tanh() * h ** 2",
    cause=f"A result that is used twice goes wrong. {ONCE_AND_COMPLETE}",
    control=leaf_used_twice,
)
def diamond(answer: Answer, draw: Draw) -> object:
    return _slopes(answer, lambda x, y: (h := x * y).tanh() * h**2, x=0.7, y=-1.3)


@Scalar.case(
    "a short cut beside a long way, h = x * y; h.tanh().tanh() + h, in either order",
    cause=f"Two paths of different lengths to one value go wrong. {ONCE_AND_COMPLETE}",
    control=diamond,
)
def uneven_paths(answer: Answer, draw: Draw) -> object:
    return {
        "with h last": _slopes(answer, lambda x, y: (h := x * y).tanh().tanh() + h, x=0.7, y=-1.3),
        "with h first": _slopes(answer, lambda x, y: (h := x * y) + h.tanh().tanh(), x=0.7, y=-1.3),
    }


def _two_calls(answer: Answer, first: Callable[[Any], Any], then: Callable[[Any, Any], Any]) -> object:
    with answer.running():
        x = answer.function(0.7)
        h = first(x)
        h.backward()
        then(x, h).backward()
        return {"at x = 0.7, x.grad": float(x.grad)}


@Scalar.case(
    "two calls, x.tanh().backward(); (x * x).backward()",
    cause="One `backward` works, but not two on the same leaf. The second adds to what the leaf's "
    "`grad` holds already.",
    control=leaf_used_twice,
)
def does_not_accumulate(answer: Answer, draw: Draw) -> object:
    return _two_calls(answer, lambda x: x.tanh(), lambda x, h: x * x)


@Scalar.case(
    "a second call, after h = (x * x).tanh(); h.backward()",
    cause="A second `backward` through the same values goes wrong. The graph must still be there, and "
    "gradients that the first call left on the way must not be passed on again.",
    control=does_not_accumulate,
)
def second_pass(answer: Answer, draw: Draw) -> object:
    again = {"h.backward()": lambda x, h: h, "(h * h).backward()": lambda x, h: h * h}
    return {call: _two_calls(answer, lambda x: (x * x).tanh(), then) for call, then in again.items()}


@Scalar.case(
    "two calls on a leaf itself, x.backward(); x.backward()",
    cause="It goes wrong when the output is itself a leaf. Its slope of 1 is added to its `grad`, like "
    "any other.",
    control=does_not_accumulate,
)
def output_is_a_leaf(answer: Answer, draw: Draw) -> object:
    return _two_calls(answer, lambda x: x, lambda x, h: h)


@Scalar.case(LADDER)
def ladder_of_scalars(answer: Answer, draw: Draw) -> object:
    _require_one_visit(answer, lambda rungs: lambda: _ladder(answer.function(0.7), rungs).backward())
    return _slopes(answer, lambda x: _ladder(x, 8), x=0.7)


@Scalar.case(f"a chain of {CHAIN_LENGTH:,} operations")
def chain_of_scalars(answer: Answer, draw: Draw) -> object:
    with _without_deep_recursion(answer):
        x = result = answer.function(0.7)
        for _ in range(CHAIN_LENGTH):
            result = result * 1.0002
        result.backward()
        return {"x.grad": float(x.grad)}


@Scalar.case(
    "training a net of four neurons on exclusive or",
    cause="Single gradients are right, but training is not. Between steps, the check changes each "
    "weight's `value` and sets its `grad` to 0.0, and the next step must start from those.",
    control=second_pass,
    tolerance=1e-4,
)
def training(answer: Answer, draw: Draw) -> object:
    starts = [[0.9, 0.8, 0.6], [0.7, 1.0, -0.5], [-0.4, 0.5, 0.1], [0.6, -0.7, 0.2, -0.1]]
    samples = [((-1.0, -1.0), -1.0), ((-1.0, 1.0), 1.0), ((1.0, -1.0), 1.0), ((1.0, 1.0), -1.0)]

    def neuron(weights: list[Any], inputs: Sequence[Any]) -> Any:
        return sum((weight * x for weight, x in zip(weights, inputs, strict=False)), weights[-1]).tanh()

    losses = []
    with answer.running():
        *hidden, last = net = [[answer.function(start) for start in row] for row in starts]
        for _ in range(30):
            loss: Any = sum((neuron(last, [neuron(row, x) for row in hidden]) - y) ** 2 for x, y in samples)
            loss.backward()
            for weight in (weight for row in net for weight in row):
                weight.value -= 0.1 * weight.grad
                weight.grad = 0.0
            losses.append(float(loss.value))
    answer.report(
        "loss in the last case, which trains a net",
        f"{losses[0]:.3f} at first, and {losses[-1]:.3f} at step 30",
    )
    return {"the loss, step by step": losses}


@Scalar.slips(
    starts_from_zero="Every gradient stays 0. The output has to start with a gradient of 1, its slope with "
    "respect to itself, and that has to be passed on into the `grad` of the leaves.",
    own_value_in_product="In a product, each factor gets its own value. Its slope is the other one's.",
    subtraction_sign="In `x - y`, the slope for `y` is -1.",
    exponent_not_lowered="The slope of x ** n is n * x ** (n - 1). Yours keeps the exponent n.",
    exponent_not_a_factor="The slope of x ** n is n * x ** (n - 1). Yours lacks the factor n.",
    tanh_slope_from_input="The slope of tanh is 1 minus the square of its output. Yours squares the input.",
    tanh_slope_not_squared="The slope of tanh is 1 minus the square of its output. Yours has no square.",
    no_chain_rule="Each operation sends only its own slope. Multiply that by the gradient that has arrived.",
    reversed_subtraction="`1 - x` comes out as `x - 1`. In `__rsub__`, the number is on the left.",
    overwrites="Each use of a value overwrites the gradient from its other uses. They must be added.",
    stale_gradients="Values between the leaves and the output keep their gradient from the last `backward`, "
    "and pass it on again. Only leaves should accumulate across calls.",
)
class SlippedScalar:
    def __init__(self, slip: str, value: float, *sources: tuple[Any, float]) -> None:
        self.slip, self.value, self.sources, self.grad = slip, value, sources, 0.0

    def _lift(self, other: Any) -> Any:
        return other if isinstance(other, SlippedScalar) else SlippedScalar(self.slip, other)

    def __add__(self, other: Any) -> Any:
        other = self._lift(other)
        return SlippedScalar(self.slip, self.value + other.value, (self, 1), (other, 1))

    def __mul__(self, other: Any) -> Any:
        other = self._lift(other)
        left, right = (self, other) if self.slip == "own_value_in_product" else (other, self)
        return SlippedScalar(self.slip, self.value * other.value, (self, left.value), (other, right.value))

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Any:
        other, sign = self._lift(other), 1 if self.slip == "subtraction_sign" else -1
        return SlippedScalar(self.slip, self.value - other.value, (self, 1), (other, sign))

    def __rsub__(self, number: float) -> Any:
        return self - number if self.slip == "reversed_subtraction" else self._lift(number) - self

    def __pow__(self, n: float) -> Any:
        if n == 0:
            return SlippedScalar(self.slip, 1.0, (self, 0))
        slopes = {"exponent_not_lowered": n * self.value**n, "exponent_not_a_factor": self.value ** (n - 1)}
        return SlippedScalar(
            self.slip, self.value**n, (self, slopes.get(self.slip, n * self.value ** (n - 1)))
        )

    def tanh(self) -> Any:
        result = math.tanh(self.value)
        slopes = {"tanh_slope_from_input": 1 - self.value**2, "tanh_slope_not_squared": 1 - result}
        return SlippedScalar(self.slip, result, (self, slopes.get(self.slip, 1 - result**2)))

    def backward(self) -> None:
        graph, found = {}, [self]
        while found:
            if (node := found.pop()) not in graph:
                graph[node] = [source for source, _ in node.sources]
                found += graph[node]
                if node.sources and self.slip != "stale_gradients":
                    node.grad = 0.0
        self.grad = self.grad * (not self.sources) + (self.slip != "starts_from_zero")
        for node in reversed(list(TopologicalSorter(graph).static_order())):
            for source, slope in node.sources:
                sent = slope if self.slip == "no_chain_rule" else slope * node.grad
                source.grad = sent if self.slip == "overwrites" else source.grad + sent
