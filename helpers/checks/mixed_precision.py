import contextlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from helpers.checks.training_fixture import CLASSES, FEATURES, LossFn, TrainingFixture
from helpers.grading import Answer, Bar, Draw, Exercise, Prediction, require
from helpers.reference import mixed_precision as reference

INF = float("inf")

autocast_dtypes = Prediction(
    reference.autocast_dtypes,
    hints=[
        "Autocast decides operation by operation. Work from the innermost call outwards.",
        "There are three kinds of operation: those cast down, those cast up, and those left alone.",
        "Matrix products go down and losses go up. An operation that is left alone follows its widest "
        "input. Autocast never changes a parameter, and never touches float64.",
    ],
)


def _dtype_of(expression: Callable[[nn.Linear, Tensor], Any]) -> str:
    layer, x = nn.Linear(4, 4), torch.randn(3, 4)
    with torch.autocast("cpu", dtype=torch.float16):
        layer(x).sum().backward()
        return str(expression(layer, x).dtype).removeprefix("torch.")


_ITEMS: list[tuple[str, Callable[[nn.Linear, Tensor], Any], str]] = [
    ("untouched_op", lambda layer, x: x.exp(), "Autocast casts only for the operations on its lists."),
    ("follows_input", lambda layer, x: layer(x).tanh(), "`tanh` is on no list. What dtype does it receive?"),
    ("promotion", lambda layer, x: x + layer(x), "Addition is on no list, so ordinary promotion applies."),
    ("cast_again", lambda layer, x: layer(x + layer(x)), "Only the outermost operation decides here."),
    ("loss_op", lambda layer, x: F.mse_loss(layer(x), x.half()), "Which list are the losses on?"),
    ("double", lambda layer, x: x.double() @ x.double().T, "Autocast takes float64 as a deliberate choice."),
    ("gradient", lambda layer, x: layer.weight.grad, "A gradient has the dtype of its parameter."),
]
for _key, (_mistake, _expression, _why) in zip(reference.autocast_dtypes(), _ITEMS, strict=True):
    autocast_dtypes.item(_key, _mistake, partial(_dtype_of, _expression), _why)


rms_norm = Exercise(
    reference.rms_norm,
    hints=[
        "Inputs and results fit into float16. Which values in between do not? There are two.",
        "Try `torch.tensor(300.0).half() ** 2` and `torch.tensor(1e-8).half()`. Changing `eps` would "
        "change the function, so that is no repair.",
        "Do the arithmetic in at least float32 (`torch.promote_types` leaves float64 alone), and cast "
        "only the result back.",
    ],
)


@rms_norm.starter
def given(x: Tensor, eps: float = 1e-8) -> Tensor:
    return x / (x.square().mean(dim=-1, keepdim=True) + eps).sqrt()


@rms_norm.case("float32")
def single(answer: Answer, draw: Draw) -> None:
    answer(draw(2, 3, 5))
    answer(draw(5), eps=0.5)


@rms_norm.case("ordinary values in 16 bits")
def ordinary(answer: Answer, draw: Draw) -> None:
    answer(draw(3, 5, dtype=torch.float16))
    answer(draw(3, 5, dtype=torch.bfloat16))
    answer(draw(5, dtype=torch.float16), eps=0.5)


@rms_norm.case(
    "large values in float16",
    cause="Ordinary values work, but large ones do not. In float16, the square of anything from 256 on "
    "overflows.",
    control=ordinary,
)
def square_overflows(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([300.0, -400.0, 10.0]).half())
    answer(torch.tensor([60000.0, -50000.0, 10.0]).half())


@rms_norm.case(
    "zeros and tiny values in float16",
    cause="Ordinary values work, but zeros or tiny ones do not. In float16 their squares round to 0, and "
    "so does `eps`, which has to stay as it is given.",
    control=ordinary,
)
def square_underflows(answer: Answer, draw: Draw) -> None:
    answer(torch.zeros(3).half())
    answer(torch.tensor([1e-4, -2e-4, 5e-5]).half())


