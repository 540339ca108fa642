"""Going on after a rank has run out of memory, or has been killed."""

import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from helpers.checks.multi_node.job import (
    OUT_OF_STEP,
    RANK_SECONDS,
    flat_weights,
    from_every_rank,
    new_batch,
    new_model,
    new_optimizer,
)
from helpers.checks.training_fixture import plain_step
from helpers.grading import Answer, Draw, Exercise, require
from helpers.grading.lockstep import in_lockstep
from helpers.ranks.worker import shared_folder
from helpers.reference import multi_node as reference

step_despite_oom = Exercise(
    reference.step_despite_oom,
    seconds=RANK_SECONDS,
    hints=[
        "A rank that has failed must still make every collective that the others make. What can it put into "
        "a sum without changing it?",
        "Keep all collectives outside the `try`. After a failure, a `.grad` may be None, or may hold part of "
        "a backward pass that never finished.",
        "Clear the gradients, and try forward and backward. On failure, clear them again. All-reduce a 1 or "
        "a 0. Unless the count is 0, all-reduce each gradient or zeros in its place, divide, and step.",
    ],
)


def _fail(model: nn.Sequential, fate: str) -> list[Any]:
    """The second layer's gradients exist by the time that the backward pass fails."""

    def fail(*_: object) -> None:
        raise RuntimeError("a bug in the model") if fate == "bug" else torch.OutOfMemoryError("out of memory")

    def fail_later(module: nn.Module, inputs: Any, output: Tensor) -> None:
        output.register_hook(fail)

    return (
        [] if fate == "ok" else [model[1].register_forward_hook(fail_later if fate == "backward" else fail)]
    )


def _steps(answer: Answer, draw: Draw, *rounds: str, old_gradients: bool = False) -> Any:
    """Each round names the fate of each rank in one call."""
    model = new_model()
    optimizer, before = new_optimizer(model), flat_weights(model)
    for parameter in model.parameters() if old_gradients else ():
        parameter.grad = torch.ones_like(parameter)
    for fates in map(str.split, rounds):
        hooks = _fail(model, fates[dist.get_rank()])
        mistake, message = "out_of_step", OUT_OF_STEP
        if len(set(fates)) > 1:
            mistake = "failed_rank_skips"
            message = (
                "This would hang: a rank that ran out of memory does not make the same collectives as the "
                "others. It must take part in each one, even where its `.grad` is None."
            )
        errors = (torch.OutOfMemoryError, RuntimeError) if "bug" in fates else (torch.OutOfMemoryError,)
        count = in_lockstep(answer, mistake, message, model, optimizer, *new_batch(draw), errors=errors)
        message = (
            "The `OutOfMemoryError` gets out of your function. It can come from forward or from backward."
        )
        require(count != "raises OutOfMemoryError", "not_caught", message)
        if "bug" in fates:
            message = "You also swallow errors that have nothing to do with memory, and so hide bugs."
            require(count == "raises RuntimeError", "catches_too_much", message)
            return "raises RuntimeError"
        message = "Return the number of ranks that did not run out of memory, as an int, on every rank."
        is_right = type(count) is int and count == fates.count("ok")
        require(is_right, "miscounts", message, f"expected {fates.count('ok')}, yours {count!r}")
        for hook in hooks:
            hook.remove()
    return {"change in the weights": flat_weights(model) - before}


@step_despite_oom.case("no rank fails", ranks=3)
def nobody_fails(answer: Answer, draw: Draw) -> Any:
    return _steps(answer, draw, "ok ok ok")


@step_despite_oom.case("two steps in which no rank fails", ranks=3)
def two_steps(answer: Answer, draw: Draw) -> Any:
    return _steps(answer, draw, "ok ok ok", "ok ok ok")


@step_despite_oom.case("rank 1 fails in the forward pass", ranks=3)
def fails_in_forward(answer: Answer, draw: Draw) -> Any:
    return _steps(answer, draw, "ok forward ok")


@step_despite_oom.case("rank 0 fails halfway through the backward pass of the second step", ranks=3)
def fails_in_backward(answer: Answer, draw: Draw) -> Any:
    return _steps(answer, draw, "ok ok ok", "backward ok ok")


@step_despite_oom.case(
    "only rank 2 succeeds",
    cause="It goes wrong when only one rank succeeds. That is enough for a step, and its gradient is then "
    "the mean.",
    control=fails_in_forward,
    ranks=3,
)
def one_survivor(answer: Answer, draw: Draw) -> Any:
    return _steps(answer, draw, "forward forward ok")


