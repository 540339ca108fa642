import copy
import math
import random
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils.data import DistributedSampler

from helpers.grading import Answer, Bar, Draw, Exercise, require
from helpers.grading.probes import Traffic
from helpers.grading.transfers import strict_requests
from helpers.reference import ddp as reference

RANK_SECONDS = 10
NO_DDP = Bar(
    ["DistributedDataParallel", "_sync_module_states", "_sync_params_and_buffers"],
    "It is what you are building a part of.",
)

shard_indices = Exercise(
    reference.shard_indices,
    barred=[Bar(["DistributedSampler"], "Deal out the indices yourself.")],
    hints=[
        "The ranks never talk to each other here. "
        "What must they have in common for their shards to fit together?",
        "`torch.randperm` takes a `generator=`. When there are fewer samples than ranks, the order has "
        "to be repeated more than once.",
        "Seed your own `torch.Generator`, and draw the order. Extend it from its start to the next "
        "multiple of the world size. Take every world_size-th entry, beginning at `rank`.",
    ],
)


def _shards(answer: Answer, n: int, world_size: int, *args: int, **kwargs: int) -> None:
    for rank in range(world_size):
        answer(n, rank, world_size, *args, **kwargs)
    message = (
        "You seed, or draw from, the global generator, which dropout and the like also use. Make your own."
    )
    require(not answer.used_global_generator, "touches_global_state", message)


@shard_indices.case("one rank")
def one_rank(answer: Answer, draw: Draw) -> None:
    _shards(answer, 7, 1, 0)


@shard_indices.case(
    "ranks that divide the data",
    cause="One rank works, but several do not. "
    "All draw the same order, and each takes every world_size-th entry.",
    control=one_rank,
)
def even_split(answer: Answer, draw: Draw) -> None:
    _shards(answer, 8, 2, 0)
    _shards(answer, 12, 3, 0)


@shard_indices.case(
    "later epochs",
    cause="Epoch 0 works, but a later epoch does not. The generator's seed is seed + epoch.",
    control=even_split,
)
def later_epochs(answer: Answer, draw: Draw) -> None:
    _shards(answer, 8, 2, 1)
    _shards(answer, 8, 2, 5)


@shard_indices.case(
    "another seed",
    cause="It works when `seed` is left out, but not when another seed is given. The generator's seed is "
    "seed + epoch.",
    control=later_epochs,
)
def other_seeds(answer: Answer, draw: Draw) -> None:
    _shards(answer, 8, 2, 0, seed=42)
    _shards(answer, 8, 2, 3, 7)
    _shards(answer, 8, 2, 2, 2**31 + 5)


@shard_indices.case(
    "ranks that do not divide the data",
    cause="It works when the world size divides `n`, but not otherwise. The shuffled order is then "
    "repeated from its start, up to a multiple of the world size.",
    control=even_split,
    explains_crash=True,
)
def uneven_split(answer: Answer, draw: Draw) -> None:
    _shards(answer, 10, 4, 0)
    _shards(answer, 7, 3, 2, 1)
    _shards(answer, 101, 4, 1)


@shard_indices.case(
    "far fewer samples than ranks",
    cause="It goes wrong when there are fewer samples than ranks. The order may then have to be repeated "
    "more than once.",
    control=uneven_split,
    explains_crash=True,
)
def tiny_data(answer: Answer, draw: Draw) -> None:
    for n, world_size in ((3, 4), (1, 4), (3, 8), (2, 7)):
        _shards(answer, n, world_size, 1)