@rms_norm.case(
    "large, tiny and zero rows together",
    cause="Large rows work and tiny rows work, but not both in one tensor. Each row is normalised by itself.",
    control=square_underflows,
)
def mixes_rows(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([[65504.0, -65504.0, 65504.0], [1e-4, -2e-4, 5e-5], [0.0, 0.0, 0.0]]).half())


@rms_norm.case(
    "float64",
    cause="A float32 input works, but a float64 one does not. It must keep its range and its precision, "
    "and float32 can hold neither.",
    control=single,
    tolerance=1e-11,
)
def narrows_float64(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([1e30, -2e30, 3e30], dtype=torch.float64))
    answer(draw(3, 5, dtype=torch.float64))


@rms_norm.case(
    "the gradient in float16",
    cause="The values are right, but the gradient is not, for large, tiny or zero inputs. It flows "
    "through every step of the formula, in the dtype of that step.",
    control=square_overflows,
    tolerance=1e-2,
)
def narrows_early(answer: Answer, draw: Draw) -> object:
    gradients = []
    for size in (300.0, 1e-4, 0.0):
        x = (size * torch.tensor([1.0, -2.0, 0.5] * 8)).half().requires_grad_()
        weights = (max(size, 1.0) * torch.tensor([2.0, -1.0, 1.0] * 8)).half()
        gradients.append(answer.gradient(answer(x), x, weights))
    return gradients


@rms_norm.slips(
    widens_too_late="The squares are still computed in float16, where anything above 256 overflows.",
    larger_eps="You raise `eps`. That hides the NaN, but changes the result for small inputs.",
    hides_nan="Rows of zeros no longer give NaN, but large rows still come out as zeros.",
)
def slipped_norm(slip: str, x: Tensor, eps: float = 1e-8) -> Tensor:
    if slip == "hides_nan":
        return given(x, eps).nan_to_num()
    wide = x.double()
    squares = x.square().double() if slip == "widens_too_late" else wide.square()
    eps = max(eps, 1e-4) if slip == "larger_eps" else eps
    return (wide / (squares.mean(-1, keepdim=True) + eps).sqrt()).to(x.dtype)


update_master_weights = Exercise(
    reference.update_master_weights,
    mutates=True,
    hints=[
        "Gradients travel from the model to the masters, and weights travel back. "
        "Nothing goes the other way.",
        "The gradients were scaled so that they would survive in float16. "
        "In which dtype is it safe to undo that?",
        "For each pair, set the master's gradient to the model's, widened and then divided (or to None). "
        "Step. Under `no_grad`, `copy_` each master into its parameter. Clear the model's gradients.",
    ],
)


def _master_steps(
    answer: Answer,
    draw: Draw,
    *,
    scale: float = 1.0,
    lr: float = 0.1,
    steps: int = 1,
    idle: str = "",
) -> dict[str, Any]:
    model = nn.Linear(FEATURES, CLASSES).half()
    masters = [p.detach().float().requires_grad_() for p in model.parameters()]
    start, optimizer = masters[0].detach().clone(), torch.optim.SGD(masters, lr, momentum=0.9 if idle else 0)
    for step in range(steps):
        for name, p in model.named_parameters():
            if name != idle or not step:
                p.grad = draw(*p.shape, dtype=torch.float16) / 16
        answer(model, masters, optimizer, scale)
        pairs = list(zip(model.parameters(), masters, strict=True))
        message = "The model's parameters must stay float16. Copy into them; do not replace their data."
        require(all(p.dtype == torch.float16 for p, _ in pairs), "model_widened", message)
        message = "After the call, the model's weights are not the masters' rounded to float16."
        require(all(torch.equal(p, m.half()) for p, m in pairs), "model_not_refreshed", message)
        message = "The model keeps its gradients, so the next `backward()` would add to them."
        require(all(p.grad is None or not p.grad.any() for p, _ in pairs), "keeps_gradients", message)
        message = (
            "Clear the model's gradients to None. A zero counts as a gradient, and momentum would act on it."
        )
        require(all(p.grad is None for p, _ in pairs), "zeroes_gradients", message)
    return {
        "change in the master weight, × scale / lr": (masters[0] - start) * scale / lr,
        "bias": masters[1],
    }


