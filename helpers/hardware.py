"""What a device can do: published figures for a few GPUs, and measured ones for this machine."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from helpers.device import synchronize


@dataclass(frozen=True)
class Card:
    """Peak FLOP/s for dense 16-bit matrix products, bytes of memory, and bytes per second."""

    flops: float
    memory: float
    bandwidth: float


CARDS = {
    # https://sysrqmts.com/en/gpus/nvidia/tesla/t4 (float16)
    "T4": Card(65e12, 16e9, 320e9),
    # https://glennklockwood.com/garden/processors/A100
    "A100 40GB SXM": Card(312e12, 40e9, 1555e9),
    # The same, and https://www.thundercompute.com/blog/nvidia-a100-specs-full-guide for the bandwidth.
    "A100 80GB SXM": Card(312e12, 80e9, 2039e9),
    # https://glennklockwood.com/garden/processors/h100: half of the sparse figure, rounded to 1,979.
    "H100 SXM": Card(989.5e12, 80e9, 3350e9),
}


@dataclass(frozen=True)
class Roofline:
    """The most FLOP/s, and the most bytes per second, that a device delivers."""

    flops: float
    bandwidth: float

    @property
    def ridge(self) -> float:
        """The FLOPs per byte from which arithmetic, and not memory, is the limit."""
        return self.flops / self.bandwidth


@dataclass(frozen=True)
class Work:
    """One call: its FLOPs, the least bytes that it must read and write, and its time."""

    flops: float
    bytes: int
    seconds: float

    @property
    def intensity(self) -> float:
        return self.flops / self.bytes


def best_seconds(action: Callable[[], object], device: torch.device | str = "cpu", repeats: int = 5) -> float:
    """The shortest of several calls, after one to warm up. Waits for a GPU to finish each."""
    times = []
    for _ in range(1 + repeats):
        synchronize(device)
        start = time.perf_counter()
        action()
        synchronize(device)
        times.append(time.perf_counter() - start)
    return min(times[1:])


def measure_roofline(device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32) -> Roofline:
    """Time a large matrix product, and an addition of tensors too large for most caches.

    On CUDA, the float32 figure follows `torch.set_float32_matmul_precision`, which switches TF32 on.
    """
    side = 1024 if torch.device(device).type == "cpu" else 4096
    matrix = torch.ones(side, side, device=device, dtype=dtype)
    a, b = (torch.ones(2**25, device=device, dtype=dtype) for _ in range(2))
    return Roofline(
        flops=2 * side**3 / best_seconds(lambda: matrix @ matrix, device),
        bandwidth=3 * a.nbytes / best_seconds(lambda: a.add_(b), device),
    )


@torch.no_grad()
def measure_work(function: Callable[..., Any], *inputs: Tensor, flops: float | None = None) -> Work:
    """Time `function(*inputs)`. Its bytes are those of the inputs, the result and a module's parameters.

    Without `flops`, `FlopCounterMode` counts them, and it sees matrix products and convolutions only.
    """
    if not inputs:
        raise ValueError("Pass the function's tensors too, as in measure_work(torch.matmul, a, b).")
    with FlopCounterMode(display=False) as counter:
        result = function(*inputs)
    flops = counter.get_total_flops() if flops is None else flops
    if flops <= 0:
        raise ValueError("No FLOPs were counted. For anything but a matrix product, pass `flops=`.")
    weights = list(function.parameters()) if isinstance(function, nn.Module) else []
    moved = sum(leaf.nbytes for leaf in tree_leaves([inputs, weights, result]) if isinstance(leaf, Tensor))
    return Work(flops, moved, best_seconds(lambda: function(*inputs), inputs[0].device))
