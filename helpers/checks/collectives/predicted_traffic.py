from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from helpers.grading import Prediction
from helpers.grading.probes import Traffic
from helpers.ranks import run_ranks
from helpers.reference import collectives as reference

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


def _message_sizes(algorithm: Callable[[Tensor], None]) -> list[int]:
    with Traffic() as traffic:
        algorithm(torch.ones(TENSOR_BYTES // 4))
    return [message.bytes for message in traffic.sends]


@cache
def _sent(algorithm: Callable[[Tensor], None], ranks: int) -> list[list[int]]:
    """The size of each message that each rank really sends."""
    return run_ranks(_message_sizes, ranks, algorithm)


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