@update_master_weights.case("one step, with a scale of 1", tolerance=1e-4)
def unscaled(answer: Answer, draw: Draw) -> object:
    return _master_steps(answer, draw)


@update_master_weights.case(
    "a scale of 8",
    cause="A scale of 1 works, but a scale of 8 does not. The true gradients are the model's, divided by "
    "`scale`.",
    control=unscaled,
    tolerance=1e-4,
)
def not_unscaled(answer: Answer, draw: Draw) -> object:
    return _master_steps(answer, draw, scale=8.0)


@update_master_weights.case(
    "true gradients too small for float16",
    cause="A scale of 8 works, but not one of 2**24, with true gradients near 1e-9. Neither number fits "
    "into float16, and both fit into float32.",
    control=not_unscaled,
    tolerance=1e-4,
)
def unscales_in_half(answer: Answer, draw: Draw) -> object:
    return _master_steps(answer, draw, scale=2.0**24, lr=2.0**22)


@update_master_weights.case(
    "several steps, each too small for float16",
    cause="One large step works, but several small ones do not. Each uses its own gradients alone, and "
    "they add up in the masters, even where float16 cannot show them.",
    control=unscaled,
    tolerance=2e-3,
)
def loses_small_steps(answer: Answer, draw: Draw) -> object:
    return _master_steps(answer, draw, lr=2e-4, steps=4)


@update_master_weights.case(
    "a parameter with no gradient",
    cause="It goes wrong when a parameter has no gradient. Its master must then have None too: with "
    "momentum, a zero or an old gradient still moves it.",
    control=loses_small_steps,
    explains_crash=True,
    tolerance=1e-4,
)
def missing_gradient(answer: Answer, draw: Draw) -> object:
    return {
        f"with no gradient for the {name}": _master_steps(answer, draw, steps=2, idle=name)
        for name in ("bias", "weight")
    }


@update_master_weights.case(
    "a model with a frozen layer, and with buffers",
    cause="One layer works, but not a model with a frozen layer and with buffers. There is a master for"
    " each of `model.parameters()`, frozen or not, and none for a buffer.",
    control=missing_gradient,
    explains_crash=True,
)
def frozen_and_buffers(answer: Answer, draw: Draw) -> object:
    model = nn.Sequential(nn.BatchNorm1d(3).requires_grad_(False), nn.Linear(3, 3)).half()
    masters = [p.detach().float().requires_grad_() for p in model.parameters()]
    for parameter in model[1].parameters():
        parameter.grad = draw(*parameter.shape, dtype=torch.float16)
    answer(model, masters, torch.optim.SGD(masters, 0.5), 1.0)
    return {"the masters": masters, "the model": dict(model.state_dict())}


@update_master_weights.slips(
    never_steps="The masters do not move. The optimizer moves them only if they have a `.grad` when it "
    "steps.",
    ignores_scale="The gradients still carry the loss scale. Divide it out.",
    multiplies_by_scale="You multiply by the scale, which the gradients carry already. Divide it out.",
)
def slipped_masters(
    slip: str, model: nn.Module, masters: list[Tensor], optimizer: Optimizer, scale: float
) -> None:
    factor = {"never_steps": 0.0, "ignores_scale": 1.0, "multiplies_by_scale": scale}[slip]
    for parameter, master in zip(model.parameters(), masters, strict=True):
        master.grad = None if parameter.grad is None else parameter.grad.float() * factor
    optimizer.step()
    model.load_state_dict(dict(zip(model.state_dict(), masters, strict=True)))
    model.zero_grad()


