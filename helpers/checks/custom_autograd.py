import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import FunctionCtx
from torch.utils._pytree import tree_leaves

from helpers.checks.how import NO_AUTOGRAD, require_no_loop
from helpers.grading import Answer, Bar, Draw, Exercise, require
from helpers.grading.probes import shares_storage
from helpers.grading.values.formatting import brief
from helpers.reference import custom_autograd as reference

TUPLE_AS_TENSOR = "tuple|only integer tensors"
OWN_BACKWARD = Bar(NO_AUTOGRAD.names, "Write the derivative yourself, with no autograd inside `backward`.")


def _apply(answer: Answer, *inputs: Any) -> Tensor:
    """Call an answer that is a Function. From the first call on, `answer` stands for its `apply`."""
    if not answer.calls:
        is_function = isinstance(answer.function, type) and issubclass(answer.function, Function)
        require(is_function, "not_a_function", "The answer must be a subclass of `torch.autograd.Function`.")
        answer.function = answer.function.apply  # type: ignore[attr-defined]
    out = answer(*inputs)
    answer.calls[-1] = answer.calls[-1].replace("(", ".apply(", 1)
    message = "The result does not come from your Function's own node, so your `backward` would never run."
    require(out.grad_fn is None or isinstance(out.grad_fn, FunctionCtx), "not_own_node", message)
    return out


def _back(answer: Answer, out: Tensor, x: Tensor, grad_out: Tensor, **options: bool) -> Tensor:
    """A real backward pass. The bar on autograd is lifted, since the check itself is the caller."""
    sent = grad_out.clone()
    with answer.running(watched=False):
        try:
            (found,) = torch.autograd.grad(out, x, sent, allow_unused=True, **options)
        except TypeError as error:
            message = (
                "Backward uses a tuple as a tensor. `ctx.saved_tensors` is one, even for a single tensor."
            )
            require(not re.search(TUPLE_AS_TENSOR, str(error)), "not_unpacked", message, str(error))
            raise
    message = (
        "An input that needs a gradient gets None. `backward` must return one entry for each input "
        "of `forward`, in their order, and `needs_input_grad` has the same order."
    )
    require(found is not None, "lost_gradient", message)
    message = "Your backward writes to the incoming gradient, which other nodes may be reading too."
    require(torch.equal(sent, grad_out), "changes_gradient", message)
    return found


def _both_ways(answer: Answer, x: Tensor, grad_out: Tensor) -> dict[str, Tensor]:
    out = _apply(answer, x.requires_grad_())
    return {"the result": out, f"the gradient, given {brief(grad_out)}": _back(answer, out, x, grad_out)}


def _saved_by(answer: Answer, out: Tensor) -> list[Tensor]:
    """Also runs the node's backward under the bar."""
    node: Any = out.grad_fn
    attributes = tree_leaves(vars(node))
    require(
        len(attributes) < out.numel() and not any(isinstance(a, Tensor | np.ndarray) for a in attributes),
        "kept_on_ctx",
        "You keep data as an attribute of `ctx`. Backward does not free that, and no version counter guards "
        "it. Tensors go through `save_for_backward`.",
    )
    with torch.no_grad():
        answer.run(node.apply, torch.ones_like(out))
    return [tensor for tensor in node.saved_tensors if tensor is not None]


def _add_twins(exercise: Exercise, make: Callable[[str], type], **messages: str) -> None:
    """What `Exercise.slips` does, for twins that have to be classes."""
    for slip, message in messages.items():
        exercise.mistake(message)(type(slip, (make(slip),), {}))


