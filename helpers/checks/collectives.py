import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from helpers.grading import Answer, Bar, Draw, Exercise, Prediction, require
from helpers.grading.probes import Message, Traffic
from helpers.grading.transfers import strict_requests
from helpers.ranks import run_ranks
from helpers.reference import collectives as reference

RANK_SECONDS = 10


def _point_to_point(answer: Answer, *args: Any) -> list[Message]:
    """Call the answer, refuse any collective, and return what it sent."""
    with strict_requests(answer), Traffic() as traffic:
        answer(*args)
    used = ", ".join(sorted({message.operation for message in traffic.collectives}))
    message = (
        f"Collectives are barred in this exercise, and yours runs `{used}`. Use sends and receives only."
    )
    require(not used, "barred", message)
    return traffic.sends


def _from_every_rank(tensor: Tensor) -> list[Tensor]:
    """For twins: every rank's tensor, fetched without tripping the probe on traffic."""
    everyones = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    with torch.utils._python_dispatch._disable_current_modes():
        dist.all_gather(everyones, tensor.contiguous())
    return everyones


pass_right = Exercise(
    reference.pass_right,
    seconds=RANK_SECONDS,
    hints=[
        "Run it with `run_ranks`, and read where each rank waits. What is each one waiting for?",
        "Somebody has to be receiving while the others send. Either the ranks take turns, or one of the two "
        "calls must not block.",
        "Start the send with `isend`, receive, and then wait for the send's request.",
    ],
)


@pass_right.starter
def given(tensor: Tensor) -> Tensor:
    rank, world_size = dist.get_rank(), dist.get_world_size()
    if world_size == 1:
        return tensor.clone()
    received = torch.empty_like(tensor)
    dist.send(tensor, (rank + 1) % world_size)
    dist.recv(received, (rank - 1) % world_size)
    return received


@pass_right.case("two ranks", ranks=2)
def pair(answer: Answer, draw: Draw) -> None:
    _point_to_point(answer, draw(3))


@pass_right.case("three ranks", ranks=3)
def odd_ring(answer: Answer, draw: Draw) -> None:
    _point_to_point(answer, draw(3))


@pass_right.case("four ranks, and a large tensor", ranks=4)
def large_message(answer: Answer, draw: Draw) -> None:
    _point_to_point(answer, draw.integers(100, 300, 701))


@pass_right.case(
    "one rank",
    cause="It works on several ranks, but not on one. A single rank is its own neighbour, and it cannot "
    "send to itself.",
    control=pair,
    explains_crash=True,
    ranks=1,
)
def alone(answer: Answer, draw: Draw) -> None:
    _point_to_point(answer, draw(3))


@pass_right.slips(
    passes_left="The tensors travel the wrong way: each rank should get that of the rank before it.",
    returns_own="Each rank gets its own tensor back.",
    pairs_up="Neighbours swap their tensors. They should all move one place round the ring.",
)
def slipped_pass(slip: str, tensor: Tensor) -> Tensor:
    rank, everyones = dist.get_rank(), _from_every_rank(tensor)
    source = {"passes_left": rank + 1, "returns_own": rank, "pairs_up": min(rank ^ 1, len(everyones) - 1)}[
        slip
    ]
    return everyones[source % len(everyones)]


gather_uneven = Exercise(
    reference.gather_uneven,
    seconds=RANK_SECONDS,
    barred=[
        Bar(
            ["all_gather_object", "gather_object", "broadcast_object_list", "send_object_list"],
            "It pickles, and does the very work that is yours here. Communicate with tensors.",
        )
    ],
    hints=[
        "`all_gather` needs the same shape on every rank. What must a rank know before it can arrange that?",
        "Use two collectives: a tiny one for the sizes, and then one for the data.",
        "Gather the row counts. Pad your rows to the largest count, and gather those. Cut each piece "
        "back to its own count, and join them.",
    ],
)


@gather_uneven.case("equal numbers of rows", ranks=3)
def equal_rows(answer: Answer, draw: Draw) -> None:
    answer(draw(2, 3))


@gather_uneven.case(
    "different numbers of rows",
    cause="Equal sizes work, but unequal ones do not. The ranks must agree on one shape before they gather.",
    control=equal_rows,
    explains_crash=True,
    ranks=3,
)
def unequal_rows(answer: Answer, draw: Draw) -> None:
    answer(draw([2, 4, 1][dist.get_rank()], 3))


