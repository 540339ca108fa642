from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, StepLR
from torch.utils.data import DataLoader, TensorDataset

from helpers.checks.trained_models import accuracy_of, watching_training
from helpers.checks.training_fixture import CLASSES, FEATURES, LossFn, TrainingFixture, make_loader
from helpers.data import spiral
from helpers.grading import Answer, Draw, Exercise, Prediction, require
from helpers.grading.values.comparison import first_difference
from helpers.reference import training_loop as reference

loop_outcomes = Prediction(
    reference.loop_outcomes,
    hints=[
        "For each order, ask one question: what is in `.grad` at the moment when `step` runs?",
        "`forward` neither reads nor writes `.grad`. The loop repeats, so what follows `step` in one "
        "pass comes before it in the next.",
        "`backward` adds to `.grad` and frees what the graph had saved, `zero` empties `.grad`, `clip` "
        "shrinks it, and `step` reads it. Trace two passes on paper.",
    ],
)


def _changes_after(order: str) -> dict[str, Tensor]:
    torch.default_generator.manual_seed(0)
    fixture = TrainingFixture()
    for x, y in make_loader(Draw(0), 12, 4):
        for line in order.split():
            if line == "forward":
                loss = F.cross_entropy(fixture.model(x), y)
            elif line == "backward":
                loss.backward()
            elif line == "clip":
                nn.utils.clip_grad_norm_(fixture.model.parameters(), 0.1)
            else:
                {"zero": fixture.optimizer.zero_grad, "step": fixture.optimizer.step}[line]()
    return fixture.changes()


def _outcome(order: str) -> str:
    try:
        changes = _changes_after(order)
    except RuntimeError:
        return "error"
    if not any(change.any() for change in changes.values()):
        return "frozen"
    return (
        "different"
        if first_difference(_changes_after("zero forward backward clip step"), changes)
        else "same"
    )


for _order, _mistake, _explanation in [
    (
        "forward zero backward clip step",
        "zero_after_forward",
        "`zero` touches `.grad` only, never the graph.",
    ),
    (
        "forward backward clip step zero",
        "zero_last",
        "A new model has no gradients. What does `backward` find?",
    ),
    (
        "zero forward backward clip zero step",
        "zero_before_step",
        "What is left in `.grad` when `step` reads it?",
    ),
    (
        "zero forward step backward clip",
        "step_early",
        "This pass's gradients wait for the next. Do they survive?",
    ),
    (
        "zero forward backward step clip",
        "clip_late",
        "Which gradients does `step` use: clipped or unclipped?",
    ),
    (
        "zero forward backward backward clip step",
        "backward_twice",
        "What does `backward` do to saved tensors?",
    ),
    ("forward backward clip step", "never_zero", "`backward` adds to `.grad`. Does clipping undo that?"),
]:
    loop_outcomes.item(_order, _mistake, partial(_outcome, _order), _explanation)


train_one_epoch = Exercise(
    reference.train_one_epoch,
    hints=[
        "Two things about the model are unknown when your function starts. Which line deals with each?",
        "`loss_fn` gives a batch's mean. What must you multiply it by to get the batch's total? And "
        "count the samples as they come: a loader need not deliver its whole data set.",
        "Switch to training mode. For each batch: clear, forward, loss, backward, step, then add to a "
        "running total and a running count. Return the one divided by the other.",
    ],
)


def _train(
    answer: Answer, fixture: TrainingFixture, loader: DataLoader, loss_fn: LossFn = F.cross_entropy
) -> dict[str, Any]:
    loss = answer(fixture.model, loader, loss_fn, fixture.optimizer)
    fixture.require_mode(training=True)
    fixture.require_steps(answer, len(loader))
    return {**fixture.changes(), "returned loss": loss}


@train_one_epoch.case("a single batch")
def single_batch(answer: Answer, draw: Draw) -> object:
    return _train(answer, TrainingFixture(), make_loader(draw, 5, 5))


@train_one_epoch.case(
    "three equal batches",
    cause="One batch works, but several do not. Every batch gets a step of its own, and counts towards "
    "the mean.",
    control=single_batch,
)
def equal_batches(answer: Answer, draw: Draw) -> object:
    return _train(answer, TrainingFixture(), make_loader(draw, 15, 5))


@train_one_epoch.case(
    "a smaller last batch",
    cause="Equal batches work, but a smaller last batch does not. Each loss counts by the size of its own "
    "batch.",
    control=equal_batches,
)
def uneven_batches(answer: Answer, draw: Draw) -> object:
    return _train(answer, TrainingFixture(), make_loader(draw, 12, 5))