def _add_elementwise_cases(exercise: Exercise) -> Callable[..., Any]:
    """Returns the case with any gradient, as a control for later ones."""

    @exercise.case("the forward pass")
    def forward_only(answer: Answer, draw: Draw) -> None:
        _apply(answer, torch.tensor([-1.5, 0.3, 2.0, -0.2]))

    @exercise.case(
        "a gradient of all ones",
        cause="The values are right, but the gradient is not. With a `grad_out` of all ones, it is "
        "the slope at each element.",
        control=forward_only,
    )
    def wrong_slope(answer: Answer, draw: Draw) -> object:
        return _both_ways(answer, torch.tensor([-1.5, 0.3, 2.0, -0.2]), torch.ones(4))

    @exercise.case(
        "any gradient",
        cause="Backward is right only when `grad_out` is all ones. Return `grad_out` times the slope.",
        control=wrong_slope,
    )
    def misuses_grad_out(answer: Answer, draw: Draw) -> object:
        return _both_ways(answer, torch.tensor([-1.5, 0.3, 2.0, -0.2]), torch.tensor([0.7, -1.3, 2.1, -0.4]))

    @exercise.case(
        "other shapes, layouts and dtypes",
        cause="A float32 vector works, but another shape, layout or dtype does not.",
        control=misuses_grad_out,
        explains_crash=True,
    )
    def other_tensors(answer: Answer, draw: Draw) -> object:
        inputs = [
            draw(3, 2, 4).transpose(0, 2),
            draw(),
            draw(5, dtype=torch.float64),
            draw(5, dtype=torch.bfloat16),
        ]
        return [_both_ways(answer, x, draw(*x.shape, dtype=x.dtype)) for x in inputs]

    @exercise.case(
        "two forward passes before any backward",
        cause="One call works, but its gradient goes wrong when a second call comes before its "
        "backward. Each call has a `ctx` of its own for what it keeps.",
        control=misuses_grad_out,
    )
    def shared_between_calls(answer: Answer, draw: Draw) -> object:
        x = draw(4).requires_grad_()
        first, _ = _apply(answer, x), _apply(answer, -x)
        return {"the first call's gradient": _back(answer, first, x, draw(4))}

    return misuses_grad_out


LeanReLU = Exercise(
    reference.LeanReLU,
    barred=[OWN_BACKWARD],
    hints=[
        "What is the least that backward has to know about each element?",
        "You may save any tensor, also one that `forward` makes for the purpose. Which dtype takes one byte?",
        "Save the comparison of `x` with 0. `ctx.saved_tensors` is a tuple, even of one tensor. In backward, "
        "let `grad_out` through where the comparison held. At exactly 0, it must not.",
    ],
)
_relu_gradient = _add_elementwise_cases(LeanReLU)


@LeanReLU.case(
    "an input of exactly 0",
    control=_relu_gradient,
    cause="It goes wrong at an input of 0, or very close to it. The slope is 0 at exactly 0, and 1 at "
    "any input above that.",
)
def at_zero(answer: Answer, draw: Draw) -> object:
    return _both_ways(answer, torch.tensor([0.0, 1e-9, -1e-9]), draw(3))


@LeanReLU.case("what is saved")
def one_byte_each(answer: Answer, draw: Draw) -> None:
    x = draw(5, 8).requires_grad_()
    saved = sum(tensor.untyped_storage().nbytes() for tensor in _saved_by(answer, _apply(answer, x)))
    message = f"You save {saved / x.numel():g} bytes for each element, and one is enough."
    require(saved <= x.numel(), "saves_too_much", message)


def _slipped_relu(slip: str) -> type:
    class Slipped(Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor) -> Tensor:
            ctx.save_for_backward(
                {"slope_one_at_zero": x >= 0, "mask_inverted": x <= 0, "times_output": x.relu()}.get(
                    slip, x > 0
                )
            )
            return x.relu()

        @staticmethod
        def backward(ctx: Any, grad_out: Tensor) -> Tensor:
            (mask,) = ctx.saved_tensors
            results = {
                "ignores_grad_out": mask.to(grad_out.dtype),
                "relu_of_gradient": grad_out.relu(),
                "not_masked": grad_out.clone(),
            }
            return results.get(slip, grad_out * mask)

    return Slipped


_add_twins(
    LeanReLU,
    _slipped_relu,
    slope_one_at_zero="At exactly 0 you let the gradient through. PyTorch's slope there is 0.",
    mask_inverted="The gradient gets through where the input was negative, and is blocked elsewhere.",
    ignores_grad_out="You return the slope alone. Backward returns `grad_out` times the slope.",
    not_masked="The gradient gets through everywhere, also where the input was negative.",
    times_output="You multiply the gradient by the output. The slope of ReLU is only ever 0 or 1.",
    relu_of_gradient="You apply ReLU to the gradient. The gate is set by the forward input.",
)


LeanSigmoid = Exercise(
    reference.LeanSigmoid,
    barred=[OWN_BACKWARD],
    hints=[
        "Differentiate 1 / (1 + exp(-x)) on paper, and look for the sigmoid itself in the result.",
        "exp(-x) / (1 + exp(-x)) is one minus the sigmoid. For second derivatives, autograd must know where "
        "the saved tensor came from, and it knows that only for an input or the output.",
        "Compute the result, save that very tensor, and return it. The slope is a product of two factors, "
        "both made from it.",
    ],
)
_add_elementwise_cases(LeanSigmoid)


