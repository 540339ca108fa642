"""The process in which a script runs. Its arguments: SETTINGS SCRIPT [ARGS...], the first as JSON."""

import contextlib
import json
import os
import runpy
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import torch.distributed as dist

from helpers.diagnostics.files.protection import Protection
from helpers.diagnostics.observing.events import Listener
from helpers.diagnostics.watcher import Watcher
from helpers.ranks import without_libuv


class ReportFile(Listener):
    """It is written as the run goes on too, since a segmentation fault leaves no chance to."""

    def __init__(self, report: str, steps: int, patience: float, scratch: str, trust_programs: bool) -> None:
        self.file = open(report, "w", encoding="utf-8")  # noqa: SIM115
        self.watcher = Watcher(
            steps, patience, Protection(Path(scratch), trust_programs), if_ignored=self.write_and_exit
        )
        self.watcher.run.listen(self)

    def on_step(self, optimizer: Any) -> None:
        if self.watcher.run.steps.bit_count() == 1:
            self.write(is_final=False)

    def write(self, is_final: bool) -> None:
        self.file.write(json.dumps({"is_final": is_final, "report": self.watcher.report().as_json()}) + "\n")
        self.file.flush()

    def write_and_exit(self) -> None:
        self.write(is_final=True)
        sys.stdout.flush()
        os._exit(0)


def main() -> None:
    settings, script, *arguments = sys.argv[1:]
    report = ReportFile(**json.loads(settings))
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).resolve().parent))
    if dist.is_torchelastic_launched() and without_libuv.is_needed():
        without_libuv.switch_off()  # Our `torchrun` did so in the rank's first process only.
    _make_way_for_the_users_helpers()
    with contextlib.suppress(BaseException), report.watcher.watching():  # The report has the traceback.
        runpy.run_path(os.path.abspath(script), run_name="__main__")
    report.write(is_final=True)


def _make_way_for_the_users_helpers() -> None:
    own = PathFinder.find_spec("helpers", sys.path[:1])
    if own and own.origin != sys.modules["helpers"].__file__:
        for name in [name for name in sys.modules if name.partition(".")[0] == "helpers"]:
            del sys.modules[name]


if __name__ == "__main__":
    main()