LossScaler = Exercise(
    reference.LossScaler,
    barred=[Bar(["GradScaler", "_amp_update_scale_"], "It is the class that you are building.")],
    hints=[
        "Besides the scale and the interval, the scaler has to remember one more number.",
        "Look at all the gradients before you change any. "
        "Unscale with the same factor that `backward` used, so change the scale last.",
        "In `step`: if any gradient is not finite, halve the scale, reset the count and return False. "
        "Otherwise divide the gradients, step, and count; at the interval, double the scale and "
        "reset the count.",
    ],
)


def _scaled_steps(
    answer: Answer, faults: list[float], *args: float, layout: str = "", **sgd_options: Any
) -> dict[str, Any]:
    """Each fault is added to one element of the gradient of `last`."""
    first, last, unused = (torch.tensor([1.0, -2.0], requires_grad=True) for _ in range(3))
    groups = {
        "idle": [[unused, first], [last]],
        "first group": [[last], [first]],
        "first parameter": [[last, first]],
    }.get(layout, [[first], [last]])
    optimizer = torch.optim.SGD([{"params": group} for group in groups], lr=0.1, **sgd_options)
    scaler, history = answer(*args), {}
    for step, fault in enumerate(faults, 1):
        optimizer.zero_grad()
        loss = (first * last).sum() + first.square().sum() + last @ torch.tensor([0.0, fault])
        with answer.running():
            before, value = scaler.scale, loss.detach().clone()
            scaler.backward(loss)
        message = "You scale the caller's loss in place, so they would log the scaled value."
        require(torch.allclose(loss, value, equal_nan=True), "changes_loss", message)
        message = "After `backward`, the gradients should be the true ones times `scale`."
        scaled = first.grad is not None and torch.allclose(first.grad, (last + 2 * first) * before)
        require(scaled, "backward_not_scaled", message)
        with answer.running():
            stepped, scale = scaler.step(optimizer), scaler.scale
        require(
            isinstance(stepped, bool), "step_result", f"`step` should return True or False, not {stepped!r}."
        )
        weights = torch.cat([first, last]).detach()
        kind = "nan" if math.isnan(fault) else "inf"
        message = (
            f"You step although a gradient is {kind}. One such value, in any parameter of any group, must "
            "skip the step."
        )
        require(math.isfinite(fault) or weights.isfinite().all(), f"steps_on_{kind}", message)
        history[f"after step {step}"] = {"weights": weights, "stepped": stepped, "scale": scale}
    return history


@LossScaler.case("steps with no overflow")
def clean_steps(answer: Answer, draw: Draw) -> object:
    return [_scaled_steps(answer, [0, 0], 8.0, 100), _scaled_steps(answer, [0])]


@LossScaler.case(
    "an infinite gradient",
    cause="Good steps work, but not those with an infinite gradient. Each of those leaves the weights "
    "alone, halves the scale, and returns False.",
    control=clean_steps,
)
def overflow(answer: Answer, draw: Draw) -> object:
    return _scaled_steps(answer, [INF, -INF, 0], 8.0, 100)


@LossScaler.case(
    "a NaN gradient",
    cause="An inf works, but a NaN does not. It is treated in the same way.",
    control=overflow,
)
def nan_gradient(answer: Answer, draw: Draw) -> object:
    return _scaled_steps(answer, [INF - INF, 0], 8.0, 100)


@LossScaler.case("an infinite gradient, with finite ones after it")
def early_overflow(answer: Answer, draw: Draw) -> object:
    return [
        _scaled_steps(answer, [INF], 8.0, 100, layout=layout) for layout in ("first group", "first parameter")
    ]


@LossScaler.case(
    "a gradient that is huge, but finite",
    cause="A huge but finite gradient goes wrong. Only inf and NaN skip the step, and a sum of squares "
    "can overflow where no value does.",
    control=overflow,
)
def huge_gradient(answer: Answer, draw: Draw) -> object:
    return _scaled_steps(answer, [1e25], 8.0, 100)


