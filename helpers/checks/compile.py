import io
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from helpers.grading import Answer, Draw, Exercise, Prediction, require
from helpers.grading.probes import GraphCounter, graph_breaks
from helpers.reference import compile as reference

COMPILE_SECONDS = 60

compilations = Prediction(
    reference.compilations,
    hints=[
        "For each call, ask whether the guards of any graph so far still hold.",
        "Guards look at shapes, dtypes and modes, never at the values in a tensor. Old graphs are kept.",
        "By default the first new size gives a graph for any size of 2 or more. With `dynamic=False`, "
        "each distinct size gets its own. Grad mode is guarded.",
    ],
)


def _count_graphs(
    sizes: list[int], no_grad_at: int = -1, train: bool = False, dynamic: bool | None = None
) -> int:
    torch.compiler.reset()
    layer, counter = nn.Linear(4, 3), GraphCounter()
    compiled = torch.compile(layer, backend=counter, dynamic=dynamic)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    for call, size in enumerate(sizes):
        with torch.set_grad_enabled(call != no_grad_at):
            output = compiled(torch.randn(size, 4))
        if train:
            output.sum().backward()
            optimizer.step()
    return len(counter.graphs)


_ITEMS = [
    ("new_values", partial(_count_graphs, [8, 8, 8]), "Does any guard look at the values in a tensor?"),
    (
        "new_sizes",
        partial(_count_graphs, [8, 16, 24, 32]),
        "What does Dynamo conclude once a size has changed?",
    ),
    (
        "size_one",
        partial(_count_graphs, [8, 16, 1, 24]),
        "A size of 1 can broadcast, so it is a case of its own.",
    ),
    (
        "static",
        partial(_count_graphs, [8, 16, 8, 24], dynamic=False),
        "No graph is general, and none is forgotten.",
    ),
    (
        "grad_mode",
        partial(_count_graphs, [8, 8, 8], no_grad_at=1),
        "Grad mode is guarded, and old graphs are kept.",
    ),
    (
        "new_weights",
        partial(_count_graphs, [8, 8, 8], train=True),
        "Parameters are inputs to the graph, not constants.",
    ),
]
for _key, (_mistake, _measure, _why) in zip(reference.compilations(), _ITEMS, strict=True):
    compilations.item(_key, _mistake, _measure, _why)


load_weights = Exercise(
    reference.load_weights,
    seconds=COMPILE_SECONDS,
    hints=[
        "Print the keys of a model in which only one layer went through `torch.compile`.",
        "Two keys name the same tensor if they are equal once every `_orig_mod.` is gone. That holds for "
        "the model's own keys too.",
        "Map each of the model's keys, made plain, to itself. Rename the checkpoint's keys through that "
        "map, keeping unknown ones so that the strict load complains about them.",
    ],
)


def _network(whole: bool = False, part: bool = False) -> Any:
    inner = nn.ModuleDict({"gate": nn.Linear(3, 2), "model_norm": nn.BatchNorm1d(2)})
    inner.get_buffer("model_norm.running_mean").normal_()
    body = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 3))
    network = nn.ModuleDict({"decoder": torch.compile(body, backend="eager") if part else body})  # type: ignore[dict-item]
    network.update({"output": inner})
    return torch.compile(network, backend="eager") if whole else network


def _load(answer: Answer, saved: nn.Module, model: nn.Module) -> list[Tensor]:
    checkpoint, before = saved.state_dict(), [value.clone() for value in model.state_dict().values()]
    answer(model, checkpoint)
    after = list(model.state_dict().values())
    message = (
        "The model's weights have not changed, and no error was raised. Note that `strict=False` skips "
        "every key that does not match."
    )
    require(not all(map(torch.equal, before, after)), "loads_nothing", message)
    return after


@load_weights.case("a checkpoint of a model that was never compiled")
def plain_checkpoint(answer: Answer, draw: Draw) -> object:
    return _load(answer, _network(), _network())


@load_weights.case(
    "a checkpoint of a compiled model",
    cause="A plain checkpoint works, but not that of a compiled model. Its keys start with `_orig_mod.`, "
    "and are otherwise the same.",
    control=plain_checkpoint,
    explains_crash=True,
)
def keeps_prefix(answer: Answer, draw: Draw) -> object:
    return _load(answer, _network(whole=True), _network())