@train_one_epoch.case(
    "a last batch of one sample",
    cause="A last batch of two samples works, but not one of a single sample. It is a batch like any "
    "other, with a batch axis of size 1.",
    control=uneven_batches,
    explains_crash=True,
)
def batch_of_one(answer: Answer, draw: Draw) -> object:
    return _train(answer, TrainingFixture(), make_loader(draw, 6, 5))


@train_one_epoch.case(
    "a model that arrives with gradients",
    cause="A fresh model works, but not one that arrives with gradients. Those must not enter the first "
    "step.",
    control=equal_batches,
)
def old_gradients(answer: Answer, draw: Draw) -> object:
    fixture = TrainingFixture()
    fixture.leave_old_gradients()
    return _train(answer, fixture, make_loader(draw, 10, 5))


@train_one_epoch.case("a model that arrives in eval mode, wholly or in part")
def arrives_in_eval(answer: Answer, draw: Draw) -> object:
    wholly, partly = TrainingFixture(), TrainingFixture()
    wholly.model.eval()
    partly.model[-2].eval()
    return [_train(answer, fixture, make_loader(draw, 10, 5)) for fixture in (wholly, partly)]


@train_one_epoch.case(
    "another loss function",
    cause="Cross-entropy on classes works, but not `F.mse_loss` on float targets of shape (batch, 3). "
    "`loss_fn` can be any loss, and a batch counts by its number of samples.",
    control=uneven_batches,
    explains_crash=True,
)
def other_loss(answer: Answer, draw: Draw) -> object:
    regression = TensorDataset(draw(12, FEATURES), 9 * draw(12, CLASSES))
    return _train(answer, TrainingFixture(lr=0.05), DataLoader(regression, 5), F.mse_loss)


@train_one_epoch.case(
    "inputs that are token numbers",
    cause="Float inputs work, but integer ones do not. The model takes `x` as the loader gives it.",
    control=uneven_batches,
    explains_crash=True,
)
def token_inputs(answer: Answer, draw: Draw) -> object:
    tokens = TensorDataset(draw.integers(FEATURES, 12, 2), draw.integers(CLASSES, 12))
    return _train(answer, TrainingFixture(tokens=True), DataLoader(tokens, 5))


@train_one_epoch.case(
    "two epochs with momentum and batch norm",
    cause="One epoch of plain SGD works, but not two with batch norm, momentum and weight decay. Every "
    "forward pass moves batch norm's statistics, and the optimizer's state has to last from step to step.",
    control=uneven_batches,
)
def stateful(answer: Answer, draw: Draw) -> object:
    fixture, loader = (
        TrainingFixture(batch_norm=True, lr=0.1, momentum=0.9, weight_decay=0.1),
        make_loader(draw, 13, 5),
    )
    losses = [answer(fixture.model, loader, F.cross_entropy, fixture.optimizer) for _ in range(2)]
    return {**fixture.changes(), "returned losses": losses}


@train_one_epoch.case(
    "a loader that delivers only part of its data set",
    cause="It works when the loader delivers its whole data set, but not with `drop_last` or a sampler. "
    "The mean is over the samples that are delivered.",
    control=uneven_batches,
    explains_crash=True,
)
def partial_loader(answer: Answer, draw: Draw) -> object:
    loaders = (
        make_loader(draw, 12, 5, drop_last=True),
        make_loader(draw, 12, 5, sampler=[9, 2, 7, 0, 4, 11, 5]),
    )
    return [_train(answer, TrainingFixture(), loader) for loader in loaders]


MEAN_SLIPS = {
    "mean_of_means": "Every batch counts the same in your mean, so a small last batch weighs too "
    "much. Weight "
    "each by its own size.",
    "total_loss": "You return the total loss. Divide it by the number of samples.",
    "sum_of_means": "You return the sum of the batch losses, not the mean per sample.",
    "unweighted_sum": "You add up batch means, then divide by the number of samples. First multiply each "
    "mean by its batch's size.",
    "divides_by_batches": "You divide the total over samples by the number of batches.",
    "last_batch_only": "You return the last batch's loss, not that of the whole loader.",
    "last_total_only": "Your total holds the last batch's loss alone, and you divide it by all the samples.",
    "last_size_only": "You divide the total loss by the size of the last batch, and not by all the samples.",
    "nominal_batch_size": "You weight every batch by `loader.batch_size`. The last one can be smaller.",
    "divides_by_dataset": "You divide by the length of the data set. With `drop_last` or a sampler, the "
    "loader delivers fewer samples than that.",
}


