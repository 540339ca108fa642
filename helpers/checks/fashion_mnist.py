from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader, Sampler, TensorDataset

from helpers.checks.trained_models import accuracy_of, watching_training
from helpers.checks.training_fixture import FEATURES, TrainingFixture, make_loader, plain_step
from helpers.data import load_fashion_mnist, normalise
from helpers.grading import Answer, Draw, Exercise, Prediction, require
from helpers.reference import fashion_mnist as reference

layer_shapes = Prediction(
    reference.layer_shapes,
    hints=[
        "A convolution sets the number of channels, and pooling keeps it. Height and width follow one rule.",
        "Pad both sides, place the first window, and count how many more whole steps fit.",
        "Each side becomes (size + 2 × padding - kernel) // stride + 1. A pooling layer's stride is its "
        "kernel size, unless you give another.",
    ],
)
LAYERS: list[tuple[Callable[[], nn.Module], str, str]] = [
    (
        partial(nn.Conv2d, 1, 8, 5),
        "no_padding",
        "With no padding, how many places does a window of 5 fit into? The first counts too.",
    ),
    (partial(nn.MaxPool2d, 2), "pooling", "Pooling keeps the channels, and steps by its own size."),
    (
        partial(nn.Conv2d, 8, 16, 3, padding=2),
        "padding",
        "Padding is added on both sides, before the window slides.",
    ),
    (
        partial(nn.Conv2d, 16, 20, 3, 2, 1),
        "stride",
        "Count the whole steps after the first window, then add it.",
    ),
    (partial(nn.AvgPool2d, 2), "odd_size", "A window that does not fit wholly is dropped."),
    (
        nn.Flatten,
        "flatten",
        "Channels, height and width merge into one axis. A shape of one axis is written (n,).",
    ),
]


def _shape_after(layers: int) -> tuple[int, ...]:
    model = nn.Sequential(*(make() for make, _, _ in LAYERS[:layers]))
    return tuple(model(torch.zeros(1, 1, 28, 28)).shape[1:])


for _count, (_key, (_, _mistake, _why)) in enumerate(zip(reference.layer_shapes(), LAYERS, strict=True), 1):
    layer_shapes.item(_key, _mistake, partial(_shape_after, _count), _why)


def _used_fixture(**sgd_options: Any) -> TrainingFixture:
    """As a model is after some training and a validation."""
    fixture = TrainingFixture(**sgd_options)
    fixture.leave_old_gradients()
    fixture.model.eval()
    return fixture


USED_MODEL = (
    "A fresh model works, but not one that arrives with gradients. Those must not enter the first step."
)

overfit_one_batch = Exercise(
    reference.overfit_one_batch,
    hints=[
        "A loader cannot be indexed, but it can be iterated. How do you take one item from an iterator?",
        "Fetch the batch with `next(iter(loader))`, and only once: "
        "a shuffling loader has a new first batch each time.",
        "Loop up to `max_steps` times. Take a whole step, append its loss, and only then decide "
        "whether to stop.",
    ],
)


class _Rotating(Sampler[int]):
    """A new order on each pass, as with shuffling, but without random numbers."""

    def __init__(self) -> None:
        self.passes = 0

    def __iter__(self) -> Iterator[int]:
        start, self.passes = 3 * self.passes, self.passes + 1
        yield from ((start + i) % 15 for i in range(15))

    def __len__(self) -> int:
        return 15


def _overfit(
    answer: Answer, fixture: TrainingFixture, loader: DataLoader, goal: float, max_steps: int
) -> dict[str, Any]:
    losses = answer(fixture.model, loader, fixture.optimizer, goal, max_steps)
    fixture.require_mode(training=True)
    steps = sum(event.endswith("step") for event in fixture.events)
    fixture.require_steps(answer, steps)
    message = (
        f"You take {steps} optimizer step(s), and return {len(losses)} loss(es). Each step has one loss."
    )
    require(steps == len(losses), "wrong_step_count", message)
    message = (
        "The batch changes between steps. Fetch it once, before the loop: "
        "a shuffling loader starts anew each time."
    )
    require(all(torch.equal(x, fixture.inputs[0]) for x in fixture.inputs), "changes_batch", message)
    return {"losses": losses, **fixture.changes()}