@LossScaler.case(
    "a scale that falls below 1",
    cause="Halving works from a scale of 8, but not from 1. The scale is a float, with no lower limit.",
    control=overflow,
)
def small_scale(answer: Answer, draw: Draw) -> object:
    return _scaled_steps(answer, [INF, 0], 1.0, 100)


@LossScaler.case(
    "a run of good steps",
    cause="It goes wrong once `growth_interval` good steps have been taken. The scale doubles after the "
    "last of them, and the count starts again.",
    control=clean_steps,
)
def growth(answer: Answer, draw: Draw) -> object:
    return [_scaled_steps(answer, [0] * 7, 8.0, 3), _scaled_steps(answer, [0, 0], 8.0, 1)]


@LossScaler.case(
    "a scale that grows beyond its default",
    cause="Doubling works from a scale of 8, but not from 65536. The scale has no upper limit.",
    control=growth,
)
def large_scale(answer: Answer, draw: Draw) -> object:
    return _scaled_steps(answer, [0, 0], 65536.0, 1)


@LossScaler.case(
    "an overflow in the middle of a run",
    cause="It goes wrong when an overflow comes between good steps. Only good steps in a row count.",
    control=growth,
)
def broken_run(answer: Answer, draw: Draw) -> object:
    return _scaled_steps(answer, [0, 0, INF, 0, 0, 0], 8.0, 3)


@LossScaler.case(
    "a parameter with no gradient",
    cause="It goes wrong when a parameter's `.grad` is None. That is no overflow, and the other "
    "parameters still step.",
    control=clean_steps,
    explains_crash=True,
)
def no_gradient(answer: Answer, draw: Draw) -> object:
    return _scaled_steps(answer, [0, INF], 8.0, 100, layout="idle")


@LossScaler.case(
    "an overflow, with momentum and weight decay",
    cause="Plain SGD works, but not SGD with momentum and weight decay. Those move the weights even on "
    "gradients of 0, so the optimizer steps only on true, finite gradients.",
    control=overflow,
)
def stateful_optimizer(answer: Answer, draw: Draw) -> object:
    return _scaled_steps(answer, [0, INF, 0], 8.0, 100, momentum=0.9, weight_decay=0.1)


@LossScaler.slips(
    never_unscales="The optimizer steps on scaled gradients. Divide them by the scale first.",
    never_grows="The scale never grows. It should double after `growth_interval` good steps in a row.",
    grows_late="The scale doubles one step late.",
    keeps_growing="After the scale has doubled, the count must start again from 0.",
    count_survives_overflow="An overflow must reset the count: the good steps have to come in a row.",
    unscales_with_new_scale="You double the scale before you unscale, but the gradients carry the old one.",
    grows_early="The scale doubles one step early.",
    never_steps="The weights do not move, even when every gradient is finite. `step` has to take the "
    "optimizer's step, on the true gradients.",
    scales_again="You multiply the gradients by the scale, which they carry already. Divide it out.",
)
class SlippedScaler:
    def __init__(self, slip: str, scale: float = 65536.0, growth_interval: int = 2000) -> None:
        self.slip, self.scale, self.count = slip, scale, 0
        self.interval = max(
            growth_interval + {"grows_late": 1, "grows_early": -1, "never_grows": 10**9}.get(slip, 0), 1
        )

    def backward(self, loss: Tensor) -> None:
        (loss * self.scale).backward()

    def step(self, optimizer: Optimizer) -> bool:
        gradients = [
            p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None
        ]
        finite, used = bool(torch.cat(gradients).isfinite().all()), self.scale
        self.count = self.count + 1 if finite else self.count * (self.slip == "count_survives_overflow")
        self.scale *= 0.5 if not finite else 2 if self.count >= self.interval else 1
        self.count = self.count if self.slip == "keeps_growing" else self.count % self.interval
        for gradient in gradients:
            gradient /= {
                "never_unscales": 1,
                "scales_again": 1 / used,
                "unscales_with_new_scale": self.scale,
            }.get(self.slip, used)
        if finite and self.slip != "never_steps":
            optimizer.step()
        return finite