def _slipped_mean(slip: str, means: list[float], sizes: list[int], loader: Any) -> float:
    total = sum(mean * size for mean, size in zip(means, sizes, strict=True))
    return {
        "mean_of_means": sum(means) / len(means),
        "total_loss": total,
        "sum_of_means": sum(means),
        "unweighted_sum": sum(means) / sum(sizes),
        "divides_by_batches": total / len(means),
        "last_batch_only": means[-1],
        "last_total_only": means[-1] * sizes[-1] / sum(sizes),
        "last_size_only": total / sizes[-1],
        "nominal_batch_size": sum(means) * loader.batch_size / sum(sizes),
        "divides_by_dataset": total / len(loader.dataset),
    }.get(slip, total / sum(sizes))


@train_one_epoch.slips(
    **MEAN_SLIPS,
    no_zero_grad="The gradients are never cleared, so each step also applies those of all earlier batches.",
    zero_grad_once="You clear the gradients once, outside the loop. They pile up from the second batch on.",
    zero_grad_last="You clear the gradients only after each step, so any that the model arrives with leak "
    "into the first one.",
    loss_after_step="You measure the loss again after the step. "
    "Report the one that the step was computed from.",
    backward_on_total="You call `backward()` on the loss times the batch size. Only the report is weighted.",
    softmax_first="You apply softmax to the model's output. `loss_fn` expects it raw.",
)
def slipped_epoch(
    slip: str, model: nn.Module, loader: DataLoader, loss_fn: LossFn, optimizer: Optimizer
) -> float:
    model.train()
    means, sizes = [], []
    for number, (x, y) in enumerate(loader):
        clears = {"no_zero_grad": False, "zero_grad_once": number == 0, "zero_grad_last": number > 0}
        if clears.get(slip, True):
            optimizer.zero_grad()
        loss = loss_fn(model(x).softmax(-1) if slip == "softmax_first" else model(x), y)
        (loss * len(x) if slip == "backward_on_total" else loss).backward()
        optimizer.step()
        means.append((loss_fn(model(x), y) if slip == "loss_after_step" else loss).item())
        sizes.append(len(x))
    return _slipped_mean(slip, means, sizes, loader)


evaluate = Exercise(
    reference.evaluate,
    hints=[
        "Evaluation has two switches, and they are independent. One of them must also be put back.",
        "`model.training` tells you the mode, and `model.train(flag)` sets it either way. Keep totals "
        "over samples, never means over batches.",
        "Note the mode and switch to eval. Under `no_grad`, add up loss times batch size, correct "
        "predictions, and samples. Restore the mode, and divide both totals by the samples.",
    ],
)


def _mostly_right(draw: Draw, fixture: TrainingFixture, samples: int, **options: Any) -> DataLoader:
    """Batches of 5, whose accuracies differ from each other under every seed."""
    x = 3 * draw(samples, FEATURES)
    with torch.no_grad():
        predictions = fixture.model.eval()(x).argmax(-1)
    fixture.model.train()
    fixture.forwards.clear()
    wrong = torch.tensor([0, 1, 0, 0, 0, 1, 0, 2, 0, 0, 1, 2, 1, 0, 2])[:samples]
    return DataLoader(TensorDataset(x, (predictions + wrong) % CLASSES), 5, **options)


def _evaluate(
    answer: Answer, fixture: TrainingFixture, loader: DataLoader, loss_fn: LossFn = F.cross_entropy
) -> dict[str, float]:
    def condition() -> list[object]:
        return [
            fixture.state(),
            [(p.requires_grad, p.grad is None or p.grad.clone()) for p in fixture.model.parameters()],
        ]

    was_training, before = fixture.model.training, condition()
    loss, accuracy = answer(fixture.model, loader, loss_fn)
    fixture.require_mode(training=False)
    message = (
        "The forward pass records a graph that nobody will use. `model.eval()` does not switch that off."
    )
    require(not any(forward.recorded for forward in fixture.forwards), "records_graph", message)
    mode = "training" if was_training else "eval"
    message = (
        "Assigning to `model.training` does not reach the layers, which stay in the other mode. "
        "See `train(flag)`."
    )
    require(
        not fixture.model.training == was_training != fixture.model[-2].training,
        "only_restores_flag",
        message,
    )
    message = (
        f"The model arrived in {mode} mode, and you do not leave it so. Put back the mode that you found."
    )
    require(
        all(m.training == was_training for m in fixture.model.modules()), f"{mode}_mode_not_restored", message
    )
    message = "You change the model: a parameter, a buffer, a gradient or a `requires_grad` flag."
    require(not first_difference(before, condition(), tolerance=0.0), "changes_model", message)
    return {"loss": loss, "accuracy": accuracy}