@shard_indices.slips(
    no_shuffle="The indices are not shuffled.",
    other_shuffler="You shuffle with Python's `random`. Only `torch.randperm` gives the sampler's order.",
    numpy_shuffler="You shuffle with NumPy. Only `torch.randperm` gives the sampler's order.",
    unseeded="Every epoch has the order that a new generator gives when it is never seeded.",
    ignores_epoch="The epoch is not in your seed, so every epoch has the same order.",
    ignores_seed="`seed` has no effect on your order.",
    multiplies_seed="You multiply the seed and the epoch. They are added.",
    seeds_by_rank="The rank is in your seed. Each rank then draws another order, and the shards overlap.",
    contiguous_blocks="You give each rank one block. The sampler deals the indices out in turn, like cards.",
    ignores_rank="Every rank gets the shard of rank 0.",
    no_padding="You do not pad, so some ranks get fewer indices, and would leave the others waiting.",
    drops_tail="You drop the indices that do not divide evenly. They should be padded out instead.",
    pads_from_end="You pad with the end of the order. The padding repeats it from its start.",
    pads_with_last="You pad by repeating the last index. The padding repeats the order from its start.",
    pads_unshuffled="You pad with 0, 1, 2, ... The padding repeats the start of the shuffled order.",
    pads_once="You repeat the order at most once, which is too little when there are far more ranks "
    "than samples.",
    always_pads="You add padding even when the world size divides the data.",
)
def slipped_shard(slip: str, n: int, rank: int, world_size: int, epoch: int, seed: int = 0) -> list[int]:
    seeds = {
        "unseeded": torch.Generator().initial_seed(),
        "ignores_epoch": seed,
        "ignores_seed": epoch,
        "multiplies_seed": seed * epoch,
        "seeds_by_rank": seed + epoch + rank,
    }
    order = torch.randperm(n, generator=torch.Generator().manual_seed(seeds.get(slip, seed + epoch))).tolist()
    if slip in ("no_shuffle", "other_shuffler"):
        order = list(range(n))
    if slip == "other_shuffler":
        random.Random(seed + epoch).shuffle(order)
    if slip == "numpy_shuffler":
        order = np.random.default_rng(seed + epoch).permutation(n).tolist()
    missing = world_size - n % world_size if slip == "always_pads" else -n % world_size
    repeated = order * world_size
    order += {
        "no_padding": [],
        "drops_tail": [],
        "pads_from_end": repeated[len(repeated) - missing :],
        "pads_with_last": order[-1:] * missing,
        "pads_unshuffled": [i % n for i in range(missing)],
        "pads_once": order[:missing],
    }.get(slip, repeated[:missing])
    each = len(order) // world_size
    if slip == "contiguous_blocks":
        return order[rank * each : (rank + 1) * each]
    return order[
        rank * (slip != "ignores_rank") : each * world_size if slip == "drops_tail" else None : world_size
    ]


class _Awkward(nn.Module):
    """Nested layers, tied weights, a scalar, and layers that are declared in another order than they run."""

    def __init__(self) -> None:
        super().__init__()
        self.head = nn.Linear(4, 2)
        self.stem = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
        self.stem[4].weight = self.stem[2].weight
        self.gain = nn.Parameter(torch.randn(()))

    def forward(self, x: Tensor, shift: float = 0.0) -> Tensor:
        return self.head(self.stem(x + shift)) * self.gain


def _with_frozen_layer() -> nn.Module:
    return nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 5).requires_grad_(False), nn.Linear(5, 2))


def _with_buffers(draw: Draw) -> nn.Module:
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))
    model.register_buffer("unsaved", draw(2), persistent=False)
    model.register_buffer("tokens_seen", 2**40 + draw.integers(10**6, 2))
    model.register_buffer("mask", draw(9) > 0)
    for _ in range(dist.get_rank() + 1):
        model(draw(5, 3))
    return model


def _tensors(model: nn.Module) -> dict[str, Tensor]:
    return {name: t.detach().clone() for name, t in (*model.named_parameters(), *model.named_buffers())}


def _gradients(model: nn.Module) -> dict[str, Tensor | None]:
    return {
        f"gradient of {n}": None if p.grad is None else p.grad.clone() for n, p in model.named_parameters()
    }