amp_step = Exercise(
    reference.amp_step,
    hints=[
        "Start from the lesson's scaled loop. "
        "At the point where you would clip, how large are the gradients?",
        "Three calls touch the gradients after `backward`. Each needs the one before it to have run, and "
        "none of them needs an `if` of yours for the overflow.",
        "Clear. Forward and loss under autocast. Backward on the scaled loss. Unscale, clip, "
        "`scaler.step`, `scaler.update`. Return the plain loss as a float.",
    ],
)
FLOAT16_ROUNDING = 2e-3
NEVER = 1e6


def _amp(
    answer: Answer,
    draw: Draw,
    *,
    max_norm: float = NEVER,
    steps: int = 1,
    fixture: TrainingFixture | None = None,
    loss_fn: LossFn = F.cross_entropy,
    **scaler_options: Any,
) -> dict[str, Any]:
    fixture = fixture or TrainingFixture(lr=4.0)
    scaler = GradScaler("cpu", **{"init_scale": 256.0, **scaler_options})
    in_float32, losses, observed = [], [], dict[str, Any]()

    def watched_loss(output: Tensor, y: Tensor) -> Tensor:
        in_float32.append(output.dtype == torch.float32 or torch.is_autocast_enabled("cpu"))
        loss = loss_fn(output, y)
        losses.append(loss.item())
        return loss

    for step in range(1, steps + 1):
        x, y = 2 * draw(6, FEATURES), draw.integers(CLASSES, 6)
        x = draw.integers(FEATURES, 6, 2) if isinstance(fixture.model[0], nn.EmbeddingBag) else x
        scale = scaler.get_scale()
        loss = answer(fixture.model, fixture.optimizer, scaler, watched_loss, x, y, max_norm)
        _require_autocast(fixture)
        require(in_float32, "ignores_loss_fn", "The `loss_fn` that you are given is never called.")
        message = "The loss is computed in float16, outside autocast. Inside it, losses run in float32."
        require(all(in_float32), "loss_outside_autocast", message)
        require(
            "backward" in fixture.events, "no_backward", "No backward pass runs, so there are no gradients."
        )
        message = (
            "`scaler.update()` is not called after the step, so the scale never adapts and the "
            "next step fails."
        )
        require(not scaler._per_optimizer_states, "no_update", message)
        message = "The scaler that you are given is not used, so its scale can never adapt."
        require(scaler._scale is not None, "bypasses_scaler", message)
        message = (
            "You divide the scaled loss by the scale after `update()` has changed it. Keep the plain loss."
        )
        stale = scaler.get_scale() != scale and math.isclose(
            loss * scaler.get_scale(), losses[-1] * scale, rel_tol=1e-3
        )
        require(not stale, "divides_by_new_scale", message)
        observed[f"step {step}"] = {**fixture.changes(), "scale": scaler.get_scale(), "returned loss": loss}
    message = "The optimizer steps more than once in a call. `scaler.step` does it for you."
    require(sum(event.endswith("step") for event in fixture.events) <= steps, "steps_twice", message)
    return observed


def _require_autocast(fixture: TrainingFixture) -> None:
    dtypes = {forward.dtype for forward in fixture.forwards}
    require(dtypes, "no_forward", "The model was never called.")
    message = "The model's parameters must stay float32. Autocast makes its own 16-bit copies."
    require(all(p.dtype == torch.float32 for p in fixture.model.parameters()), "casts_model", message)
    message = "The forward pass runs in bfloat16, the CPU's default for autocast. Ask for float16."
    require(torch.bfloat16 not in dtypes, "bfloat16", message)
    message = "The forward pass runs in float32. It must be inside an autocast for the device type of `x`."
    require(dtypes == {torch.float16}, "no_autocast", message)