@evaluate.case("a single batch")
def one_batch(answer: Answer, draw: Draw) -> object:
    fixture = TrainingFixture()
    return _evaluate(answer, fixture, _mostly_right(draw, fixture, 5))


@evaluate.case(
    "three equal batches",
    cause="One batch works, but several do not. Every batch counts towards both the loss and the accuracy.",
    control=one_batch,
)
def several_batches(answer: Answer, draw: Draw) -> object:
    fixture = TrainingFixture()
    return _evaluate(answer, fixture, _mostly_right(draw, fixture, 15))


@evaluate.case(
    "a smaller last batch",
    cause="Equal batches work, but a smaller last batch does not. Every sample counts the same, in the "
    "loss and in the accuracy.",
    control=several_batches,
)
def short_batch(answer: Answer, draw: Draw) -> object:
    fixture = TrainingFixture()
    return _evaluate(answer, fixture, _mostly_right(draw, fixture, 12))


@evaluate.case(
    "a last batch of one sample",
    cause="A last batch of two samples works, but not one of a single sample. It is a batch like any "
    "other, with a batch axis of size 1.",
    control=short_batch,
    explains_crash=True,
)
def lone_sample(answer: Answer, draw: Draw) -> object:
    fixture = TrainingFixture()
    return _evaluate(answer, fixture, _mostly_right(draw, fixture, 6))


@evaluate.case("a model in eval mode, with batch norm, gradients and a frozen layer")
def delicate_model(answer: Answer, draw: Draw) -> object:
    fixture = TrainingFixture(batch_norm=True)
    loader = _mostly_right(draw, fixture, 12)
    fixture.leave_old_gradients()
    fixture.model.eval()[0].requires_grad_(False)
    return _evaluate(answer, fixture, loader)


@evaluate.case("a model in training mode, with batch norm")
def training_batch_norm(answer: Answer, draw: Draw) -> object:
    fixture = TrainingFixture(batch_norm=True)
    return _evaluate(answer, fixture, _mostly_right(draw, fixture, 12))


@evaluate.case(
    "another loss function",
    cause="It works with `F.cross_entropy`, but not with another `loss_fn`, which also takes the raw "
    "logits and the labels.",
    control=short_batch,
    explains_crash=True,
)
def given_loss(answer: Answer, draw: Draw) -> object:
    fixture = TrainingFixture()
    return _evaluate(
        answer, fixture, _mostly_right(draw, fixture, 12), lambda out, y: F.multi_margin_loss(out, y)
    )


@evaluate.case(
    "a loader that drops its last batch",
    cause="It works when the loader delivers its whole data set, but not with `drop_last`. Both means are "
    "over the samples that are delivered.",
    control=short_batch,
)
def dropped_batch(answer: Answer, draw: Draw) -> object:
    fixture = TrainingFixture()
    return _evaluate(answer, fixture, _mostly_right(draw, fixture, 12, drop_last=True))


@evaluate.case(
    "a loader with a sampler",
    cause="It goes wrong when a sampler picks part of the data set. Both means are over the samples that "
    "are delivered.",
    control=short_batch,
)
def sampled(answer: Answer, draw: Draw) -> object:
    fixture = TrainingFixture()
    return _evaluate(answer, fixture, _mostly_right(draw, fixture, 12, sampler=[9, 2, 7, 0, 4, 11, 5]))