broadcast_state = Exercise(
    reference.broadcast_state,
    barred=[NO_DDP],
    seconds=RANK_SECONDS,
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
    return _tensors(model)


@broadcast_state.case("nested and tied layers, on three ranks", ranks=3)
def trainable_weights(answer: Answer, draw: Draw) -> object:
    return _synchronised(answer, _Awkward())


@broadcast_state.case(
    "a frozen layer",
    cause="Trainable layers work, but a model with a frozen layer does not. Frozen parameters need rank "
    "0's values too.",
    control=trainable_weights,
    ranks=3,
)
def skips_frozen(answer: Answer, draw: Draw) -> object:
    return _synchronised(answer, _with_frozen_layer())


@broadcast_state.case(
    "buffers, on four ranks",
    cause="Parameters work, but a model with buffers does not. `model.buffers()` has them all, also those "
    "that `state_dict()` omits, and each must travel in its own dtype.",
    control=trainable_weights,
    ranks=4,
)
def skips_buffers(answer: Answer, draw: Draw) -> object:
    return _synchronised(answer, _with_buffers(draw))


@broadcast_state.case("one rank", ranks=1)
def nothing_to_do(answer: Answer, draw: Draw) -> object:
    return _synchronised(answer, _Awkward())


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


average_gradients = Exercise(
    reference.average_gradients,
    barred=[NO_DDP],
    seconds=RANK_SECONDS,
    hints=[
        "Which collective leaves the same combined result on every rank?",
        "`dist.all_reduce` sums in place and returns nothing useful. Some parameters have no gradient.",
        "For each parameter whose `.grad` is not None: all-reduce that, then divide it by the world size.",
    ],
)


def _averaged(answer: Answer, draw: Draw, model: nn.Module, size: float = 1.0) -> dict[str, Tensor | None]:
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.grad = size * torch.empty_like(parameter).copy_(
                draw(*parameter.shape, dtype=parameter.dtype)
            )
    before = _tensors(model)
    with strict_requests(answer):
        answer(model)
    changed = [name for name, tensor in _tensors(model).items() if not torch.equal(tensor, before[name])]
    message = "You change the model's weights or buffers. Only the gradients are to be averaged."
    require(not changed, "changes_weights", message, f"changed: {', '.join(changed)}")
    return _gradients(model)


@average_gradients.case("one layer, on two ranks", ranks=2)
def one_layer(answer: Answer, draw: Draw) -> object:
    return _averaged(answer, draw, nn.Linear(3, 2))


MORE_RANKS = "Two ranks work, but more do not. The mean is over `dist.get_world_size()` ranks."


@average_gradients.case("three ranks", cause=MORE_RANKS, control=one_layer, ranks=3)
def three_ranks(answer: Answer, draw: Draw) -> object:
    return _averaged(answer, draw, nn.Linear(3, 2))


@average_gradients.case(
    "nested and tied layers, on four ranks",
    cause="One layer works, but a model with nested layers, tied weights and a scalar parameter does not.",
    control=three_ranks,
    explains_crash=True,
    ranks=4,
)
def nested_model(answer: Answer, draw: Draw) -> object:
    return _averaged(answer, draw, _Awkward())


@average_gradients.case(
    "a frozen layer",
    cause="A model with a frozen layer goes wrong. A frozen parameter's `.grad` is None and stays so, and "
    "the parameters after it still count.",
    control=nested_model,
    explains_crash=True,
    ranks=3,
)
def frozen_layer(answer: Answer, draw: Draw) -> object:
    return _averaged(answer, draw, _with_frozen_layer())


@average_gradients.case("a model with buffers", ranks=3)
def buffers(answer: Answer, draw: Draw) -> object:
    return _averaged(answer, draw, _with_buffers(draw))


@average_gradients.case(
    "float64",
    cause="Float64 gradients go wrong. Keep them in their own dtype.",
    control=three_ranks,
    explains_crash=True,
    tolerance=1e-10,
    ranks=3,
)
def double_gradients(answer: Answer, draw: Draw) -> object:
    return _averaged(answer, draw, nn.Linear(3, 2).double())


@average_gradients.case(
    "a rank whose gradients are all zero",
    cause="A gradient of zeros goes wrong. It counts in the mean like any other.",
    control=three_ranks,
    explains_crash=True,
    ranks=3,
)
def zero_gradients(answer: Answer, draw: Draw) -> object:
    return _averaged(answer, draw, nn.Linear(3, 2), size=float(dist.get_rank() != 1))


@average_gradients.case(
    "a large layer",
    ranks=4,
)
def large_layer(answer: Answer, draw: Draw) -> object:
    gradients = _averaged(answer, draw, nn.Linear(701, 499))
    return {
        name: gradient if gradient is None else gradient.flatten()[::211]
        for name, gradient in gradients.items()
    }


@average_gradients.case(
    "a gradient that is not contiguous",
    cause="It goes wrong for a gradient that is not contiguous. `reshape`, `flatten` and `contiguous` "
    "give a copy of such a tensor, and a change to the copy does not reach it.",
    control=three_ranks,
    ranks=3,
)
def reduces_a_copy(answer: Answer, draw: Draw) -> object:
    model = nn.Linear(3, 2, bias=False)
    model.weight = nn.Parameter(draw(3, 2).T)
    model.weight.grad = draw(3, 2).T
    # Refusing this layout with an error, as `view` does, is fair. Getting it wrong in silence is not.
    if isinstance(answer.catching((RuntimeError, ValueError), model), str):
        reference.average_gradients(model)
    return _gradients(model)


@average_gradients.case(
    "one rank",
    cause="Several ranks work, but one rank does not. With one rank, the gradients stay as they are.",
    control=one_layer,
    ranks=1,
)
def lone_rank(answer: Answer, draw: Draw) -> object:
    return _averaged(answer, draw, _with_frozen_layer())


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


global_accuracy = Exercise(
    reference.global_accuracy,
    seconds=RANK_SECONDS,
    hints=[
        "Take 10 samples and 4 ranks. How many predictions does this code make in all?",
        "Evaluation has no collective per batch, so the shares need not be equal. But unequal shares "
        "cannot simply have their accuracies averaged.",
        "Take every world_size-th sample, with no padding. All-reduce the number of correct "
        "predictions, and divide once, at the end.",
    ],
)


@global_accuracy.starter
def given(model: nn.Module, x: Tensor, y: Tensor) -> float:
    share = list(DistributedSampler(range(len(y)), shuffle=False))  # type: ignore[arg-type, var-annotated]
    with torch.no_grad():
        accuracy = (model(x[share]).argmax(dim=-1) == y[share]).float().mean()
    dist.all_reduce(accuracy)
    return accuracy.item() / dist.get_world_size()


def _accuracy(answer: Answer, *right: int) -> None:
    """Sample i is predicted rightly if `right[i]` is 1. The data is the same on every rank."""
    model, seen = nn.Identity(), list[int]()
    model.register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
    predictions = torch.arange(len(right)) % 3
    answer(model, nn.functional.one_hot(predictions, 3).float(), (predictions + 1 - torch.tensor(right)) % 3)
    share = math.ceil(len(right) / dist.get_world_size())
    message = f"A rank runs the model on {sum(seen)} of {len(right)} samples. Its share is at most {share}."
    require(sum(seen) <= share, "does_not_share", message)


@global_accuracy.case("6 samples on three ranks", ranks=3)
def even_shares(answer: Answer, draw: Draw) -> None:
    _accuracy(answer, 1, 0, 1, 1, 0, 1)


@global_accuracy.case(
    "10 and 13 samples on four ranks",
    cause="Sizes that the world size does not divide go wrong. Every sample must count exactly "
    "once, and a sampler pads with repeats.",
    control=even_shares,
    ranks=4,
)
def uneven_shares(answer: Answer, draw: Draw) -> None:
    _accuracy(answer, 1, 1, 0, 0, 1, 0, 0, 1, 1, 1)
    _accuracy(answer, 0, 1, 1, 1, 0, 1, 1, 0, 1, 1, 1, 1, 0)


@global_accuracy.case(
    "fewer samples than ranks",
    cause="A rank with no samples goes wrong. It adds 0, and still takes part in the collective. "
    "`chunk` may not even give it a piece.",
    control=uneven_shares,
    explains_crash=True,
    ranks=4,
)
def idle_rank(answer: Answer, draw: Draw) -> None:
    _accuracy(answer, 1, 0, 1)


@global_accuracy.case(
    "a single sample",
    cause="Three samples work, but a single one does not. `x` and `y` then have a first axis of size 1.",
    control=idle_rank,
    explains_crash=True,
    ranks=4,
)
def one_sample(answer: Answer, draw: Draw) -> None:
    _accuracy(answer, 1)


@global_accuracy.case("one rank", ranks=1)
def whole_set(answer: Answer, draw: Draw) -> None:
    _accuracy(answer, 1, 0, 1)


@global_accuracy.slips(
    counts_padding="The sampler pads the shares with repeats, and those samples still count twice.",
    mean_of_accuracies="You average the ranks' accuracies, which gives a smaller share too much weight.",
    drops_samples="You drop the samples that do not divide evenly. Every one must count.",
    local_only="Each rank returns the accuracy of its own share.",
)
def slipped_accuracy(slip: str, model: nn.Module, x: Tensor, y: Tensor) -> float:
    ranks, n = dist.get_world_size(), len(y)
    used = {"counts_padding": n + -n % ranks, "drops_samples": n - n % ranks}.get(slip, n)
    share = torch.arange(used)[dist.get_rank() :: ranks] % n
    hits = (model(x[share]).argmax(-1) == y[share]).float()
    total = hits.mean() / ranks if slip == "mean_of_accuracies" else hits.sum() / used
    dist.all_reduce(total)
    return (hits.mean() if slip == "local_only" else total).item()


BucketedDDP = Exercise(
    reference.BucketedDDP,
    barred=[NO_DDP],
    seconds=RANK_SECONDS,
    hints=[
        "Build it in three stages: everything in `finish`, then by bucket, then started from hooks.",
        "Give each parameter a `register_post_accumulate_grad_hook`, with its bucket's number bound by "
        "`partial`. A hook cannot know that it is the last unless you count. Whatever it starts, `finish` "
        "needs the request, the flat tensor and the bucket. And the next step starts from scratch.",
        "In each hook, count the arrival. When the bucket is complete, reset its count, join its gradients, "
        "and all-reduce with `async_op=True`. "
        "In `finish`, wait, split, divide, copy back, and forget the requests.",
    ],
)


def _steps(
    answer: Answer,
    draw: Draw,
    model: nn.Module,
    bucket_bytes: int,
    steps: int = 1,
    buckets: tuple[int, ...] = (),
    more: Sequence[float] = (),
    **options: Any,
) -> dict[str, Any]:
    """`buckets` gives the bytes in each bucket that the rule makes."""
    for parameter in model.parameters():
        dist.broadcast(parameter.detach(), 0)
    untouched = copy.deepcopy(model)
    wrapped, observed = answer(model, bucket_bytes), {}
    for step in range(1, steps + 1):
        model.zero_grad()
        x = draw(5, 3).requires_grad_()
        sizes, started, waits = _one_step(answer, wrapped, x, *more, **options)
        observed[f"step {step}"] = _gradients(model)
        if buckets:
            _require_buckets(model, bucket_bytes, sizes, buckets)
            message = "Buckets that are complete do not leave until backward has ended, so nothing overlaps."
            require(started >= len(buckets) - 1, "no_overlap", message)
            message = "Backward stops to wait for an all-reduce, so nothing overlaps. Wait in `finish`."
            require(not waits, "waits_in_hook", message)
        elif steps == 1 and not isinstance(model, _Awkward):
            trainable = [p for p in untouched.parameters() if p.requires_grad]
            _suspect_no_mean(
                answer, model, list(torch.autograd.grad(untouched(x.detach()).square().sum(), trainable))
            )
    return observed


def _suspect_no_mean(answer: Answer, model: nn.Module, local: list[Tensor]) -> None:
    """Name the two slips that leave a recognisable gradient behind."""
    totals = [gradient.clone() for gradient in local]
    for total in totals:
        dist.all_reduce(total)
    found = [p.grad for p in model.parameters() if p.grad is not None]
    if all(map(torch.allclose, found, local)):
        message = "The gradients stay local. A joined bucket is a copy, so its result has to be written back."
        answer.suspect("stays_local", message)
    elif all(map(partial(torch.allclose, atol=1e-5), found, totals)):
        answer.suspect("sums_buckets", "The gradients are summed over the ranks, but not divided.")


def _one_step(
    answer: Answer, wrapped: Any, x: Tensor, *more: float, **options: float
) -> tuple[list[int], int, int]:
    """Each collective's bytes, and how many collectives and waits came before the input's gradient."""
    by_then = []
    with strict_requests(answer) as ledger, Traffic() as traffic, answer.running():
        x.register_hook(lambda _: by_then.append((len(traffic.messages), ledger.waits)))
        wrapped(x, *more, **options).square().sum().backward()
        wrapped.finish()
    message = (
        "`finish` goes through the requests of earlier steps again. Forget them, or they pile up in memory."
    )
    require(not ledger.stale_waits, "keeps_requests", message)
    return [message.bytes for message in traffic.messages], *by_then[0]


def _require_buckets(model: nn.Module, limit: int, sizes: list[int], buckets: tuple[int, ...]) -> None:
    message = (
        "Your all-reduces are not the buckets of the rule. Check the order, and what happens at the limit."
    )
    evidence = (
        f"module.parameters() have {[p.nbytes for p in model.parameters()]} bytes, and the limit is {limit}\n"
        f"  bytes per all-reduce: expected {list(buckets)}, yours {sizes}"
    )
    require(sorted(sizes) == sorted(buckets), "wrong_buckets", message, evidence)


def _three_layers() -> nn.Module:
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 2))


