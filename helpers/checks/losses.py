from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from helpers.grading import Answer, Bar, Draw, Exercise, Prediction, require
from helpers.reference import losses as reference

AT_1E4 = 1e-3
INF = float("inf")


def _gradient_of_loss(answer: Answer, logits: Tensor, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
    loss = answer(logits.requires_grad_(), *args, **kwargs)
    return {"gradient of the logits": answer.gradient(loss, logits)}


SOFTMAXES = ["softmax", "log_softmax", "_softmax", "_log_softmax", "_safe_softmax", "softmin"]
softmax = Exercise(
    reference.softmax,
    barred=[
        Bar(
            [*SOFTMAXES, "special_softmax", "special_log_softmax", "scaled_dot_product_attention"],
            "Build softmax from `exp` and a sum.",
        ),
        Bar(["cross_entropy", "cross_entropy_loss"], "It runs `log_softmax` for you."),
    ],
    hints=[
        "Adding one number to every score in a row leaves its softmax unchanged. Which number helps?",
        "After the shift, the largest score of each row should be exactly 0. A reduction with "
        "`keepdim=True` keeps the axis, so that its result lines up with `x` again.",
        "Take `amax` along `dim` and subtract it. Exponentiate, and divide by the sum along `dim`.",
    ],
)


@softmax.case("a vector")
def vector(answer: Answer, draw: Draw) -> None:
    answer(draw(4), dim=0)


@softmax.case(
    "the rows of a square matrix",
    cause="A vector comes out right, but the rows of a matrix do not. Each row needs its own sum.",
    control=vector,
)
def rows(answer: Answer, draw: Draw) -> None:
    answer(draw(3, 3), dim=1)


@softmax.case(
    "the rows of a wide matrix",
    cause="A square matrix works, but a wide one does not. Each row is divided by its own sum, and in "
    "broadcasting a vector lines up with the columns.",
    control=rows,
    explains_crash=True,
)
def wide(answer: Answer, draw: Draw) -> None:
    answer(draw(3, 5), dim=1)


@softmax.case(
    "the first axis",
    cause="The last axis works, but `dim=0` does not. Every reduction must use the `dim` that is given.",
    control=wide,
    explains_crash=True,
)
def first_axis(answer: Answer, draw: Draw) -> None:
    answer(draw(3, 5), 0)


@softmax.case(
    "three and four axes",
    cause="Matrices work, but tensors with more axes do not.",
    control=first_axis,
    explains_crash=True,
)
def more_axes(answer: Answer, draw: Draw) -> None:
    for dim in (2, 1, 0):
        answer(draw(2, 3, 5), dim=dim)
    answer(draw(2, 4, 3, 5), dim=1)


@softmax.case(
    "a negative dim",
    cause="A negative `dim` goes wrong. It counts from the last axis.",
    control=more_axes,
    explains_crash=True,
)
def negative_dim(answer: Answer, draw: Draw) -> None:
    for dim in (-1, -2, -3):
        answer(draw(2, 3, 5), dim=dim)


@softmax.case(
    "no dim given",
    cause="It works when `dim` is given, but not when it is left out. The default is `dim=-1`.",
    control=negative_dim,
    explains_crash=True,
)
def default_dim(answer: Answer, draw: Draw) -> None:
    answer(draw(2, 3, 5))


@softmax.case(
    "a transposed input",
    cause="An input that is not contiguous goes wrong. `view` cannot handle every layout.",
    control=negative_dim,
    explains_crash=True,
)
def not_contiguous(answer: Answer, draw: Draw) -> None:
    answer(draw(5, 3, 2).transpose(0, 2))


@softmax.case(
    "large scores",
    cause="Small scores work, but large ones do not: in float32, `exp` overflows above 88.",
    control=wide,
    tolerance=AT_1E4,
)
def large_scores(answer: Answer, draw: Draw) -> None:
    answer(draw(4) + 200)
    answer(draw(4) + 9990)


@softmax.case(
    "very negative scores",
    cause="Large scores work, but a row in which all are very negative does not. In float32, `exp` "
    "gives 0 below about -100.",
    control=large_scores,
    tolerance=AT_1E4,
)
def negative_scores(answer: Answer, draw: Draw) -> None:
    answer(draw(4) - 9990)


@softmax.case(
    "scores far apart",
    cause="Scores far apart in one row go wrong. Only a shift by the row's maximum keeps every `exp` safe.",
    control=large_scores,
    tolerance=AT_1E4,
)
def spread_scores(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([-1e4, 0.0, 9999.0, 1e4]))
    answer(torch.tensor([-1e4, 3.0, 1.0, -500.0]))


@softmax.case(
    "rows of very different size",
    cause="Rows of very different size go wrong. Each needs its own shift, taken along `dim`.",
    control=large_scores,
    tolerance=AT_1E4,
)
def distant_rows(answer: Answer, draw: Draw) -> None:
    levels = torch.tensor([[0.0], [9e3], [-9e3]])
    answer(draw(3, 5) + levels, dim=-1)
    answer((draw(3, 5) + levels).T, dim=0)


@softmax.case(
    "axes of size 1 and 0",
    cause="An axis of size 1 or 0 goes wrong. The result always has the shape of `x`, and an axis other "
    "than `dim` may be empty.",
    control=negative_dim,
    explains_crash=True,
)
def tiny_axes(answer: Answer, draw: Draw) -> None:
    for shape in [(1, 4), (3, 1), (2, 1, 4), (0, 4)]:
        answer(draw(*shape))


@softmax.case(
    "masked scores",
    cause="A score of -inf goes wrong. It should get probability 0, and leave the others as they would be.",
    control=wide,
    tolerance=1e-4,
)
def masked(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([[0.5, -INF, 1.5, -1.0], [-INF, -INF, -2.0, -INF]]))
    answer(torch.tensor([-1e4, -INF, -1e4]).double())


@softmax.case(
    "float64",
    cause="float32 works, but float64 does not. The result keeps the input's dtype, and must then be "
    "right to 7 decimal places.",
    control=wide,
)
def double_precision(answer: Answer, draw: Draw) -> None:
    answer(3 * draw(3, 5, dtype=torch.float64) + 600)
    answer(torch.tensor([0.0, -14.0, -15.0, -30.0], dtype=torch.float64))


@softmax.case(
    "16-bit floats",
    cause="float32 and float64 work, but a 16-bit dtype does not. The result keeps the input's dtype.",
    control=wide,
    explains_crash=True,
)
def half_precision(answer: Answer, draw: Draw) -> None:
    answer(draw(3, 5, dtype=torch.float16))
    answer(draw(3, 5, dtype=torch.bfloat16))


def _softmax_gradient(answer: Answer, draw: Draw, x: Tensor, dim: int = -1) -> dict[str, Tensor]:
    probabilities = answer(x.requires_grad_(), dim)
    return {"gradient of x": answer.gradient(probabilities, x, draw(*x.shape))}


@softmax.case(
    "the gradient",
    cause="The values are right, but the gradient is not. Every score affects every probability of its "
    "row, through the sum, also where two scores tie for the maximum.",
    control=wide,
    explains_crash=True,
)
def wrong_gradient(answer: Answer, draw: Draw) -> object:
    tied = torch.tensor([2.0, 0.0, 2.0])
    return [_softmax_gradient(answer, draw, draw(3, 5), 0), _softmax_gradient(answer, draw, tied)]


@softmax.case(
    "the gradient with large and masked scores",
    cause="The gradient is right for small scores, but not for large or masked ones. Backward goes "
    "through every branch, even an unused one, and 0 × inf is NaN.",
    control=wrong_gradient,
    tolerance=2 * AT_1E4,
)
def masked_gradient(answer: Answer, draw: Draw) -> object:
    return _softmax_gradient(answer, draw, torch.tensor([[0.5, -INF, 1.5], [900.0, 901.0, -900.0]]))


@softmax.slips(
    no_shift="Your results are those of `exp` on the raw scores, and in float32 that overflows above 88. "
    "Shift each row first.",
    global_maximum="You subtract one maximum from the whole tensor, so a smaller row underflows to 0/0.",
    shifts_by_mean="You shift by the mean. A score far above it still overflows, and -inf makes "
    "the mean -inf.",
    shifts_by_minimum="You shift by the minimum, which makes the exponents larger. They should be at most 0.",
    adds_maximum="You add the maximum where you should subtract it, so large scores overflow all the sooner.",
    shifts_by_magnitude="You shift by the largest absolute value, so rows with a very negative "
    "score underflow.",
    maximum_ignores_dim="The maximum is always taken along the last axis. "
    "It must follow `dim`, as the sum does.",
    ignores_dim="You always work along the last axis, whatever `dim` says.",
    sums_everything="You divide by the sum of the whole tensor. Each slice along `dim` needs its own sum.",
    no_keepdim="A reduction drops its axis, so its result is broadcast along the wrong one. See `keepdim`.",
    not_normalised="You never divide by the sum, so the results do not add up to 1.",
    no_exp="You divide the scores by their sum without exponentiating them.",
    log_probabilities="You return the logarithms of the probabilities.",
    half_shifted="You shift the scores above the fraction bar, but not those below it.",
    detached_sum="The sum is detached from the graph, so the gradient lacks the part that "
    "couples the scores.",
    epsilon="You add a small constant to the sum. After the shift the sum is at least 1: it needs no guard.",
    squeezes="An axis of size 1 is missing from your result. `squeeze()` with no `dim` removes every such "
    "axis.",
)
def slipped_softmax(slip: str, x: Tensor, dim: int = -1) -> Tensor:
    dim = -1 if slip == "ignores_dim" else dim
    peak = x.amax(dim, keepdim=True)
    shifts: dict[str, Callable[[], Tensor | int]] = {
        "no_shift": lambda: 0,
        "global_maximum": x.max,
        "shifts_by_mean": lambda: x.mean(dim, keepdim=True),
        "shifts_by_minimum": lambda: x.amin(dim, keepdim=True),
        "adds_maximum": lambda: -peak,
        "shifts_by_magnitude": lambda: x.abs().amax(dim, keepdim=True),
        "maximum_ignores_dim": lambda: x.amax(-1, keepdim=True),
    }
    weights = x if slip == "no_exp" else (x - shifts.get(slip, lambda: peak)()).exp()
    total = weights.sum(dim, keepdim=slip != "no_keepdim")
    totals: dict[str, Tensor | int] = {
        "sums_everything": weights.sum(),
        "not_normalised": 1,
        "half_shifted": x.exp().sum(dim, keepdim=True),
        "detached_sum": total.detach(),
        "epsilon": total + 1e-6,
    }
    if slip == "squeezes":
        return (weights / total).squeeze()
    return x - peak - total.log() if slip == "log_probabilities" else weights / totals.get(slip, total)


@softmax.mistake("The maximum drops its axis, so it is broadcast along the wrong one. See `keepdim`.")
def maximum_without_keepdim(x: Tensor, dim: int = -1) -> Tensor:
    weights = (x - x.amax(dim)).exp()
    return weights / weights.sum(dim, keepdim=True)


@softmax.mistake("Your reductions drop their axis, so they are broadcast along the wrong one. See `keepdim`.")
def never_keepdim(x: Tensor, dim: int = -1) -> Tensor:
    weights = (x - x.amax(dim)).exp()
    return weights / weights.sum(dim)


@softmax.mistake(
    "You clamp the scores. That avoids overflow, but makes different large scores look the same."
)
def clamps_scores(x: Tensor, dim: int = -1) -> Tensor:
    return slipped_softmax("none", x.clamp(-80, 80), dim)


mean_divisors = Prediction(
    reference.mean_divisors,
    hints=[
        "Write down the weight that each of the six samples carries in the sum.",
        "A weighted mean divides by the total weight. What weight does an ignored sample carry?",
        "For cross-entropy, add up the class weights of the targets that count (1 each by default). "
        "Squared error knows nothing of samples or classes: it averages over elements.",
    ],
)
TARGETS = [0, 0, 0, 1, 2, 2]


def _divisor(weight: list[float] | None = None, squared: bool = False, **options: Any) -> int:
    logits, targets = torch.randn(6, 3), torch.tensor(TARGETS)
    if weight:
        options["weight"] = torch.tensor(weight)
    loss = partial(F.cross_entropy, logits, targets, **options)
    if squared:
        loss = partial(F.mse_loss, logits, F.one_hot(targets).float())
    return round(float(loss(reduction="sum") / loss(reduction="mean")))


mean_divisors.item(
    "F.cross_entropy(logits, targets)",
    "plain_divisor",
    _divisor,
    "Cross-entropy gives one number for each sample, however many classes there are.",
)
mean_divisors.item(
    "... with ignore_index=0",
    "ignored_divisor",
    partial(_divisor, ignore_index=0),
    "An ignored sample is treated as if it were not in the batch. Which samples have the target 0?",
)
mean_divisors.item(
    "... with weight=[1, 10, 2]",
    "weighted_divisor",
    partial(_divisor, [1.0, 10.0, 2.0]),
    "This is a weighted mean over samples, and each sample carries the weight of its own target's class.",
)
mean_divisors.item(
    "... with weight=[1, 10, 2], ignore_index=1",
    "weighted_ignored_divisor",
    partial(_divisor, [1.0, 10.0, 2.0], ignore_index=1),
    "Drop the ignored samples first. Then each one left carries the weight of its class.",
)
mean_divisors.item(
    "... with label_smoothing=0.5",
    "smoothed_divisor",
    partial(_divisor, label_smoothing=0.5),
    "Smoothing changes what each sample costs. Does it change how much each sample counts?",
)
mean_divisors.item(
    "F.mse_loss(logits, one_hot_targets)",
    "elementwise_divisor",
    partial(_divisor, squared=True),
    "Squared error gives one number for each element of its input, not one for each row.",
)


loss_and_confidence = Exercise(
    reference.loss_and_confidence,
    hints=[
        "Which of the lesson's losses got stuck at a floor, and what had been passed to it?",
        "The two results need different things: one needs logits, the other probabilities.",
        "Call the model once. Give its raw output to the loss, and apply softmax on a side branch "
        "that only the confidence uses.",
    ],
)


@loss_and_confidence.starter
def given(model: nn.Module, x: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    probabilities = model(x).softmax(dim=-1)
    confidence = probabilities.detach().amax(dim=-1)
    return F.cross_entropy(probabilities, targets), confidence


@loss_and_confidence.case("an untrained model")
def untrained(answer: Answer, draw: Draw) -> object:
    model, calls = nn.Linear(4, 3), list[None]()
    model.register_forward_hook(lambda *_: calls.append(None))
    loss, confidence = answer(model, 2 * draw(5, 4), draw.integers(3, 5))
    message = "The model runs more than once. That doubles the cost, and with dropout the two runs disagree."
    require(len(calls) <= 1, "runs_model_twice", message)
    message = "The confidence is attached to the graph, and a log that keeps it would keep the graph too."
    require(not confidence.requires_grad, "confidence_attached", message)
    return {"loss": loss, "confidence": confidence, "gradient": answer.gradient(loss, model.weight)}


@loss_and_confidence.case(
    "a model that is sure, and wrong",
    cause="Very large logits go wrong. A probability that has underflowed to 0 has no usable logarithm.",
    control=untrained,
)
def sure_and_wrong(answer: Answer, draw: Draw) -> object:
    loss, confidence = answer(nn.Identity(), torch.tensor([[150.0, 0, -5], [1, 2, 0]]), torch.tensor([1, 1]))
    return {"loss": loss, "confidence": confidence}


@loss_and_confidence.case(
    "logits near 900, and near -900",
    cause="Logits of 150 work, but not a row that reaches 900, or one in which all are near -900. Even in "
    "float64, `exp` overflows above 709, and gives 0 below about -745.",
    control=sure_and_wrong,
    tolerance=1e-4,
)
def extreme_logits(answer: Answer, draw: Draw) -> object:
    logits = torch.tensor([[900.0, 0, -5], [-900, -800, -850]], requires_grad=True)
    loss, confidence = answer(nn.Identity(), logits, torch.tensor([1, 2]))
    return {"loss": loss, "confidence": confidence, "gradient": answer.gradient(loss, logits)}


@loss_and_confidence.case(
    "a batch of one",
    cause="A batch of one sample goes wrong. The confidence still has the shape (batch,).",
    control=untrained,
    explains_crash=True,
)
def lone_sample(answer: Answer, draw: Draw) -> object:
    loss, confidence = answer(nn.Identity(), draw(1, 3), torch.tensor([2]))
    return {"loss": loss, "confidence": confidence}


@loss_and_confidence.slips(
    double_softmax="The loss still gets probabilities. `F.cross_entropy` applies softmax itself.",
    logit_as_confidence="The loss is right now, but the confidence is a raw logit and no longer a "
    "probability.",
    log_of_softmax="The loss is not finite when a probability underflows to 0, as happens with the log of "
    "a softmax. `log_softmax` never forms the probability.",
    nll_of_probabilities="`nll_loss` takes no logarithm itself. "
    "You give it probabilities, so the loss is -p.",
    target_confidence="You report the probability of the true class. It should be that of the top choice.",
    log_confidence="The confidence is a log-probability. It should be the probability itself.",
    summed_loss="The loss is the sum over the batch. Its mean is wanted.",
    softmax_over_batch="For the confidence, your softmax runs over the batch. It belongs along the classes.",
)
def slipped_confidence(slip: str, model: nn.Module, x: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    logits = model(x)
    probabilities = logits.softmax(-1)
    losses = {
        "summed_loss": F.cross_entropy(logits, targets, reduction="sum"),
        "double_softmax": F.cross_entropy(probabilities, targets),
        "log_of_softmax": F.nll_loss(probabilities.log(), targets),
        "nll_of_probabilities": F.nll_loss(probabilities, targets),
    }
    confidences = {
        "logit_as_confidence": logits.amax(-1),
        "log_confidence": logits.log_softmax(-1).amax(-1),
        "softmax_over_batch": logits.softmax(0).amax(-1),
        "target_confidence": probabilities[range(len(x)), targets],
    }
    return losses.get(slip, F.cross_entropy(logits, targets)), confidences.get(
        slip, probabilities.amax(-1)
    ).detach()


cross_entropy = Exercise(
    reference.cross_entropy,
    barred=[
        Bar(
            ["cross_entropy", "cross_entropy_loss", "nll_loss", "nll_loss_nd", "nll_loss_forward"],
            "Pick out and average the log-probabilities yourself; `log_softmax` and `logsumexp` are allowed.",
        )
    ],
    hints=[
        "Get the plain case to pass first: minus the log-probability of each target, averaged. "
        "Then add the two options, one at a time.",
        "An ignored target need not be a valid index, so get rid of those rows before you index with "
        "the targets. A smoothed target is a mixture of two distributions, so its loss is a mixture too.",
        "Keep only the rows that count. Take `log_softmax`. For each row, mix minus the target's entry "
        "(weight 1 - ε) with minus the row's mean (weight ε). Average over the rows that you kept.",
    ],
)


def _batch(draw: Draw, *targets: int, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
    return 2 * draw(len(targets), 5, dtype=dtype), torch.tensor(targets)


@cross_entropy.case("a small batch")
def small_batch(answer: Answer, draw: Draw) -> None:
    answer(*_batch(draw, 2, 0, 1))
    answer(*_batch(draw, 1, 4, 4, 0, 3, 2, 1))
    answer(*_batch(draw, 3, 0, 0, 1, 4))


@cross_entropy.case(
    "a batch of one",
    cause="Larger batches work, but a batch of one sample does not. Its logits still have two axes, and "
    "its targets one.",
    control=small_batch,
    explains_crash=True,
)
def one_sample(answer: Answer, draw: Draw) -> None:
    answer(*_batch(draw, 3))


@cross_entropy.case(
    "a row whose loss is exactly 0",
    cause="It goes wrong when one sample is so sure and right that its loss is exactly 0. That sample "
    "still counts in the mean.",
    control=small_batch,
)
def zero_loss_row(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([[40.0, 0.0], [0.0, 0.0]]), torch.tensor([0, 1]))


@cross_entropy.case(
    "large logits",
    cause="Large logits go wrong: `exp` overflows above 88, and underflows below about -100.",
    control=small_batch,
    tolerance=AT_1E4,
)
def large_logits(answer: Answer, draw: Draw) -> None:
    logits, targets = _batch(draw, 2, 0, 1)
    answer(logits + 9990, targets)
    answer(logits - 9990, targets)


@cross_entropy.case(
    "a sure prediction that is wrong",
    cause="It goes wrong for a very unlikely target. Its probability underflows to 0, and no clamp or "
    "epsilon brings it back, but its logarithm is an ordinary number.",
    control=small_batch,
    tolerance=AT_1E4,
)
def unlikely_target(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([[200.0, 0.0, -3.0]]), torch.tensor([1]))
    answer(torch.tensor([[1e4, 0.0, -1e4], [1.0, 2.0, 3.0]]), torch.tensor([2, 0]))


@cross_entropy.case(
    "rows of very different size",
    cause="Rows of very different size go wrong. Each row needs its own shift.",
    control=large_logits,
    tolerance=AT_1E4,
)
def distant_logits(answer: Answer, draw: Draw) -> None:
    logits, targets = _batch(draw, 2, 0, 1)
    answer(logits + torch.tensor([[0.0], [9e3], [-9e3]]), targets)


@cross_entropy.case(
    "targets of -100",
    cause="Ignored targets go wrong. Their rows must not be used as indices, nor count in the sum "
    "or the mean.",
    control=small_batch,
    explains_crash=True,
)
def ignored_targets(answer: Answer, draw: Draw) -> None:
    answer(*_batch(draw, 2, -100, 0, 4))
    answer(*_batch(draw, -100, -100, 3))


@cross_entropy.case(
    "ignoring a real class",
    cause="It works for the default `ignore_index`, but not when that is a real class. Any value may be "
    "given, also 0.",
    control=ignored_targets,
    explains_crash=True,
)
def ignored_class(answer: Answer, draw: Draw) -> None:
    answer(*_batch(draw, 2, 3, 0, 3, 4, 1), ignore_index=3)
    answer(*_batch(draw, 2, 0, 0, 1), 0)


@cross_entropy.case(
    "ignoring a value that is no class",
    cause="An `ignore_index` outside the classes goes wrong. It may be negative or too large to index with.",
    control=ignored_class,
    explains_crash=True,
)
def ignored_outsider(answer: Answer, draw: Draw) -> None:
    answer(*_batch(draw, 2, 255, 0), ignore_index=255)
    answer(*_batch(draw, 4, -1, 0, -1), ignore_index=-1)


@cross_entropy.case(
    "label smoothing",
    cause="Label smoothing goes wrong. The target keeps 1 - ε, and ε is spread over all classes, "
    "itself included.",
    control=small_batch,
    explains_crash=True,
)
def smoothing(answer: Answer, draw: Draw) -> None:
    answer(*_batch(draw, 2, 0, 1), label_smoothing=0.1)
    answer(*_batch(draw, 4, 3), -100, 0.4)
    answer(*_batch(draw, 4, 3), label_smoothing=1.0)


@cross_entropy.case(
    "smoothing with ignored targets",
    cause="Each option works alone, but not both. Ignored rows must stay out of the smoothing term too.",
    control=smoothing,
    explains_crash=True,
)
def smoothing_ignored(answer: Answer, draw: Draw) -> None:
    answer(*_batch(draw, 2, -100, 0, 4), label_smoothing=0.2)
    answer(*_batch(draw, 2, 1, 0, 1), ignore_index=1, label_smoothing=0.3)


@cross_entropy.case(
    "smoothing with large logits",
    cause="Smoothing works for small logits, but not for large ones. Every class then counts with its "
    "log-probability, also one whose probability underflows to 0.",
    control=smoothing,
    tolerance=AT_1E4,
)
def smoothing_large(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([[1e4, 0.0, -1e4], [1.0, 2.0, 3.0]]), torch.tensor([0, 1]), label_smoothing=0.1)


@cross_entropy.case(
    "float64",
    cause="float32 works, but float64 does not. The loss is computed in the dtype of the logits, with "
    "all its precision.",
    control=smoothing_ignored,
    explains_crash=True,
    tolerance=1e-6,
)
def double_loss(answer: Answer, draw: Draw) -> None:
    answer(*_batch(draw, 2, -100, 0, dtype=torch.float64))
    answer(*_batch(draw, 2, -100, 0, dtype=torch.float64), label_smoothing=0.25)


@cross_entropy.case(
    "the gradient",
    cause="The loss is right, but its gradient is not. Every logit of a row that counts gets one, "
    "through the normalisation too, and an ignored row gets zeros.",
    control=smoothing_ignored,
    explains_crash=True,
)
def loss_gradient(answer: Answer, draw: Draw) -> object:
    plain = _gradient_of_loss(answer, *_batch(draw, 2, 0, 1))
    return [plain, _gradient_of_loss(answer, *_batch(draw, 2, -100, 0, 4), label_smoothing=0.2)]


@cross_entropy.case(
    "the gradient at large logits",
    cause="The gradient breaks at large logits, although the loss is right.",
    control=loss_gradient,
    tolerance=AT_1E4,
)
def large_gradient(answer: Answer, draw: Draw) -> object:
    logits = torch.tensor([[900.0, 901.0, -900.0], [1e4, 0.0, -1e4], [1.0, 2.0, 3.0]])
    return _gradient_of_loss(answer, logits, torch.tensor([2, -100, 0]))


@cross_entropy.slips(
    sums="Your loss is the sum over the batch, not the mean. A missing division gives that, and so can a "
    "(batch, 1) tensor that broadcasts against a (batch,) one.",
    no_reduction="You return one loss per sample. Their mean is wanted.",
    divides_by_elements="You average over batch × classes. There is one loss per sample to average.",
    missing_minus="You return the mean log-probability. The loss is its negative.",
    no_log="You use the probabilities themselves, where the loss needs their logarithms.",
    no_softmax="You treat the logits as log-probabilities. They have yet to be normalised.",
    softmax_twice="You apply softmax and then normalise again, which puts a floor under the loss.",
    wrong_axis="You normalise over the batch. Softmax belongs along the classes.",
    all_pairs="`[:, targets]` picks every target's column from every row. Each row needs only its own.",
    log_of_softmax="The loss is not finite when a probability underflows to 0, as happens with the log of "
    "a softmax. `log_softmax` never forms the probability.",
    overflows="Your results are those of `exp` on the raw logits, which overflows above 88. Use "
    "`logsumexp` or `log_softmax`.",
    counts_ignored="Ignored rows add nothing to your sum, but you still count them when you divide.",
    ignored_become_class_0="You replace ignored targets by 0, and then score them as class 0.",
    no_smoothing="`label_smoothing` has no effect on your result.",
    smooths_other_classes="You spread ε over the other classes only. PyTorch spreads it over all of them.",
    smoothing_sums="Every class gets the whole of ε. It should be shared, ε / classes each.",
    target_keeps_all="You add the smoothing term, but the target keeps weight 1. It should keep 1 - ε.",
    target_loses_share="The target gets only 1 - ε. It also gets its share of ε, like every other class.",
    smoothing_swapped="The two weights are swapped: 1 - ε belongs to the target, and ε to the uniform part.",
    smooths_ignored_rows="Ignored rows still contribute to your smoothing term.",
)
def slipped_loss(
    slip: str, logits: Tensor, targets: Tensor, ignore_index: int = -100, label_smoothing: float = 0.0
) -> Tensor:
    kept, classes = targets != ignore_index, logits.shape[1]
    targets = targets.where(kept, 0)
    routes: dict[str, Callable[[], Tensor]] = {
        "missing_minus": lambda: -logits.log_softmax(1),
        "no_log": lambda: logits.softmax(1),
        "no_softmax": lambda: logits,
        "softmax_twice": lambda: logits.softmax(1).log_softmax(1),
        "wrong_axis": lambda: logits.log_softmax(0),
        "log_of_softmax": lambda: logits.softmax(1).log(),
        "overflows": lambda: logits - logits.exp().sum(1, keepdim=True).log(),
    }
    costs = -routes.get(slip, lambda: logits.log_softmax(1))()
    own = costs[:, targets[kept]].mean(1) if slip == "all_pairs" else costs[range(len(costs)), targets]
    uniform, e = costs.mean(1), label_smoothing
    mixtures = {
        "no_smoothing": own,
        "smooths_other_classes": (1 - e) * own + e * (costs.sum(1) - own) / (classes - 1),
        "smoothing_sums": (1 - e) * own + e * costs.sum(1),
        "target_keeps_all": own + e * uniform,
        "target_loses_share": (1 - e) * own + e * (uniform - own / classes),
        "smoothing_swapped": e * own + (1 - e) * uniform,
        "smooths_ignored_rows": (1 - e) * own + e * uniform.mean(),
    }
    losses = mixtures.get(slip, (1 - e) * own + e * uniform) if e else own
    reductions = {
        "sums": losses[kept].sum(),
        "no_reduction": losses[kept],
        "divides_by_elements": losses[kept].mean() / classes,
        "counts_ignored": losses[kept].sum() / len(losses),
        "ignored_become_class_0": losses.mean(),
    }
    return reductions.get(slip, losses[kept].mean())


@cross_entropy.mistake(
    "Two sizes clash whenever the batch lacks the last class. Unless it is told their number, "
    "`F.one_hot` counts classes only up to the largest target."
)
def one_hot_too_narrow(
    logits: Tensor, targets: Tensor, ignore_index: int = -100, label_smoothing: float = 0.0
) -> Tensor:
    kept = targets != ignore_index
    soft = (1 - label_smoothing) * F.one_hot(targets[kept]).to(logits.dtype) + label_smoothing / logits.shape[
        1
    ]
    return -(soft * logits[kept].log_softmax(1)).sum(1).mean()


binary_cross_entropy = Exercise(
    reference.binary_cross_entropy,
    barred=[
        Bar(
            [
                "binary_cross_entropy",
                "binary_cross_entropy_with_logits",
                "cross_entropy",
                "cross_entropy_loss",
            ],
            "Write the loss yourself.",
        ),
        Bar(
            ["log_sigmoid", "softplus", "soft_margin_loss"],
            "It is the very piece to build; `logaddexp` and `logsumexp` are allowed.",
        ),
    ],
    hints=[
        "Simplify -log(sigmoid(z)) on paper until no sigmoid is left. "
        "Then do the same for -log(1 - sigmoid(z)).",
        "Both have the form log(1 + exp(u)), and 1 is exp(0). The lesson has a stable function for the "
        "log of a sum of exponentials.",
        "Compute the two costs with `torch.logaddexp` against zeros. Weight one by `pos_weight * targets` "
        "and the other by `1 - targets`, add them, and take the mean.",
    ],
)


@binary_cross_entropy.case("targets of 0 and 1")
def hard_targets(answer: Answer, draw: Draw) -> None:
    for targets in ([1.0, 0.0, 0.0], [0.0, 1.0], [1.0, 1.0, 0.0, 1.0]):
        answer(2 * draw(len(targets)), torch.tensor(targets))


@binary_cross_entropy.case(
    "targets between 0 and 1",
    cause="Targets of exactly 0 and 1 work, but not those in between. Such a target mixes the two costs.",
    control=hard_targets,
)
def soft_targets(answer: Answer, draw: Draw) -> None:
    answer(2 * draw(4), draw(4).sigmoid())


@binary_cross_entropy.case(
    "other shapes",
    cause="A vector works, but another shape does not. The mean is over all elements.",
    control=soft_targets,
    explains_crash=True,
)
def many_labels(answer: Answer, draw: Draw) -> None:
    for shape in [(3, 4), (3, 1), (2, 3, 2), ()]:
        answer(2 * draw(*shape), draw(*shape).sigmoid())


@binary_cross_entropy.case(
    "float64",
    cause="float32 works, but float64 does not. The loss keeps the dtype of the logits, and all its "
    "precision.",
    control=many_labels,
    explains_crash=True,
)
def double_labels(answer: Answer, draw: Draw) -> None:
    answer(2 * draw(3, 4, dtype=torch.float64), draw.integers(2, 3, 4).double())


@binary_cross_entropy.case(
    "a weight on positives",
    cause="`pos_weight` goes wrong. It multiplies the positive term alone, and leaves the divisor as it is.",
    control=soft_targets,
)
def weighted_positives(answer: Answer, draw: Draw) -> None:
    for weight in (3.0, 0.5, 0.0):
        answer(2 * draw(4), torch.tensor([1.0, 0.0, 0.3, 0.0]), pos_weight=weight)


@binary_cross_entropy.case(
    "large logits",
    cause="Large logits go wrong. A sigmoid rounds to exactly 0 or 1 there, which no clamp can undo, and "
    "`exp` overflows.",
    control=hard_targets,
)
def saturated(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([30.0, -30.0]), torch.tensor([0.0, 1.0]))
    answer(torch.tensor([1e4, -1e4, 200.0, -1e4]), torch.tensor([0.0, 1.0, 1.0, 0.0]))


@binary_cross_entropy.case(
    "large logits, with a weight and targets between 0 and 1",
    cause="Large logits work alone, but not with `pos_weight` and targets between 0 and 1. The formula is "
    "the same at every size.",
    control=saturated,
)
def saturated_weighted(answer: Answer, draw: Draw) -> None:
    answer(torch.tensor([1e4, -1e4, -200.0]), torch.tensor([0.25, 0.5, 1.0]), pos_weight=3.0)


@binary_cross_entropy.case(
    "logits of middling size",
    cause="Small and huge logits work, but not those near ±6 or ±9. The loss is close to a straight line "
    "there, but float32 can still tell the two apart.",
    control=saturated,
)
def middling_logits(answer: Answer, draw: Draw) -> None:
    for logit in (6.0, -6.0, 8.5, -8.5):
        for target in (0.0, 1.0):
            answer(torch.tensor([logit]), torch.tensor([target]))


@binary_cross_entropy.case(
    "the gradient",
    cause="The loss is right, but its gradient is not. Here some logits are large, and `pos_weight` is "
    "2. Backward goes through both sides of a `where`, and an inf on either gives NaN.",
    control=saturated,
)
def saturated_gradient(answer: Answer, draw: Draw) -> object:
    return _gradient_of_loss(
        answer, torch.tensor([0.7, -200.0, 1e4, -2.0]), torch.tensor([1.0, 1, 0, 0.2]), 2.0
    )


@binary_cross_entropy.case(
    "the gradient at a logit of exactly 0",
    cause="The gradient is right elsewhere, but not at a logit of exactly 0. The loss is smooth there, "
    "but `abs`, `clamp` and `relu` each have a kink, at which autograd has to pick a slope.",
    control=saturated_gradient,
)
def kink_at_zero(answer: Answer, draw: Draw) -> object:
    return _gradient_of_loss(answer, torch.zeros(2), torch.tensor([1.0, 0.0]))


@binary_cross_entropy.slips(
    log_of_sigmoid="For large logits, your loss behaves like the log of a sigmoid, which rounds to exactly "
    "0 or 1 there.",
    exp_overflows="Your loss is right for a logit of 30, but not finite for much larger ones. `exp` "
    "overflows above 88, also inside `log(1 + exp(z))`.",
    swapped_targets="The two costs are swapped: a target of 1 should be cheap when the logit is large.",
    positives_only="Only the positive term is there. A target of 0 must cost something too.",
    weights_everything="`pos_weight` multiplies your whole loss. It belongs on the positive term alone.",
    summed="You sum over the elements. The loss is their mean.",
    weight_unused="`pos_weight` has no effect on your result.",
    weights_negatives="`pos_weight` multiplies the negative term. It belongs on the positive one.",
    no_minus="You return the mean log-probability. The loss is its negative.",
)
def slipped_binary(slip: str, logits: Tensor, targets: Tensor, pos_weight: float = 1.0) -> Tensor:
    stable = torch.logaddexp(0 * logits, -logits), torch.logaddexp(0 * logits, logits)
    yes, no = {
        "log_of_sigmoid": (-logits.sigmoid().log(), -(1 - logits.sigmoid()).log()),
        "exp_overflows": ((-logits).exp().log1p(), logits.exp().log1p()),
        "swapped_targets": stable[::-1],
    }.get(slip, stable)
    negative_weight = {
        "positives_only": 0.0,
        "weights_everything": pos_weight,
        "weights_negatives": pos_weight,
    }.get(slip, 1.0)
    pos_weight = 1.0 if slip in ("weight_unused", "weights_negatives") else pos_weight
    losses = pos_weight * targets * yes + negative_weight * (1 - targets) * no
    return {"summed": losses.sum(), "no_minus": -losses.mean()}.get(slip, losses.mean())