@step_despite_oom.case(
    "every rank fails in the second step",
    cause="It goes wrong when every rank has failed. The weights and the optimizer must then stay as they "
    "are. With momentum or weight decay, even a zero gradient moves them.",
    control=fails_in_backward,
    ranks=3,
)
def steps_on_nothing(answer: Answer, draw: Draw) -> Any:
    return _steps(answer, draw, "ok ok ok", "forward forward forward")


@step_despite_oom.case(
    "a model that arrives with gradients",
    cause="It goes wrong when the model arrives with old gradients in `.grad`. They must not count.",
    control=two_steps,
    ranks=3,
)
def keeps_old_gradients(answer: Answer, draw: Draw) -> Any:
    return _steps(answer, draw, "ok ok ok", old_gradients=True)


@step_despite_oom.case("an error that is not about memory", ranks=3)
def real_bug(answer: Answer, draw: Draw) -> Any:
    return _steps(answer, draw, "bug bug bug")


@step_despite_oom.slips(
    no_zero_grad="The gradients of the step before are not cleared, so they pile up.",
    sums_gradients="The gradients are summed, and never divided.",
    divides_by_world_size="You divide by the world size, so each failed rank shrinks the step.",
    keeps_partial_gradients="A backward pass that failed halfway has left some gradients, and they get into "
    "the mean.",
    failed_rank_stays_behind="The rank that failed does not take the step, so its weights differ from "
    "the others'. It needs the mean in its `.grad`, and `optimizer.step()`.",
    everyone_skips="All ranks skip the step when one has failed. The others' gradients should still be used.",
    not_averaged="Each rank steps with its own gradient, so the ranks' weights drift apart.",
)
def slipped_step(slip: str, model: nn.Module, optimizer: Optimizer, x: Tensor, y: Tensor) -> int:
    if slip != "no_zero_grad":
        optimizer.zero_grad()
    succeeded = True
    try:
        F.cross_entropy(model(x), y).backward()
    except torch.OutOfMemoryError:
        succeeded = False
        if slip != "keeps_partial_gradients":
            optimizer.zero_grad()
    count = sum(from_every_rank(succeeded))
    if count == 0 or (slip == "everyone_skips" and count < dist.get_world_size()):
        return count
    for parameter in model.parameters() if slip != "not_averaged" else ():
        total = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        dist.all_reduce(total)
        divisors = {"sums_gradients": 1, "divides_by_world_size": dist.get_world_size()}
        parameter.grad = total / divisors.get(slip, count)
    if succeeded or slip != "failed_rank_stays_behind":
        optimizer.step()
    return count


@step_despite_oom.mistake(
    "You average the weights after local steps. The optimizers' states then differ between the ranks, and a "
    "failed rank's misses a step. Average the gradients, and let every rank step."
)
def averages_weights(model: nn.Module, optimizer: Optimizer, x: Tensor, y: Tensor) -> int:
    try:
        plain_step(model, optimizer, x, y)
        mine = flat_weights(model)
    except torch.OutOfMemoryError:
        mine = None
    stepped = [theirs for theirs in from_every_rank(mine) if theirs is not None]
    if stepped:
        nn.utils.vector_to_parameters(torch.stack(stepped).mean(dim=0), model.parameters())
    return len(stepped)


resume_from_newest = Exercise(
    reference.resume_from_newest,
    seconds=RANK_SECONDS,
    hints=[
        "A rank can see its own disk only. What must all ranks know before they can tell who should send?",
        "Share the step of each rank's file first, with a stand-in for a missing one. Every rank can then "
        "work out the same sender. A new optimizer has no state tensors to receive into, so send an object.",
        "Gather the steps. If nobody has a file, return 0. Otherwise call `broadcast_object_list` from the "
        "first rank with the largest step, and load both state dicts from what arrives.",
    ],
)


