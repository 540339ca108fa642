"""The two pieces of quantization-aware training: an observer, and fake quantization."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from helpers.checks.quantization.codes import BY_HAND, FLOORS, near
from helpers.grading import Answer, Draw, Exercise, require
from helpers.reference import quantization as reference

RangeObserver = Exercise(
    reference.RangeObserver,
    hints=[
        "It is much like BatchNorm's running mean in lab 08, with a special case for the first batch.",
        "Whether a batch is the first has to survive a `state_dict`. The buffers themselves can tell you.",
        "Register both buffers. In `forward`, if `self.training`, take the extremes of `x.detach()`. Store "
        "them as they are if `low` is still infinite, and otherwise move towards them. Return `x`.",
    ],
)


def _new_observer(answer: Answer, momentum: float = 0.25) -> Any:
    observer = answer(momentum)
    require(isinstance(observer, nn.Module), "wrong_type", "The observer must be an `nn.Module`.")
    _range(observer)
    return observer


def _range(observer: nn.Module) -> dict[str, float]:
    buffers = dict(observer.named_buffers())
    for name in ("low", "high"):
        message = f"`{name}` should be a buffer that is saved in the `state_dict`. Use `register_buffer`."
        require(name in buffers and name in observer.state_dict(), "not_a_buffer", message)
        message = (
            f"`{name}` should be one number for the whole tensor, but has shape {(*buffers[name].shape,)}."
        )
        require(buffers[name].numel() == 1, "not_one_number", message)
        message = f"`{name}` is part of the autograd graph, and keeps it alive. Observe `x.detach()`."
        require(not buffers[name].requires_grad, "keeps_graph", message)
    return {name: buffers[name].item() for name in ("low", "high")}


def _observe(answer: Answer, observer: nn.Module, batches: Sequence[Tensor]) -> dict[str, object]:
    seen: dict[str, object] = {}
    for batch in batches:
        before = batch.detach().clone()
        result = answer.run(observer, batch)
        require(result is not None, "no_return", "`forward` returns None. It should pass its input on.")
        message = "An observer only watches. `forward` should return its input unchanged."
        require(torch.is_tensor(result) and torch.equal(result, before), "changes_values", message)
        message = "You return a detached tensor, so no gradient reaches the layers before the observer."
        require(result.requires_grad or not batch.requires_grad, "lost_gradient", message)
        seen[f"after a batch from {before.min():.4g} to {before.max():.4g}"] = _range(observer)
    return seen


def _batches(draw: Draw, *spreads: float) -> list[Tensor]:
    """Each has values of both signs, of about its spread."""
    signs = torch.tensor([1.0, -0.6, 1.0, -0.6])
    return [spread * signs * (1 + 0.2 * draw(3, 2, 4).tanh()) for spread in spreads]


@RangeObserver.case("a new observer")
def untouched(answer: Answer, draw: Draw) -> dict[str, float]:
    found = _range(_new_observer(answer))
    message = "Before any batch, `low` should be inf and `high` -inf."
    require(found == {"low": torch.inf, "high": -torch.inf}, "wrong_start", message, f"yours {found}")
    return found


@RangeObserver.case(
    "one batch",
    cause="The range is wrong after the first batch. That batch sets `low` to its minimum and `high` to "
    "its maximum, with no averaging.",
    control=untouched,
)
def first_batch(answer: Answer, draw: Draw) -> dict[str, object]:
    return _observe(answer, _new_observer(answer), _batches(draw, 2))


@RangeObserver.case("a wider batch, then a narrower one")
def three_batches(answer: Answer, draw: Draw) -> dict[str, object]:
    return _observe(answer, _new_observer(answer), _batches(draw, 2, 9, 1))


@RangeObserver.case(
    "another momentum",
    cause="It works with a momentum of 0.25, but not with 0.1. Each batch moves the range by the `momentum` "
    "that was given.",
    control=three_batches,
)
def fixed_momentum(answer: Answer, draw: Draw) -> dict[str, object]:
    return _observe(answer, _new_observer(answer, 0.1), _batches(draw, 2, 9, 1))


@RangeObserver.case(
    "a batch in eval mode",
    cause="It works in training mode, but not in eval mode. There the range stays as it is. "
    "`self.training` tells the mode.",
    control=three_batches,
)
def observes_in_eval(answer: Answer, draw: Draw) -> dict[str, object]:
    observer = _new_observer(answer)
    _observe(answer, observer, _batches(draw, 2))
    return _observe(answer, observer.eval(), _batches(draw, 9))


@RangeObserver.case(
    "calibration under `no_grad`",
    cause="It works with gradients on, but not under `no_grad`. Only eval mode should stop the observer.",
    control=three_batches,
)
def needs_grad_mode(answer: Answer, draw: Draw) -> dict[str, object]:
    observer = _new_observer(answer)
    with torch.no_grad():
        return _observe(answer, observer, _batches(draw, 2, 9))


@RangeObserver.case(
    "batches of one sign, of which the first starts at 0",
    cause="Batches of both signs work, but batches that start at 0, or leave it out, do not. The range "
    "follows each batch's own minimum and maximum, whatever they are.",
    control=three_batches,
)
def one_sign(answer: Answer, draw: Draw) -> dict[str, object]:
    first, second, third = _batches(draw, 2, 9, 4)
    return _observe(answer, _new_observer(answer), [first.relu(), second.abs(), -third.abs()])


@RangeObserver.case("batches that require gradients")
def in_a_graph(answer: Answer, draw: Draw) -> dict[str, object]:
    return _observe(answer, _new_observer(answer), [x.requires_grad_() for x in _batches(draw, 2, 9)])


@RangeObserver.case(
    "a new observer that loads another's `state_dict`",
    cause="After `load_state_dict`, your observer does not carry on where the saved one stopped. A "
    "`state_dict` holds buffers and parameters, and no plain attributes.",
    control=three_batches,
)
def forgets_on_loading(answer: Answer, draw: Draw) -> dict[str, object]:
    saved, loaded = _new_observer(answer), _new_observer(answer)
    _observe(answer, saved, _batches(draw, 2))
    answer.run(loaded.load_state_dict, saved.state_dict())
    return _observe(answer, loaded, _batches(draw, 9))


@RangeObserver.case(
    "a batch in eval mode before any training",
    cause="It goes wrong when a batch in eval mode comes before training. That batch changes nothing, so "
    "the first one in training mode still sets the range.",
    control=observes_in_eval,
)
def eval_comes_first(answer: Answer, draw: Draw) -> dict[str, object]:
    observer = _new_observer(answer)
    seen = _observe(answer, observer.eval(), [x.requires_grad_() for x in _batches(draw, 9)])
    return seen | _observe(answer, observer.train(), _batches(draw, 2, 4))


@RangeObserver.slips(
    momentum_reversed="You give the old value the weight `momentum`. That is the new batch's share.",
    all_time_extremes="You keep the extremes of all the batches, so one outlier would stay for ever.",
    last_batch_only="Each batch replaces the range, as if it were the first.",
    first_batch_only="The range never moves after the first batch. Each later batch has to change the "
    "buffers themselves.",
    only_widens="Your range moves only outwards. A narrower batch should pull it in.",
)
class _SlippedObserver(nn.Module):
    low: Tensor
    high: Tensor

    def __init__(self, slip: str, momentum: float) -> None:
        super().__init__()
        self.slip, self.momentum = slip, momentum
        self.register_buffer("low", torch.tensor(torch.inf))
        self.register_buffer("high", torch.tensor(-torch.inf))

    def forward(self, x: Tensor) -> Tensor:
        shares = {"momentum_reversed": 1 - self.momentum, "first_batch_only": 0.0}
        share = (shares | {"all_time_extremes": 1.0, "last_batch_only": 1.0}).get(self.slip, self.momentum)
        if self.training:
            low, high = x.detach().aminmax()
            if self.slip in ("all_time_extremes", "only_widens"):
                low, high = low.minimum(self.low), high.maximum(self.high)
            self.low = low if self.low.isinf() else self.low.lerp(low, share)
            self.high = high if self.high.isinf() else self.high.lerp(high, share)
        return x


fake_quantize = Exercise(
    reference.fake_quantize,
    barred=[BY_HAND],
    hints=[
        "Work out the values with no gradient at all. Then add something that is zero, but has the slope "
        "that you want.",
        "`x - x.detach()` is zero with a slope of 1. A code was clamped if clamping changed it.",
        "From `x.detach()`, compute the rounded codes, their clamped copy, and the values. Add "
        "`x - x.detach()`, times a mask of where the two sets of codes are equal.",
    ],
)


TRUE_GRADIENT = (
    "Your gradient is 0 everywhere. The slope of `round` is 0, so the gradient needs a way round it."
)


def _fake(answer: Answer, draw: Draw, codes: list[int], zero_point: int, bits: int) -> dict[str, Tensor]:
    x = ((near(torch.tensor(codes), draw) - zero_point) * 0.3).requires_grad_()
    values = answer(x, 0.3, zero_point, bits)
    weights = torch.arange(1.0, len(codes) + 1)
    label = f"gradient of x, when the result's is 1, 2, ... {len(codes)}"
    gradient = answer.gradient(values, x, weights)
    if not gradient.any():
        answer.suspect("true_gradient", TRUE_GRADIENT)
    return {"values": values, label: gradient}


@fake_quantize.case("values inside the range")
def inside(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _fake(answer, draw, [3, 9, 17, 40, 101, 230], 0, 8)


@fake_quantize.case("a zero point")
def shifted(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _fake(answer, draw, [3, 9, 17, 40, 101, 230], 20, 8)


@fake_quantize.case("values outside the range")
def outside(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _fake(answer, draw, [-30, -2, 17, 40, 258, 300], 20, 8)


@fake_quantize.case("3 bits", cause="Your answer is right for 8 bits, but not for 3.", control=outside)
def three_bits(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _fake(answer, draw, [-4, 1, 4, 6, 9, 12], 2, 3)


@fake_quantize.case(
    "values on either side of the first and the last level",
    cause="It goes wrong at the ends of the range. A value that rounds to the first or the last code is "
    "not clamped, even if it lies a little beyond that level, and gets the whole gradient. One that "
    "rounds to the next code beyond gets none.",
    control=three_bits,
)
def at_the_ends(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _fake(answer, draw, [-1, 0, 0, 7, 7, 8], 2, 3)


@fake_quantize.case(
    "a matrix, and another scale",
    cause="A vector with a scale of 0.3 works, but a matrix with a scale of 2.5 does not. The result has "
    "the shape of `x`, and its levels are `scale` apart.",
    control=at_the_ends,
    explains_crash=True,
)
def another_scale(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    x = ((near(torch.tensor([[-2, 1, 4], [6, 9, 3]]), draw) - 2) * 2.5).requires_grad_()
    values = answer(x, 2.5, 2, 3)
    return {"values": values, "gradient of x": answer.gradient(values, x, torch.ones(2, 3))}


@fake_quantize.slips(
    true_gradient=TRUE_GRADIENT,
    gradient_where_clamped="The gradient also passes where the code was clamped. There it should be 0.",
    flat_at_the_ends="The first and the last code get no gradient. Rounded codes lie exactly on the bounds, "
    "where `<` and `>` are false and `clamp` may have a slope of 0. Make a mask that includes both ends.",
    gradient_scaled="Your gradient is `scale` times the right one.",
    gradient_over_scale="Your gradient is the right one divided by `scale`.",
    returns_codes="You return the codes. Turn them back into the values that they stand for.",
    shift_not_undone="You add the zero point, and never subtract it again.",
    ignores_zero_point="You clamp without the zero point, so every negative value becomes 0.",
    no_clamp="You never clamp, so values outside the range get levels that do not exist.",
    one_code_too_many="You clamp at 2 ** bits. The last code is one less.",
    floors=FLOORS,
)
def _slipped_fake(slip: str, x: Tensor, scale: float, zero_point: int, bits: int) -> Tensor:
    zero_point = 0 if slip == "ignores_zero_point" else zero_point
    codes = (torch.floor if slip == "floors" else torch.round)(x.detach() / scale) + zero_point
    clamped = codes if slip == "no_clamp" else codes.clamp(0, 2**bits - (slip != "one_code_too_many"))
    passes = (codes == clamped) | (slip == "gradient_where_clamped")
    if slip == "flat_at_the_ends":
        passes = (codes > 0) & (codes < 2**bits - 1)
    ramp = (x - x.detach()) * passes
    if slip == "returns_codes":
        return clamped + ramp / scale
    slope = {"true_gradient": 0.0, "gradient_scaled": scale, "gradient_over_scale": 1 / scale}.get(slip, 1.0)
    return (clamped - (0 if slip == "shift_not_undone" else zero_point)) * scale + slope * ramp
