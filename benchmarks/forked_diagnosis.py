"""Diagnose many scripts without importing torch for each."""

import json
import os
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path

from helpers.diagnostics.defaults import PATIENCE, STEPS
from helpers.diagnostics.report import Report
from helpers.execution import processes


def diagnose_quickly(script: Path, steps: int = STEPS) -> Report:
    """As the command does, but in a fork of a process that has imported torch."""
    with tempfile.TemporaryDirectory() as folder:
        child, pipe = processes.start(
            _run, script.resolve(), steps, folder, scratch=Path(folder), name="script"
        )
        try:
            return Report.from_json(pipe.recv())
        finally:
            processes.end(child)


def _run(pipe: Connection, script: Path, steps: int, folder: str) -> None:
    import torch

    from helpers.diagnostics import child

    torch.set_num_threads(1)
    os.chdir(folder)
    files = {"report": "report", "scratch": str(Path(folder, "scratch")), "trust_programs": False}
    sys.argv = ["", json.dumps({"steps": steps, "patience": PATIENCE, **files}), str(script)]
    child.main()
    pipe.send(json.loads(Path(folder, "report").read_text(encoding="utf-8").splitlines()[-1])["report"])