@LeanSigmoid.case("inputs of ±200")
def saturated(answer: Answer, draw: Draw) -> object:
    seen = _both_ways(answer, torch.tensor([-200.0, 200.0, 0.0]), draw(3))
    for which, tensor in zip(("forward", "backward"), seen.values(), strict=True):
        message = f"Your {which} gives NaN for a large input, as inf / inf, 0 / 0 and 0 × inf all do."
        require(not tensor.isnan().any(), "overflows", message, f"yours {brief(tensor)}")
    return seen


@LeanSigmoid.case("what is saved")
def output_alone(answer: Answer, draw: Draw) -> None:
    x = draw(5, 8).requires_grad_()
    out = _apply(answer, x)
    for tensor in _saved_by(answer, out):
        message = "You save the input. The slope can be written in terms of the output alone."
        require(not shares_storage(tensor, x), "saves_input", message)
        message = "You save a tensor other than the one that you return, which takes memory of its own."
        require(shares_storage(tensor, out), "saves_another", message)


@LeanSigmoid.case(
    "the second derivative",
    cause="The gradient is right, but its own gradient is not. With `create_graph=True`, autograd "
    "records your backward, and every factor in it must stay in the graph.",
    control=output_alone,
)
def second_derivative(answer: Answer, draw: Draw) -> object:
    x = draw(4).requires_grad_()
    slopes = _back(answer, _apply(answer, x), x, draw(4), create_graph=True)
    message = (
        "Your gradient has no graph, even with `create_graph=True`. Save the very tensor that you return, "
        "and do not detach it or switch recording off in backward."
    )
    require(slopes.requires_grad, "no_second_derivative", message)
    return {"the second derivative": _back(answer, slopes, x, draw(4))}


def _slipped_sigmoid(slip: str) -> type:
    class Slipped(Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor) -> Tensor:
            out = (-x if slip == "mirrored" else x).sigmoid()
            ctx.save_for_backward(x if slip == "slope_from_input" else out)
            return out

        @staticmethod
        def backward(ctx: Any, grad_out: Tensor) -> Tensor:
            (saved,) = ctx.saved_tensors
            s = saved.sigmoid() if slip == "sigmoid_twice" else saved
            slopes = {"slope_of_tanh": 1 - s**2, "slope_is_output": s, "slope_is_rest": 1 - s}
            slope = slopes.get(slip, s * (1 - s))
            return slope if slip == "ignores_grad_out" else grad_out * slope

    return Slipped


_add_twins(
    LeanSigmoid,
    _slipped_sigmoid,
    mirrored="Your forward pass falls where the sigmoid rises. The exponent is -x.",
    slope_from_input="You put the input into the formula for the slope, where the output belongs.",
    sigmoid_twice="In backward you apply the sigmoid to the saved output, which is the sigmoid already.",
    slope_is_output="You take the output itself for the slope. It is only one of two factors.",
    slope_is_rest="You take 1 - out for the slope. It is only one of two factors.",
    slope_of_tanh="1 - out² is the slope of tanh. The sigmoid's is another.",
    ignores_grad_out="You return the slope alone. Backward returns `grad_out` times the slope.",
)


TanhGate = Exercise(
    reference.TanhGate,
    barred=[OWN_BACKWARD],
    hints=[
        "What does the author's test hide? Try `torch.autograd.gradcheck`, with a sharpness other than 1.",
        "`.sum().backward()` sends a gradient of all ones, and a factor of 1 is invisible. The third fault "
        "changes no number: draw the graph after a backward pass.",
        "The gradient for `gate` lacks two factors of the chain rule, one from outside the tanh and one from "
        "inside. And the tensors belong in `save_for_backward`, while a float can stay on `ctx`.",
    ],
)


def _gated(answer: Answer, draw: Draw, grad_out: Tensor, sharpness: float) -> dict[str, Tensor]:
    x, gate = (draw(*grad_out.shape, dtype=grad_out.dtype).requires_grad_() for _ in range(2))
    out = _apply(answer, x, gate, sharpness)
    for_x = _back(answer, out, x, grad_out, retain_graph=True)
    return {"the result": out, "for x": for_x, "for gate": _back(answer, out, gate, grad_out)}


@TanhGate.case("the author's test")
def authors_test(answer: Answer, draw: Draw) -> object:
    return _gated(answer, draw, torch.ones(4), 1.0)


@TanhGate.case(
    "any gradient",
    cause="Backward is right only when `grad_out` is all ones. Every gradient has it as a factor.",
    control=authors_test,
)
def lacks_grad_out(answer: Answer, draw: Draw) -> object:
    return _gated(answer, draw, draw(4), 1.0)


