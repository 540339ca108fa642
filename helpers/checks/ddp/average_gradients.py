import torch
import torch.distributed as dist
from torch import Tensor, nn

from helpers.checks.ddp.models import NO_DDP, Awkward, gradients_of, state_of, with_buffers, with_frozen_layer
from helpers.grading import Answer, Draw, Exercise, require
from helpers.grading.transfers import strict_requests
from helpers.reference import ddp as reference

average_gradients = Exercise(
    reference.average_gradients,
    barred=[NO_DDP],
    seconds=10,
    hints=[
        "Which collective leaves the same combined result on every rank?",
        "`dist.all_reduce` sums in place and returns nothing useful. Some parameters have no gradient.",
        "For each parameter whose `.grad` is not None: all-reduce that, then divide it by the world size.",
    ],
)


def _averaged(answer: Answer, draw: Draw, model: nn.Module, size: float = 1.0) -> dict[str, Tensor | None]:
    for parameter in model.parameters():
        if parameter.requires_grad:
            values = draw(*parameter.shape, dtype=parameter.dtype)
            parameter.grad = size * torch.empty_like(parameter).copy_(values)
    before = state_of(model)
    with strict_requests(answer):
        answer(model)
    changed = [name for name, tensor in state_of(model).items() if not torch.equal(tensor, before[name])]
    message = "You change the model's weights or buffers. Only the gradients are to be averaged."
    require(not changed, "changes_weights", message, f"changed: {', '.join(changed)}")
    return gradients_of(model)


@average_gradients.case("one layer, on two ranks", ranks=2)
def one_layer(answer: Answer, draw: Draw) -> object:
    return _averaged(answer, draw, nn.Linear(3, 2))


@average_gradients.edge_case("three ranks", control=one_layer, ranks=3)
def three_ranks(answer: Answer, draw: Draw) -> object:
    """Two ranks work, but more do not. The mean is over `dist.get_world_size()` ranks."""
    return _averaged(answer, draw, nn.Linear(3, 2))


@average_gradients.edge_case(
    "nested and tied layers, on four ranks", control=three_ranks, explains_crash=True, ranks=4
)
def nested_model(answer: Answer, draw: Draw) -> object:
    """One layer works, but a model with nested layers, tied weights and a scalar parameter does not."""
    return _averaged(answer, draw, Awkward())


@average_gradients.edge_case("a frozen layer", control=nested_model, explains_crash=True, ranks=3)
def frozen_layer(answer: Answer, draw: Draw) -> object:
    """A model with a frozen layer goes wrong. A frozen parameter's `.grad` is None and stays so, and the
    parameters after it still count."""
    return _averaged(answer, draw, with_frozen_layer())


@average_gradients.case("a model with buffers", ranks=3)
def buffers(answer: Answer, draw: Draw) -> object:
    return _averaged(answer, draw, with_buffers(draw))


@average_gradients.edge_case("float64", control=three_ranks, explains_crash=True, tolerance=1e-10, ranks=3)
def double_gradients(answer: Answer, draw: Draw) -> object:
    """Float64 gradients go wrong. Keep them in their own dtype."""
    return _averaged(answer, draw, nn.Linear(3, 2).double())


@average_gradients.edge_case(
    "a rank whose gradients are all zero", control=three_ranks, explains_crash=True, ranks=3
)
def zero_gradients(answer: Answer, draw: Draw) -> object:
    """A gradient of zeros goes wrong. It counts in the mean like any other."""
    return _averaged(answer, draw, nn.Linear(3, 2), size=float(dist.get_rank() != 1))


@average_gradients.case("a large layer", ranks=4)
def large_layer(answer: Answer, draw: Draw) -> object:
    gradients = _averaged(answer, draw, nn.Linear(701, 499))
    return {name: grad if grad is None else grad.flatten()[::211] for name, grad in gradients.items()}


@average_gradients.edge_case("a gradient that is not contiguous", control=three_ranks, ranks=3)
def reduces_a_copy(answer: Answer, draw: Draw) -> object:
    """It goes wrong for a gradient that is not contiguous. `reshape`, `flatten` and `contiguous` give a copy
    of such a tensor, and a change to the copy does not reach it."""
    model = nn.Linear(3, 2, bias=False)
    model.weight = nn.Parameter(draw(3, 2).T)
    model.weight.grad = draw(3, 2).T
    # Refusing this layout with an error, as `view` does, is fair. Getting it wrong in silence is not.
    if isinstance(answer.catching((RuntimeError, ValueError), model), str):
        reference.average_gradients(model)
    return gradients_of(model)


@average_gradients.edge_case("one rank", control=one_layer, ranks=1)
def lone_rank(answer: Answer, draw: Draw) -> object:
    """Several ranks work, but one rank does not. With one rank, the gradients stay as they are."""
    return _averaged(answer, draw, with_frozen_layer())


@average_gradients.slips(
    sums="You sum the gradients, and the division by the world size is missing or its result is dropped.",
    unchanged="The gradients do not change. The mean has to end up in each parameter's `.grad`, and a "
    "copy or a new name does not put it there.",
    only_divides="Each rank's own gradient is divided by the world size, but the sum over the ranks never "
    "arrives in it.",
    divides_twice="You divide by the world size twice.",
    divides_by_two="You always divide by 2. Ask for the world size.",
    divides_by_rank="You divide by a number made from the rank. It should be the world size.",
    floor_division="You divide with `//`, which rounds the gradients down.",
    only_rank_0="Only rank 0 gets the sum. `reduce` delivers to one rank, and `all_reduce` to all.",
    only_rank_0_divides="Only rank 0 divides. Every rank has its own copy of the sum.",
    broadcasts="Every rank gets rank 0's gradient, so the other ranks' data is wasted.",
    maximum="You take the maximum over the ranks, not the mean.",
    first_only="Only the first parameter's gradient is averaged. The loop has to reach all of them.",
    last_only="Only the last parameter's gradient is averaged. The work has to happen inside the loop, "
    "for each one.",
    skips_biases="Only the weight matrices are averaged. Biases have gradients too.",
)
def slipped_average(slip: str, model: nn.Module) -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    gradients = [p.grad for p in model.parameters() if p.grad is not None]
    chosen = {"first_only": gradients[:1], "last_only": gradients[-1:], "skips_biases": gradients[::2]}
    for own in chosen.get(slip, gradients):
        everyones = [torch.empty_like(own) for _ in range(ranks)]
        dist.all_gather(everyones, own)
        total = torch.stack(everyones).sum(0)
        if slip == "only_rank_0":
            dist.reduce(total := own.clone(), dst=0)
        results = {
            "sums": total,
            "unchanged": own,
            "only_divides": own / ranks,
            "divides_twice": total / ranks**2,
            "divides_by_two": total / 2,
            "divides_by_rank": total / (rank + 1),
            "floor_division": total // ranks,
            "only_rank_0_divides": total if rank else total / ranks,
            "broadcasts": everyones[0],
            "maximum": torch.stack(everyones).amax(0),
        }
        own.copy_(results.get(slip, total / ranks))