@gather_uneven.case(
    "integers, with rows of zeros",
    cause="Float rows work on three ranks, but large integers and rows of zeros, on four ranks, do not. "
    "The result keeps the dtype of `rows`, and a row of zeros is a real row.",
    control=unequal_rows,
    explains_crash=True,
    ranks=4,
)
def loses_values(answer: Answer, draw: Draw) -> None:
    rows = draw.integers(2**40, dist.get_rank() + 2, 2)
    rows[-1] = 0
    answer(rows)


@gather_uneven.case(
    "a rank with no rows",
    cause="A rank with no rows goes wrong. It still has to take part in every collective.",
    control=unequal_rows,
    explains_crash=True,
    ranks=4,
)
def empty_rank(answer: Answer, draw: Draw) -> None:
    answer(draw([0, 3, 0, 1][dist.get_rank()], 2))


@gather_uneven.case(
    "no rows on any rank",
    cause="It goes wrong when no rank has a row. The result then has no rows, and keeps its width.",
    control=empty_rank,
    explains_crash=True,
    ranks=3,
)
def all_empty(answer: Answer, draw: Draw) -> None:
    answer(draw(0, 2))


@gather_uneven.case(
    "a width of 1, with NaN, infinities and -1 among the values",
    cause="It goes wrong for rows of width 1 that hold NaN, an infinity or -1. Any value can be real "
    "data, and the result keeps both axes.",
    control=unequal_rows,
    explains_crash=True,
    ranks=3,
)
def any_value(answer: Answer, draw: Draw) -> None:
    values = torch.tensor([torch.nan, torch.inf, -torch.inf, -1.0])
    answer(values[: [4, 1, 2][dist.get_rank()], None])


@gather_uneven.case("one rank", ranks=1)
def only_rank(answer: Answer, draw: Draw) -> None:
    answer(draw(2, 3))


@gather_uneven.slips(
    keeps_padding="The padding is still in your result. Cut each rank's piece back to its own count.",
    trims_by_own_count="You cut every piece to this rank's count. Each has its own.",
    no_gathering="Each rank returns only its own rows.",
)
def slipped_gather(slip: str, rows: Tensor) -> Tensor:
    padded = rows.new_zeros(int(max(map(int, _from_every_rank(torch.tensor([len(rows)]))))), rows.shape[1])
    padded[: len(rows)] = rows
    pieces = [piece if slip == "keeps_padding" else piece[: len(rows)] for piece in _from_every_rank(padded)]
    return rows if slip == "no_gathering" else torch.cat(pieces)


tree_broadcast = Exercise(
    reference.tree_broadcast,
    mutates=True,
    seconds=RANK_SECONDS,
    hints=[
        "After the first round, two ranks have the tensor. How many can have it after the second?",
        "Solve it for root 0 first. For any other root, number the ranks by their distance from it, "
        "and translate back when you name a peer.",
        "With `holders` = 1, 2, 4, ...: a place below `holders` sends to place + holders if that exists, "
        "and a place from `holders` to 2 × holders - 1 receives from place - holders.",
    ],
)


def _broadcast(answer: Answer, tensor: Tensor, *given_root: int) -> Tensor:
    world_size, root = dist.get_world_size(), given_root[0] if given_root else 0
    peers = [message.peer for message in _point_to_point(answer, tensor, *given_root)]
    everyones: list[Any] = [None] * world_size
    dist.all_gather_object(everyones, peers)
    served, queue = {root: 0}, [root]
    for sender in queue:
        for turn, peer in enumerate(everyones[sender], 1):
            if peer not in served:
                served[peer] = served[sender] + turn
                queue.append(peer)
    rounds, allowed = max(served.values()), math.ceil(math.log2(world_size))
    evidence = f"{rounds} rounds, where {allowed} are enough; ranks sent to {everyones}"
    if len(everyones[root]) == world_size - 1:
        message = (
            "The root sends to every rank itself, one after another. Ranks that have the tensor must help."
        )
        require(rounds <= allowed, "root_sends_all", message, evidence)
    message = "It takes too many rounds. In each one, every rank that has the tensor should pass it on."
    require(rounds <= allowed, "too_many_rounds", message, evidence)
    return tensor


