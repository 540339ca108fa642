"""The parent of a grading run. It enforces the limits, since only a parent can."""

import json
import tempfile
import threading
import time
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from helpers.classroom.child import run_job
from helpers.classroom.job import Job, Place
from helpers.classroom.limits import Limits, Watch
from helpers.classroom.preparation import preloaded_for, sandbox_for
from helpers.classroom.submission import Submission, SubmissionError, read_submission
from helpers.curriculum import Chapter
from helpers.execution import processes
from helpers.execution.work_limit import MachineBusyError, WorkLimit
from helpers.grading import Result
from helpers.sandbox import Sandbox
from helpers.sandbox.sandbox import OUTPUT

START_SECONDS = 180.0
POLL_SECONDS = 0.1
MOST_LEFT_OUT = 4
LONGEST_MESSAGE = 2**20
TOO_SLOW = "did not finish in time"


class StoppedError(Exception):
    pass


@dataclass
class LabReport:
    chapter: Chapter | None
    results: dict[str, Result] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_doubtful: bool = False
    """One of the notes is a reason not to trust the score."""
    had_slow_statement: bool = False

    @property
    def needs_a_person(self) -> bool:
        return self.is_doubtful or any(result.status == "unavailable" for result in self.results.values())

    @property
    def lost_to_time(self) -> bool:
        timed_out = any(result.status == "timed_out" for result in self.results.values())
        return timed_out or (self.had_slow_statement and not self.passed)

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
    submission = read_submission(path)
    return grade_submission(submission, sandbox_for(submission.assignment), Limits(cell_seconds))


def grade_submission(
    submission: Submission,
    sandbox: Sandbox,
    limits: Limits,
    threads: int | None = None,
    stop: threading.Event | None = None,
    *,
    of_starters: bool = False,
) -> LabReport:
    """A statement or an exercise that breaks a limit, or kills its process, is left out of a new run."""
    assignment = submission.assignment
    report = LabReport(
        assignment.chapter, notes=[*submission.doubts, *submission.notes], is_doubtful=bool(submission.doubts)
    )
    left_out: set[Place] = set()
    while todo := [name for name in assignment.exercises if name not in report.results]:
        if definitions_only := len(left_out) >= MOST_LEFT_OUT:
            report.notes.append("So many statements had to be left out that only definitions were run.")
        if len(left_out) >= 2 * MOST_LEFT_OUT:
            raise SubmissionError(f"Even its definitions cannot be run. {report.notes[-2]}")
        with tempfile.TemporaryDirectory(prefix="course-", ignore_cleanup_errors=True) as scratch:
            job = Job(submission, todo, left_out, definitions_only, threads, sandbox, of_starters)
            step, fate = _Attempt(job, limits, report, stop or threading.Event()).run(Path(scratch))
        if fate and step is None:
            raise SubmissionError(f"The grading process did not start: it {fate}. Try `course doctor`.")
        if fate and isinstance(step, tuple):
            left_out.add(step)
            report.had_slow_statement |= fate == TOO_SLOW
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

    def run(self, scratch: Path) -> tuple[Place | str | None, str]:
        """Returns the last step announced, and what went wrong in it, if anything."""
        preload = preloaded_for(self._job.submission.assignment)
        process, pipe = self._job.sandbox.start(run_job, self._job, scratch=scratch, preload=preload)
        watch = Watch(process, [scratch / f"{OUTPUT}.out", scratch / f"{OUTPUT}.err"], self._limits)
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
                    if self._is_last(*json.loads(pipe.recv_bytes(LONGEST_MESSAGE))):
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
            self._step = value[0], value[1]
        elif kind == "exercise":
            self._step = value[0]
            self._limit = WorkLimit(self._limits.for_exercise(value[1]))
        elif kind == "note":
            self._report.notes.append(str(value))
        elif kind == "doubt":
            self._report.notes.insert(0, str(value))
            self._report.is_doubtful = True
        elif kind == "fault":
            raise SubmissionError(value)
        elif kind == "published":
            self._published.append(f"`{value}`")
        elif kind == "result":
            self._report.results[value["exercise"]] = Result(**value)
            # An answer that timed out may still be running, and would slow down the others.
            return bool(value["status"] == "timed_out")
        return kind == "done"