@amp_step.case("a step that needs no clipping", tolerance=FLOAT16_ROUNDING)
def plain_step(answer: Answer, draw: Draw) -> object:
    return _amp(answer, draw)


@amp_step.case(
    "a limit above the true norm, but below the scaled one",
    cause="A huge `max_norm` works, but not one of 5, although the true gradients are within it. The "
    "limit applies to the true gradients, and those within it stay as they are.",
    control=plain_step,
    tolerance=FLOAT16_ROUNDING,
)
def clips_too_much(answer: Answer, draw: Draw) -> object:
    return _amp(answer, draw, max_norm=5.0)


@amp_step.case(
    "a step that needs clipping",
    cause="Clipping goes wrong. The joint norm of the true gradients must be at most `max_norm` at the step.",
    control=clips_too_much,
    tolerance=FLOAT16_ROUNDING,
)
def wrong_clipping(answer: Answer, draw: Draw) -> object:
    return _amp(answer, draw, max_norm=0.05)


@amp_step.case(
    "a model that arrives with gradients",
    cause="A fresh model works, but not one that arrives with gradients. Those must not enter the step.",
    control=plain_step,
    tolerance=FLOAT16_ROUNDING,
)
def old_gradients(answer: Answer, draw: Draw) -> object:
    fixture = TrainingFixture(lr=4.0)
    fixture.leave_old_gradients(20.0)
    return _amp(answer, draw, fixture=fixture)


