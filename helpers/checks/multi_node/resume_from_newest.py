import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.optim import Optimizer

from helpers.checks.multi_node.models import flat_weights, new_batch, new_model, new_optimizer
from helpers.checks.multi_node.ranks import OUT_OF_STEP, RANK_SECONDS, from_every_rank
from helpers.checks.training_fixture import plain_step
from helpers.grading import Answer, Draw, Exercise, require
from helpers.grading.lockstep import in_lockstep
from helpers.ranks.worker import shared_folder
from helpers.reference import multi_node as reference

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


def _recover(answer: Answer, draw: Draw, *steps: int | None, buffered: bool = False) -> Any:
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
        saved = {"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(saved, disk / path)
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
    message = "Return the step as an int, on every rank."
    require(type(resumed) is int, "wrong_type", message, f"yours: {resumed!r}")
    loaded = flat_weights(model)
    plain_step(model, optimizer, *new_batch(Draw(27)))
    return {
        "the step returned": resumed,
        "the weights": loaded,
        "the buffers": dict(model.named_buffers()),
        "the weights one step later": flat_weights(model),
    }


add_case = resume_from_newest.cases_run_by(_recover, ranks=3)
all_alike = add_case("every rank has the checkpoint of step 4", 4, 4, 4)


@resume_from_newest.edge_case(
    "the first start, with no checkpoint anywhere", control=all_alike, explains_crash=True, ranks=3
)
def first_start(answer: Answer, draw: Draw) -> Any:
    """It goes wrong when there is no checkpoint anywhere. Then return 0, and leave the model and the
    optimizer as they are."""
    return _recover(answer, draw, None, None, None)


add_case("rank 1 was killed before it could save: steps 4, 2 and 4", 4, 2, 4)
last_is_newest = add_case("only rank 2 got to save: steps 2, 2 and 4", 2, 2, 4)


@resume_from_newest.edge_case(
    "rank 0 is on a new node: no file, step 6 and step 4",
    control=last_is_newest,
    explains_crash=True,
    ranks=3,
)
def empty_disk(answer: Answer, draw: Draw) -> Any:
    """It goes wrong when a rank has no file. That rank needs the weights and the optimizer's state too."""
    return _recover(answer, draw, None, 6, 4)


@resume_from_newest.edge_case("one rank has a checkpoint, of step 0", control=empty_disk, ranks=3)
def step_zero(answer: Answer, draw: Draw) -> Any:
    """It goes wrong when the only checkpoint is of step 0. That is a checkpoint like any other, and may hold
    pretrained weights."""
    return _recover(answer, draw, None, 0, None)


@resume_from_newest.edge_case("a model with a buffer: steps 2, 4 and no file", control=empty_disk, ranks=3)
def with_buffers(answer: Answer, draw: Draw) -> Any:
    """It goes wrong when the model has a buffer. Every rank needs all of the saved state dict, which holds
    more than the parameters."""
    return _recover(answer, draw, 2, 4, None, buffered=True)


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
    wrong_files = {"own_file": mine, "rank_zeros_file": everyones[0], "oldest_file": by_age[0]}
    chosen = wrong_files.get(slip, by_age[-1])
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
