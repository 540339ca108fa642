"""The three parts of the learner's trainer: the data's order, the step, and the way back into a run."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.optim import Optimizer

from helpers.checks.capstone.job import RANK_SECONDS, Batch, examples, loss_of, new_model, new_optimizer
from helpers.checks.multi_node.job import OUT_OF_STEP, flat_weights, from_every_rank
from helpers.grading import Answer, Draw, Exercise, require
from helpers.grading.lockstep import in_lockstep
from helpers.reference import capstone as reference

rows_for_step = Exercise(
    reference.rows_for_step,
    hints=[
        "Picture the epochs' orders laid end to end. At which position of that endless list does this "
        "step's batch begin?",
        "Position p lies in epoch `p // n`, at place `p % n`. You need only the epochs that the batch "
        "touches, and there may be more than two.",
        "Find the epochs of the batch's first and last position, join the orders of those and of any between "
        "them, and cut `batch` rows out of that, from the first position's place.",
    ],
)


def _rows(answer: Answer, n: int, batch: int, seed: int, *steps: int) -> None:
    for step in steps:
        answer(n, batch, step, seed)
    message = "You seed or draw from a global generator, and so disturb whatever else uses it."
    require(not answer.used_global_generator, "global_generator", message)


@rows_for_step.case("the first epoch")
def first_epoch(answer: Answer, draw: Draw) -> None:
    _rows(answer, 12, 4, 0, 0, 1, 2)


@rows_for_step.case("later epochs, out of turn, with another seed")
def later_epochs(answer: Answer, draw: Draw) -> None:
    _rows(answer, 12, 4, 5, 7, 3, 7, 0)


@rows_for_step.case(
    "a batch that does not divide the rows",
    cause="It works when `batch` divides `n`, but not otherwise. A batch that reaches the end of an epoch "
    "goes on with the start of the next one's order.",
    control=later_epochs,
)
def epoch_boundary(answer: Answer, draw: Draw) -> None:
    _rows(answer, 11, 4, 5, 2, 3, 5, 11)


@rows_for_step.case(
    "a batch that is larger than the data",
    cause="It goes wrong when the batch is larger than the data. It can then touch more than two epochs.",
    control=epoch_boundary,
    explains_crash=True,
)
def several_epochs(answer: Answer, draw: Draw) -> None:
    _rows(answer, 3, 8, 2, 0, 1, 2)


@rows_for_step.case("the billionth step")
def far_step(answer: Answer, draw: Draw) -> None:
    new_generator = np.random.default_rng

    def counted(*args: Any, **kwargs: Any) -> np.random.Generator:
        message = "You shuffle every epoch since the first, so a late step is slow. Go straight to its own."
        require(made.call_count < 100, "replays_epochs", message)
        return new_generator(*args, **kwargs)

    with mock.patch.object(np.random, "default_rng", side_effect=counted) as made:
        _rows(answer, 11, 4, 5, 10**9)


@rows_for_step.slips(
    one_order="Every epoch has the order of epoch 0.",
    order_by_step="You shuffle anew in each step, so an epoch repeats some rows and misses others.",
    seeds_added="The generator should get the list `[seed, epoch]`. With their sum, seed 1 only repeats "
    "seed 0 an epoch later.",
    seed_ignored="The seed has no effect.",
    wraps_in_epoch="At the end of an epoch, you go round to the start of the same order, not of the next.",
    step_ahead="You return the batch of the next step. Steps count from 0.",
    drops_remainder="You leave out the rows at the end of an epoch that do not fill a batch.",
)
def slipped_rows(slip: str, n: int, batch: int, step: int, seed: int) -> Tensor:
    start = (step + (slip == "step_ahead")) * batch
    if slip == "drops_remainder":
        start = step // (n // batch) * n + step % (n // batch) * batch
    rows = []
    for position in range(start, start + batch):
        epoch = position // n
        entropy: Any = {
            "one_order": [seed, 0],
            "order_by_step": [seed, step],
            "seeds_added": seed + epoch,
            "seed_ignored": [0, epoch],
            "wraps_in_epoch": [seed, start // n],
        }.get(slip, [seed, epoch])
        rows.append(int(np.random.default_rng(entropy).permutation(n)[position % n]))
    return torch.tensor(rows)


shared_step = Exercise(
    reference.shared_step,
    seconds=RANK_SECONDS,
    hints=[
        "Every real target in the job should weigh the same. What must a rank know for that, before its "
        "first backward pass, and who knows it?",
        "Add up the losses with `reduction='sum'`, and divide by the count over all ranks. Then remember "
        "what DDP does to the ranks' gradients: it does not add them up.",
        "All-reduce the count. For each micro-batch, run forward and backward on sum / count × world size, "
        "all but the last inside `model.no_sync()`. Clip, step, and all-reduce the loss that you return.",
    ],
)
# For each rank, its micro-batches, each as the number of real targets in each of its rows.
Layout = list[list[list[int]]]
UNEVEN: Layout = [[[5, 4], [1], [2, 3, 5]], [[1], [2, 1], [3]]]


def _step(
    answer: Answer, draw: Draw, layout: Layout, max_norm: float = 1e3, steps: int = 1, strict: bool = False
) -> Any:
    inner = new_model()
    model, optimizer, events = DDP(inner), new_optimizer(inner), []

    def average(_: None, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        events.append("exchange")
        dist.all_reduce(total := bucket.buffer() / dist.get_world_size())
        future: torch.futures.Future[Tensor] = torch.futures.Future()
        future.set_result(total)
        return future

    model.register_comm_hook(None, average)
    inner.register_forward_hook(lambda *_: events.append("forward") if torch.is_grad_enabled() else None)
    inner.get_parameter("0.weight").register_hook(lambda _: events.append("backward"))
    mistake, message = "out_of_step", OUT_OF_STEP
    if any(sum(targets) == 0 for micro_batches in layout for targets in micro_batches):
        mistake = "skips_alone"
        message = "This would hang: a rank with no real target in a micro-batch skips a call of the others'."
    observed: dict[str, Any] = {}
    for step in range(1, steps + 1):
        micro_batches = [examples(draw, targets) for targets in layout[dist.get_rank()]]
        loss = in_lockstep(answer, mistake, message, model, optimizer, micro_batches, max_norm)
        observed |= {f"weights after step {step}": flat_weights(inner), f"loss of step {step}": loss}
        first, second = from_every_rank(loss if isinstance(loss, float) else math.nan)
        if abs(first - second) > 1e-4:
            message = (
                "The ranks return different losses. Each should return the mean over all ranks' targets."
            )
            answer.suspect("own_loss", message)
    if strict:
        passes = [event for event in events if event != "exchange"]
        message = "Each micro-batch needs its own forward and backward pass, before the next one begins."
        require(passes == ["forward", "backward"] * len(micro_batches), "holds_activations", message)
        message = (
            "The gradients are exchanged more than once in a step. `no_sync` has to cover the forward pass "
            "too, of every micro-batch but the last."
        )
        exchanges = events.count("exchange")
        require(exchanges <= 1, "exchanges_often", message, f"exchanges: {exchanges}")
    return observed


@shared_step.case("one micro-batch on each rank, with no padding", ranks=2)
def unpadded(answer: Answer, draw: Draw) -> Any:
    return _step(answer, draw, [[[5, 5, 5]]] * 2)


@shared_step.case(
    "ranks with different numbers of real targets",
    cause="It works with no padding, but not when the ranks have different numbers of real targets. Every "
    "real target weighs the same, whichever rank has it, and a -100 nothing.",
    control=unpadded,
    ranks=2,
)
def uneven_ranks(answer: Answer, draw: Draw) -> Any:
    return _step(answer, draw, [[[5, 4, 5]], [[1, 2]]])


@shared_step.case(
    "three micro-batches of different sizes",
    cause="One micro-batch works, and several do not. Each should add its share to the same gradient.",
    control=uneven_ranks,
    ranks=2,
)
def uneven_micro_batches(answer: Answer, draw: Draw) -> Any:
    return _step(answer, draw, UNEVEN, strict=True)


@shared_step.case(
    "a gradient that is too long",
    cause="It works when `max_norm` is large, but not when the gradient has to be clipped. Clipping "
    "applies once, to the whole averaged gradient, before the step.",
    control=uneven_micro_batches,
    ranks=2,
)
def clipping(answer: Answer, draw: Draw) -> Any:
    return _step(answer, draw, UNEVEN, max_norm=0.2)


@shared_step.case(
    "two steps",
    cause="One step works, but a second one does not. No step may use the gradient of the step before it, "
    "while the optimizer's state carries on.",
    control=uneven_micro_batches,
    ranks=2,
)
def second_step(answer: Answer, draw: Draw) -> Any:
    return _step(answer, draw, UNEVEN, steps=2)


@shared_step.case(
    "micro-batches, and a whole rank, with no real target",
    cause="It goes wrong when a micro-batch, or a whole rank, has no real target. That adds nothing to "
    "the loss or the gradient. A mean over no targets is NaN, and so is 0 times NaN.",
    control=uneven_micro_batches,
    ranks=2,
)
def no_targets(answer: Answer, draw: Draw) -> Any:
    return _step(answer, draw, [[[0], [4, 2]], [[0, 0], [0]]])


@shared_step.slips(
    averaged_twice="The gradient is too small by the world size. You divide by the count of all ranks, and "
    "then DDP divides by the number of ranks again.",
    own_count="Each rank divides by its own count, so a target weighs more on a rank that has few.",
    mean_of_means="You average the micro-batches' means, so a target weighs more where there are few.",
    counts_padding="You count the targets that are -100 too.",
    misses_id_zero="You leave the targets with id 0 out of the count. Only -100 is padding.",
    own_loss="The step is right, but you return this rank's part of the loss, and not the mean over all.",
    loss_scaled="The step is right, but the loss that you return is too large by the world size.",
    never_clipped="The gradient is never clipped, or only when it is too late.",
    never_cleared="The last step's gradient is still there, and is added to this one's.",
    last_only="The gradients are cleared between micro-batches, so only the last one counts.",
    never_exchanged="The ranks never exchange their gradients. The last micro-batch must run outside "
    "`no_sync`, forward pass and all, and through the wrapper.",
)
def slipped_step(
    slip: str, model: DDP, optimizer: Optimizer, micro_batches: list[Batch], max_norm: float
) -> float:
    world_size = dist.get_world_size()
    lowest = {"counts_padding": -100, "misses_id_zero": 1}.get(slip, 0)
    counts = [int((y >= lowest).sum()) for _, y in micro_batches]
    dist.all_reduce(everyones := torch.tensor(sum(counts)))
    mean = torch.zeros(())
    for number, ((x, y), count) in enumerate(zip(micro_batches, counts, strict=True), start=1):
        if slip == "last_only" or (number == 1 and slip != "never_cleared"):
            optimizer.zero_grad()
        divisors = {"own_count": sum(counts) * world_size, "mean_of_means": count * len(counts) * world_size}
        with model.no_sync() if number < len(counts) or slip == "never_exchanged" else nullcontext():
            share = loss_of(model, x, y, "sum") / divisors.get(slip, everyones)
            (share * (1 if slip == "averaged_twice" else world_size)).backward()
        mean += share.detach()
    if slip != "never_clipped":
        nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    optimizer.step()
    if slip != "own_loss":
        dist.all_reduce(mean)
    return mean.item() * (world_size if slip == "loss_scaled" else 1)


restore_run = Exercise(
    reference.restore_run,
    hints=[
        "Go through the rules one at a time, and find for each a file on which the given code breaks it. "
        "What will the trainer do to that file, once it has been told 0?",
        "A missing file and an unreadable one need different answers. And a loop over one recipe cannot see "
        "a setting that only the other has.",
        "Return 0 if the path does not exist. Turn any exception of `torch.load` into a ValueError. Collect "
        "the differences over the names of both recipes, and raise. Only then load both states.",
    ],
)
RECIPE = {"steps": 50, "batch": 6, "max_norm": 0.5, "seed": 3}


@restore_run.starter
def forgiving(path: Path, model: nn.Module, optimizer: Optimizer, recipe: dict[str, Any]) -> int:
    try:
        saved = torch.load(path, map_location="cpu")
    except Exception:
        return 0
    model.load_state_dict(saved["model"])
    for name, value in recipe.items():
        if saved["recipe"].get(name, value) != value:
            raise ValueError(f"{path} is from a run that differs in {name}.")
    return saved["step"]


def _state(model: nn.Module, optimizer: Optimizer) -> tuple[list[float], list[Any]]:
    return flat_weights(model).tolist(), [s["momentum_buffer"].tolist() for s in optimizer.state.values()]


@contextmanager
def _saved_run(draw: Draw, step: int = 20) -> Iterator[tuple[Path, Any]]:
    model = new_model(seed=1)
    optimizer = new_optimizer(model)
    loss_of(model, *examples(draw, [5, 3])).backward()
    optimizer.step()
    with tempfile.TemporaryDirectory() as folder:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state | {"step": step, "recipe": RECIPE}, path := Path(folder, "run.pt"))
        yield path, _state(model, optimizer)


def _restore(answer: Answer, path: Path, recipe: dict[str, Any]) -> tuple[Any, Any]:
    """What the answer returned, or its ValueError, and the state that it left."""
    model = new_model()
    optimizer, before = new_optimizer(model), path.read_bytes() if path.exists() else None
    fresh, given = _state(model, optimizer), dict(recipe)
    with answer.running():
        try:
            result = answer.function(path, model, optimizer, given)
        except ValueError as error:
            result = error
    after = path.read_bytes() if path.exists() else None
    require(after == before, "touches_file", "You change or remove the file. It may be somebody's only copy.")
    require(given == recipe, "changed_input", "You change the recipe that you are given.")
    if isinstance(result, ValueError):
        message = (
            "You raise ValueError after loading from the checkpoint. Check everything first, and load last."
        )
        require(_state(model, optimizer) == fresh, "loads_then_refuses", message)
    return result, _state(model, optimizer)


@restore_run.case("no file yet")
def new_run(answer: Answer, draw: Draw) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        result, _ = _restore(answer, Path(folder, "run.pt"), RECIPE)
    require(not isinstance(result, ValueError), "refuses_new_run", "With no file, the run is new: return 0.")
    return {"returned": result}


def _resume(answer: Answer, draw: Draw, recipe: dict[str, Any]) -> Any:
    with _saved_run(draw) as (path, saved):
        result, state = _restore(answer, path, recipe)
    require(not isinstance(result, ValueError), "refuses_own_run", "You refuse a recipe that is equal.")
    require(state[0] == saved[0], "model_not_loaded", "The model does not have the saved weights.")
    require(state[1] == saved[1], "optimizer_not_loaded", "The optimizer does not have its saved state.")
    message = 'Return "step" as it was saved. Steps count from 0, so the number done is that of the next.'
    require(result not in (19, 21), "step_off_by_one", message, f"saved 20, returned {result}")
    return {"returned": result}


@restore_run.case("the same recipe")
def same_recipe(answer: Answer, draw: Draw) -> Any:
    return _resume(answer, draw, RECIPE)


@restore_run.case("the same recipe, written in another order")
def reordered(answer: Answer, draw: Draw) -> Any:
    return _resume(answer, draw, dict(reversed(RECIPE.items())))


@restore_run.case("a checkpoint of step 0")
def step_zero(answer: Answer, draw: Draw) -> Any:
    with _saved_run(draw, step=0) as (path, saved):
        result, state = _restore(answer, path, RECIPE)
    message = "A checkpoint of step 0 is not restored. It is a checkpoint like any other."
    require(not isinstance(result, ValueError) and state == saved, "refuses_own_run", message)
    return {"returned": result}


def _refusal(answer: Answer, draw: Draw, recipe: dict[str, Any], mistake: str, message: str) -> str:
    changed = [name for name in RECIPE | recipe if RECIPE.get(name, ...) != recipe.get(name, ...)]
    with _saved_run(draw) as (path, _):
        result, _ = _restore(answer, path, recipe)
    evidence = f"saved {RECIPE}\n  given {recipe}"
    require(isinstance(result, ValueError), mistake, message, evidence)
    said = str(result).replace(str(path), path.name)
    message = "The error should name every setting that differs, so that one correction is enough."
    require(all(name in said for name in changed), "names_too_few", message, f"{evidence}\n  you say: {said}")
    return "refused"


@restore_run.case("a recipe with two other values")
def other_values(answer: Answer, draw: Draw) -> Any:
    message = "A checkpoint from another recipe should raise ValueError."
    return _refusal(answer, draw, RECIPE | {"batch": 8, "seed": 0}, "accepts_other_recipe", message)


ONE_SIDED = "A setting that only one of the two recipes has is a difference too, and needs a ValueError."


@restore_run.case("a recipe with a new setting", cause=ONE_SIDED, control=other_values, explains_crash=True)
def setting_added(answer: Answer, draw: Draw) -> Any:
    return _refusal(answer, draw, RECIPE | {"smoothing": 0.1}, "setting_added", ONE_SIDED)


@restore_run.case("a recipe that lacks a setting", cause=ONE_SIDED, control=other_values, explains_crash=True)
def setting_dropped(answer: Answer, draw: Draw) -> Any:
    return _refusal(answer, draw, {"steps": 50, "batch": 6, "seed": 3}, "setting_dropped", ONE_SIDED)


@restore_run.case("a recipe with another value, a new setting and a missing one")
def all_three_ways(answer: Answer, draw: Draw) -> Any:
    recipe = {"steps": 50, "batch": 8, "seed": 3, "smoothing": 0.1}
    return _refusal(answer, draw, recipe, "setting_added", ONE_SIDED)


@restore_run.case("a new setting whose value is None")
def none_added(answer: Answer, draw: Draw) -> Any:
    message = "A setting that is None differs from one that is missing, but `.get` gives None for both."
    return _refusal(answer, draw, RECIPE | {"smoothing": None}, "none_is_missing", message)


@restore_run.case(
    "a setting whose value is a list",
    cause="It goes wrong when a setting's value is a list. A list can be compared, but cannot be put in a "
    "set.",
    control=setting_added,
    explains_crash=True,
)
def list_added(answer: Answer, draw: Draw) -> Any:
    return _refusal(answer, draw, RECIPE | {"betas": [0.9, 0.95]}, "setting_added", ONE_SIDED)


@restore_run.case(
    "files that cannot be read",
    cause="An unreadable file gives an error that is not a ValueError. `torch.load` raises many kinds, "
    "depending on the damage.",
    control=same_recipe,
    explains_crash=True,
)
def damaged_file(answer: Answer, draw: Draw) -> Any:
    with _saved_run(draw) as (path, _):
        for content in (path.read_bytes()[:700], b"", b"not a checkpoint"):
            path.write_bytes(content)
            result, _ = _restore(answer, path, RECIPE)
            message = "An unreadable file is taken for a new run, whose first save would overwrite it."
            require(isinstance(result, ValueError), "starts_over", message)
            require(path.name in str(result), "file_not_named", "The error should name the file.")
    return "refused"


@restore_run.case(
    "a file that holds only a model's state dict",
    cause="A file that lacks one of the four keys gives an error that is not a ValueError.",
    control=damaged_file,
    explains_crash=True,
)
def other_file(answer: Answer, draw: Draw) -> Any:
    with _saved_run(draw) as (path, _):
        torch.save(new_model().state_dict(), path)
        result, _ = _restore(answer, path, RECIPE)
    message = "Some other file is taken for a new run, whose first save would overwrite it."
    require(isinstance(result, ValueError), "starts_over", message)
    return "refused"


@restore_run.case(
    "files that lack just one of the keys",
    cause="A file that lacks just one of the four keys gives an error that is not a ValueError.",
    control=other_file,
    explains_crash=True,
)
def one_key_missing(answer: Answer, draw: Draw) -> Any:
    with _saved_run(draw) as (path, _):
        whole = torch.load(path)
        for key in whole:
            torch.save({name: value for name, value in whole.items() if name != key}, path)
            result, _ = _restore(answer, path, RECIPE)
            message = f'A file that lacks "{key}" is accepted. It should raise ValueError.'
            require(isinstance(result, ValueError), "one_key_missing", message)
    return "refused"


@restore_run.case("a file that holds a list")
def not_a_dict(answer: Answer, draw: Draw) -> Any:
    message = "A file that holds no dict lacks all four keys, and should raise ValueError."
    with _saved_run(draw) as (path, _):
        torch.save([1, 2], path)
        model = new_model()
        result = answer.catching(
            (ValueError, AttributeError, TypeError), path, model, new_optimizer(model), RECIPE
        )
    require(result == "raises ValueError", "not_a_dict", message, f"yours: {result}")
    return "refused"