@BucketedDDP.case("everything in one bucket, on three ranks", ranks=3)
def one_bucket(answer: Answer, draw: Draw) -> object:
    return _steps(answer, draw, _three_layers(), 10**6)


@BucketedDDP.case(
    "several buckets",
    cause="One bucket works, but several do not. Each bucket is reduced by itself, and its mean goes back "
    "to its own parameters.",
    control=one_bucket,
    ranks=3,
)
def several_buckets(answer: Answer, draw: Draw) -> object:
    rule = {68: (68, 80, 64), 100: (68, 96, 48), 40: (8, 40, 20, 80, 16, 48)}
    return [_steps(answer, draw, _three_layers(), limit, buckets=buckets) for limit, buckets in rule.items()]


@BucketedDDP.case(
    "three steps in a row",
    cause="The first step works, but later ones do not. Counts and requests must start afresh each time.",
    control=several_buckets,
    explains_crash=True,
    ranks=3,
)
def stale_state(answer: Answer, draw: Draw) -> object:
    return _steps(answer, draw, _three_layers(), 68, steps=3)


@BucketedDDP.case("the buckets and the overlap of a second step", ranks=3)
def later_overlap(answer: Answer, draw: Draw) -> object:
    return _steps(answer, draw, _three_layers(), 68, steps=2, buckets=(68, 80, 64))