@TanhGate.case(
    "another sharpness",
    cause="It is right for a sharpness of 1, but not for others. The chain rule goes on inside the tanh.",
    control=lacks_grad_out,
)
def lacks_sharpness(answer: Answer, draw: Draw) -> object:
    return [_gated(answer, draw, draw(4), sharpness) for sharpness in (2.5, -0.7, 0.0)]


@TanhGate.case(
    "a float64 matrix",
    cause="A float32 vector works, but a float64 matrix does not.",
    control=lacks_sharpness,
    explains_crash=True,
)
def gated_matrix(answer: Answer, draw: Draw) -> object:
    return _gated(answer, draw, draw(2, 3, dtype=torch.float64), -0.7)


@TanhGate.case(
    "only one input requires grad",
    cause="It goes wrong when only one input needs a gradient. Return one entry for each input, in order.",
    control=lacks_sharpness,
    explains_crash=True,
)
def one_input(answer: Answer, draw: Draw) -> object:
    fixed, free = draw(4), draw(4).requires_grad_()
    return [
        _back(answer, _apply(answer, *pair, 1.5), free, draw(4)) for pair in [(free, fixed), (fixed, free)]
    ]


@TanhGate.case(
    "zeros, and a gate that is wide open",
    cause="It goes wrong where `x` or `gate` is 0, or where `gate` is ±200. Both slopes exist there.",
    control=lacks_sharpness,
)
def extreme_gates(answer: Answer, draw: Draw) -> object:
    x = torch.tensor([0.0, 1.5, -0.5, 2.0], requires_grad=True)
    gate = torch.tensor([0.7, 0.0, 200.0, -200.0], requires_grad=True)
    out, grad_out = _apply(answer, x, gate, 1.5), draw(4)
    for_x = _back(answer, out, x, grad_out, retain_graph=True)
    return {"the result": out, "for x": for_x, "for gate": _back(answer, out, gate, grad_out)}


@TanhGate.case(
    "two forward passes before any backward",
    cause="One call works, but its gradient goes wrong when a second call comes before its backward. Each "
    "call has a `ctx` of its own for what it keeps.",
    control=lacks_sharpness,
)
def shared_between_gates(answer: Answer, draw: Draw) -> object:
    gate = draw(4).requires_grad_()
    first, _ = _apply(answer, draw(4), gate, 1.5), _apply(answer, draw(4), -gate, 0.5)
    return {"the first call's gradient for gate": _back(answer, first, gate, draw(4))}


@TanhGate.case("what is saved")
def saved_properly(answer: Answer, draw: Draw) -> None:
    _saved_by(answer, _apply(answer, draw(5, 8).requires_grad_(), draw(5, 8).requires_grad_(), 1.5))


def _slipped_gate(slip: str) -> type:
    class Slipped(Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, gate: Tensor, sharpness: float) -> Tensor:
            ctx.save_for_backward(x, (sharpness * gate).tanh())
            ctx.sharpness = sharpness
            return x * (sharpness * gate).tanh()

        @staticmethod
        def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
            x, opening = ctx.saved_tensors
            for_x, for_gate = grad_out * opening, grad_out * x * (1 - opening**2) * ctx.sharpness
            return (for_gate, for_x, None) if slip == "swapped" else (for_x * ctx.sharpness, for_gate, None)

    return Slipped


_add_twins(
    TanhGate,
    _slipped_gate,
    swapped="The two gradients are swapped. They go in the order of the inputs of `forward`.",
    sharpness_on_both="The gradient for `x` has the sharpness as a factor too, but `x` is outside the tanh.",
)


@TanhGate.starter
class AsWritten(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gate: Tensor, sharpness: float) -> Tensor:
        ctx.x, ctx.gate, ctx.sharpness = x, gate, sharpness
        return x * (sharpness * gate).tanh()

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        opening = (ctx.sharpness * ctx.gate).tanh()
        return grad_out * opening, ctx.x * (1 - opening**2), None


straight_through_round = Exercise(
    reference.straight_through_round,
    hints=[
        "The value has to come from one expression, and the gradient from another. The lesson has two ways.",
        "Forward needs no memory of `x`, since the slope is to be 1 everywhere. If you take the way with "
        "`detach`, floats round after every operation, so where the brackets go matters.",
        "With a Function: `forward` rounds and saves nothing, and `backward` returns what it is given. "
        "Define the class in the same cell, and call its `apply`.",
    ],
)