@tree_broadcast.case("four ranks", ranks=4)
def four_ranks(answer: Answer, draw: Draw) -> object:
    return _broadcast(answer, draw(3), 0)


UNEVEN_TREE = (
    "Four ranks work, but this number, which is not a power of two, does not. In some round, a rank that "
    "has the tensor has nobody left to send it to."
)


@tree_broadcast.case("three ranks", cause=UNEVEN_TREE, control=four_ranks, explains_crash=True, ranks=3)
def three_ranks(answer: Answer, draw: Draw) -> object:
    return _broadcast(answer, draw(3), 0)


@tree_broadcast.case("seven ranks", cause=UNEVEN_TREE, control=four_ranks, explains_crash=True, ranks=7)
def seven_ranks(answer: Answer, draw: Draw) -> object:
    return _broadcast(answer, draw(3), 0)


@tree_broadcast.case(
    "five ranks",
    cause="Four ranks work, but five do not. The fifth needs a round of its own, in which only one rank"
    " sends.",
    control=four_ranks,
    explains_crash=True,
    ranks=5,
)
def five_ranks(answer: Answer, draw: Draw) -> object:
    return _broadcast(answer, draw(3), 0)


@tree_broadcast.case(
    "other roots",
    cause="Root 0 works, but another root does not. Any rank can be the root, and a peer is always named "
    "by its real rank.",
    control=seven_ranks,
    explains_crash=True,
    ranks=7,
)
def other_roots(answer: Answer, draw: Draw) -> object:
    return {f"root {root}": _broadcast(answer, draw(3), root) for root in (1, 3, 6)}


@tree_broadcast.case("a matrix of integers, with `root` left out", ranks=3)
def default_root(answer: Answer, draw: Draw) -> object:
    return _broadcast(answer, draw.integers(99, 2, 3))


@tree_broadcast.case("one rank", ranks=1)
def lone_root(answer: Answer, draw: Draw) -> object:
    return _broadcast(answer, draw(3), 0)


@tree_broadcast.slips(
    not_in_place="The other ranks' tensors do not change. Receive into the tensor that you are given.",
    ignores_root="You always broadcast from rank 0, whatever `root` says.",
    adds_instead="The root's tensor is added to the others. It should replace them.",
)
def slipped_broadcast(slip: str, tensor: Tensor, root: int = 0) -> None:
    everyones = _from_every_rank(tensor)
    added = tensor + everyones[root] * (dist.get_rank() != root)
    tensor.copy_({"not_in_place": tensor, "ignores_root": everyones[0], "adds_instead": added}[slip])


ring_all_reduce = Exercise(
    reference.ring_all_reduce,
    mutates=True,
    seconds=RANK_SECONDS,
    hints=[
        "Follow one chunk through the lesson's picture. Which chunk does rank r send in step s, and "
        "which one does it receive, modulo n? Each step is exercise 1, with its `wait()`.",
        "`tensor.view(-1).tensor_split(n)` always gives n views, even of too few elements; `chunk` does "
        "not. Size each receive buffer like the chunk that is arriving, not like the one that is leaving.",
        "For n - 1 steps, send chunk rank - step, and add what arrives into the chunk before it. Each "
        "rank then holds the finished chunk rank + 1. Pass those on for n - 1 more steps, overwriting.",
    ],
)


def _reduce(answer: Answer, tensor: Tensor) -> Tensor:
    """The tensor lies inside a larger buffer, as a gradient in a bucket does."""
    buffer = torch.cat([tensor.new_ones(2), tensor.flatten(), tensor.new_ones(2)])
    inside = buffer[2:-2].view(tensor.shape)
    sent = sum(message.bytes for message in _point_to_point(answer, inside)) // tensor.element_size()
    message = "You give the tensor new memory or a new shape. Write the sum into the memory that it has."
    in_place = inside.shape == tensor.shape and inside.untyped_storage().data_ptr() == buffer.data_ptr()
    require(in_place, "rebinds_storage", message)
    message = "You write outside the tensor, which is a view into a larger buffer."
    require((buffer[:2] == 1).all() and (buffer[-2:] == 1).all(), "writes_outside", message)
    budget = 2 * (tensor.numel() + dist.get_world_size())
    message = "A rank sends too much. Whole tensors cost more with every added rank: send one chunk per step."
    require(sent <= budget, "over_budget", message, f"sent {sent} elements; the budget is {budget}")
    return inside


