"""`course diagnose`: runs a script in a watched process, and reads its report."""

import contextlib
import json
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import psutil

from helpers.diagnostics.files import supervisor
from helpers.diagnostics.files.overlay import Overlay, new_scratch
from helpers.diagnostics.report import Report
from helpers.execution.processes import describe_exit

LARGEST_SCRIPT = 5_000_000
SECONDS_TO_EXIT = 10
"""After the report, for the script's threads and `atexit` functions."""


class ScriptError(Exception):
    pass


def diagnose_script(
    script: Path, arguments: list[str], steps: int, patience: float, quiet: bool, trust_programs: bool
) -> Report:
    """With `quiet`, the script's prints go to stderr."""
    _require_python(script)
    overlay = Overlay(new_scratch())
    is_supervised = not trust_programs and supervisor.works_here()
    with tempfile.TemporaryDirectory() as folder:
        overlay.note_creation(reports := Path(folder, "reports.jsonl").resolve())
        reports.touch()
        settings = {
            "report": str(reports),
            "steps": steps,
            "patience": patience,
            "scratch": str(overlay.scratch),
            "trust_programs": trust_programs or is_supervised,
        }
        command = [sys.executable, "-P", "-m", "helpers.diagnostics.child", json.dumps(settings), str(script)]
        start = partial(psutil.Popen, [*command, *arguments], stdout=2 if quiet else None)
        child = supervisor.supervised(overlay, start) if is_supervised else start()
        before = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the child, which then reports.
        try:
            _wait(child, reports)
        finally:
            signal.signal(signal.SIGINT, before)
        is_final, report = _latest(reports)
    overlay.close()
    report.add_files(overlay)
    if not is_final:
        report.ending = "finished" if child.returncode == 0 else "crashed"
        report.summary = f"The script {describe_exit(child.returncode)}, with no traceback."
        report.not_observed = [f"All that came after step {report.steps:,}, when the last report was kept."]
    return report


def _wait(child: psutil.Popen, reports: Path) -> None:
    """Leaves nothing running that the script started."""
    family, deadline = {child}, None
    while deadline is None or time.monotonic() < deadline:
        with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
            child.returncode = child.wait(0.25)
            break
        with contextlib.suppress(psutil.Error):
            family = {child, *child.children(recursive=True)}
        if deadline is None and _latest(reports)[0]:
            deadline = time.monotonic() + SECONDS_TO_EXIT
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _latest(reports: Path) -> tuple[bool, Report]:
    *whole_lines, _ = reports.read_text(encoding="utf-8").split("\n")
    entry = json.loads(whole_lines[-1]) if whole_lines else None
    return (entry["is_final"], Report.from_json(entry["report"])) if entry else (False, Report())


def _require_python(script: Path) -> None:
    if not script.is_file():
        raise ScriptError(
            f"{script} is a folder: name the script in it."
            if script.is_dir()
            else f"There is no file {script}."
        )
    if script.suffix == ".ipynb":
        raise ScriptError(
            f"{script} is a notebook. In it, run `from helpers import diagnose`, and put the training "
            "cell's code under `with diagnose():`."
        )
    if script.stat().st_size > LARGEST_SCRIPT:
        raise ScriptError(
            f"{script} has more than {LARGEST_SCRIPT:,} bytes, so it is not taken for a script."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(script.read_bytes(), str(script), "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        advice = " Save it as UTF-8." if "null bytes" in str(error) or "decode" in str(error) else ""
        raise ScriptError(f"Python cannot read {script}. {type(error).__name__}: {error}.{advice}") from error