@overfit_one_batch.case("a goal that is never reached")
def unreachable(answer: Answer, draw: Draw) -> object:
    return _overfit(answer, TrainingFixture(), make_loader(draw, 15, 5), 0.0, 4)


@overfit_one_batch.case(
    "a goal that is reached",
    cause="It works when the goal is never reached, but not when it is. The last step, and the last loss, "
    "is the first one below the goal.",
    control=unreachable,
)
def reachable(answer: Answer, draw: Draw) -> object:
    return [_overfit(answer, TrainingFixture(), make_loader(draw, 15, 5), goal, 40) for goal in (0.6, 9.0)]


@overfit_one_batch.case(
    "a loss that equals the goal",
    cause="A loss that equals the goal is not below it, and training goes on.",
    control=reachable,
)
def stops_at_the_goal(answer: Answer, draw: Draw) -> object:
    fixture = TrainingFixture()
    # So sure of class 0 that the loss rounds to 0, though the gradient does not.
    fixture.model.get_parameter("3.bias").detach()[0] = 30
    loader = DataLoader(TensorDataset(draw(5, FEATURES), torch.zeros(5, dtype=torch.int64)), 5)
    return {"steps": len(answer(fixture.model, loader, fixture.optimizer, 0.0, 3))}


@overfit_one_batch.case("a loader that shuffles")
def shuffling_loader(answer: Answer, draw: Draw) -> object:
    return _overfit(answer, TrainingFixture(), make_loader(draw, 15, 5, sampler=_Rotating()), 0.0, 4)


@overfit_one_batch.case("a model in eval mode, with old gradients", cause=USED_MODEL, control=unreachable)
def overfit_used_model(answer: Answer, draw: Draw) -> object:
    return _overfit(answer, _used_fixture(), make_loader(draw, 15, 5), 0.0, 3)


@overfit_one_batch.case(
    "a single step",
    cause="Four steps work, but `max_steps=1` does not. That is one step, and one loss.",
    control=unreachable,
    explains_crash=True,
)
def single_step(answer: Answer, draw: Draw) -> object:
    return _overfit(answer, TrainingFixture(), make_loader(draw, 15, 5), 0.0, 1)


@overfit_one_batch.case(
    "a batch of one sample",
    cause="Larger batches work, but not one of a single sample. It is a batch like any other, with a "
    "batch axis of size 1.",
    control=unreachable,
    explains_crash=True,
)
def overfit_one_sample(answer: Answer, draw: Draw) -> object:
    return _overfit(answer, TrainingFixture(), make_loader(draw, 3, 1), 0.0, 2)


@overfit_one_batch.slips(
    never_stops="You always take `max_steps` steps. Stop once a loss is below the goal.",
    one_step_short="You take one step fewer than `max_steps`.",
    one_step_long="You take one step more than `max_steps`.",
    stops_above="You stop when the loss is above the goal. Stop once it is below.",
    last_batch="You train on the loader's last batch, and not on its first.",
    loss_after_step="You measure each loss again after its step. Return the one that the step was "
    "computed from.",
)
def slipped_overfit(
    slip: str, model: nn.Module, loader: DataLoader, optimizer: Optimizer, goal: float, max_steps: int
) -> list[float]:
    (x, y), losses = list(loader)[-1 if slip == "last_batch" else 0], []
    for _ in range(max_steps - (slip == "one_step_short") + (slip == "one_step_long")):
        loss = plain_step(model.train(), optimizer, x, y)
        losses.append(F.cross_entropy(model(x), y).item() if slip == "loss_after_step" else loss)
        if {"never_stops": False, "stops_above": loss > goal}.get(slip, losses[-1] < goal):
            break
    return losses


train_with_step_lr = Exercise(
    reference.train_with_step_lr,
    hints=[
        "A scheduler knows nothing of epochs or batches. It only counts the calls to its `step`.",
        "Create `StepLR` once, before the loops. The current rate is `optimizer.param_groups[0]['lr']`.",
        "In each epoch: note the rate, train on every batch, and then step the scheduler.",
    ],
)


