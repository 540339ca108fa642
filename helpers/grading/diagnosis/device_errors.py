"""Run an answer that passes on the CPU again on the practice device, to find what a GPU would refuse."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from helpers.device.name import is_practice
from helpers.grading.running.attempt import Attempt
from helpers.grading.running.case_result import CaseResult
from helpers.grading.source.learner_code import functions_of, names_in, values_used_by

MOST_LONG_CASES = 2
CHOOSES_A_DEVICE = {"cuda", "is_cuda", "get_device", "mps", "accelerator", "choose_device"}
NOT_TRIED = (
    "Your answer asks which GPU there is, so it may do otherwise on a real one, and its errors on the "
    "practice device were not counted. "
    "Code that takes the device from its input, as in `device=x.device`, works wherever that input is."
)


def first_device_error(attempt: Attempt, results: Sequence[CaseResult]) -> CaseResult | None:
    """Any other failure there is ignored, because the simulation may be its cause."""
    if attempt.exercise.stays_on_cpu:
        return None
    cut_short = 0
    for result in results:
        if not result.actual.handled_objects:
            continue
        outcome = attempt.run_on_device(result)
        if outcome.is_about_device:
            if not (outcome.value and _chooses_a_device(attempt.answer)):
                return replace(result, actual=outcome)
            attempt.notes.append(NOT_TRIED)
            break
        cut_short += outcome.kind == "timed_out"
        if cut_short == MOST_LONG_CASES:
            break
    return None


def _chooses_a_device(answer: object) -> bool:
    """On a machine with a GPU, such an answer would have chosen the GPU."""
    names = {name for function in functions_of(answer) for name in names_in(function.__code__)}
    devices = [value for value in values_used_by(answer) if isinstance(value, str | torch.device)]
    return bool(names & CHOOSES_A_DEVICE) or any(str(d) == "cpu" and not is_practice(d) for d in devices)
