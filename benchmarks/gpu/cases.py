"""Run the references in their checks' cases on a real device: python -m benchmarks.gpu.cases [EXERCISE ...]

It does what the practice device simulates: a case's tensors are on the device, and the reference's own are
where it puts them. A case whose own code needs the CPU or ranks is left out.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from helpers.checks import find_exercise, unavailable
from helpers.curriculum import chapters_with_labs
from helpers.device import choose_device
from helpers.device.placement import caller, nearest
from helpers.device.simulation import FACTORIES
from helpers.grading import Answer, Exercise
from helpers.grading.prediction import Prediction
from helpers.grading.running import answer as running
from helpers.grading.running.runner import CaseRunner


class _CasesTensorsOn(TorchFunctionMode):
    """They are made on the CPU and then moved, since the cases' generators are the CPU's."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func not in FACTORIES or (kwargs or {}).get("device") or not isinstance(result, Tensor):
            return result
        if nearest(caller(), "course", "user").f_globals["__name__"].startswith("helpers.reference"):
            return result
        return result.detach().to(self._device).requires_grad_(result.requires_grad)


@contextmanager
def _modules_moved_to(device: torch.device) -> Iterator[None]:
    call = Answer.catching

    def call_and_move(*args: Any, **kwargs: Any) -> Any:
        result = call(*args, **kwargs)
        return result.to(device) if isinstance(result, nn.Module) else result

    with mock.patch.object(Answer, "catching", call_and_move):
        yield


def outcomes_on(device: torch.device, exercise: Exercise) -> Counter[str]:
    """Prints each case in which the reference raises."""
    reference, counts = (
        CaseRunner(exercise, 0).implementation(exercise.reference, trusted=True),
        Counter[str](),
    )
    for case in exercise.cases:
        if case.ranks:
            counts["left out"] += 1
            continue
        with _CasesTensorsOn(device), _modules_moved_to(device):
            outcome = running.run_case(case.scenario, reference, [], seed=0)
        if (
            outcome.kind == "raised" and "HigherOrderOp" in outcome.value
        ):  # `torch.cond` cannot trace our mode.
            counts["left out"] += 1
            continue
        counts[{"observed": "ran", "raised": "raised"}.get(outcome.kind, "left out")] += 1
        if outcome.kind == "raised":
            print(f"{exercise.name}, {case.title}: {outcome.value}", flush=True)
    return counts


def main(names: list[str]) -> int:
    device, counts = choose_device(), Counter[str]()
    for name in names or [name for chapter in chapters_with_labs() for name in chapter.exercises]:
        if unavailable(name) is None:
            exercise = find_exercise(name)
            if not (exercise.stays_on_cpu or exercise.isolated or isinstance(exercise, Prediction)):
                counts += outcomes_on(device, exercise)
    print(
        f"cases on {device}: " + ", ".join(f"{counts[kind]} {kind}" for kind in ("ran", "raised", "left out"))
    )
    return counts["raised"]


if __name__ == "__main__":
    sys.exit(bool(main(sys.argv[1:])))
