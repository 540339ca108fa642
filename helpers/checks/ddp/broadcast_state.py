import torch.distributed as dist
from torch import Tensor, nn

from helpers.checks.ddp.models import NO_DDP, Awkward, state_of, with_buffers, with_frozen_layer
from helpers.grading import Answer, Draw, Exercise, require
from helpers.reference import ddp as reference

broadcast_state = Exercise(
    reference.broadcast_state,
    barred=[NO_DDP],
    seconds=10,
    hints=[
        "Which tensors decide what a model computes? Not all of them are trained.",
        "`dist.broadcast` works in place, and every rank has to call it: the source too.",
        "Go through the parameters and then the buffers, and broadcast each one, detached, from rank 0.",
    ],
)


def _synchronised(answer: Answer, model: nn.Module) -> dict[str, Tensor]:
    def identities() -> list[tuple[int, int, bool]]:
        return [(id(p), p.data_ptr(), p.requires_grad) for p in (*model.parameters(), *model.buffers())]

    before = identities()
    answer(model)
    message = (
        "You replace a parameter or a buffer, give it new memory, or change its `requires_grad`. Write "
        "into the tensors that are there."
    )
    require(identities() == before, "replaces_parameters", message)
    return state_of(model)


@broadcast_state.case("nested and tied layers, on three ranks", ranks=3)
def trainable_weights(answer: Answer, draw: Draw) -> object:
    return _synchronised(answer, Awkward())


@broadcast_state.edge_case("a frozen layer", control=trainable_weights, ranks=3)
def skips_frozen(answer: Answer, draw: Draw) -> object:
    """Trainable layers work, but a model with a frozen layer does not. Frozen parameters need rank 0's values
    too."""
    return _synchronised(answer, with_frozen_layer())


@broadcast_state.edge_case("buffers, on four ranks", control=trainable_weights, ranks=4)
def skips_buffers(answer: Answer, draw: Draw) -> object:
    """Parameters work, but a model with buffers does not. `model.buffers()` has them all, also those that
    `state_dict()` omits, and each must travel in its own dtype."""
    return _synchronised(answer, with_buffers(draw))


@broadcast_state.case("one rank", ranks=1)
def nothing_to_do(answer: Answer, draw: Draw) -> object:
    return _synchronised(answer, Awkward())


@broadcast_state.slips(
    into_copies="The model does not change. `dist.broadcast` writes into the tensor that it is given, so "
    "that must be the model's own memory.",
    averages_weights="You average the ranks' weights, which shrinks a random start. Take those of rank 0.",
    wrong_source="You broadcast from the last rank. Rank 0 is the source.",
)
def slipped_state(slip: str, model: nn.Module) -> None:
    for tensor in (*model.parameters(), *model.buffers()):
        if slip == "wrong_source":
            dist.broadcast(tensor.detach(), dist.get_world_size() - 1)
        elif slip == "averages_weights" and tensor.is_floating_point():
            dist.all_reduce(tensor.detach(), dist.ReduceOp.AVG)
