"""Build a learner's module, call it, and look at what it has registered."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from helpers.grading import Answer, require
from helpers.grading.values.return_types import TENSOR, ValueType, type_mismatch, type_of


def build(answer: Answer, *args: Any, **kwargs: Any) -> Any:
    module = answer(*args, **kwargs)
    require(isinstance(module, nn.Module), "not_a_module", "Your class must inherit from `nn.Module`.")
    require(hasattr(module, "_modules"), "no_super_init", "Call `super().__init__()` first in `__init__`.")
    has_forward = type(module).forward is not nn.Module.forward or "forward" in vars(module)
    require(has_forward, "no_forward", "A module computes in a method named `forward`, and yours has none.")
    return module


def call(
    answer: Answer,
    module: nn.Module,
    x: Tensor,
    shape: Sequence[int] | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """The output, which has the input's shape and dtype unless others are given."""
    before = x.detach().clone()
    output = answer.run(module, x)
    expected = ValueType(TENSOR, shape=tuple(x.shape if shape is None else shape), dtype=dtype or x.dtype)
    if cause := type_mismatch(expected, type_of(output)):
        advice = " An operation on tensors of two dtypes gives the wider one." * (cause.id == "wrong_dtype")
        require(False, cause.id, cause.message + advice, f"the input is {x.dtype}, of shape {tuple(x.shape)}")
    message = "`forward` changes its input in place, and the caller still needs the original."
    require(x.shape == before.shape and torch.equal(x, before), "changed_input", message)
    return output


def require_parameter(module: nn.Module, name: str, shape: tuple[int, ...]) -> Tensor:
    value = _require_tensor(module, name, shape)
    message = (
        f"`{name}` is not registered as a parameter, so `parameters()` misses it. It must be an "
        "`nn.Parameter`, and any arithmetic on one gives a plain tensor again."
    )
    require(isinstance(value, nn.Parameter), "not_a_parameter", message)
    require(value.requires_grad, "frozen", f"`{name}` has `requires_grad=False`, so it can never learn.")
    return value


def require_buffer(module: nn.Module, name: str, shape: tuple[int, ...]) -> Tensor:
    value = _require_tensor(module, name, shape)
    message = f"`{name}` is a parameter, but it is not to be learned. State like that belongs in a buffer."
    require(not isinstance(value, nn.Parameter), "buffer_is_parameter", message)
    message = f"`{name}` is missing from the state dict. Make it a buffer, and a persistent one."
    require(name in module.state_dict(), "not_a_buffer", message)
    return value


def _require_tensor(module: nn.Module, name: str, shape: tuple[int, ...]) -> Tensor:
    value: Any = getattr(module, name, None)
    require(isinstance(value, Tensor), "missing_attribute", f"Your module has no tensor named `{name}`.")
    message = f"`{name}` has shape {tuple(value.shape)}, not {shape}."
    if len(shape) == 2 and value.shape[::-1] == shape != value.shape:
        require(False, "stored_transposed", f"{message} PyTorch stores one row for each output.")
    require(value.shape == shape, "stored_shape", message)
    message = f"`{name}` is {value.dtype}, not the default dtype."
    require(value.dtype == torch.float32, "stored_dtype", message)
    return value


def assign(module: nn.Module, values: Mapping[str, Tensor]) -> None:
    with torch.no_grad():
        for name, value in values.items():
            getattr(module, name).copy_(value)


def gradients(answer: Answer, output: Tensor, weights: Tensor, **inputs: Tensor) -> dict[str, Tensor]:
    message = "The output is cut off from autograd. `.detach()`, `.data` and `no_grad` all do that."
    require(output.requires_grad, "lost_gradient", message)
    found = answer.run(torch.autograd.grad, output, list(inputs.values()), weights, allow_unused=True)
    for name, gradient in zip(inputs, found, strict=True):
        message = f"No gradient reaches `{name}`: in the graph, the output does not depend on it."
        require(gradient is not None, "lost_gradient", message)
    return {f"gradient of {name}": gradient for name, gradient in zip(inputs, found, strict=True)}
