"""The parent of a grading run. It enforces the limits, since only a parent can."""

import tempfile
import threading
import time
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from helpers import processes
from helpers.classroom.assignment import Assignment
from helpers.classroom.job import Job, Place, do
from helpers.classroom.limits import Limits, Watch
from helpers.classroom.submission import Submission, SubmissionError, read_submission
from helpers.curriculum import Chapter
from helpers.grading import Result
from helpers.work_limit import MachineBusyError, WorkLimit

START_SECONDS = 180.0
POLL_SECONDS = 0.1
MOST_LEFT_OUT = 4
TOO_SLOW = "did not finish in time"


class StoppedError(Exception):
    pass


@dataclass
class LabReport:
    chapter: Chapter | None
    results: dict[str, Result] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def score(self) -> int:
        return sum(result.passed for result in self.results.values())

    @property
    def passed(self) -> bool:
        return 0 < self.score == len(self.results)

    def feedback(self, name: str) -> str:
        """A private exercise has no hint that a student could ask for."""
        text = self.results[name].feedback
        is_ours = self.chapter and name in self.chapter.exercises
        return text if is_ours else text.removesuffix(f"\n`hint({name})` gives a nudge.")

    def as_json(self) -> dict[str, object]:
        fields = ("status", "passed", "mistake")
        return {
            "chapter": self.chapter and self.chapter.number,
            "passed": self.passed,
            "score": self.score,
            "max_score": len(self.results),
            "exercises": [
                {
                    "name": name,
                    **{key: getattr(result, key) for key in fields},
                    "feedback": self.feedback(name),
                }
                for name, result in self.results.items()
            ],
            "notes": self.notes,
        }


def grade_file(path: Path, cell_seconds: float = Limits.cell_seconds) -> LabReport:
    return grade_submission(read_submission(path), Limits(cell_seconds))


def grade_submission(
    submission: Submission, limits: Limits, threads: int | None = None, stop: threading.Event | None = None
) -> LabReport:
    """A statement or an exercise that breaks a limit, or kills its process, is left out of a new run."""
    assignment = submission.assignment
    report = LabReport(assignment.chapter, notes=[*submission.doubts, *submission.notes])
    left_out: set[Place] = set()
    while todo := [name for name in assignment.exercises if name not in report.results]:
        if definitions_only := len(left_out) >= MOST_LEFT_OUT:
            report.notes.append("So many statements had to be left out that only definitions were run.")
        if len(left_out) >= 2 * MOST_LEFT_OUT:
            raise SubmissionError(f"Even its definitions cannot be run. {report.notes[-2]}")
        with tempfile.TemporaryDirectory(prefix="course-check-", ignore_cleanup_errors=True) as scratch:
            (folder := Path(scratch) / "work").mkdir()
            job = Job(submission, todo, left_out, definitions_only, folder, threads)
            step, fate = _Attempt(job, limits, report, stop or threading.Event()).run()
        if fate and step is None:
            raise SubmissionError(f"The grading process did not start: it {fate}. Try `course doctor`.")
        if fate and isinstance(step, tuple):
            left_out.add(step)
            report.notes.append(f"Line {step[1]} of code cell {step[0]} {fate}, and was left out.")
        elif fate and isinstance(step, str) and step not in report.results:
            report.results[step] = Result(
                step, "timed_out" if fate == TOO_SLOW else "crashed", f"Your answer {fate}."
            )
    report.results = {name: report.results[name] for name in assignment.exercises}
    report.notes = list(dict.fromkeys(report.notes))
    return report


class _Attempt:
    """One child process, from its start to its end."""

    def __init__(self, job: Job, limits: Limits, report: LabReport, stop: threading.Event) -> None:
        self._job, self._limits, self._report, self._stop = job, limits, report, stop
        self._step: Place | str | None = None
        self._published: list[str] = []
        self._limit = WorkLimit(START_SECONDS)

    def run(self) -> tuple[Place | str | None, str]:
        """Returns the last step announced, and what went wrong in it, if anything."""
        scratch, preload = self._job.folder.parent, _worth_preloading(self._job.submission.assignment)
        process, pipe = processes.start(do, self._job, scratch=scratch, name="lab", preload=preload)
        watch = Watch(process, [scratch / "lab.out", scratch / "lab.err"], self._limits)
        try:
            fate = self._follow(pipe, watch, process)
        finally:
            watch.end_all()
            pipe.close()
        if self._published:
            self._report.notes.append(f"Identical to the published solution: {', '.join(self._published)}.")
        watch.discard_flood()
        if watch.flooded:
            self._report.notes.append(
                f"The code printed over {self._limits.output_mb} MB, which was discarded."
            )
        return self._step, fate

    def _follow(self, pipe: Connection, watch: Watch, process: Any) -> str:
        next_look = time.monotonic() + POLL_SECONDS
        while not self._stop.is_set():
            try:
                if pipe.poll(POLL_SECONDS):
                    if self._is_last(*pipe.recv()):
                        return ""
                elif not process.is_alive() and not pipe.poll():
                    raise EOFError  # A process that it forked still holds the pipe open.
            except (EOFError, OSError):
                process.join(2)
                return f"ended its process, which {processes.describe_exit(process.exitcode)}"
            try:
                if self._limit.reached():
                    return TOO_SLOW
            except MachineBusyError as error:
                raise SubmissionError(str(error)) from None
            if (now := time.monotonic()) >= next_look:
                next_look = now + POLL_SECONDS
                watch.discard_flood()
                if watch.over_memory():
                    return f"used more than {self._limits.memory_mb} MB of memory"
        raise StoppedError

    def _is_last(self, kind: str, value: Any) -> bool:
        if kind == "statement":
            if not isinstance(self._step, tuple) or self._step[0] != value[0]:
                self._limit = WorkLimit(self._limits.cell_seconds)
            self._step = value
        elif kind == "exercise":
            self._step = value[0]
            self._limit = WorkLimit(self._limits.for_exercise(value[1]))
        elif kind == "note":
            self._report.notes.append(value)
        elif kind == "published":
            self._published.append(f"`{value}`")
        elif kind == "result":
            self._report.results[value["exercise"]] = Result(**value)
            # An answer that timed out may still be running, and would slow down the others.
            return bool(value["status"] == "timed_out")
        return kind == "done"


def _worth_preloading(assignment: Assignment) -> list[str]:
    checks = [f"helpers.checks.{assignment.chapter.name}"] if assignment.chapter else []
    return ["helpers.classroom.session", "helpers.learner", *checks]