def _schedule(
    answer: Answer, fixture: TrainingFixture, loader: DataLoader, epochs: int, *decay: float
) -> dict[str, Any]:
    rates = answer(fixture.model, loader, fixture.optimizer, epochs, *decay)
    fixture.require_mode(training=True)
    fixture.require_steps(answer, epochs * len(loader))
    return {"returned rates": rates, **fixture.changes()}


@train_with_step_lr.case("too few epochs for any decay")
def no_decay(answer: Answer, draw: Draw) -> object:
    return _schedule(answer, TrainingFixture(), make_loader(draw, 10, 5), 2, 30, 0.5)


@train_with_step_lr.case("a decay every second epoch")
def decay(answer: Answer, draw: Draw) -> object:
    return _schedule(answer, TrainingFixture(), make_loader(draw, 15, 5), 5, 2, 0.4)


@train_with_step_lr.case("a decay every epoch")
def fast_decay(answer: Answer, draw: Draw) -> object:
    return _schedule(answer, TrainingFixture(lr=0.2, momentum=0.9), make_loader(draw, 7, 5), 3, 1, 0.7)


@train_with_step_lr.case(
    "an optimizer whose rate has been changed",
    cause="It goes wrong when the optimizer's rate has changed since it was built. The current rate is in "
    "`param_groups`.",
    control=decay,
)
def changed_rate(answer: Answer, draw: Draw) -> object:
    fixture = TrainingFixture()
    fixture.optimizer.param_groups[0]["lr"] = 0.3
    return _schedule(answer, fixture, make_loader(draw, 5, 5), 3, 2, 0.4)


@train_with_step_lr.case("a model in eval mode, with old gradients", cause=USED_MODEL, control=no_decay)
def schedule_used_model(answer: Answer, draw: Draw) -> object:
    return _schedule(answer, _used_fixture(), make_loader(draw, 10, 5), 2, 30, 0.5)


@train_with_step_lr.case(
    "a last batch of one sample",
    cause="Larger batches work, but not one of a single sample. It is a batch like any other, with a "
    "batch axis of size 1.",
    control=no_decay,
    explains_crash=True,
)
def schedule_one_sample(answer: Answer, draw: Draw) -> object:
    return _schedule(answer, TrainingFixture(), make_loader(draw, 6, 5), 1, 30, 0.5)


