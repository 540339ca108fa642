"""What the two sweeps share: which exercises to take, a process to grade in, and the saved verdicts."""

import argparse
import json
import linecache
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Self

from helpers.checks import find_exercise, unavailable
from helpers.classroom.limits import Limits, Watch
from helpers.curriculum import chapter_of, chapters_with_labs, find_lab
from helpers.execution import processes
from helpers.grading import grade
from tests import answers

SAVED = Path(__file__).parent.parent / "runs"
LONGEST_CHECK_SECONDS = 900
PATIENCE = 4
"""What may hang gets about this many times as long for one case as the reference takes for all."""
TRAINS = {
    *("train_spiral", "train_cnn", "quantize_within_budget"),
    *("train_item_map", "train_with_diary", "train_on_shards", "train_from_scratch"),
}
COMPILES = {
    *("compilations", "limit_and_score", "FadeIn", "gelu_backend", "register_gate", "make_leveller"),
    *("export_outcomes", "PaddedPool", "EarlyExit", "export_onnx", "export_pte"),
}


@dataclass(frozen=True)
class Job:
    """One check to run. The answer is `source`, or without that the known answer with this `label`."""

    exercise: str
    label: str
    source: str = ""
    seed: int = 0
    diagnosed: bool = False
    case_seconds: float | None = None

    @property
    def key(self) -> str:
        return f"{self.seed} {self.label}"


@dataclass(frozen=True)
class Verdict:
    status: str
    """That of the result, or "lost" if the process died, hung or ran out of memory."""
    mistake: str | None
    evidence: str
    seconds: float

    @property
    def refused(self) -> bool:
        return self.status in ("wrong", "crashed", "timed_out", "not_attempted")


def is_costly(name: str) -> bool:
    """Whether its check trains, compiles or starts ranks."""
    exercise = find_exercise(name)
    return name in TRAINS | COMPILES or exercise.isolated or any(case.ranks for case in exercise.cases)


def reference_source(name: str) -> str:
    return chapter_of(name).regions[name]


@cache
def known_answers(name: str) -> dict[str, Callable[..., Any]]:
    """The answers in `tests/answers` and the known mistakes, by labels that start with "right" or "wrong"."""
    answers.load(name)
    right = [(answer.__name__, answer) for exercise, answer in answers.RIGHT if exercise == name]
    wrong = [(mistake.cause.id, mistake.answer) for mistake in find_exercise(name).mistakes]
    wrong += [
        (getattr(a, "__name__", mistake), a) for exercise, a, mistake in answers.WRONG if exercise == name
    ]
    return {
        f"{kind} {number} {title}": answer
        for kind, found in (("right", right), ("wrong", wrong))
        for number, (title, answer) in enumerate(found)
    }


def parse_arguments(description: str | None) -> argparse.Namespace:
    """`names` in the result holds the exercises that were asked for, and that this machine can check."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("only", nargs="*", help="chapter numbers or exercise names (default: all)")
    parser.add_argument("--redo", action="store_true", help="forget their saved verdicts first")
    parser.add_argument("--report", action="store_true", help="run nothing, and report what is saved")
    arguments = parser.parse_args()
    names: list[str] = []
    try:
        for word in arguments.only or [str(chapter.number) for chapter in chapters_with_labs()]:
            names += find_lab(word).exercises if word.isdigit() else [find_exercise(word).name]
    except LookupError as error:
        parser.error(str(error))
    arguments.names = [name for name in names if unavailable(name) is None]
    if left_out := [name for name in names if name not in arguments.names]:
        print(f"Left out, for lack of a tool: {', '.join(left_out)}")
    return arguments


class Ledger:
    """One exercise's verdicts in one sweep. Each is saved as it arrives, so that a run can resume."""

    def __init__(self, sweep: str, name: str, *, forget: bool = False) -> None:
        self._path = SAVED / sweep / f"{name}.jsonl"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if forget:
            self.clear()
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        self.verdicts = {key: Verdict(**fields) for key, fields in map(json.loads, lines)}

    def add(self, job: Job, verdict: Verdict) -> None:
        self.verdicts[job.key] = verdict
        with self._path.open("a") as file:
            file.write(json.dumps([job.key, asdict(verdict)]) + "\n")

    def clear(self) -> None:
        self.verdicts = {}
        self._path.unlink(missing_ok=True)


class Grader:
    """Grades in a child process, which stays warm, and is replaced when an answer ruins it."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self._child: tuple[BaseProcess, Connection] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.restart()
        self._scratch.cleanup()

    def restart(self) -> None:
        if self._child:
            processes.end(self._child[0])
            self._child[1].close()
        self._child = None

    def grade(self, job: Job, seconds: float = LONGEST_CHECK_SECONDS) -> Verdict:
        self._child = self._child or processes.start(_serve, scratch=Path(self._scratch.name), name="grader")
        process, pipe = self._child
        watch, start, reason = Watch(process, [], Limits(memory_mb=6000)), time.monotonic(), ""
        try:
            pipe.send(job)
            while not reason and not pipe.poll(0.5):
                if watch.over_memory():
                    reason = "took too much memory"
                elif time.monotonic() - start > seconds:
                    reason = f"hung for {seconds:g} s"
            if not reason:
                return pipe.recv()
        except (EOFError, OSError):
            process.join(2)
            reason = processes.describe_exit(process.exitcode)
        self.restart()
        return Verdict("lost", None, f"The process {reason}.", time.monotonic() - start)


def _serve(pipe: Connection) -> None:
    while True:
        pipe.send(_verdict(pipe.recv()))


def _verdict(job: Job) -> Verdict:
    exercise = find_exercise(job.exercise)
    answer = _defined(job.exercise, job.source) if job.source else known_answers(job.exercise)[job.label]
    limit, start = exercise.seconds, time.monotonic()
    exercise.seconds = min(limit, job.case_seconds or limit)
    result = grade(exercise, answer, job.seed, diagnosed=job.diagnosed)
    exercise.seconds = limit
    return Verdict(result.status, result.mistake, result.evidence, round(time.monotonic() - start, 3))


def _defined(name: str, source: str) -> Callable[..., Any]:
    """As in a notebook's cell, since a check refuses whatever belongs to the reference's module."""
    namespace = {**vars(import_module(f"helpers.reference.{chapter_of(name).name}")), "__name__": "__main__"}
    filename = f"<{name} {hash(source)}>"
    linecache.cache[filename] = (0, None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), namespace)
    return namespace[name]