def _recover(answer: Answer, *steps: int | None, buffered: bool = False) -> Any:
    """Each rank's disk holds the same run as it was after so many steps, or nothing."""
    disk, path = Path(tempfile.mkdtemp(dir=shared_folder())), Path("checkpoint.pt")
    if (step := steps[dist.get_rank()]) is not None:
        model, data = new_model(seed=1), Draw(26)
        optimizer = new_optimizer(model)
        for _ in range(step):
            plain_step(model, optimizer, *new_batch(data))
            optimizer.param_groups[0]["lr"] *= 0.8
        if buffered:
            model.register_buffer("seen", torch.tensor(5 * step))
        torch.save(
            {"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, disk / path
        )
    model = new_model()
    if buffered:
        model.register_buffer("seen", torch.tensor(0))
    optimizer = new_optimizer(model)
    mistake, message = "out_of_step", OUT_OF_STEP
    if len(set(steps)) > 1:
        mistake = "calls_depend_on_disk"
        message = (
            "This would hang or abort: the collectives that a rank makes depend on what is on its own disk."
        )
    elif steps[0] is not None:
        message = (
            "All ranks have the same file, and yet their collectives differ. A broadcast needs the same "
            "sender on all ranks."
        )
    with chdir(disk):  # As on a cluster, the same path leads to another file on each rank.
        resumed = in_lockstep(answer, mistake, message, model, optimizer, path, errors=(FileNotFoundError,))
    require(resumed != "raises FileNotFoundError", "needs_a_file", "A rank may have no file at all.")
    require(
        type(resumed) is int, "wrong_type", "Return the step as an int, on every rank.", f"yours: {resumed!r}"
    )
    loaded = flat_weights(model)
    plain_step(model, optimizer, *new_batch(Draw(27)))
    return {
        "the step returned": resumed,
        "the weights": loaded,
        "the buffers": dict(model.named_buffers()),
        "the weights one step later": flat_weights(model),
    }


@resume_from_newest.case("every rank has the checkpoint of step 4", ranks=3)
def all_alike(answer: Answer, draw: Draw) -> Any:
    return _recover(answer, 4, 4, 4)


@resume_from_newest.case(
    "the first start, with no checkpoint anywhere",
    cause="It goes wrong when there is no checkpoint anywhere. Then return 0, and leave the model and the "
    "optimizer as they are.",
    control=all_alike,
    explains_crash=True,
    ranks=3,
)
def first_start(answer: Answer, draw: Draw) -> Any:
    return _recover(answer, None, None, None)


@resume_from_newest.case("rank 1 was killed before it could save: steps 4, 2 and 4", ranks=3)
def one_is_stale(answer: Answer, draw: Draw) -> Any:
    return _recover(answer, 4, 2, 4)


@resume_from_newest.case("only rank 2 got to save: steps 2, 2 and 4", ranks=3)
def last_is_newest(answer: Answer, draw: Draw) -> Any:
    return _recover(answer, 2, 2, 4)


@resume_from_newest.case(
    "rank 0 is on a new node: no file, step 6 and step 4",
    cause="It goes wrong when a rank has no file. That rank needs the weights and the optimizer's state too.",
    control=last_is_newest,
    explains_crash=True,
    ranks=3,
)
def empty_disk(answer: Answer, draw: Draw) -> Any:
    return _recover(answer, None, 6, 4)


@resume_from_newest.case(
    "one rank has a checkpoint, of step 0",
    cause="It goes wrong when the only checkpoint is of step 0. That is a checkpoint like any other, and "
    "may hold pretrained weights.",
    control=empty_disk,
    ranks=3,
)
def step_zero(answer: Answer, draw: Draw) -> Any:
    return _recover(answer, None, 0, None)


@resume_from_newest.case(
    "a model with a buffer: steps 2, 4 and no file",
    cause="It goes wrong when the model has a buffer. Every rank needs all of the saved state dict, which "
    "holds more than the parameters.",
    control=empty_disk,
    ranks=3,
)
def with_buffers(answer: Answer, draw: Draw) -> Any:
    return _recover(answer, 2, 4, None, buffered=True)


@resume_from_newest.slips(
    holders_skip="A rank that has the newest file does not load it. Its model is new too, after a restart.",
    own_file="Each rank resumes from its own file, so the ranks are at different steps.",
    agrees_on_step_only="The ranks agree on the step, but each loads its own file, which may be older.",
    rank_zeros_file="You resume from rank 0's file. Another rank may have a newer one.",
    oldest_file="You resume from the oldest checkpoint, and not from the newest.",
    no_optimizer="The optimizer's state is not restored, so the next step differs.",
    own_optimizer="The weights are the newest, but each rank's optimizer comes from its own file.",
    no_weights="The model's weights are not restored.",
    step_plus_one="Return the step as it was saved, with nothing added.",
)
def slipped_resume(slip: str, model: nn.Module, optimizer: Optimizer, path: Path) -> int:
    mine = torch.load(path) if path.exists() else None
    everyones = from_every_rank(mine)
    by_age = sorted(filter(None, everyones), key=lambda saved: saved["step"]) or [None]
    chosen = {"own_file": mine, "rank_zeros_file": everyones[0], "oldest_file": by_age[0]}.get(
        slip, by_age[-1]
    )
    if chosen is None:
        return 0
    if slip == "holders_skip" and mine and mine["step"] == chosen["step"]:
        return chosen["step"]
    weights = {"agrees_on_step_only": mine, "no_weights": None}.get(slip, chosen)
    moments = {"agrees_on_step_only": mine, "own_optimizer": mine, "no_optimizer": None}.get(slip, chosen)
    if weights:
        model.load_state_dict(weights["model"])
    if moments:
        optimizer.load_state_dict(moments["optimizer"])
    return chosen["step"] + (slip == "step_plus_one")