@load_weights.case(
    "a checkpoint with one part compiled",
    cause="It works when the whole saved model was compiled, but not when a part was. `_orig_mod.` can "
    "also stand in the middle of a key, and more than once.",
    control=keeps_prefix,
    explains_crash=True,
)
def only_at_the_start(answer: Answer, draw: Draw) -> object:
    return [_load(answer, _network(whole, part=True), _network()) for whole in (False, True)]


@load_weights.case(
    "a model that is compiled itself",
    cause="Loading into a plain model works, but not into one that is compiled, wholly or in part. Its "
    "own keys then have `_orig_mod.`.",
    control=only_at_the_start,
    explains_crash=True,
)
def compiled_target(answer: Answer, draw: Draw) -> object:
    return [
        _load(answer, _network(whole=True), _network(*how))
        for how in ((True, False), (False, True), (True, True))
    ]


@load_weights.case(
    "a plain checkpoint, and a compiled model",
    cause="A compiled model loads the checkpoint of a compiled one, but not a plain checkpoint. Either "
    "side may have `_orig_mod.` without the other.",
    control=compiled_target,
    explains_crash=True,
)
def plain_into_compiled(answer: Answer, draw: Draw) -> object:
    return [_load(answer, _network(), _network(*how)) for how in ((True, False), (False, True))]


@load_weights.case(
    "keys in another order",
    cause="It works when the checkpoint's keys are in the model's order, but not otherwise. A tensor is "
    "known by its name, and not by its position.",
    control=compiled_target,
    explains_crash=True,
)
def matches_by_position(answer: Answer, draw: Draw) -> object:
    model, checkpoint = _network(), _network(whole=True).state_dict()
    answer(model, dict(reversed(checkpoint.items())))
    return dict(model.state_dict())


@load_weights.case("a checkpoint that does not fit")
def mismatch(answer: Answer, draw: Draw) -> str:
    checkpoint = _network(whole=True).state_dict()
    short = dict(list(checkpoint.items())[1:])
    no_buffer = {key: value for key, value in checkpoint.items() if not key.endswith("running_mean")}
    for kind, wrong in (
        ("a missing", short),
        ("an unknown", {**checkpoint, "_orig_mod.extra": draw(2)}),
        ("a missing buffer's", no_buffer),
        ("one missing and one unknown", {**short, "extra": draw(3, 4)}),
    ):
        models = _network(), _network(whole=True, part=True)
        raised = all(isinstance(answer.catching((Exception,), model, wrong), str) for model in models)
        require(raised, "not_strict", f"A checkpoint with {kind} key must raise an error, not load in part.")
    return "raises"


@load_weights.mistake(
    "`lstrip` and `strip` take a set of characters, not a prefix, so they eat into the names."
)
def strips_characters(model: nn.Module, checkpoint: dict[str, Tensor]) -> None:
    model.load_state_dict({key.lstrip("_orig_mod."): value for key, value in checkpoint.items()})  # noqa: B005


limit_and_score = Exercise(
    reference.limit_and_score,
    debugging_counts=True,
    seconds=COMPILE_SECONDS,
    hints=[
        "In three places, Python needs to know something that only a tensor's values can tell it.",
        "A branch becomes arithmetic that covers both sides. A selection, whose size depends on the "
        "data, becomes a sum over a mask.",
        "Divide the limit by the peak clamped from below, so that the factor is 1 when nothing needs "
        "shrinking. Sum the positive entries, and divide by their count clamped to at least 1.",
    ],
)


@limit_and_score.starter
def given(x: Tensor, limit: float) -> Tensor:
    peak = x.abs().max()
    if peak > limit:
        x = x * (limit / peak)
    positives = x[x > 0]
    if len(positives) == 0:
        return x.sum() * 0
    return positives.mean()


def _score(answer: Answer, x: Tensor, limit: float) -> dict[str, Tensor]:
    score = answer(x.requires_grad_(), limit)
    # At 0, the gradient of `clamp` depends on the version of PyTorch. So any finite one will do there.
    gradient = answer.gradient(score, x)
    return {"result": score, "gradient": gradient.masked_fill((x == 0) & gradient.isfinite(), 0)}


MIXED = [[0.5, -3.0, 1.5], [2.0, -0.25, 0.75]]


@limit_and_score.case("values above the limit")
def above_limit(answer: Answer, draw: Draw) -> object:
    return _score(answer, torch.tensor(MIXED), 2.0)