@train_with_step_lr.slips(
    steps_per_batch="The scheduler steps after every batch, so `step_size` counts batches and not epochs.",
    never_decays="The rate never changes. A scheduler changes it only when that same scheduler has been "
    "stepped `step_size` times.",
    logs_next_rate="Training is right, but you note the rate after the scheduler's step: "
    "that is the next epoch's.",
    steps_too_early="Every decay comes one epoch early. A scheduler's step belongs after the epoch's "
    "training.",
    only_reports="The rates that you return are right, but the optimizer does not use them.",
    decays_late="Every decay comes one epoch late. The first comes after `step_size` epochs.",
    decays_at_once="The rate is multiplied by `gamma` before the first epoch, which should train with the "
    "optimizer's own rate.",
    decays_after_first="The first decay comes after one epoch, whatever `step_size` is. It should come "
    "after `step_size` epochs.",
    decays_every_epoch="The rate falls after every epoch, whatever `step_size` is.",
    decays_once="The rate falls once, and then stays. It should fall again after every `step_size` epochs.",
)
def slipped_schedule(
    slip: str,
    model: nn.Module,
    loader: DataLoader,
    optimizer: Optimizer,
    epochs: int,
    size: int,
    gamma: float,
) -> list[float]:
    group, rates = optimizer.param_groups[0], []
    first = group["lr"]
    for epoch in range(epochs):
        for number, (x, y) in enumerate(loader):
            ticks = {
                "steps_per_batch": epoch * len(loader) + number,
                "steps_too_early": epoch + 1,
                "decays_late": max(epoch - 1, 0),
                "decays_at_once": epoch + size,
                "decays_after_first": epoch + size - 1,
                "decays_every_epoch": epoch * size,
                "decays_once": min(epoch, size),
                "never_decays": 0,
                "only_reports": 0,
            }.get(slip, epoch)
            group["lr"] = first * gamma ** (ticks // size)
            if number == 0:
                shown = {"logs_next_rate": epoch + 1, "only_reports": epoch}.get(slip, ticks)
                rates.append(first * gamma ** (shown // size))
            plain_step(model.train(), optimizer, x, y)
    return rates


clipped_epoch = Exercise(
    reference.clipped_epoch,
    hints=[
        "There is one moment in a step when the gradients exist and have not been used yet.",
        "You need not compute any norm yourself. But `model.parameters()` is a generator: "
        "call it afresh each time.",
        "Between `backward()` and `step()`, clip and append the returned norm as a float. At the end, "
        "count the norms above `max_norm`, and divide by their number.",
    ],
)


def _clip(answer: Answer, fixture: TrainingFixture, loader: DataLoader, max_norm: float) -> dict[str, Any]:
    norms, share = answer(fixture.model, loader, fixture.optimizer, max_norm)
    fixture.require_mode(training=True)
    fixture.require_steps(answer, len(loader))
    message = (
        "The share does not agree with your own norms. It is steps clipped over steps taken, from 0 to 1."
    )
    own = sum(norm > max_norm for norm in norms) / max(len(norms), 1)
    if abs(share - own) > 1e-6:
        answer.suspect("wrong_share", message)
    return {"norms": norms, **fixture.changes(), "share of steps clipped": share}


@clipped_epoch.case("a limit that is never reached")
def loose_limit(answer: Answer, draw: Draw) -> object:
    return _clip(answer, TrainingFixture(), make_loader(draw, 15, 5), 1e3)


@clipped_epoch.case("a limit that every step exceeds")
def tight_limit(answer: Answer, draw: Draw) -> object:
    return _clip(answer, TrainingFixture(), make_loader(draw, 15, 5), 0.05)


@clipped_epoch.case("a limit that some steps exceed")
def middling_limit(answer: Answer, draw: Draw) -> object:
    return _clip(answer, TrainingFixture(), make_loader(draw, 33, 4), 0.6)


@clipped_epoch.case(
    "a norm that equals the limit",
    cause="A step whose norm equals the limit is not above it, and does not count as clipped.",
    control=middling_limit,
)
def counts_the_limit(answer: Answer, draw: Draw) -> object:
    first, again, loader = TrainingFixture(), TrainingFixture(), make_loader(draw, 5, 5)
    again.model.load_state_dict(first.state())
    norms, _ = answer(first.model, loader, first.optimizer, 1e3)
    return {"share of steps clipped": answer(again.model, loader, again.optimizer, float(norms[0]))[1]}


@clipped_epoch.case("a model in eval mode, with old gradients", cause=USED_MODEL, control=tight_limit)
def clip_used_model(answer: Answer, draw: Draw) -> object:
    return _clip(answer, _used_fixture(), make_loader(draw, 10, 5), 0.05)


@clipped_epoch.case(
    "a last batch of one sample",
    cause="Larger batches work, but not one of a single sample. It is a batch like any other, with a "
    "batch axis of size 1.",
    control=tight_limit,
    explains_crash=True,
)
def clip_one_sample(answer: Answer, draw: Draw) -> object:
    return _clip(answer, TrainingFixture(), make_loader(draw, 6, 5), 0.05)


@clipped_epoch.slips(
    logs_clipped_norm="You log the norm after clipping, which hides the very spikes that the log is for.",
    clips_too_late="The steps use unclipped gradients. Clip before `optimizer.step()`.",
    clips_each_tensor="You clip each parameter's gradient separately, which changes the step's direction.",
    clips_values="You clip each value to a range. The joint norm is what should be limited.",
    sums_norms="You add up the parameters' norms. The joint norm is the root of the sum of their squares.",
    parameters_used_up="From the second step on, the norm is 0. "
    "`model.parameters()` is a generator, used up after one pass.",
    counts_steps="You return the number of clipped steps, not their share.",
    squared_norm="You log the sum of the squares. The norm is its root.",
    clips_too_early="Every norm that you log is 0, and nothing is clipped. The gradients exist only after "
    "`backward()`.",
)
def slipped_clipping(
    slip: str, model: nn.Module, loader: DataLoader, optimizer: Optimizer, max_norm: float
) -> tuple[list[float], float]:
    norms, parameters = list[float](), list(model.train().parameters())
    for x, y in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        each = torch.stack([p.grad.norm() for p in model.parameters() if p.grad is not None])
        logged = {
            "squared_norm": each.norm() ** 2,
            "sums_norms": each.sum(),
            "logs_clipped_norm": each.norm().clamp(max=max_norm),
        }
        parameters = (
            [] if slip == "clips_too_early" or (slip == "parameters_used_up" and norms) else parameters
        )
        norms.append(logged.get(slip, each.norm()).item() if parameters else 0.0)
        if slip == "clips_values":
            nn.utils.clip_grad_value_(parameters, max_norm)
        elif slip != "clips_too_late":
            for group in [[p] for p in parameters] if slip == "clips_each_tensor" else [parameters]:
                nn.utils.clip_grad_norm_(group, max_norm)
        optimizer.step()
    clipped = sum(norm > max_norm * 1.0001 for norm in norms)
    return norms, float(clipped) if slip == "counts_steps" else clipped / len(norms)


train_cnn = Exercise(
    reference.train_cnn,
    multithreaded=True,
    seconds=300,
    compared=False,
    hints=[
        "Two rounds of convolution and pooling, then two linear layers, are enough. "
        "The rest is in the training.",
        "At a constant learning rate, the last steps are as noisy as the first. A rate that ends near zero "
        "is worth a point or two, and batch norm lets you start higher.",
        "Try 16 and then 32 channels of 3 × 3 with batch norm, a hidden layer of 128, shuffled batches of "
        "128, and Adam under `OneCycleLR(max_lr=4e-3)`, stepped after every batch, for three epochs.",
    ],
)
GOAL, GOAL_ON_THE_SAMPLE = 0.90, 0.80


@train_cnn.case("the test set")
def held_out_images(answer: Answer, draw: Draw) -> str:
    data = load_fashion_mnist(quiet=True)
    goal = GOAL if data.is_full else GOAL_ON_THE_SAMPLE
    # With the classes renumbered, a model that was trained elsewhere, on whatever data, is of no use.
    renumbered = torch.randperm(10, generator=draw.generator)
    images, labels = normalise(data.train_images), renumbered[data.train_labels]
    with watching_training() as log:
        model = answer(images, labels)
    test_images: Tensor = normalise(data.test_images)
    accuracy = accuracy_of(answer, model, test_images, renumbered[data.test_labels], classes=10)
    source = "" if data.is_full else " (on the bundled sample; `course doctor` says how to get the full set)"
    answer.report("test accuracy", f"{accuracy:.2%}, where more than {goal:.0%} is needed{source}")
    has_convolution = any(parameter.ndim == 4 for parameter in model.parameters())
    require(has_convolution, "no_convolution", "Your model has no convolutional layer.")
    if accuracy <= goal:
        log.name_any_fault(fewest_steps=50)
    message = (
        "Your model is hardly better than guessing. It has to be trained inside the function, on the "
        "images and labels given, and any further scaling of the images has to be inside the model."
    )
    require(accuracy > 0.3, "not_learning", message)
    if accuracy <= goal:
        seen = accuracy_of(answer, model, images[:5000], labels[:5000], classes=10)
        answer.report("training accuracy", f"{seen:.2%}")
        message = (
            "Your model does far better on its training images than on new ones. "
            "Use them all, or add dropout."
        )
        require(seen - accuracy < 0.06, "overfits", message)
        message = "Your model learns, but not enough. Give it more steps or channels, or a rate that decays."
        require(False, "underfits", message)
    return "reached"