@evaluate.slips(
    **MEAN_SLIPS,
    loss_mean_of_means="You average the batch losses, which gives a small last batch too much weight.",
    accuracy_mean_of_means="You average the batch accuracies, which gives a small last batch too "
    "much weight.",
    accuracy_last_batch="The accuracy is that of the last batch alone.",
    accuracy_per_batch="You divide the number of correct predictions by the number of batches.",
    correct_count="You return the number of correct predictions. The accuracy is their share, from 0 to 1.",
    percent="You return the accuracy in percent. It should run from 0 to 1.",
    error_rate="You count the wrong predictions, not the right ones.",
    argmax_without_dim="`argmax()` with no `dim` gives one index for the whole batch. "
    "Take it along the classes.",
    argmin="You take the lowest score as the prediction. It is the highest.",
    all_pairs="Predictions of shape (batch, 1) and labels of shape (batch,) broadcast, so you "
    "compare all pairs.",
    swapped="You return (accuracy, loss). The loss comes first.",
    softmax_first="You apply softmax to the model's output. `loss_fn` expects it raw.",
    zero_accuracy="Your accuracy is always 0, although many predictions are right. A prediction is the "
    "index of the highest score, and the accuracy is a fraction.",
)
def slipped_evaluation(
    slip: str, model: nn.Module, loader: DataLoader, loss_fn: LossFn
) -> tuple[float, float]:
    was_training = model.training
    with torch.no_grad():
        batches = [(model.eval()(x), y) for x, y in loader]
    model.train(was_training)
    sizes = [len(y) for _, y in batches]
    losses = [loss_fn(out.softmax(-1) if slip == "softmax_first" else out, y).item() for out, y in batches]
    sign, keepdim = -1 if slip == "argmin" else 1, slip == "all_pairs"
    dim = None if slip == "argmax_without_dim" else -1
    shares = [((sign * out).argmax(dim, keepdim=keepdim) == y).sum().item() / len(y) for out, y in batches]
    accuracy_slips = {
        **{
            both: both
            for both in ("mean_of_means", "divides_by_dataset", "last_batch_only", "last_size_only")
        },
        "accuracy_mean_of_means": "mean_of_means",
        "accuracy_last_batch": "last_batch_only",
        "accuracy_per_batch": "divides_by_batches",
        "correct_count": "total_loss",
    }
    loss = _slipped_mean(slip.removeprefix("loss_"), losses, sizes, loader)
    accuracy = _slipped_mean(accuracy_slips.get(slip, ""), shares, sizes, loader)
    accuracy = {"percent": 100 * accuracy, "error_rate": 1 - accuracy, "zero_accuracy": 0.0}.get(
        slip, accuracy
    )
    return (accuracy, loss) if slip == "swapped" else (loss, accuracy)


fit = Exercise(
    reference.fit,
    hints=[
        "Three lines are in the wrong place. None is missing, and none is wrong in itself.",
        "For each line, ask how often it should run, and what must have happened just before it.",
        "Look at the mode in the second epoch, at what `.grad` holds when it is clipped, and at how "
        "many times the schedule moves in one epoch.",
    ],
)


@fit.starter
def given(
    model: nn.Module,
    loader: DataLoader,
    validation: tuple[Tensor, Tensor],
    optimizer: Optimizer,
    scheduler: LRScheduler,
    epochs: int,
    max_norm: float,
) -> list[float]:
    history = []
    model.train()
    for _ in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            loss.backward()
            optimizer.step()
            scheduler.step()
        model.eval()
        with torch.no_grad():
            history.append(F.cross_entropy(model(validation[0]), validation[1]).item())
    return history


def _fit(
    answer: Answer, draw: Draw, *, batches: int, epochs: int, max_norm: float, training: bool = True
) -> dict[str, Any]:
    fixture = TrainingFixture()
    fixture.model.train(training)
    fixture.leave_old_gradients()
    scheduler = StepLR(fixture.optimizer, step_size=1, gamma=0.5)
    validation = draw(7, FEATURES), draw.integers(CLASSES, 7)
    loader = make_loader(draw, 5 * batches, 5)
    history = answer(fixture.model, loader, validation, fixture.optimizer, scheduler, epochs, max_norm)
    fixture.require_steps(answer, batches * epochs)
    message = f"The scheduler took {scheduler.last_epoch} step(s) in {epochs} epoch(s). One per epoch is due."
    require(scheduler.last_epoch in (epochs - 1, epochs), "scheduler_step_count", message)
    message = "Some training steps run in eval mode. Every epoch must begin by switching to training mode."
    require(all(f.training for f in fixture.forwards if f.recorded), "stays_in_eval_mode", message)
    message = "Validation must run in eval mode, and record no graph."
    require(
        sum(not (f.training or f.recorded) for f in fixture.forwards) >= epochs,
        "validates_in_training",
        message,
    )
    return {**fixture.changes(), "validation losses": history}


@fit.case("one batch, one epoch, and a limit that is never reached")
def simplest(answer: Answer, draw: Draw) -> object:
    return _fit(answer, draw, batches=1, epochs=1, max_norm=1e6)