@limit_and_score.case(
    "values within the limit",
    cause="Values above the limit work, but not values within it. Those must stay as they are.",
    control=above_limit,
)
def always_rescales(answer: Answer, draw: Draw) -> object:
    return _score(answer, torch.tensor(MIXED), 8.0)


@limit_and_score.case(
    "small values, and a smaller limit",
    cause="A limit of 2 works, but not one of 0.01, with a peak of 0.03. The limit can be any positive "
    "number.",
    control=always_rescales,
)
def small_limit(answer: Answer, draw: Draw) -> object:
    return _score(answer, torch.tensor(MIXED) / 100, 0.01)


@limit_and_score.case(
    "a peak that is positive",
    cause="It works when the entry of largest magnitude is negative, but not when it is positive. The "
    "peak can have either sign.",
    control=above_limit,
)
def positive_peak(answer: Answer, draw: Draw) -> object:
    return _score(answer, -torch.tensor(MIXED), 2.0)


@limit_and_score.case(
    "no positive entry",
    cause="It goes wrong when no entry is positive. The result and its gradient are then 0. Note that 0/0 "
    "is NaN, and spoils the gradient even on the unused side of `torch.where`.",
    control=always_rescales,
)
def divides_by_zero(answer: Answer, draw: Draw) -> object:
    return _score(answer, -torch.tensor(MIXED).abs(), 2.0)


@limit_and_score.case(
    "zeros",
    cause="Negative entries work, but not entries that are all zero. The result is then 0, and the "
    "gradient finite. Note that a division by 0 spoils the gradient even on the unused side of "
    "`torch.where`.",
    control=divides_by_zero,
)
def mishandles_zeros(answer: Answer, draw: Draw) -> object:
    return _score(answer, torch.zeros(2, 3), 2.0)


@limit_and_score.case(
    "a zero among other values",
    cause="A zero among other values goes wrong. It is not positive, so it does not count.",
    control=mishandles_zeros,
)
def counts_zeros(answer: Answer, draw: Draw) -> object:
    return _score(answer, torch.tensor([[0.0, 1.0, -1.5]]), 2.0)


@limit_and_score.case("under torch.compile")
def compiled(answer: Answer, draw: Draw) -> object:
    counter = GraphCounter()
    with answer.running(watched=False):
        breaks = graph_breaks(answer.function, draw(2, 3), 1.0)
    message = (
        "The values are right, but the graph still breaks. It does so at a `print`, and wherever Python "
        "needs a value or a size that depends on what is inside a tensor."
    )
    require(not breaks, "graph_break", message, f"Dynamo's reason: {'; '.join(breaks)}")
    torch.compiler.reset()
    with answer.running(watched=False):
        results = [
            torch.compile(answer.function, backend=counter)(size * draw(2, 3), 1.0) for size in (9, 0.1)
        ]
    require(
        counter.graphs, "not_compiled", "Nothing was compiled. Hiding the function from Dynamo is no repair."
    )
    return results


@limit_and_score.slips(
    counts_every_entry="You divide by the number of all entries. Only the positive ones count.",
    clamps_values="You cut off the large values. All of `x` should shrink by one factor.",
    signed_peak="You take the largest value. The peak is the largest magnitude.",
    detached_peak="The values are right, but the peak has left the graph, so the gradient is not.",
)
def slipped_score(slip: str, x: Tensor, limit: float) -> Tensor:
    peak = {"signed_peak": x.max(), "detached_peak": x.detach().abs().max()}.get(slip, x.abs().max())
    x = x.clamp(-limit, limit) if slip == "clamps_values" else x * limit / peak.clamp(min=limit)
    return x.relu().mean() if slip == "counts_every_entry" else x.relu().sum() / (x > 0).sum().clamp(min=1)


FadeIn = Exercise(
    reference.FadeIn,
    debugging_counts=True,
    seconds=COMPILE_SECONDS,
    hints=[
        "Compile it with a `GraphCounter` and `torch._logging.set_logs(recompiles=True)`. Which guard fails?",
        "Dynamo builds a module's Python ints into the graph, but never the values in its tensors.",
        "Keep the count in a buffer, add to it in place, and replace Python's `min` by a tensor operation.",
    ],
)


@FadeIn.starter
class GivenFadeIn(nn.Module):
    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps
        self.calls = 0

    def forward(self, x: Tensor) -> Tensor:
        self.calls += 1
        return x * min(self.calls / self.steps, 1.0)