@BucketedDDP.case(
    "a frozen layer, on four ranks",
    cause="It goes wrong for a model with a frozen layer. A frozen parameter never gets a gradient, so it "
    "belongs in no bucket.",
    control=several_buckets,
    explains_crash=True,
    ranks=4,
)
def waits_for_frozen(answer: Answer, draw: Draw) -> object:
    return _steps(answer, draw, _with_frozen_layer(), 64)


@BucketedDDP.case(
    "tied weights, and gradients that arrive in another order",
    cause="Layers in a row work, but not a model with tied weights, a scalar parameter, and gradients "
    "that arrive in another order. A bucket starts when all of its gradients are in, whichever comes last.",
    control=several_buckets,
    explains_crash=True,
    ranks=4,
)
def assumes_order(answer: Answer, draw: Draw) -> object:
    return [_steps(answer, draw, _Awkward(), size) for size in (100, 10**6)]


@BucketedDDP.case(
    "a further argument, by keyword and by position",
    cause="It works with one input, but not when the model gets a further argument, by keyword or by "
    "position. `forward` must pass all its arguments on to the module.",
    control=assumes_order,
    explains_crash=True,
    ranks=4,
)
def drops_arguments(answer: Answer, draw: Draw) -> object:
    return [
        _steps(answer, draw, _Awkward(), 100, shift=0.5),
        _steps(answer, draw, _Awkward(), 100, more=[0.5]),
    ]


@BucketedDDP.case("the buckets on either side of a frozen layer", ranks=3)
def frozen_takes_no_room(answer: Answer, draw: Draw) -> object:
    return _steps(answer, draw, _with_frozen_layer(), 64, buckets=(64, 48))


@BucketedDDP.case("one rank", ranks=1)
def no_peers(answer: Answer, draw: Draw) -> object:
    return _steps(answer, draw, _three_layers(), 68)