@fit.case(
    "gradients above the limit",
    cause="It works when the limit is never reached, but not when it is. The step must use gradients "
    "whose joint norm is clipped, and `.grad` is filled only by `backward()`.",
    control=simplest,
)
def not_clipped(answer: Answer, draw: Draw) -> object:
    return _fit(answer, draw, batches=1, epochs=1, max_norm=0.05)


@fit.case("three batches")
def three_batches(answer: Answer, draw: Draw) -> object:
    return _fit(answer, draw, batches=3, epochs=1, max_norm=0.05)


@fit.case("three epochs")
def three_epochs(answer: Answer, draw: Draw) -> object:
    return _fit(answer, draw, batches=2, epochs=3, max_norm=0.3)


@fit.case("a model that arrives in eval mode")
def from_eval_mode(answer: Answer, draw: Draw) -> object:
    return _fit(answer, draw, batches=1, epochs=1, max_norm=0.3, training=False)


@fit.mistake("The scheduler steps before the epoch's training, so the first learning rate is never used.")
def scheduler_too_early(model: nn.Module, loader: DataLoader, validation: Any, *rest: Any) -> list[float]:
    optimizer, scheduler, epochs, max_norm = rest
    optimizer.param_groups[0]["lr"] *= scheduler.gamma
    history = []
    for _ in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model.train()(x), y).backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
            optimizer.step()
        scheduler.step()
        with torch.no_grad():
            history.append(F.cross_entropy(model.eval()(validation[0]), validation[1]).item())
    return history


train_spiral = Exercise(
    reference.train_spiral,
    seconds=60,
    compared=False,
    hints=[
        "Look at the accuracy on the training points first. If that is low, the model or the optimizer "
        "is too weak, and no trick against overfitting will help.",
        "Five tight arms need more bends than three loose ones, so more units, and more steps to place them.",
        "Two hidden layers of 64 with ReLU, Adam at 1e-2, and 80 epochs in batches of 100 will "
        "do. The points "
        "come sorted by arm, so shuffle them if you use batches.",
    ],
)
ARMS, TURNS, SPIRAL_GOAL = 5, 1.5, 0.97


@train_spiral.case("new points from the same spiral")
def unseen_points(answer: Answer, draw: Draw) -> str:
    # A random rotation, so that only training on these very points can succeed.
    angle = 2 * torch.pi * torch.rand((), generator=draw.generator)
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()]).view(2, 2)
    seeds = draw.integers(10**6, 2).tolist()
    (points, labels), (new_points, new_labels) = (spiral(200, ARMS, TURNS, seed=seed) for seed in seeds)
    points, new_points = points @ rotation, new_points @ rotation
    with watching_training() as log:
        model = answer(points, labels)
    seen = accuracy_of(answer, model, points, labels, ARMS)
    unseen = accuracy_of(answer, model, new_points, new_labels, ARMS)
    answer.report("accuracy", f"{unseen:.1%} on new points, {seen:.1%} on the training points")
    if unseen < SPIRAL_GOAL:
        log.name_any_fault(fewest_steps=100)
        message = (
            "Your model is linear, so its boundaries are straight. Put an activation between its layers."
        )
        require(not _is_linear(answer, model, points, new_points), "linear_model", message)
        message = (
            "Your model is hardly better than guessing, even on the points that you were given. A learning "
            "rate that is far too high or too low does that. So does scaling the points outside the model, "
            "since the check gives them to it as they are."
        )
        require(seen > 1.5 / ARMS, "not_learning", message)
        last = labels == ARMS - 1
        message = (
            "Your model gets most arms right, but almost never the last. The points come sorted by arm, so "
            "a part that is cut off their end holds that arm alone."
        )
        on_last_arm = accuracy_of(answer, model, points[last], labels[last], ARMS)
        require(on_last_arm > 0.05 or seen < 0.7, "last_arm_missing", message)
        message = (
            "Your model still gets some of the given points wrong. It may need more steps or more units. Any "
            "scaling of the points has to be inside it."
        )
        require(seen >= 0.995, "underfits", message)
        require(
            False, "overfits", "Your model fits its training points, but not new ones. Try a smaller one."
        )
    return "reached"


def _is_linear(answer: Answer, model: nn.Module, first: Tensor, second: Tensor) -> bool:
    """A constant does not count: that is what a network gives whose units have all died."""
    device = next((parameter.device for parameter in model.parameters()), first.device)
    with torch.no_grad():
        a, b, middle = (answer.run(model, x.to(device)) for x in (first, second, (first + second) / 2))
    return torch.allclose(a + b, 2 * middle, atol=1e-4) and not torch.allclose(a, b, atol=1e-3)