@amp_step.case(
    "gradients too small for float16",
    cause="Ordinary gradients work, but not tiny ones, with a scale of 2**34. They survive float16 only "
    "if the backward pass starts from the scaled loss.",
    control=plain_step,
    tolerance=FLOAT16_ROUNDING,
)
def underflow(answer: Answer, draw: Draw) -> object:
    def tiny_loss(output: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(output, y) * 2.0**-26

    return _amp(answer, draw, fixture=TrainingFixture(lr=2.0**28), loss_fn=tiny_loss, init_scale=2.0**34)


@amp_step.case(
    "an overflow",
    cause="An overflow goes wrong. The weights must stay, the scale must fall, and the true loss must still "
    "be returned.",
    control=plain_step,
    explains_crash=True,
    tolerance=FLOAT16_ROUNDING,
)
def mishandles_overflow(answer: Answer, draw: Draw) -> object:
    return _amp(answer, draw, max_norm=1.0, fixture=TrainingFixture(weight_decay=0.1), init_scale=2.0**30)


@amp_step.case(
    "an overflow, and then good steps",
    cause="One step works, and so does one overflow, but not several calls in a row. Each call starts "
    "from the scaler and the optimizer as the last one left them.",
    control=mishandles_overflow,
    tolerance=2 * FLOAT16_ROUNDING,
)
def recovery(answer: Answer, draw: Draw) -> object:
    options: dict[str, Any] = {"init_scale": 2.0**30, "backoff_factor": 2.0**-22, "growth_interval": 2}
    return _amp(answer, draw, max_norm=0.2, steps=4, fixture=TrainingFixture(momentum=0.9), **options)


@amp_step.case(
    "inputs that are token numbers",
    cause="Float inputs work, but integer ones do not. The model takes `x` as it is: autocast casts what "
    "needs casting.",
    control=plain_step,
    explains_crash=True,
    tolerance=FLOAT16_ROUNDING,
)
def casts_input(answer: Answer, draw: Draw) -> object:
    return _amp(answer, draw, fixture=TrainingFixture(tokens=True))


class _OnAnotherDevice(Tensor):
    """Claims to be on a GPU, so that a machine without one can see which autocast is asked for."""

    device = torch.device("cuda")
    is_cuda, is_cpu = True, False


class _AutocastRequestedError(Exception):
    pass


@amp_step.case("data on another device")
def another_device(answer: Answer, draw: Draw) -> str:
    fixture, requested = TrainingFixture(), []

    def note(_: object, device_type: str, *args: Any, **kwargs: Any) -> None:
        requested.append(device_type)
        raise _AutocastRequestedError

    x, y = (tensor.as_subclass(_OnAnotherDevice) for tensor in (draw(6, FEATURES), draw.integers(CLASSES, 6)))
    for parameter in fixture.model.parameters():
        parameter.__class__ = _OnAnotherDevice  # type: ignore[assignment]
    # The pretence cannot survive real work, so any error means only that nothing was learned.
    with mock.patch.object(torch.autocast, "__init__", note), contextlib.suppress(Exception):
        answer.function(fixture.model, fixture.optimizer, GradScaler("cpu"), F.cross_entropy, x, y, 1.0)
    message = "You ask for autocast on the CPU even when `x` is on a GPU. Take the device type from `x`."
    require("cpu" not in requested, "fixed_device", message)
    return "follows the data"


@amp_step.slips(
    returns_scaled_loss="You return the scaled loss. The scale is for the backward pass only.",
    loss_divided_by_scale="You divide the loss by the scale, but it never was scaled.",
    backward_unscaled="The step is `scale` times too small. "
    "Either `backward()` runs on the plain loss, or the "
    "gradients are unscaled twice.",
    steps_on_scaled="The optimizer steps on scaled gradients. Let `scaler.step` take the step.",
    weights_unchanged="The weights do not move. `scaler.step` moves them only if it finds gradients, and "
    "all of them are finite.",
    clips_scaled="You clip before unscaling, so the limit applies to gradients that are `scale` "
    "times too large.",
    no_clipping="The step uses unclipped gradients. Clipping belongs between unscaling and the step, and "
    "needs the parameters: a generator is used up after one pass.",
    clips_values="You clip each value to a range. The joint norm is what should be limited.",
    clips_each_tensor="You clip each parameter's gradient separately, which changes the step's direction.",
    no_zero_grad="Old gradients are never cleared, so they add to this step's.",
    zero_grad_last="You clear the gradients after the step, so any that the model arrives with leak into it.",
    steps_on_overflow="The optimizer steps after an overflow, which ruins the weights. `scaler.step` "
    "skips such a step, and `optimizer.step()` does not.",
    always_rescales="You bring every gradient to the norm `max_norm`. Shorter ones must be left as they are.",
)
def slipped_amp(slip: str, model: nn.Module, optimizer: Optimizer, scaler: GradScaler, *rest: Any) -> float:
    loss_fn, x, y, max_norm = rest
    if slip not in ("no_zero_grad", "zero_grad_last"):
        optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scale, scaled, parameters = scaler.get_scale(), scaler.scale(loss), list(model.parameters())
    {"backward_unscaled": loss, "steps_on_scaled": scaled * scale}.get(slip, scaled).backward()
    if slip != "clips_scaled":
        scaler.unscale_(optimizer)
    if slip == "clips_values":
        nn.utils.clip_grad_value_(parameters, max_norm)
    elif slip == "always_rescales":
        gradients = [p.grad for p in parameters if p.grad is not None]
        torch._foreach_mul_(gradients, max_norm / nn.utils.get_total_norm(gradients))
    elif slip != "no_clipping":
        for group in [[p] for p in parameters] if slip == "clips_each_tensor" else [parameters]:
            nn.utils.clip_grad_norm_(group, max_norm)
    if slip == "steps_on_overflow":
        optimizer.step()
    elif slip != "weights_unchanged":
        scaler.step(optimizer)
    scaler.update()
    if slip == "zero_grad_last":
        optimizer.zero_grad()
    return loss.item() * {"returns_scaled_loss": scale, "loss_divided_by_scale": 1 / scale}.get(slip, 1)
