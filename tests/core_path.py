"""What must work on every system: python -m tests.core_path [CHAPTER ...]

With no chapter, it runs the core path's lessons and solutions, and a sample of the tests.
"""

import os
import subprocess
import sys
from pathlib import Path

from helpers.curriculum import CHAPTERS, CORE_PATH, START_HERE

ROOT = Path(__file__).parent.parent
SAMPLE = [
    "tests/end_to_end/test_commands.py",
    "tests/classroom/test_collection.py",
    "tests/data/test_atomic_write.py",
    "tests/classroom/test_overrides.py",
    "tests/device",
    "tests/diagnostics/test_command.py",
    "tests/diagnostics/test_files.py",
    "tests/diagnostics/test_libraries.py",
    "tests/diagnostics/test_programs.py",
    "tests/diagnostics/test_rules.py",
    "tests/diagnostics/test_same_view.py",
    "tests/grading/running/test_thread_exit.py",
    "tests/installer/test_torch_build.py",
    "tests/lookup",
    "tests/term",
    "tests/workspace/test_delivery.py",
    "tests/workspace/test_home.py",
    "tests/workspace/test_passed_answers.py",
    "tests/workspace/test_shadowing.py",
]
CANNOT_RUN = {
    26: (("win32", "darwin"), "only on Linux does gloo notice a dead peer at once"),
    27: (("win32",), "its C++ is built with g++ or clang"),
    28: (("win32", "darwin"), "Triton runs on Linux alone"),
}
LEAVE_PARTS_OUT_ON_WINDOWS = {29, 30, 32, 33}
"""For lack of a compiler or of git. They must run without an error, but cannot print what is saved."""


def reason_to_skip(number, asked_for):
    systems, reason = CANNOT_RUN.get(number, ((), ""))
    if sys.platform in systems:
        return reason
    return "" if asked_for or number in CORE_PATH else "it is off the core path; give its number to run it"


def main(numbers):
    chapters = []
    for chapter in (c for c in (START_HERE, *CHAPTERS) if c.number in numbers or not numbers):
        if reason := reason_to_skip(chapter.number, asked_for=bool(numbers)):
            print(f"Skipped {chapter.filename}: {reason}.", flush=True)
        else:
            chapters.append(chapter)
    if not chapters:
        return 1
    notebooks = [
        f"{folder}/{chapter.filename}" for chapter in chapters for folder in ("notebooks", "solutions")
    ]
    os.chdir(ROOT)
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    longest_first = [*filter(os.path.exists, notebooks[::-1]), *([] if numbers else SAMPLE)]
    is_lax = sys.platform == "win32" and LEAVE_PARTS_OUT_ON_WINDOWS & set(numbers)
    if is_lax:
        print("Some of these chapters leave parts out, so this run looks for errors only.", flush=True)
    options = [
        "--nbval-lax" if is_lax else "--nbval",
        "-q",
        "-rfEs",
        "-n",
        "2",
        "--no-loadscope-reorder",
        "-p",
        "no:cacheprovider",
    ]
    return subprocess.call([sys.executable, "-m", "pytest", *options, *longest_first], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main([int(number) for number in sys.argv[1:]]))