@ring_all_reduce.case("two ranks, 4 elements", ranks=2)
def two_ranks(answer: Answer, draw: Draw) -> object:
    return _reduce(answer, draw(4))


@ring_all_reduce.case(
    "three ranks, 6 elements",
    cause="Two ranks work, but three do not. With two, left and right are the same rank and each phase has "
    "one step: check the neighbours, and which chunk moves in each step.",
    control=two_ranks,
    ranks=3,
)
def wrong_schedule(answer: Answer, draw: Draw) -> object:
    return _reduce(answer, draw(6))


@ring_all_reduce.case(
    "four ranks, 120 elements",
    cause="Three ranks work with 6 elements, but four ranks with 120 do not. Each of the two phases takes "
    "world size - 1 steps, and a chunk is 1 / world size of the tensor.",
    control=wrong_schedule,
    ranks=4,
)
def wrong_step_count(answer: Answer, draw: Draw) -> object:
    return _reduce(answer, draw(120))


@ring_all_reduce.case(
    "one rank",
    cause="A single rank goes wrong. It has the sum already, and nobody to send to.",
    control=two_ranks,
    explains_crash=True,
    ranks=1,
)
def single_rank(answer: Answer, draw: Draw) -> object:
    return _reduce(answer, draw(5))


@ring_all_reduce.case(
    "four ranks, and sizes that 4 does not divide",
    cause="A size that the world size does not divide goes wrong. Every element must be in a chunk, and each "
    "receive buffer must fit the chunk that arrives.",
    control=wrong_step_count,
    explains_crash=True,
    ranks=4,
)
def uneven_chunks(answer: Answer, draw: Draw) -> object:
    return {f"{size} elements": _reduce(answer, draw(size)) for size in (7, 10, 101)}


@ring_all_reduce.case(
    "four ranks, and very few elements",
    cause="Very small tensors go wrong. There may be fewer elements than ranks, or none, and `chunk` and "
    "`split` may return fewer pieces than there are ranks. A rank with nothing to send may still have "
    "something to receive.",
    control=uneven_chunks,
    explains_crash=True,
    ranks=4,
)
def too_few_chunks(answer: Answer, draw: Draw) -> object:
    return {f"{size} elements": _reduce(answer, draw(size)) for size in (5, 9, 3, 1, 0)}


@ring_all_reduce.case(
    "three ranks, and tensors that are not vectors",
    cause="Vectors work, but a tensor with several axes, or with none, does not. The tensor can have any "
    "shape, and `view(-1)` is a flat view of it.",
    control=too_few_chunks,
    explains_crash=True,
    ranks=3,
)
def not_flattened(answer: Answer, draw: Draw) -> object:
    return {f"shape {shape}": _reduce(answer, draw(*shape)) for shape in ((2, 5), (1, 4, 30), ())}


@ring_all_reduce.case(
    "three ranks, int64, float64 and float16",
    cause="float32 works, but another dtype does not. Whatever is sent, received or added must keep the "
    "tensor's own dtype.",
    control=uneven_chunks,
    explains_crash=True,
    ranks=3,
)
def buffer_dtype(answer: Answer, draw: Draw) -> object:
    tensors = draw.integers(2**40, 7), 1000 * draw(7, dtype=torch.float64), draw.integers(9, 7).half()
    return {str(tensor.dtype): _reduce(answer, tensor) for tensor in tensors}


@ring_all_reduce.case(
    "five ranks, and a large tensor",
    cause="Small tensors work on up to four ranks, but a large one on five ranks does not. The world size "
    "can be anything, and a buffer is not safe to read or overwrite until its request has been waited for.",
    control=uneven_chunks,
    ranks=5,
)
def large_tensor(answer: Answer, draw: Draw) -> object:
    return _reduce(answer, draw(400_003))[::997]


