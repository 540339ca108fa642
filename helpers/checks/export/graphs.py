"""Modules that have to survive `torch.export`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export import Dim, export

from helpers.checks.export.exporting import EXPORT_SECONDS, agree, exporting, side_by_side
from helpers.grading import Answer, Draw, Exercise, require
from helpers.grading.result import Cause
from helpers.grading.values.formatting import as_code
from helpers.reference import export as reference

NEEDS_A_VALUE = r"Could not (guard on|extract specialized integer from) data-dependent"
FIXED_BATCH = {
    r"Constraints violated \(batch": Cause(
        "fixes_batch",
        "Your code ties the graph to the example's batch size. `len(x)`, `int(...)`, `.tolist()`, a loop "
        "over the rows and an `if` on the size all do that. `x.shape[0]` stays symbolic.",
    )
}

PaddedPool = Exercise(
    reference.PaddedPool,
    debugging_counts=True,
    seconds=EXPORT_SECONDS,
    hints=[
        "The loop fixes the batch size, and the `if` and the slice ask for values. Work on all rows at once.",
        "Compare `torch.arange` over the time axis with `lengths`, to get a mask of shape (batch, time).",
        "Replace the padding by zeros with `torch.where`, since NaN times 0 is NaN. Sum over time, and "
        "divide by the lengths, clamped so that an empty row is 0 / 1.",
    ],
)
POOL_REFUSALS = {
    NEEDS_A_VALUE: Cause(
        "needs_a_value",
        "It is right in eager mode, but export fails where Python needs a tensor's value: for an `if`, or "
        "for a size, such as a slice up to a length. Keep every size a function of `x.shape`.",
    ),
    **FIXED_BATCH,
    r"Constraints violated \(time": Cause(
        "fixes_time",
        "Your code ties the graph to the example's number of steps. `len(...)`, `int(...)` and `range` do "
        "that. `torch.arange(x.shape[1])` stays symbolic.",
    ),
}


@PaddedPool.starter
class _Looping(nn.Module):
    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        means = []
        for row, length in zip(x, lengths, strict=True):
            if length == 0:
                means.append(row.new_zeros(row.shape[1]))
            else:
                means.append(row[:length].mean(dim=0))
        return torch.stack(means)


def _padded(draw: Draw, lengths: list[int], time: int, padding: float | None = 0.0) -> tuple[Tensor, Tensor]:
    """With `padding=None`, the padding is as random as the rest."""
    x = draw(len(lengths), time, 2)
    for row, length in zip(x, lengths, strict=True):
        if padding is not None:
            row[length:] = padding
    return x, torch.tensor(lengths)


def _pool(answer: Answer, x: Tensor, lengths: Tensor) -> object:
    pool, given = answer(), (x.clone(), lengths.clone())
    result = answer.run(pool, *given)
    require(result is not None, "no_return", "Your `forward` returns None. Is a `return` missing?")
    unchanged = torch.equal(given[0].isnan(), x.isnan()) and agree(given[0].nan_to_num(), x.nan_to_num())
    message = "Your answer changes `x` or `lengths` in place, and the caller still needs the original."
    require(unchanged and torch.equal(given[1], lengths), "changed_input", message)
    return result


@PaddedPool.case("three rows of 5 steps, with no padding")
def no_padding(answer: Answer, draw: Draw) -> object:
    return _pool(answer, *_padded(draw, [5, 5, 5], 5))


@PaddedPool.case("lengths 2, 5 and 3, padded with zeros")
def zero_padding(answer: Answer, draw: Draw) -> object:
    return _pool(answer, *_padded(draw, [2, 5, 3], 5))


@PaddedPool.case(
    "lengths 2, 5 and 3, padded with other numbers",
    cause="It works when the padding is zeros, but not when it holds other numbers. The padding may hold "
    "anything.",
    control=zero_padding,
)
def includes_padding(answer: Answer, draw: Draw) -> object:
    return _pool(answer, *_padded(draw, [2, 5, 3], 5, padding=None))


@PaddedPool.case(
    "lengths 2, 5 and 3, padded with NaN",
    cause="It works when the padding holds numbers, but not when it holds NaN. NaN times 0 is still NaN.",
    control=includes_padding,
)
def multiplies_by_mask(answer: Answer, draw: Draw) -> object:
    return _pool(answer, *_padded(draw, [2, 5, 3], 5, padding=torch.nan))


@PaddedPool.case(
    "lengths 2, 0 and 5",
    cause="It goes wrong when a row has length 0. Such a row gives zeros, where 0 / 0 would be NaN.",
    control=includes_padding,
)
def empty_row(answer: Answer, draw: Draw) -> object:
    return _pool(answer, *_padded(draw, [2, 0, 5], 5, padding=None))


@PaddedPool.case(
    "lengths 2, 4 and 3, in 7 steps",
    cause="It works for 5 steps with a row that fills them, but not for 7 steps that no row fills. The "
    "number of steps is `x.shape[1]`, whatever the lengths are.",
    control=empty_row,
    explains_crash=True,
)
def no_full_row(answer: Answer, draw: Draw) -> object:
    return _pool(answer, *_padded(draw, [2, 4, 3], 7))


@PaddedPool.case(
    "lengths 2, 5 and 3, with a NaN in a real step",
    cause="It goes wrong when a real step holds a NaN. That NaN must show in its own row and column of "
    "the result, and nowhere else.",
    control=multiplies_by_mask,
)
def hides_real_nan(answer: Answer, draw: Draw) -> object:
    x, lengths = _padded(draw, [2, 5, 3], 5)
    x[2, 1, 0] = torch.nan
    return _pool(answer, x, lengths)


@PaddedPool.case(
    "lengths 2, 5 and 3, padded with infinity",
    cause="It works when the padding holds NaN, but not when it holds infinity. The padding may hold "
    "anything, and infinity times 0 is NaN.",
    control=multiplies_by_mask,
)
def infinite_padding(answer: Answer, draw: Draw) -> object:
    return _pool(answer, *_padded(draw, [2, 5, 3], 5, padding=torch.inf))


@PaddedPool.case(
    "one row of one step, with a width of 1",
    cause="It goes wrong when the axes have size 1. The result always has the shape (batch, width).",
    control=no_padding,
    explains_crash=True,
)
def axes_of_one(answer: Answer, draw: Draw) -> object:
    return _pool(answer, draw(1, 1, 1), torch.tensor([1]))


@PaddedPool.case("exported with a dynamic batch and time, and called with other sizes")
def exported_pool(answer: Answer, draw: Draw) -> None:
    pool, example = answer(), _padded(draw, [2, 0, 4], 5, padding=torch.nan)
    # Exporting an answer that is already known to be wrong would only make the learner wait.
    eager, expected = answer.run(pool, *map(torch.clone, example)), _Looping()(*example)
    require(
        agree(eager, expected),
        "wrong_values",
        "It is wrong before the export.",
        side_by_side(eager, expected),
    )
    batch = Dim("batch")
    with exporting(answer, POOL_REFUSALS):
        program = export(pool, example, dynamic_shapes=({0: batch, 1: Dim("time")}, {0: batch})).module()
    for lengths, time in (([7, 0, 3, 1], 7), ([2], 3), ([1, 0], 1)):
        inputs = _padded(draw, lengths, time, padding=torch.nan)
        actual, expected = answer.run(program, *inputs), _Looping()(*inputs)
        message = f"It exports, but the program is wrong for lengths {lengths}, in {time} step(s)."
        require(agree(actual, expected), "program_differs", message, side_by_side(actual, expected))


class _SlippedPool(nn.Module):
    def __init__(self, slip: str) -> None:
        super().__init__()
        self.slip = slip

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        is_real = torch.arange(x.shape[1]) < lengths[:, None] + (self.slip == "one_step_too_many")
        totals = torch.where(is_real[:, :, None] ^ (self.slip == "mask_inverted"), x, 0.0).sum(dim=1)
        return totals / (x.shape[1] if self.slip == "divides_by_time" else lengths.clamp(min=1)[:, None])


PaddedPool.slips(
    divides_by_time="You divide by the padded length. Each row has a length of its own.",
    one_step_too_many="Your mask lets in one step too many. A row of length 2 has steps 0 and 1.",
    mask_inverted="Your mask is the wrong way round: it keeps the padding, and drops the real steps.",
)(_SlippedPool)


EarlyExit = Exercise(
    reference.EarlyExit,
    debugging_counts=True,
    seconds=EXPORT_SECONDS,
    compared=False,
    hints=[
        "Write it with a Python `if` first. Which tensor of one bool does that `if` ask for?",
        "`torch.where` would run both models. `torch.cond` runs one of two functions, which may "
        "call modules.",
        "Compute the quick logits, their softmax, each row's largest probability, and whether all of those "
        "pass. Give `torch.cond` both `x` and the logits: one branch clones the logits, one calls `careful`.",
    ],
)
EXIT_REFUSALS = {
    NEEDS_A_VALUE: Cause(
        "python_branch",
        "Python asks for a tensor's value, in an `if`, a `bool(...)` or the like, and export has none to "
        "give. The decision has to go into the graph.",
    ),
    r"pred to be bool or single-element": Cause(
        "condition_per_row", "The condition must be one bool for the whole batch. Yours has one for each row."
    ),
    r"Expect both branches to be callable": Cause(
        "branches_already_run", "`torch.cond` takes two functions, which it calls. You give it their results."
    ),
    r"Expect operands to be a tuple": Cause(
        "operands_not_a_tuple", "The operands of `torch.cond` go in a tuple of tensors, such as `(x,)`."
    ),
    r"(?i)aliasing": Cause(
        "returns_operand", "A branch of `torch.cond` may not return a tensor from outside as it is. Clone it."
    ),
    **FIXED_BATCH,
}
THRESHOLD = 0.5
SURE, BARELY_SURE, BARELY_UNSURE = [0.01, 0.98, 0.01], [0.52, 0.3, 0.18], [0.22, 0.3, 0.48]
UNSURE, TIED = [0.3, 0.3, 0.4], [0.5, 0.5, 1e-20]
# Each batch's probabilities, and a number that is added to all its logits, which changes none of them.
# None has one row: with branches that read different operands, `cond` adds an assertion against that.
BATCHES = [
    ([SURE, SURE[1:] + SURE[:1]], 3.0),
    ([UNSURE, UNSURE], 0.0),
    ([SURE, SURE, UNSURE, SURE], 0.0),
    ([SURE, BARELY_SURE, SURE], -2.0),
    ([SURE, BARELY_UNSURE], 5.0),
    ([BARELY_SURE, BARELY_SURE], 0.0),
    ([UNSURE] * 6, 4.0),
    ([SURE] + [UNSURE] * 8, 0.0),
    ([SURE, TIED], 0.0),
]


def _confidence(logits: Tensor) -> Tensor:
    return logits.softmax(dim=1).amax(dim=1)


WRONG_RULES: dict[Cause, Callable[[Tensor], Tensor]] = {
    Cause("branches_swapped", "You exit when `quick` is unsure, and go on when it is sure."): lambda z: (
        _confidence(z).min() < THRESHOLD
    ),
    Cause("any_row", "One sure row is enough for you to exit. Every row must be sure."): lambda z: (
        _confidence(z).max() >= THRESHOLD
    ),
    Cause("mean_confidence", "You test the average confidence, which hides an unsure row."): lambda z: (
        _confidence(z).mean() >= THRESHOLD
    ),
    Cause("no_softmax", "You compare logits with the threshold, which is a probability."): lambda z: (
        z.amax(dim=1).min() >= THRESHOLD
    ),
    Cause(
        "softmax_over_batch", "Your softmax runs down the batch. It should run over the classes."
    ): lambda z: z.softmax(dim=0).amax(dim=1).min() >= THRESHOLD,
    Cause("strict_threshold", "A confidence that equals the threshold is enough to exit."): lambda z: (
        _confidence(z).min() > THRESHOLD
    ),
    Cause(
        "never_exits",
        "You never exit, even when every row is sure. A row's confidence is its largest softmax probability.",
    ): lambda z: torch.tensor(False),
}


def _count(operator: Any, *graphs: fx.GraphModule) -> int:
    return sum(node.target is operator for graph in graphs for node in graph.graph.nodes)


@EarlyExit.case(f"exported with a dynamic batch and a threshold of {THRESHOLD}, and called on nine batches")
def exported_exit(answer: Answer, draw: Draw) -> None:
    # Each model ends in an operator of its own, by which it can be found in the graph.
    first = nn.Linear(4, 3, bias=False)
    nn.init.eye_(first.weight)
    quick, careful = nn.Sequential(first, nn.Hardtanh(-50, 50)), nn.Sequential(nn.Linear(4, 3), nn.SiLU())
    model = answer(quick, careful, THRESHOLD)
    with exporting(answer, EXIT_REFUSALS):
        program = export(model, (draw(5, 4),), dynamic_shapes=({0: Dim("batch")},))
    graphs = [module for module in program.graph_module.modules() if isinstance(module, fx.GraphModule)]
    require(
        not _count(torch.ops.aten.silu.default, program.graph_module),
        "always_runs_careful",
        "Your program runs `careful` on every call, so an exit saves nothing. It belongs inside a branch.",
    )
    run, logits, exits = program.module(), [], []
    for probabilities, offset in BATCHES:
        logits.append(torch.tensor(probabilities).log() + offset)
        x = torch.cat([logits[-1], draw(len(probabilities), 1)], dim=1)
        actual = answer.run(run, x)
        message = "You return probabilities. Return the logits, and use the softmax only to decide."
        require(not agree(actual, logits[-1].softmax(dim=1)), "returns_probabilities", message)
        exits.append(agree(actual, logits[-1]))
        message = "Your result is neither `quick(x)` nor `careful(x)`. The whole batch gets one or the other."
        require(exits[-1] or agree(actual, careful(x)), "neither_model", message, f"yours {as_code(actual)}")
    _require_the_right_exits(logits, exits)
    message = "Your program has `quick` in it twice. Run it once, and hand its logits to the branch."
    require(_count(torch.ops.aten.hardtanh.default, *graphs) == 1, "runs_quick_twice", message)


def _require_the_right_exits(batches: list[Tensor], exits: list[bool]) -> None:
    alike = (cause for cause, rule in WRONG_RULES.items() if [bool(rule(z)) for z in batches] == exits)
    cause = next(alike, Cause("wrong_decision", "Your program takes the wrong branch for this batch."))
    for logits, exited in zip(batches, exits, strict=True):
        confidence = _confidence(logits)
        shown = ", ".join(f"{value:.2f}" for value in confidence)
        evidence = f"confidences [{shown}]: you return the logits of `{'quick' if exited else 'careful'}`"
        require(exited == bool(confidence.min() >= THRESHOLD), cause.id, cause.message, evidence)
