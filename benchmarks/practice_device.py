"""What the practice device adds to `course grade`: python -m benchmarks.practice_device [LAB ...]

Every answer is right, so that each one gets its run on the device. Start-up is left out, by subtracting a
small class's cost from a larger one's.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.grading import measure
from helpers.curriculum import PACKAGE, Chapter, find_lab, material

LABS = ["08", "09", "10"]
SMALL, LARGE = 2, 32
SWITCH = "if attempt.exercise.stays_on_cpu:"


def copy_of_the_course(folder: Path, *, on_device: bool) -> Path:
    shutil.copytree(PACKAGE, folder / "helpers")
    shutil.copytree(material() / "solutions", folder / "solutions")
    module = folder / "helpers" / "grading" / "diagnosis" / "device_errors.py"
    source = module.read_text(encoding="utf-8")
    assert SWITCH in source
    module.write_text(source if on_device else source.replace(SWITCH, "if True:"), encoding="utf-8")
    return folder


def cpu_seconds_each(course: Path, lab: Chapter) -> float:
    solved, totals = (course / "solutions" / lab.filename).read_text(encoding="utf-8"), []
    os.environ.update(PYTHONPATH=str(course), PYTHONSAFEPATH="1")
    for size in (SMALL, LARGE):
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch) / "class").mkdir()
            for number in range(size):
                text = solved.replace("import torch\\n", f"import torch  # student {number}\\n", 1)
                (folder / f"student{number}.ipynb").write_text(text, encoding="utf-8")
            totals.append(size * measure(folder, size, lab=lab.name)["cpu_seconds_each"])
    return (totals[1] - totals[0]) / (LARGE - SMALL)


def main() -> None:
    ratios = {}
    with tempfile.TemporaryDirectory() as scratch:
        courses = [copy_of_the_course(Path(scratch, str(on)), on_device=on) for on in (True, False)]
        for lab in sys.argv[1:] or LABS:
            with_it, without = (cpu_seconds_each(course, find_lab(lab)) for course in courses)
            ratios[lab] = round(with_it / without, 2)
            print(f"lab {lab}: {with_it:.2f} CPU seconds each, against {without:.2f}", flush=True)
    print(json.dumps(ratios))


if __name__ == "__main__":
    main()