@ring_all_reduce.slips(
    unchanged="The tensor does not change. The sum must end up in it: "
    "`a = a + b` and `clone` make new tensors.",
    averages="Your result is the mean over the ranks. This all-reduce is a sum.",
    no_all_gather="Each rank ends with one finished chunk. The second phase is missing, or what it receives "
    "never reaches the tensor: `chunks[i] = x` only rebinds a name, and `copy_` writes.",
    adds_in_all_gather="The second phase adds too. Its chunks are finished sums, so they must overwrite.",
    spreads_unsummed="Each chunk ends up as one rank's own values. "
    "Either the first phase overwrites where it "
    "should add, or the second starts from a chunk that is not the finished one.",
    one_step_short="Each phase is one step short. It takes world size - 1.",
    one_step_too_many="Each phase takes one step too many, so some terms are added twice. "
    "It takes world size - 1.",
    drops_remainder="The elements left over after an even split are never summed.",
    only_neighbour="Each rank adds only its left neighbour's tensor.",
)
def slipped_ring(slip: str, tensor: Tensor) -> None:
    """Plays all the ranks' parts locally, with the slip, and keeps this rank's result."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    flats = [other.flatten() for other in _from_every_rank(tensor)]
    simple = {
        "unchanged": flats[rank],
        "averages": torch.stack(flats).sum(0) / ranks,
        "only_neighbour": flats[rank] + flats[rank - 1] * (ranks > 1),
    }
    if slip in simple:
        tensor.copy_(simple[slip].view(tensor.shape))
        return
    used = tensor.numel() - tensor.numel() % ranks * (slip == "drops_remainder")
    chunks = [flat[:used].tensor_split(ranks) for flat in flats]
    steps = ranks - 1 + {"one_step_short": -1, "one_step_too_many": 1}.get(slip, 0)
    phases = [(0, slip != "spreads_unsummed"), (1, slip == "adds_in_all_gather")]
    for first, adds in phases[: 1 if slip == "no_all_gather" else 2]:
        for step in range(steps):
            moving = [(r + first - step) % ranks for r in range(ranks)]
            for r, sent in enumerate([chunks[r][moving[r]].clone() for r in range(ranks)]):
                target = chunks[(r + 1) % ranks][moving[r]]
                target.copy_(target + sent if adds else sent)
    tensor.copy_(flats[rank].view(tensor.shape))


predicted_traffic = Prediction(
    reference.predicted_traffic,
    hints=[
        "Count the steps first, and then the size of what one rank sends in one step.",
        "A float32 is 4 bytes. All ranks send at the same time, so a step takes as long as one message.",
        "A ring of n ranks takes 2(n - 1) steps, each of 1/n of the tensor. A message takes its latency "
        "plus its bytes over the bandwidth. In a broadcast, every rank but one receives exactly once.",
    ],
)
TENSOR_BYTES = 4800


def _record(algorithm: Callable[[Tensor], None]) -> list[int]:
    with Traffic() as traffic:
        algorithm(torch.ones(TENSOR_BYTES // 4))
    return [message.bytes for message in traffic.sends]


@cache
def _sent(algorithm: Callable[[Tensor], None], ranks: int) -> list[list[int]]:
    """The size of each message that each rank really sends."""
    return run_ranks(_record, ranks, algorithm)


def _ring(ranks: int) -> list[int]:
    return _sent(reference.ring_all_reduce, ranks)[0]


_ITEMS: list[tuple[str, Callable[[], float], str]] = [
    (
        "ring_messages",
        lambda: len(_ring(5)),
        "There are two phases, and a chunk never returns to where it began.",
    ),
    ("ring_bytes", lambda: sum(_ring(5)), "Each message is one chunk. Count bytes, not elements."),
    ("pair_bytes", lambda: sum(_ring(2)), "Two ranks still make two chunks and two phases."),
    (
        "tree_bytes",
        lambda: sum(map(sum, _sent(reference.tree_broadcast, 5))),
        "A tree saves rounds. Count the receivers: does it save bytes too?",
    ),
    (
        "bandwidth_time",
        lambda: round(1000 * sum(_ring(5)) / TENSOR_BYTES * 2 / 50),
        "All links work at once, so the time is one rank's bytes over one link's bandwidth.",
    ),
    (
        "latency_time",
        lambda: round(sum(20 + size / 1200 for size in _ring(5))),
        "Each step pays the latency once, plus the time for one chunk.",
    ),
]
for _key, (_mistake, _measure, _why) in zip(reference.predicted_traffic(), _ITEMS, strict=True):
    predicted_traffic.item(_key, _mistake, _measure, _why)