def _fade(answer: Answer, draw: Draw, module: Any, calls: int, watched: bool = True) -> dict[str, Tensor]:
    with answer.running(watched=watched):
        return {f"output {call + 1}": module(draw(3)) for call in range(calls)}


@FadeIn.case("the first calls")
def fading(answer: Answer, draw: Draw) -> object:
    return [_fade(answer, draw, answer(steps), 3) for steps in (4, 7)]


@FadeIn.case(
    "after the fade",
    cause="The first calls work, but not those from call number `steps` on. The factor then stays at 1.",
    control=fading,
)
def keeps_rising(answer: Answer, draw: Draw) -> object:
    return _fade(answer, draw, answer(2), 4)


@FadeIn.case(
    "in eval mode",
    cause="It works in training mode, but not in eval mode. The module counted every call before the "
    "repair, in either mode.",
    control=fading,
)
def eval_mode(answer: Answer, draw: Draw) -> object:
    return _fade(answer, draw, answer(4).eval(), 3)


@FadeIn.case(
    "a long fade",
    cause="A fade of a few steps works, but not call 300 of 500. The count has to stay exact.",
    control=fading,
)
def long_fade(answer: Answer, draw: Draw) -> object:
    module, x = answer(500), draw(3)
    with answer.running(watched=False):
        return {"output 300": [module(x) for _ in range(300)][-1]}


@FadeIn.case(
    "a single number, and bfloat16",
    cause="The output's shape or dtype is not the input's. A factor with no axes leaves both alone, and "
    "one of shape (1,) does not.",
    control=fading,
)
def counter_has_an_axis(answer: Answer, draw: Draw) -> object:
    module = answer(4)
    outputs = [answer.run(module, x) for x in (draw(), draw(3, dtype=torch.bfloat16))]
    return {"shape for a single number": tuple(outputs[0].shape), "dtype for bfloat16": outputs[1].dtype}


@FadeIn.case("under torch.compile")
def compiled_fade(answer: Answer, draw: Draw) -> object:
    module, counter = answer(4), GraphCounter()
    with answer.running(watched=False):
        breaks = graph_breaks(answer.function(4), draw(3))
    message = (
        "The graph breaks with the error that Dynamo gives for `+=` on an `nn.Buffer`. "
        "Use `.add_()` or `register_buffer`."
    )
    require(not any("python_type" in reason for reason in breaks), "buffer_assignment", message)
    message = (
        "The graph breaks. It does so at a `print`, and wherever Python needs a value that is inside a "
        "tensor, as `min`, `if` and `.item()` do."
    )
    require(not breaks, "graph_break", message, f"Dynamo's reason: {'; '.join(breaks)}")
    torch.compiler.reset()
    outputs = _fade(answer, draw, torch.compile(module, backend=counter), 6, watched=False)
    require(
        counter.graphs, "not_compiled", "Nothing was compiled. Hiding the module from Dynamo is no repair."
    )
    message = (
        f"Six calls compile {len(counter.graphs)} graphs. "
        "Dynamo compiles again whenever a Python value that `forward` reads has changed."
    )
    require(len(counter.graphs) == 1, "recompiles", message)
    return outputs


@FadeIn.case("the gradient, after a later call")
def fade_gradient(answer: Answer, draw: Draw) -> object:
    module, x = answer(4), draw(3).requires_grad_()
    with answer.running():
        total = (module(x) + module(x)).sum()
    require(total.requires_grad, "lost_gradient", "No gradient flows through your module.")
    return answer.gradient(total, x)


@FadeIn.slips(
    counts_late="The count goes up after the factor is computed. The first call already counts as 1.",
    never_counts="The count never goes up, so every call is scaled like the first.",
)
class SlippedFadeIn(nn.Module):
    def __init__(self, slip: str, steps: int) -> None:
        super().__init__()
        self.slip, self.steps, self.calls = slip, steps, torch.tensor(0)

    def forward(self, x: Tensor) -> Tensor:
        before = self.calls.add_(1) - 1
        return x * ((before if self.slip == "counts_late" else 0 * before + 1) / self.steps).clamp(max=1)


