"""AMP and torch.compile against eager float32, on a GPT's step: python -m benchmarks.amp_and_compile

Each figure is a speed-up, so more is better. A version is timed only if its first loss agrees with eager's.
"""

import copy
import json
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from helpers.device import choose_device
from helpers.gpt import GPT
from helpers.hardware import best_seconds

ON_A_GPU = {"vocab": 8192, "context": 512, "width": 768, "heads": 12, "layers": 4}
ON_A_CPU = {"vocab": 64, "context": 32, "width": 64, "heads": 2, "layers": 1}
BATCH = 16
VERSIONS = {"eager": (False, False), "amp": (True, False), "compile": (False, True), "both": (True, True)}


def training_step(model: nn.Module, windows: Tensor, amp: bool, compiled: bool) -> Callable[[], Tensor]:
    optimizer, device = torch.optim.AdamW(model.parameters(), lr=1e-4), windows.device
    has_bfloat16 = device.type != "cuda" or torch.cuda.is_bf16_supported(including_emulation=False)
    scaler = torch.amp.GradScaler(device.type, enabled=amp and not has_bfloat16)
    forward = torch.compile(model) if compiled else model

    def step() -> Tensor:
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16 if has_bfloat16 else torch.float16, enabled=amp):
            loss = F.cross_entropy(forward(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        return loss.detach()

    return step


def speedups(device: torch.device, versions: dict[str, tuple[bool, bool]]) -> dict[str, float]:
    sizes = ON_A_CPU if device.type == "cpu" else ON_A_GPU
    torch.manual_seed(0)
    model = GPT(**sizes).to(device)
    windows = torch.randint(sizes["vocab"], (BATCH, sizes["context"] + 1), device=device)
    losses, seconds = {}, {}
    for name, options in versions.items():
        step = training_step(copy.deepcopy(model), windows, *options)
        losses[name] = step().item()
        if not math.isclose(losses[name], losses["eager"], rel_tol=0.01):
            raise ValueError(f"The first losses differ: {losses}")
        seconds[name] = best_seconds(step, device, repeats=10)
    return {name: round(seconds["eager"] / spent, 2) for name, spent in seconds.items()}


if __name__ == "__main__":
    print(json.dumps({"device": str(device := choose_device()), **speedups(device, VERSIONS)}))
