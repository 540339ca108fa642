"""Chapter 30: numbers as small integers, from one tensor to a whole model."""

from collections.abc import Callable

import torch
from jaxtyping import Float, Int8, UInt8
from torch import Tensor, nn


# exercise: AffineQuantizer
class AffineQuantizer:
    """Maps the floats from `low` to `high`, and zero, onto the codes 0 to 2 ** bits - 1."""

    def __init__(self, low: float, high: float, bits: int) -> None:
        low, high = min(low, 0.0), max(high, 0.0)
        self.top = 2**bits - 1
        self.scale = (high - low) / self.top or 1.0
        self.zero_point = round(-low / self.scale)

    def quantize(self, x: Float[Tensor, "*shape"]) -> UInt8[Tensor, "*shape"]:
        """The code of the level nearest to each value."""
        return ((x / self.scale).round() + self.zero_point).clamp(0, self.top).to(torch.uint8)

    def dequantize(self, codes: UInt8[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
        """The float32 value that each code stands for."""
        return (codes.float() - self.zero_point) * self.scale


# end exercise


# exercise: quantize_groups
def quantize_groups(
    weight: Float[Tensor, "outputs inputs"], group_size: int, bits: int
) -> tuple[Int8[Tensor, "outputs inputs"], Float[Tensor, "outputs groups"]]:
    """Symmetric codes, and a scale for each run of `group_size` neighbours in a row."""
    groups = weight.unflatten(1, (-1, group_size))
    largest = groups.abs().amax(dim=2)
    scales = torch.where(largest > 0, largest / (2 ** (bits - 1) - 1), 1.0)
    codes = (groups / scales.unsqueeze(2)).round().to(torch.int8)
    return codes.flatten(1), scales


# end exercise


# exercise: int8_linear
def int8_linear(
    x: UInt8[Tensor, "batch inputs"],
    x_scale: float,
    x_zero_point: int,
    weight: Int8[Tensor, "outputs inputs"],
    weight_scales: Float[Tensor, " outputs"],
    bias: Float[Tensor, " outputs"],
) -> Float[Tensor, "batch outputs"]:
    """A linear layer on the values that the codes stand for, with its matrix product in integers."""
    sums = (x.int() - x_zero_point) @ weight.int().T
    return sums * (x_scale * weight_scales) + bias


# end exercise


# exercise: RangeObserver
class RangeObserver(nn.Module):
    """Passes its input on. In training, `low` and `high` follow the batches' extremes as moving averages."""

    low: Float[Tensor, ""]
    high: Float[Tensor, ""]

    def __init__(self, momentum: float) -> None:
        super().__init__()
        self.momentum = momentum
        self.register_buffer("low", torch.tensor(torch.inf))
        self.register_buffer("high", torch.tensor(-torch.inf))

    def forward(self, x: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
        if self.training:
            for kept, seen in zip((self.low, self.high), x.detach().aminmax(), strict=True):
                kept.copy_(seen if kept.isinf() else kept + self.momentum * (seen - kept))
        return x


# end exercise


# exercise: fake_quantize
def fake_quantize(
    x: Float[Tensor, "*shape"], scale: float, zero_point: int, bits: int
) -> Float[Tensor, "*shape"]:
    """Quantize and dequantize. The gradient passes straight through, except where a code is clamped."""
    codes = (x.detach() / scale).round() + zero_point
    clamped = codes.clamp(0, 2**bits - 1)
    return (clamped - zero_point) * scale + (x - x.detach()) * (codes == clamped)


# end exercise


# exercise: quantize_within_budget
def quantize_within_budget(
    model: nn.Module,
    batches: list[Float[Tensor, "batch features"]],
    score: Callable[[nn.Module], float],
    budget: float,
) -> nn.Module:
    """Static int8 that loses at most `budget` of the model's score. One layer stays float if it must."""
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    least = score(model) - budget
    any_batch = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(model, (batches[0],), dynamic_shapes=any_batch, strict=True)
    layers = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
    for spared in [None, *layers]:
        quantizer = x86.X86InductorQuantizer().set_global(x86.get_default_x86_inductor_quantization_config())
        if spared is not None:
            quantizer.set_module_name_qconfig(spared, None)
        prepared = prepare_pt2e(program.module(), quantizer)
        with torch.no_grad():
            for batch in batches:
                prepared(batch)
        converted = convert_pt2e(prepared)
        if score(converted) >= least:
            return torch.fx.GraphModule(converted, converted.graph)
    raise ValueError("No single float layer brings this model within the budget.")


# end exercise