def _rounded(answer: Answer, x: Tensor, grad_out: Tensor) -> dict[str, Tensor]:
    out = answer(x.requires_grad_())
    return {"the result": out, f"the gradient, given {brief(grad_out)}": _back(answer, out, x, grad_out)}


@straight_through_round.case("values that are far from a tie", tolerance=0.0)
def plain_values(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([0.25, 1.75, -0.75, -2.25, 3.0]))


@straight_through_round.case(
    "values that end in .5",
    cause="Ties go wrong. `torch.round` takes them to the even neighbour.",
    control=plain_values,
    tolerance=0.0,
)
def ties(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([0.5, 1.5, 2.5, -0.5, -1.5, -2.5]))


@straight_through_round.case(
    "values that a float cannot hold exactly",
    cause="Values such as 0.25 come out right, but not those such as 1.1. The result must equal "
    "`torch.round(x)` exactly, and a float is rounded after every `+` and `-`.",
    control=plain_values,
    tolerance=0.0,
)
def inexact(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([1.1, 1.3, 2.1, 7.7, -1.3, 0.1, 15.9, 3.9]))
    answer(5 * draw(200))


@straight_through_round.case(
    "huge values",
    cause="Huge values go wrong. They fit no integer type, and the sum of two of them can be infinite.",
    control=inexact,
    tolerance=0.0,
)
def huge_values(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([3e9, -1e20, 3e38]))


@straight_through_round.case(
    "a gradient of all ones",
    cause="The values are right, but the gradient does not come through unchanged.",
    control=plain_values,
)
def gradient_of_ones(answer: Answer, draw: Draw) -> object:
    return _rounded(answer, torch.tensor([0.25, -0.75, 0.875]), torch.ones(3))


@straight_through_round.case(
    "any gradient",
    cause="A gradient of all ones comes through unchanged, but others do not.",
    control=gradient_of_ones,
)
def any_gradient(answer: Answer, draw: Draw) -> object:
    return _rounded(answer, torch.tensor([0.25, -0.75, 0.875]), torch.tensor([-0.3, 7.6, -40.2]))


@straight_through_round.case(
    "the gradient at large, whole and tied values",
    cause="The gradient comes through at some values of `x`, but not at all of them.",
    control=any_gradient,
)
def gradient_everywhere(answer: Answer, draw: Draw) -> object:
    return _rounded(answer, torch.tensor([0.0, 2.0, 2.5, -7.25, 1e6]), draw(5))


@straight_through_round.case(
    "other shapes, layouts and dtypes",
    cause="A float32 vector works, but another shape, layout or dtype does not.",
    control=gradient_everywhere,
    explains_crash=True,
    tolerance=0.0,
)
def other_inputs(answer: Answer, draw: Draw) -> object:
    precise = torch.tensor([2.5 + 1e-10, 1e9 + 0.7], dtype=torch.float64)
    inputs = [draw(3, 2, 4).transpose(0, 2), draw(), draw(0, 3), precise, 3 * draw(5, dtype=torch.bfloat16)]
    inputs.append(torch.tensor([0.3, -2.5, 1023.5, 6e4], dtype=torch.float16))
    return [_rounded(answer, x, draw(*x.shape, dtype=x.dtype)) for x in inputs]


