"""What `course grade` does, once its options are read."""

import os
import signal
from pathlib import Path

import typer
from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from helpers.classroom.assignment import Assignment
from helpers.classroom.batch import grade_class, save_table
from helpers.classroom.collection import students_in
from helpers.classroom.gradebook import Gradebook, GradebookError
from helpers.classroom.limits import Limits
from helpers.classroom.marking import NEEDS_REVIEW, Marker
from helpers.classroom.preparation import CANNOT_CONFINE, sandbox_for
from helpers.classroom.results_folder import STORE, Store, refuse_another_labs
from helpers.classroom.submission import SubmissionError
from helpers.sandbox import Sandbox

INTERRUPTED = 130
MOST_JOBS_BY_DEFAULT = 4


def grade_and_report(
    path: Path,
    assignment: Assignment,
    out: Path,
    *,
    limits: Limits,
    partial_credit: bool,
    jobs: int | None,
    gradebook: Path | None,
    column: str | None,
    allow_read: list[Path],
    confined: bool,
) -> None:
    if out.resolve() == path.resolve():
        raise SubmissionError("--out must be another folder than the one that holds the submissions.")
    if gradebook and gradebook.resolve() in (out.resolve() / "gradebook.csv", out.resolve() / "grades.csv"):
        raise GradebookError(f"{gradebook} is where the results go. Move your file out of that folder.")
    refuse_another_labs(out, assignment)
    book = Gradebook(gradebook, assignment.chapter, column) if gradebook else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    jobs = jobs or min(cores, MOST_JOBS_BY_DEFAULT)
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True))
    ours = [out, *filter(None, [gradebook, assignment.private_file]), *allow_read]
    usual_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with students_in(path, ours) as students:
            sandbox = sandbox_for(assignment, allow_read, confined=confined)
            if confined:
                _require_confinement(sandbox, [path, out, *filter(None, [gradebook])])
            store = Store(out, assignment, limits, sandbox, allow_read)
            marker = Marker(assignment, sandbox, limits, partial_credit, max(1, cores // jobs), store)
            (out / STORE).mkdir(parents=True, exist_ok=True)
            with FileLock(out / STORE / "lock", timeout=0), bar:
                task = bar.add_task(f"Grading {assignment.title}", total=len(students))
                grades = grade_class(students, marker, out, jobs, lambda: bar.advance(task))
    except Timeout as error:
        raise SubmissionError(f"Another `course grade` is writing to {out}.") from error
    except KeyboardInterrupt:
        typer.echo(
            "Interrupted. What was graded is saved, and the same command carries on from there.", err=True
        )
        raise typer.Exit(INTERRUPTED) from None
    finally:
        signal.signal(signal.SIGTERM, usual_handler)
    review = [grade for grade in grades if grade.status == NEEDS_REVIEW]
    typer.echo(f"{len(grades) - len(review)} graded, {len(review)} for you to review.")
    for grade in review:
        _say(f"  {grade.student.name}: {' '.join(grade.notes[:2])}")
    typer.echo(f"Scores are in {out / 'grades.csv'}, and the class report is {out / 'report.html'}.")
    if book:
        content, remarks = book.filled(grades, len(assignment.exercises))
        save_table(out / "gradebook.csv", content)
        scale = "scaled to what it is worth" if book.is_scaled else "at one point for each exercise"
        _say(f"{out / 'gradebook.csv'} is your gradebook, with {book.column!r} filled in, {scale}.")
        for remark in remarks:
            _say(f"  {remark}")


def _require_confinement(sandbox: Sandbox, private: list[Path]) -> None:
    if not sandbox.confines:
        raise SubmissionError(CANNOT_CONFINE)
    if exposed := next(filter(sandbox.exposes, private), None):
        raise SubmissionError(
            f"Submissions could read {exposed}, since they need the folder around it. Move it."
        )
    if sandbox.gaps:
        typer.echo(
            f"Submissions are kept from your files. This system cannot confine: {', '.join(sandbox.gaps)}."
        )


def _say(text: str) -> None:
    """A student's text must not steer the terminal."""
    typer.echo("".join(character if character.isprintable() else " " for character in text))