gelu_backend = Exercise(
    reference.gelu_backend,
    seconds=COMPILE_SECONDS,
    hints=[
        "Begin with a backend that only prints `node.op`, `node.target`, `node.args` and `node.kwargs`. "
        "Try it on all four spellings.",
        "A method call has another `op` than a function call, and a string as its target. One spelling "
        "carries an argument that `F.gelu` does not take.",
        "For each matching node, set `op` and `target`, keep only the first argument, and empty `kwargs`. "
        "Then call `recompile()` and return the module's `forward`.",
    ],
)


def _run_compiled(answer: Answer, draw: Draw, function: Callable[[Tensor], Tensor]) -> object:
    # The backend is called outside the compiler, which would wrap its errors and trace the watch on it.
    torch.compiler.reset()
    counter, x = GraphCounter(), torch.tensor([-1.5, -0.5, 0.5, 2.0])
    torch.compile(function, backend=counter)(draw(4))
    runner = answer(counter.graphs[0], [draw(4)])
    require(callable(runner), "returns_no_function", "A backend returns a function that runs the graph.")
    with redirect_stderr(io.StringIO()):  # A graph module prints a traceback of its own.
        outputs = answer.run(runner, x)
    return {f"for x = {x.tolist()}": outputs[0] if isinstance(outputs, tuple | list) and outputs else None}


@gelu_backend.case("the graph of F.leaky_relu(x.tanh()) + F.relu6(x)")
def other_operations(answer: Answer, draw: Draw) -> object:
    return _run_compiled(answer, draw, lambda x: F.leaky_relu(x.tanh()) + F.relu6(x))


@gelu_backend.case(
    "the graph of torch.relu(x + 0.1) * 2",
    cause="A graph with no ReLU works, but one with `torch.relu` does not. That call should become "
    "`F.gelu` of the same input, and an edit to a graph takes effect only after `recompile()`.",
    control=other_operations,
)
def misses_function(answer: Answer, draw: Draw) -> object:
    return _run_compiled(answer, draw, lambda x: torch.relu(x + 0.1) * 2)


@gelu_backend.case(
    "the graph of F.relu(x) - 1",
    cause="`torch.relu` works, but `F.relu` does not. They are two different functions.",
    control=misses_function,
)
def misses_functional(answer: Answer, draw: Draw) -> object:
    return _run_compiled(answer, draw, lambda x: F.relu(x) - 1)


@gelu_backend.case(
    "the graph of x.relu() - 1",
    cause="`torch.relu(x)` works, but `x.relu()` does not. Its node's `op` is `call_method`, with a "
    "string as its target.",
    control=misses_function,
    explains_crash=True,
)
def misses_method(answer: Answer, draw: Draw) -> object:
    return _run_compiled(answer, draw, lambda x: x.relu() - 1)


@gelu_backend.case(
    "the graph of nn.ReLU()(x) + F.relu(x, False)",
    cause="`F.relu(x)` works, but not `nn.ReLU` or `F.relu(x, False)`. Both reach the graph as `F.relu` "
    "with a second argument, which `F.gelu` does not take.",
    control=misses_functional,
    explains_crash=True,
)
def keeps_arguments(answer: Answer, draw: Draw) -> object:
    layer = nn.ReLU()
    return _run_compiled(answer, draw, lambda x: layer(x) + F.relu(x, False))


@gelu_backend.case(
    "the graph of torch.relu(torch.relu(x) - 1) + torch.relu(-x)",
    cause="It goes wrong in a graph with three ReLUs, of which one feeds another. Every one of them is "
    "replaced.",
    control=keeps_arguments,
)
def stops_early(answer: Answer, draw: Draw) -> object:
    return _run_compiled(answer, draw, lambda x: torch.relu(torch.relu(x) - 1) + torch.relu(-x))


@gelu_backend.mistake(
    "`leaky_relu` and `relu6` are replaced too. They have `relu` in their names, but must be left alone."
)
def matches_by_name(graph_module: fx.GraphModule, example_inputs: list[Tensor]) -> Callable[..., Any]:
    for node in graph_module.graph.nodes:
        if node.op.startswith("call") and "relu" in str(node.target):
            node.op, node.target, node.args, node.kwargs = "call_function", F.gelu, node.args[:1], {}
    graph_module.recompile()
    return graph_module


@gelu_backend.slips(
    misses_function="The graph that you return still computes every ReLU. Either no node is matched, or "
    "the edit never takes effect, for want of `recompile()`."
)
def _unchanged(slip: str, graph_module: fx.GraphModule, example_inputs: list[Tensor]) -> Callable[..., Any]:
    return graph_module
