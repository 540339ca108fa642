import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import FunctionCtx
from torch.utils._pytree import tree_leaves

from helpers.checks.how import NO_AUTOGRAD
from helpers.grading import Answer, Bar, Draw, Exercise, require
from helpers.grading.values.formatting import brief

TUPLE_AS_TENSOR = "tuple|only integer tensors"
OWN_BACKWARD = Bar(NO_AUTOGRAD.names, "Write the derivative yourself, with no autograd inside `backward`.")


def apply(answer: Answer, *inputs: Any) -> Tensor:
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


def back(answer: Answer, out: Tensor, x: Tensor, grad_out: Tensor, **options: bool) -> Tensor:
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


def both_ways(answer: Answer, x: Tensor, grad_out: Tensor) -> dict[str, Tensor]:
    out = apply(answer, x.requires_grad_())
    return {"the result": out, f"the gradient, given {brief(grad_out)}": back(answer, out, x, grad_out)}


def saved_by(answer: Answer, out: Tensor) -> list[Tensor]:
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


def add_twins(exercise: Exercise, make: Callable[[str], type], **messages: str) -> None:
    """What `Exercise.slips` does, for twins that have to be classes."""
    for slip, message in messages.items():
        exercise.mistake(message)(type(slip, (make(slip),), {}))


def add_elementwise_cases(exercise: Exercise) -> Callable[..., Any]:
    """Returns the case with any gradient, as a control for later ones."""

    @exercise.case("the forward pass")
    def forward_only(answer: Answer, draw: Draw) -> None:
        apply(answer, torch.tensor([-1.5, 0.3, 2.0, -0.2]))

    @exercise.edge_case("a gradient of all ones", control=forward_only)
    def wrong_slope(answer: Answer, draw: Draw) -> object:
        """The values are right, but the gradient is not. With a `grad_out` of all ones, it is the slope at
        each element."""
        return both_ways(answer, torch.tensor([-1.5, 0.3, 2.0, -0.2]), torch.ones(4))

    @exercise.edge_case("any gradient", control=wrong_slope)
    def misuses_grad_out(answer: Answer, draw: Draw) -> object:
        """Backward is right only when `grad_out` is all ones. Return `grad_out` times the slope."""
        return both_ways(answer, torch.tensor([-1.5, 0.3, 2.0, -0.2]), torch.tensor([0.7, -1.3, 2.1, -0.4]))

    @exercise.edge_case("other shapes, layouts and dtypes", control=misuses_grad_out, explains_crash=True)
    def other_tensors(answer: Answer, draw: Draw) -> object:
        """A float32 vector works, but another shape, layout or dtype does not."""
        inputs = [
            draw(3, 2, 4).transpose(0, 2),
            draw(),
            draw(5, dtype=torch.float64),
            draw(5, dtype=torch.bfloat16),
        ]
        return [both_ways(answer, x, draw(*x.shape, dtype=x.dtype)) for x in inputs]

    @exercise.edge_case("two forward passes before any backward", control=misuses_grad_out)
    def shared_between_calls(answer: Answer, draw: Draw) -> object:
        """One call works, but its gradient goes wrong when a second call comes before its backward. Each call
        has a `ctx` of its own for what it keeps."""
        x = draw(4).requires_grad_()
        first, _ = apply(answer, x), apply(answer, -x)
        return {"the first call's gradient": back(answer, first, x, draw(4))}

    return misuses_grad_out


def require_batch(given: Tensor, whole: Tensor, who: str) -> None:
    sample = tuple(whole.shape[1:])
    message = (
        f"{who} needs a batch of samples of the shape {sample}, and gets the shape {tuple(given.shape)}. "
        "`vmap` hides the axis that it maps over, so a single sample needs a new one, in front."
    )
    require(given.ndim == whole.ndim and given.shape[1:] == sample, "needs_batch_axis", message)
