import copy
import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

from helpers.grading import Answer, Bar, Draw, Exercise, require
from helpers.grading.probes import Traffic
from helpers.grading.sharded import bytes_sent
from helpers.grading.transfers import strict_requests
from helpers.reference import model_parallel as reference

RANK_SECONDS = 40
BY_HAND = Bar(
    ["DTensor", "parallelize_module", "PipelineStage"], "Build it from `torch.distributed`'s calls."
)


def _close(actual: object, expected: Tensor) -> bool:
    is_alike = isinstance(actual, Tensor) and (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    return is_alike and torch.allclose(actual, expected, rtol=1e-4, atol=1e-4)  # type: ignore[arg-type]


mesh_peers = Exercise(
    reference.mesh_peers,
    hints=[
        "A mesh is `arange(world_size).reshape(shape)`, so a rank is a position in a storage.",
        "Neighbours along an axis are one stride apart. Which axes make up that stride?",
        "Find the axis's stride, and the rank's coordinate on it. Go back to coordinate 0, and step.",
    ],
)


def _all_peers(answer: Answer, shape: tuple[int, ...]) -> None:
    for axis in reversed(range(len(shape))):
        for rank in range(math.prod(shape)):
            answer(rank, shape, axis)


@mesh_peers.case("a mesh of two axes")
def two_axes(answer: Answer, draw: Draw) -> None:
    _all_peers(answer, (2, 3))


@mesh_peers.case(
    "other numbers of axes",
    cause="Two axes work, but other meshes do not. A stride is the product of all the later sizes.",
    control=two_axes,
    explains_crash=True,
)
def other_axes(answer: Answer, draw: Draw) -> None:
    for shape in ((3, 2, 4), (2, 1, 3, 2), (4,)):
        _all_peers(answer, shape)


@mesh_peers.slips(
    column_major="You number the ranks along the first axis first. Neighbours on the last axis differ by 1.",
    leaves_itself_out="A rank belongs to its own group.",
    other_axes_vary="You fix the place on `axis`, and let the others vary. It is the other way round.",
    starts_at_rank="Your group starts at the rank itself. It may have peers before it.",
    first_slab_only="Your group has the right spacing, but ignores the rank's place on earlier axes.",
)
def slipped_peers(slip: str, rank: int, shape: tuple[int, ...], axis: int) -> list[int]:
    if slip == "other_axes_vary":
        place = int(torch.unravel_index(torch.tensor(rank), shape)[axis])
        return torch.arange(math.prod(shape)).reshape(shape).select(axis, place).flatten().tolist()
    stride = math.prod(shape[:axis] if slip == "column_major" else shape[axis + 1 :])
    first = rank if slip == "starts_at_rank" else rank - (rank // stride % shape[axis]) * stride
    first = rank % stride if slip == "first_slab_only" else first
    peers = [first + step * stride for step in range(shape[axis])]
    return [peer for peer in peers if peer != rank or slip != "leaves_itself_out"]


bubble_share = Exercise(
    reference.bubble_share,
    hints=[
        "Draw the forward passes of three micro-batches, for times of 1, 3 and 1. When does each come out?",
        "The first micro-batch passes through every stage. After it, the slowest stage sets the pace.",
        "Work out how long the step lasts, and multiply by the ranks. Compare that with the work done, which "
        "is every stage's time for every micro-batch.",
    ],
)


@bubble_share.case("equal stages")
def equal_stages(answer: Answer, draw: Draw) -> None:
    for stages, microbatches in ((4, 8), (3, 5), (2, 1), (1, 3)):
        answer([2.0] * stages, microbatches)


@bubble_share.case(
    "unequal stages",
    cause="Equal stages work, but unequal ones do not. Once the pipeline is full, the slowest stage sets "
    "the pace, wherever it is.",
    control=equal_stages,
)
def unequal_stages(answer: Answer, draw: Draw) -> None:
    for times, microbatches in (([1.0, 3.0, 1.5], 4), ([5.0, 1.0], 7), ([0.5, 1.0, 1.0, 2.5], 1)):
        answer(times, microbatches)


@bubble_share.slips(
    busy_share="That is the share of the time that the ranks are busy.",
    over_work="You divide the idle time by the work. Divide it by all the time, idle and busy.",
    assumes_equal="Your answer ignores the times. Beside a slow stage, the others also wait in mid-step.",
    last_sets_pace="You let the last stage set the pace. The slowest may be anywhere.",
    slowest_rank_only="That is the idle share of the slowest rank alone. The faster ones wait for longer.",
    all_slowest="You give every stage the slowest one's time while the pipeline fills. Each takes its own.",
)
def slipped_bubble(slip: str, stage_times: list[float], microbatches: int) -> float:
    times = [1.0] * len(stage_times) if slip == "assumes_equal" else stage_times
    filling = len(times) * max(times) if slip == "all_slowest" else sum(times)
    pace = times[-1] if slip == "last_sets_pace" else max(times)
    total = len(times) * (filling + (microbatches - 1) * pace)
    work = microbatches * (len(times) * pace if slip == "slowest_rank_only" else sum(times))
    return {"busy_share": work / total, "over_work": total / work - 1}.get(slip, 1 - work / total)


def _pairs() -> Any:
    """Two groups, of ranks 0 and 2 and of ranks 1 and 3."""
    return [dist.new_group([0, 2]), dist.new_group([1, 3])][dist.get_rank() % 2]


def _shared(draw: Draw, group: Any, *shape: int) -> Tensor:
    """The same on the ranks of a group, and different between groups."""
    dist.broadcast(tensor := 0.5 * draw(*shape), group_src=0, group=group)
    return tensor.requires_grad_()


def _judge_split_layer(
    answer: Answer,
    draw: Draw,
    group: Any,
    layer: Callable[..., Tensor],
    whole: dict[str, tuple[Tensor, int | None]],
    *options: int,
) -> None:
    """`whole` has each argument of the unsplit `layer`, `x` first, and the axis along which it is cut."""
    rank, ranks = dist.get_rank(group), dist.get_world_size(group)

    def my_part(tensor: Any, axis: int | None) -> Tensor:
        return (
            tensor.detach().clone() if axis is None else tensor.detach().chunk(ranks, axis)[rank].contiguous()
        )

    tensors = [tensor for tensor, _ in whole.values()]
    expected = layer(*tensors, *options)
    grad_out = _shared(draw, group, *expected.shape).detach()
    # As in a block, `x` also goes round the layer, and that part of its gradient is already whole.
    (expected + tensors[0]).backward(grad_out)
    mine = {name: my_part(tensor, axis).requires_grad_() for name, (tensor, axis) in whole.items()}
    with Traffic() as forward:
        result = answer(*mine.values(), *options, group)
    is_usable = isinstance(result, Tensor) and result.shape == expected.shape and result.requires_grad
    require(
        is_usable, "wrong_result", "Return a tensor of the shape of `x`, which autograd can go back through."
    )
    with Traffic() as backward:
        answer.run((result + mine["x"]).backward, grad_out.clone())

    if not _close(result, expected):
        require(forward.messages, "partial_output", "Each rank returns its own part of the sum. Add them up.")
        extra = (ranks - 1) * whole["down_bias"][0] if "down_bias" in whole else None
        message = "The last bias is in every rank's part, so the sum has it once for each rank."
        require(extra is None or not _close(result, expected + extra), "bias_on_every_rank", message)
        require(
            not _close(result * ranks, expected), "averages_parts", "The parts add up. Do not average them."
        )
        if layer is _attention:
            _name_attention_slip(result, tensors, ranks, *options)
        require(False, "wrong_output", f"The output is not that of the whole layer.{_about(group)}")
    for name, (tensor, axis) in reversed(whole.items()):
        found, wanted = mine[name].grad, my_part(tensor.grad, axis)
        if _close(found, wanted):
            continue
        message = (
            f"The gradient of `{name}` is {ranks} times too large. Every rank already has the whole gradient "
            "of the output, so that needs no sum."
        )
        require(not _close(found, ranks * wanted), "sums_output_gradient", message)
        message = (
            "The gradient of `x` has only this rank's part, and nothing in the backward pass adds them up."
        )
        require(name != "x" or backward.messages, "partial_input_gradient", message)
        message = (
            "You sum all of the gradient of `x`, also what reaches it by other paths, such as a residual "
            "connection. Sum only what comes through this layer."
        )
        require(name != "x" or not _close(found, wanted + (ranks - 1) * grad_out), "sums_residual", message)
        message = f"The gradient of `{name}` is {ranks} times too small, which is the size of the group."
        require(not _close(found, wanted / ranks), "divides_gradient", message)
        message = f"The output is right, but the gradient of `{name}` is not. {_about(group)}".strip()
        require(False, "wrong_gradient", message)
    allowed = round(2 * expected.nbytes * (ranks - 1) / ranks)
    for name, traffic in (("forward", forward), ("backward", backward)):
        count, sent = len(traffic.messages), bytes_sent(traffic.messages, ranks)
        message = f"The {name} pass needs just one all-reduce, of a tensor of the size of `x`."
        evidence = f"{count} message(s) and {sent:,} bytes, where one all-reduce sends {allowed:,}"
        require(count == 1 and sent <= allowed, "sends_too_much", message, evidence)


def _about(group: Any) -> str:
    is_everyone = dist.get_world_size(group) == dist.get_world_size()
    return (
        ""
        if is_everyone
        else "Here `group` is not all the ranks, and a collective with no `group` runs over all of them."
    )


def _name_attention_slip(result: Tensor, tensors: list[Tensor], ranks: int, given: int) -> None:
    x, query, key, value, out = tensors
    for heads in (count for count in range(ranks, len(query) + 1, ranks) if len(query) % count == 0):
        message = (
            f"Each rank cuts its rows into {heads // ranks} heads, but a group of {ranks} ranks shares "
            f"{given}. `dist.get_world_size(group)` is the group's size."
        )
        require(not _close(result, _attention(x, query, key, value, out, heads)), "wrong_head_count", message)
    unmasked = _attention(x, query, key, value, out, given, causal=False)
    message = "Your attention is not causal: a position also sees the later ones."
    require(not _close(result, unmasked), "not_causal", message)
    shares = _heads(x, query, key, value, given).chunk(ranks, dim=1)
    scrambled = torch.cat([share.reshape(*x.shape[:2], -1) for share in shares], dim=2)
    message = (
        "You join the heads with a reshape alone, which mixes heads and positions. Move the axis of the "
        "heads behind that of the positions first."
    )
    require(not _close(result, F.linear(scrambled, out)), "mixes_heads_and_positions", message)


parallel_mlp = Exercise(
    reference.parallel_mlp,
    barred=[BY_HAND],
    seconds=RANK_SECONDS,
    compared=False,
    hints=[
        "Write out the sum that the all-reduce computes. Is each term in it as often as it should be?",
        "Autograd does not know that the other ranks used `x` too. And who takes part in each collective?",
        "Pass `x` through a `Function` that does nothing forward and all-reduces backward. Add the last bias "
        "after the sum. Give `group` to both all-reduces.",
    ],
)


@parallel_mlp.starter
def given(
    x: Tensor, up_weight: Tensor, up_bias: Tensor, down_weight: Tensor, down_bias: Tensor, group: Any
) -> Tensor:
    hidden = F.gelu(F.linear(x, up_weight, up_bias))
    result = F.linear(hidden, down_weight, down_bias)
    dist.all_reduce(result.detach())
    return result


def _mlp(x: Tensor, up_weight: Tensor, up_bias: Tensor, down_weight: Tensor, down_bias: Tensor) -> Tensor:
    return F.linear(F.gelu(F.linear(x, up_weight, up_bias)), down_weight, down_bias)


def _split_mlp(answer: Answer, draw: Draw, group: Any, *batch: int) -> None:
    layout: dict[str, tuple[tuple[int, ...], int | None]] = {
        "x": ((*batch, 5), None),
        "up_weight": ((12, 5), 0),
        "up_bias": ((12,), 0),
        "down_weight": ((5, 12), 1),
        "down_bias": ((5,), None),
    }
    whole = {name: (_shared(draw, group, *shape), axis) for name, (shape, axis) in layout.items()}
    _judge_split_layer(answer, draw, group, _mlp, whole)


@parallel_mlp.case("one group of four ranks", ranks=4)
def mlp_on_all_ranks(answer: Answer, draw: Draw) -> None:
    _split_mlp(answer, draw, dist.group.WORLD, 8)


@parallel_mlp.case("two groups of two ranks, each with its own sequences", ranks=4)
def mlp_in_pairs(answer: Answer, draw: Draw) -> None:
    _split_mlp(answer, draw, _pairs(), 2, 7)


parallel_attention = Exercise(
    reference.parallel_attention,
    barred=[BY_HAND],
    seconds=RANK_SECONDS,
    compared=False,
    hints=[
        "Heads never meet until `out`. How many of them are in this rank's rows of `query`?",
        "It is the MLP's pattern, with attention in the place of GELU. Three layers read `x`: let autograd "
        "add up their gradients before the ranks do.",
        "Pass `x` once through the step that all-reduces backward. Project it three times, attend with this "
        "rank's heads, apply this rank's columns of `out`, and all-reduce.",
    ],
)


def _heads(x: Tensor, query: Tensor, key: Tensor, value: Tensor, heads: int, causal: bool = True) -> Tensor:
    q, k, v = (F.linear(x, w).unflatten(-1, (heads, -1)).transpose(1, 2) for w in (query, key, value))
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal)


def _attention(
    x: Tensor, query: Tensor, key: Tensor, value: Tensor, out: Tensor, heads: int, causal: bool = True
) -> Tensor:
    return F.linear(_heads(x, query, key, value, heads, causal).transpose(1, 2).flatten(2), out)


def _split_attention(
    answer: Answer, draw: Draw, group: Any, width: int, heads: int = 8, batch: int = 3
) -> None:
    def weight() -> Tensor:
        return (_shared(draw, group, width, width).detach() / 3).requires_grad_()

    whole: dict[str, tuple[Tensor, int | None]] = {"x": (_shared(draw, group, batch, 5, width), None)}
    whole |= {name: (weight(), axis) for name, axis in (("query", 0), ("key", 0), ("value", 0), ("out", 1))}
    _judge_split_layer(answer, draw, group, _attention, whole, heads)


@parallel_attention.case("eight heads, on one group of four ranks", ranks=4)
def attention_on_all_ranks(answer: Answer, draw: Draw) -> None:
    _split_attention(answer, draw, dist.group.WORLD, 32)


@parallel_attention.case("two groups of two ranks, each with its own sequences", ranks=4)
def attention_in_pairs(answer: Answer, draw: Draw) -> None:
    _split_attention(answer, draw, _pairs(), 24)


@parallel_attention.case(
    "one sequence, and one head for each rank",
    cause="Eight heads work, but one sequence with one head on each rank does not. `heads` may be any "
    "multiple of the group's size, and an axis may have size 1.",
    control=attention_on_all_ranks,
    explains_crash=True,
    ranks=4,
)
def one_head_each(answer: Answer, draw: Draw) -> None:
    _split_attention(answer, draw, dist.group.WORLD, 24, heads=4, batch=1)


two_stage_step = Exercise(
    reference.two_stage_step,
    barred=[BY_HAND],
    seconds=RANK_SECONDS,
    compared=False,
    hints=[
        "Write down each rank's passes for three micro-batches, with the sends and receives between them. "
        "What must the micro-batches' losses add up to?",
        "Rank 0 sends micro-batch 1 just when rank 1 sends the gradient of micro-batch 0. If both block, "
        "neither arrives.",
        "Rank 1 repeats: receive, forward, backward, send. Rank 0 keeps a queue of outputs, each with the "
        "request of its `isend`. When two are queued, and once at the end, it finishes the oldest.",
    ],
)


class _Stage(nn.Module):
    """Notes each of its passes, as "F" or "B"."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer, self.passes = layer, list[str]()
        layer.weight.register_hook(lambda _: self.passes.append("B"))

    def forward(self, x: Tensor) -> Tensor:
        self.passes.append("F")
        return self.layer(x).tanh()


def _pipelined(answer: Answer, draw: Draw, batch: int, microbatches: int, loss_fn: Any) -> None:
    rank, everyone = dist.get_rank(), dist.group.WORLD
    whole = nn.Sequential(nn.Linear(5, 5), nn.Tanh(), nn.Linear(5, 3), nn.Tanh())
    for parameter in whole.parameters():
        dist.broadcast(parameter.detach(), 0)
    inputs, targets = (4 * _shared(draw, everyone, batch, width).detach() for width in (5, 3))
    layer: Any = whole[2 * rank]
    stage = _Stage(copy.deepcopy(layer))
    with strict_requests(answer), Traffic() as traffic:
        returned = answer(stage, inputs, targets, loss_fn, microbatches)
    loss = loss_fn(whole(inputs), targets)
    loss.backward()

    order = f"passes on rank {rank}: {' '.join(stage.passes)}"
    counts = stage.passes.count("F"), stage.passes.count("B")
    message = (
        f"Each rank needs one forward and one backward pass for each of the {microbatches} micro-batches."
    )
    require(counts == (microbatches, microbatches), "wrong_passes", message, order)
    for ours, theirs in zip(stage.parameters(), layer.parameters(), strict=True):
        message = (
            "The gradients are those of the sum of the micro-batches' losses. The batch's is their mean."
        )
        is_right = _close(ours.grad, theirs.grad)
        require(is_right or not _close(ours.grad, microbatches * theirs.grad), "sums_losses", message)
        message = (
            "The gradients are not those of the whole batch. Each gradient that arrives belongs to one "
            "micro-batch's output, and the parameters' gradients add up over all of them."
        )
        require(is_right, "wrong_gradients", message)
    is_loss = isinstance(returned, float) and math.isclose(returned, loss.item(), rel_tol=1e-4)
    message = "Rank 1 returns the whole batch's loss as a float, and rank 0 returns None."
    evidence = f"expected {loss.item() if rank else None}, returned {returned!r}"
    require(is_loss if rank else returned is None, "wrong_loss", message, evidence)
    in_flight = list(accumulate(1 if kind == "F" else -1 for kind in stage.passes))
    message = "Rank 0 finishes a micro-batch before it starts the next, so only one rank works at a time."
    require(rank or 0 not in in_flight[:-1], "no_overlap", message, order)
    message = f"{max(in_flight)} micro-batches wait for their backward pass at once. The limit is {2 - rank}."
    require(max(in_flight) <= 2 - rank, "too_many_in_flight", message, order)
    message = (
        "A rank sends one tensor for each micro-batch, and nothing else: its output, or its input's gradient."
    )
    sizes = [sent.bytes for sent in traffic.sends]
    is_lean = sizes == [inputs.nbytes // microbatches] * microbatches and not traffic.collectives
    require(is_lean, "wrong_messages", message, f"bytes in each send: {sizes}")


@two_stage_step.case("four micro-batches", ranks=2)
def four_microbatches(answer: Answer, draw: Draw) -> None:
    _pipelined(answer, draw, 8, 4, F.mse_loss)


@two_stage_step.case("three micro-batches, and another loss", ranks=2)
def three_microbatches(answer: Answer, draw: Draw) -> None:
    _pipelined(answer, draw, 12, 3, F.smooth_l1_loss)


@two_stage_step.case(
    "one micro-batch",
    cause="Several micro-batches work, but a single one does not. There is then no second one to start "
    "early.",
    control=three_microbatches,
    explains_crash=True,
    ranks=2,
)
def one_microbatch(answer: Answer, draw: Draw) -> None:
    _pipelined(answer, draw, 2, 1, F.mse_loss)
