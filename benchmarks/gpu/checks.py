"""Check every solution in a process that is using its GPU: python -m benchmarks.gpu.checks [LAB ...]"""

import sys
import traceback
from collections import Counter

import torch

from benchmarks.gpu.lessons import run_cell
from helpers import check
from helpers.classroom.assignment import Assignment
from helpers.curriculum import chapters_with_labs, find_lab
from helpers.device import choose_device


def main(labs: list[str]) -> int:
    weight, counts = torch.ones(2, device=choose_device(), requires_grad=True), Counter[str]()
    for chapter in map(find_lab, labs) if labs else chapters_with_labs():
        answers = {"__name__": "__main__"}
        try:
            run_cell(
                "\n".join([Assignment(chapter).setup, *chapter.regions.values()]),
                f"<{chapter.name}>",
                answers,
            )
        except ImportError as error:
            print(
                f"lab {chapter.number:02d} is left out: {traceback.format_exception_only(error)[-1].strip()}"
            )
            continue
        for name in chapter.exercises:
            counts[(result := check(answers[name], name)).status] += 1
            if not result.passed:
                print(result.feedback[:400], flush=True)
        (gradient,) = torch.autograd.grad((3 * weight).sum(), weight)
        assert gradient.device == weight.device and gradient.tolist() == [3, 3], "A check has left a trace."
    print(", ".join(f"{count} {status}" for status, count in counts.items()))
    return counts.total() - counts["passed"] - counts["unavailable"]


if __name__ == "__main__":
    sys.exit(bool(main(sys.argv[1:])))
