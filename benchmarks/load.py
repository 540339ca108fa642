"""Verdicts on a quiet and on a busy machine: python -m benchmarks.load [BUSY_PROCESSES]"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from helpers.checks import find_exercise
from helpers.classroom import grade_file
from helpers.grading import grade
from helpers.workspace.delivery import material

LABS = ("06_backprop_by_hand", "12_training_loop", "22_collectives")


@contextmanager
def busy(processes: int) -> Iterator[None]:
    spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(processes)]
    try:
        yield
    finally:
        for process in spinning:
            process.kill()
            process.wait()


def never_ends(x: Any, dim: int = -1) -> None:
    while True:
        pass


def measure() -> dict[str, str]:
    figures = {}
    for lab in LABS:
        start, report = time.perf_counter(), grade_file(material() / "solutions" / f"{lab}.ipynb")
        figures[lab] = f"{report.score} of {len(report.results)} in {time.perf_counter() - start:.0f} s"
    start, result = time.perf_counter(), grade(find_exercise("softmax"), never_ends)
    return figures | {"an endless loop": f"{result.status} in {time.perf_counter() - start:.0f} s"}


def main() -> None:
    processes = int(sys.argv[1]) if sys.argv[1:] else 10
    grade_file(material() / "solutions" / f"{LABS[0]}.ipynb")  # Starts the fork server.
    quiet = measure()
    with busy(processes):
        print(json.dumps({"quiet": quiet, f"beside {processes} busy processes": measure()}, indent=1))


if __name__ == "__main__":
    main()
