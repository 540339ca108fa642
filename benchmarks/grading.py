"""What `course grade` costs on lab 09, confined and not: python benchmarks/grading.py"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from helpers.workspace.delivery import material

SIZES = (30, 300)
SLIPS = [("keepdim=True", "keepdim=False"), (".mean()", ".sum()"), ("1 - ", "1 + "), ("amax", "amin")]


def write_class(folder: Path, size: int) -> None:
    """Half of the students make one or two slips. No two files are equal, so each one is really run."""
    solved, rng = (material() / "solutions" / "09_losses.ipynb").read_text(encoding="utf-8"), random.Random(0)
    folder.mkdir()
    for number in range(size):
        text = solved.replace("import torch\\n", f"import torch  # student {number}\\n", 1)
        for right, wrong in rng.sample(SLIPS, rng.choice([0, 0, 1, 2])):
            text = text.replace(right, wrong)
        (folder / f"student{number:03d}.ipynb").write_text(text, encoding="utf-8")


def measure(folder: Path, size: int, *flags: str, lab: str = "09") -> dict[str, float]:
    out = f"{folder}-out{''.join(flags)}"
    command = [sys.executable, "-m", "helpers", "grade", str(folder), "--lab", lab, "--out", out, *flags]
    before, start, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter(), 0
    # The fork server is never waited for, so its time, with that of its children, is read while it lives.
    servers: dict[int, float] = {}
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, run.memory_info().rss)
                servers |= {child.pid: sum(child.cpu_times()[:4]) for child in run.children()}
            time.sleep(0.05)
    if run.returncode:
        raise SystemExit("course grade failed.")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime + sum(servers.values())
    return {"seconds": time.perf_counter() - start, "cpu_seconds_each": cpu / size, "parent_mb": peak / 2**20}


def main() -> None:
    figures: dict[str, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for size in SIZES:
            write_class(folder := Path(scratch) / f"class{size}", size)
            confined, plain = measure(folder, size), measure(folder, size, "--unconfined")
            ratios = {key: confined[key] / plain[key] for key in plain}
            figures |= {f"{size} confined": confined, f"{size} unconfined": plain, f"{size} ratio": ratios}
    print(json.dumps({name: {k: round(v, 2) for k, v in run.items()} for name, run in figures.items()}))


if __name__ == "__main__":
    main()
