"""Run an answer that passes on the CPU again on the practice device, to find what a GPU would refuse."""

from collections.abc import Sequence
from dataclasses import replace

from helpers.grading.running.attempt import Attempt
from helpers.grading.running.case_result import CaseResult
from helpers.grading.running.on_device import PICKS_A_DEVICE
from helpers.grading.source.gpu_questions import takes_another_path_on_a_gpu

MOST_LONG_CASES = 2
NOT_COUNTED = (
    "Your answer has a branch for real GPUs, which the practice device does not take. So the error below was "
    "not counted: see that your branch prevents it. Code that takes the device from its input, as in "
    "`device=x.device`, needs no such branch."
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
        attempt.notes += {PICKS_A_DEVICE}.intersection(outcome.notes)
        if outcome.is_about_device:
            if not (outcome.value and takes_another_path_on_a_gpu(attempt.answer)):
                return replace(result, actual=outcome)
            attempt.notes.append(f"{NOT_COUNTED}\n{outcome.detail}")
            break
        cut_short += outcome.kind == "timed_out"
        if cut_short == MOST_LONG_CASES:
            break
    return None