class _Overridden(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, value: Tensor, rule: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.rule = rule
        return value.clone()

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.rule(grad_out), None, None


@straight_through_round.slips(
    rounds_down="You round down. `torch.round` goes to the nearest whole number.",
    truncates="You cut off the fraction. `torch.round` goes to the nearest whole number.",
    not_rounded="Your result has the values of `x`, not rounded. The value has to be that of "
    "`torch.round(x)`, and only the gradient that of `x`.",
    ties_go_up="You round every tie upwards. `torch.round` takes it to the even neighbour.",
    ties_go_outwards="You round every tie away from zero. `torch.round` takes it to the even neighbour.",
    zero_gradient="The gradient is 0, as the true slope of rounding is. The incoming gradient has to pass "
    "in its place.",
    constant_gradient="Your gradient is always 1. That is the slope: backward returns `grad_out` times it.",
    rounds_gradient="You round the gradient too. It should pass unchanged.",
    clamps_gradient="You clamp the gradient to ±1. It should pass unchanged.",
    blocks_large_inputs="You block the gradient where `x` is beyond ±1. Here it passes everywhere.",
    negated_gradient="The gradient comes back with its sign flipped.",
)
def slipped_round(slip: str, x: Tensor) -> Tensor:
    plain = x.detach()
    values = {
        "rounds_down": plain.floor(),
        "truncates": plain.trunc(),
        "not_rounded": plain,
        "ties_go_up": (plain + 0.5).floor(),
        "ties_go_outwards": plain.sign() * (plain.abs() + 0.5).floor(),
    }
    rules: dict[str, Callable[[Tensor], Tensor]] = {
        "zero_gradient": torch.zeros_like,
        "constant_gradient": torch.ones_like,
        "rounds_gradient": torch.round,
        "clamps_gradient": lambda grad: grad.clamp(-1, 1),
        "blocks_large_inputs": lambda grad: grad * (plain.abs() <= 1),
        "negated_gradient": torch.neg,
    }
    return _Overridden.apply(x, values.get(slip, plain.round()), rules.get(slip, torch.clone))


gradient_penalty = Exercise(
    reference.gradient_penalty,
    hints=[
        "Two gradients are involved. You take the one for the input. The caller takes the one for the "
        "weights, through yours.",
        "No sample affects another's score, so one call gives every sample's gradient. It needs an input "
        "that requires grad and is not the caller's tensor, and it has to record what it does.",
        "Detach `x` and mark the result. Take `torch.autograd.grad` of the summed scores, with "
        "`create_graph=True`. Flatten all but the batch axis, and take the `norm` of each row, "
        "which copes with 0 where `sqrt` does not.",
    ],
)


def _require_batch(given: Tensor, whole: Tensor, who: str) -> None:
    sample = tuple(whole.shape[1:])
    message = (
        f"{who} needs a batch of samples of the shape {sample}, and gets the shape {tuple(given.shape)}. "
        "`vmap` hides the axis that it maps over, so a single sample needs a new one, in front."
    )
    require(given.ndim == whole.ndim and given.shape[1:] == sample, "needs_batch_axis", message)


def _penalised(
    answer: Answer, draw: Draw, x: Tensor, bend: Callable[[Tensor], Tensor] = torch.tanh, turns: bool = False
) -> object:
    first, second = (0.7 * draw(x[0].numel(), 5)).requires_grad_(), draw(5).requires_grad_()
    before, marked = x.detach().clone(), x.requires_grad

    def critic(batch: Tensor) -> Tensor:
        _require_batch(batch, x, "The critic")
        return bend((batch.mT if turns else batch).flatten(1) @ first) @ second

    # Not `answer(...)`, whose words for a result with no graph would not mention `create_graph`.
    penalty = answer.run(answer.function, critic, x)
    message = f"Your result is {type(penalty).__name__}, where a tensor is needed."
    require(isinstance(penalty, Tensor), "wrong_type", message)
    message = f"Your result has the shape {tuple(penalty.shape)}. The mean over the samples has no axes."
    require(penalty.ndim == 0, "wrong_shape", message)
    untouched = all(leaf.grad is None for leaf in (first, second, x) if leaf.is_leaf)
    message = "Your answer fills a `.grad`, which would get into the caller's step. `backward()` does that."
    require(untouched, "fills_grad", message)
    message = "The penalty has no graph, so it would train nothing. A gradient gets one from `create_graph`."
    require(penalty.requires_grad, "no_graph_of_gradient", message)
    message = "You switch `requires_grad` on the caller's `x`. Work on a tensor of your own."
    require(x.requires_grad == marked, "marks_input", message)
    require(torch.equal(x, before), "changed_input", "Your answer changes the caller's `x` in place.")
    gradients = answer.run(torch.autograd.grad, penalty, (first, second), materialize_grads=True)
    return {
        "the penalty": penalty,
        "its gradient for the critic's weights": torch.cat([*gradients[0], gradients[1]]),
    }


@gradient_penalty.case("4 samples of 3 numbers, which require grad", tolerance=1e-4)
def flat_samples(answer: Answer, draw: Draw) -> object:
    return _penalised(answer, draw, draw(4, 3).requires_grad_())


@gradient_penalty.case(
    "samples that do not require grad",
    cause="It works only if `x` requires grad already. Data usually does not.",
    control=flat_samples,
    explains_crash=True,
    tolerance=1e-4,
)
def plain_data(answer: Answer, draw: Draw) -> object:
    return _penalised(answer, draw, draw(4, 3))


@gradient_penalty.case(
    "samples that are the result of a computation",
    cause="It goes wrong when `x` is no leaf. `detach` gives a leaf with the same values.",
    control=plain_data,
    explains_crash=True,
    tolerance=1e-4,
)
def computed_data(answer: Answer, draw: Draw) -> object:
    return _penalised(answer, draw, draw(4, 3).requires_grad_() + 0.1)


@gradient_penalty.case(
    "4 images of the shape (2, 3, 5)",
    cause="Flat samples work, but images do not. A sample has one length, taken over all its axes.",
    control=plain_data,
    explains_crash=True,
    tolerance=1e-4,
)
def images(answer: Answer, draw: Draw) -> object:
    return _penalised(answer, draw, 0.3 * draw(4, 2, 3, 5))


@gradient_penalty.case(
    "a critic that transposes its images",
    cause="It goes wrong when the gradient is not contiguous. `view` cannot handle every layout; "
    "`flatten` can.",
    control=images,
    explains_crash=True,
    tolerance=1e-4,
)
def strided_slopes(answer: Answer, draw: Draw) -> object:
    return _penalised(answer, draw, 0.3 * draw(4, 3, 5), turns=True)


@gradient_penalty.case(
    "samples that are a transposed view",
    cause="It goes wrong when `x` is not contiguous. `view` cannot handle every layout; `flatten` can.",
    control=images,
    explains_crash=True,
    tolerance=1e-4,
)
def strided_samples(answer: Answer, draw: Draw) -> object:
    return _penalised(answer, draw, 0.3 * draw(4, 5, 3).mT)


@gradient_penalty.case(
    "one sample, and samples of one number",
    cause="An axis of size 1 goes wrong. The first axis is still that of the samples.",
    control=plain_data,
    explains_crash=True,
    tolerance=1e-4,
)
def sizes_of_one(answer: Answer, draw: Draw) -> object:
    return [_penalised(answer, draw, draw(*shape)) for shape in [(1, 3), (4, 1)]]


@gradient_penalty.case(
    "a sample at which the critic is flat",
    cause="A gradient of length 0 goes wrong. `sqrt` has an infinite slope at 0, and `norm` is made to cope.",
    control=plain_data,
    tolerance=1e-4,
)
def flat_critic(answer: Answer, draw: Draw) -> object:
    return _penalised(answer, draw, 0.5 * draw(3, 2) * torch.tensor([[1], [0], [1]]), torch.square)


@gradient_penalty.slips(
    gradient_of_mean="You differentiate the mean score, so each gradient is too short by the batch size.",
    one_length="You take one length for the whole batch. Each sample has its own.",
    length_over_batch="You take the lengths along the batch axis. Each sample has its own.",
    squared_length="You compare the squared length with 1. Take the root first.",
    target_zero="You penalise the length itself. It is its distance from 1 that counts.",
    not_squared="The distance from 1 is not squared.",
    summed="You sum over the samples. Their mean is wanted.",
    mean_before_square="You average the lengths first, so that long and short ones cancel. Square first.",
    absolute_distance="You take the absolute distance from 1. It is to be squared.",
    one_sided="You penalise only the lengths above 1. A length below 1 costs too.",
    square_minus_one="You square the length and then take 1 off. It is the difference that is squared.",
)
def slipped_penalty(slip: str, critic: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    x = x.detach().requires_grad_()
    total = critic(x).mean() if slip == "gradient_of_mean" else critic(x).sum()
    slopes = torch.autograd.grad(total, x, create_graph=True)[0].flatten(1)
    lengths = {
        "one_length": slopes.norm(),
        "length_over_batch": slopes.norm(dim=0),
        "squared_length": slopes.square().sum(1),
        "mean_before_square": slopes.norm(dim=1).mean(),
    }.get(slip, slopes.norm(dim=1))
    costs = {
        "target_zero": lengths**2,
        "not_squared": lengths - 1,
        "absolute_distance": (lengths - 1).abs(),
        "one_sided": (lengths - 1).relu() ** 2,
        "square_minus_one": lengths**2 - 1,
    }.get(slip, (lengths - 1) ** 2)
    return costs.sum() if slip == "summed" else costs.mean()


per_sample_gradients = Exercise(
    reference.per_sample_gradients,
    hints=[
        "First write a function that gives the gradients for one sample. Then let PyTorch do the loop.",
        "`vmap` takes away the axis that it maps over, and `loss_fn` needs a batch axis. The weights are the "
        "same for every sample.",
        "Put `vmap` round `grad`, with `in_dims` of None for the weights and 0 for the data. Give each "
        "sample a batch axis of size 1 before it reaches `loss_fn`.",
    ],
)
Weights = dict[str, Tensor]


def squared_error(weights: Weights, x: Tensor, y: Tensor) -> Tensor:
    return (((x @ weights["w"]).tanh() + weights["b"] - y) ** 2).mean()


def image_loss(weights: Weights, x: Tensor, y: Tensor) -> Tensor:
    return F.cross_entropy((x.flatten(start_dim=1) @ weights["first"]).tanh() @ weights["second"], y)


def _each(answer: Answer, loss_fn: Callable[..., Tensor], weights: Weights, x: Tensor, y: Tensor) -> Weights:
    def states() -> list[object]:
        return [(w.requires_grad, None if w.grad is None else w.grad.tolist()) for w in weights.values()]

    before = states()

    @wraps(loss_fn)
    def strict(weights: Weights, some_x: Tensor, some_y: Tensor) -> Tensor:
        _require_batch(some_x, x, "For `x`, `loss_fn`")
        _require_batch(some_y, y, "For `y`, `loss_fn`")
        return loss_fn(weights, some_x, some_y)

    found = answer(strict, weights, x, y)
    message = f"Your dictionary has the keys {list(found)}, and `weights` has {list(weights)}."
    require(found.keys() == weights.keys(), "wrong_keys", message)
    for name, weight in weights.items():
        shape, wanted = tuple(getattr(found[name], "shape", ())), (len(x), *weight.shape)
        sizes = f"For {name!r}, your result has the shape {shape}, not {wanted}."
        require(shape != weight.shape, "one_gradient", f"{sizes} That is one gradient for the whole batch.")
        require(shape == wanted, "wrong_shape", sizes)
    untouched = states() == before
    require(untouched, "touches_weights", "Your answer changes a weight's `.grad` or its `requires_grad`.")
    return {f"for {name}": found[name] for name in weights}


def _regression(draw: Draw, batch: int, features: int = 3) -> tuple[Any, ...]:
    weights = {"w": draw(features, 2) / features, "b": draw(2)}
    return squared_error, weights, draw(batch, features), draw(batch, 2)


@per_sample_gradients.case("a regression")
def regression(answer: Answer, draw: Draw) -> object:
    return _each(answer, *_regression(draw, 5))


@per_sample_gradients.case(
    "a classifier that flattens its images",
    cause="A regression works, but not a classifier. Its samples have two axes, each target is a single "
    "class number, and its weights have other names.",
    control=regression,
    explains_crash=True,
)
def classifier(answer: Answer, draw: Draw) -> object:
    weights = {"first": draw(6, 7) / 3, "second": draw(7, 4)}
    return _each(answer, image_loss, weights, draw(5, 2, 3), draw.integers(4, 5))


@per_sample_gradients.case(
    "weights that require grad, and a single sample",
    cause="A batch of one goes wrong, or weights that require grad do.",
    control=regression,
    explains_crash=True,
)
def single_sample(answer: Answer, draw: Draw) -> object:
    loss_fn, weights, x, y = _regression(draw, 1)
    return _each(answer, loss_fn, {name: weight.requires_grad_() for name, weight in weights.items()}, x, y)


@per_sample_gradients.case(
    "one weight that requires grad and has a `.grad`, and one that does not",
    cause="It goes wrong when only one weight requires grad, and arrives with a `.grad`. Each weight has an "
    "entry, and an old gradient is no part of it.",
    control=single_sample,
    explains_crash=True,
)
def old_gradient(answer: Answer, draw: Draw) -> object:
    loss_fn, weights, x, y = _regression(draw, 4)
    weights["w"].requires_grad_().grad = draw(3, 2)
    return _each(answer, loss_fn, weights, x, y)


@per_sample_gradients.case("3 samples, and then 40")
def no_loop(answer: Answer, draw: Draw) -> None:
    require_no_loop(answer, _regression(draw, 3), _regression(draw, 40, 25))


@per_sample_gradients.slips(
    same_for_all="Every sample gets the gradient of the whole batch. Each has its own.",
    divided_by_batch="Each gradient is divided by the batch size. A sample's own loss is that of a batch "
    "of one.",
    all_targets="Each sample is scored against all the targets. `y` has to be mapped over, like `x`.",
)
def slipped_per_sample(
    slip: str, loss_fn: Callable[..., Tensor], weights: Weights, x: Tensor, y: Tensor
) -> Weights:
    def loss_of(weights: Weights, sample: Tensor, target: Tensor) -> Tensor:
        if slip == "divided_by_batch":
            return loss_fn(weights, sample[None], target[None]) / len(x)
        return loss_fn(weights, x if slip == "same_for_all" else sample[None], y)

    return torch.func.vmap(torch.func.grad(loss_of), in_dims=(None, 0, 0))(weights, x, y)
