"""Grade a class, several students at a time, and save each result as it comes."""

import csv
import hashlib
import io
import itertools
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from helpers.classroom import pages
from helpers.classroom.collection import Student
from helpers.classroom.marking import PENDING, Grade, Marker
from helpers.classroom.results_folder import STORE
from helpers.data.atomic_write import FileInUseError, write_atomically

SAVE_EVERY_SECONDS = 2.0
WINDOWS_DEVICE = re.compile(r"(?i)con|prn|aux|nul|(com|lpt)\d")
COLUMNS = ["student", "file", "status", "score", "max_score", "notes"]


def grade_class(
    students: list[Student], marker: Marker, out: Path, jobs: int, on_each: Callable[[], None] = lambda: None
) -> list[Grade]:
    """After an interrupt, the students who were not reached are saved as pending."""
    grades = [Grade(student, PENDING) for student in students]
    report, links = pages.ClassReport(marker.assignment), _page_names(students)
    waiting, saved_at = iter(enumerate(students)), time.monotonic()
    running: dict[Future[Grade], int] = {}
    with ThreadPoolExecutor(jobs) as pool:
        try:
            while True:
                for index, student in itertools.islice(waiting, jobs - len(running)):
                    running[pool.submit(marker.mark, student)] = index
                if not running:
                    return grades
                for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                    index, grade = running.pop(future), future.result()
                    write_atomically(out / links[index], pages.feedback_page(grade, marker.assignment))
                    report.count(grade)
                    grades[index] = replace(grade, report=None)
                    on_each()
                if time.monotonic() > saved_at + SAVE_EVERY_SECONDS:
                    with suppress(FileInUseError):  # It may be closed by the time that grading ends.
                        save_table(out / "grades.csv", _table(grades, marker.assignment.exercises))
                    saved_at = time.monotonic()
        finally:
            marker.stop.set()
            write_atomically(out / "report.html", report.page(grades, links))
            save_table(out / "grades.csv", _table(grades, marker.assignment.exercises))


def save_table(path: Path, content: bytes) -> None:
    """A file that someone has edited since it was written here is kept, under another name."""
    receipt = path.parent / STORE / f"{path.name}.sha256"
    if path.exists() and (old := path.read_bytes()) != content:
        written = receipt.read_text() if receipt.exists() else ""
        if hashlib.sha256(old).hexdigest() != written:
            copies = (path.with_stem(f"{path.stem}.edited-{number}") for number in itertools.count(1))
            write_atomically(
                next(copy for copy in copies if not copy.exists() or copy.read_bytes() == old), old
            )
    write_atomically(path, content)
    write_atomically(receipt, hashlib.sha256(content).hexdigest().encode())


def _table(grades: list[Grade], exercises: list[str]) -> bytes:
    writer = csv.writer(text := io.StringIO())
    writer.writerow([*COLUMNS, *exercises])
    for grade in grades:
        name, file, notes = map(_as_text, (grade.student.name, grade.file, " | ".join(grade.notes)))
        score, *points = (
            "" if n is None else f"{n:g}" for n in (grade.score, *map(grade.points.get, exercises))
        )
        writer.writerow([name, file, grade.status, score, len(exercises), notes, *points])
    return text.getvalue().encode(errors="replace")


def _as_text(value: str) -> str:
    """A spreadsheet runs a cell that starts with = + - or @, and some start a new cell at each semicolon."""
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@])", r"\1'", re.sub(r"[\x00-\x1f]", " ", value))


def _page_names(students: list[Student]) -> list[str]:
    """Distinct on a file system that ignores case, too."""
    taken: set[str] = set()
    names = []
    for student in students:
        name = re.sub(r"[^\w-]+", "_", student.name)[:50]
        name = name.encode(sys.getfilesystemencoding(), "ignore").decode(sys.getfilesystemencoding())
        name += "_" * bool(WINDOWS_DEVICE.fullmatch(name))
        if name.casefold() in taken or name != student.name.replace(" ", "_"):
            name += "-" + hashlib.sha256(student.name.encode()).hexdigest()[:6]
        taken.add(name.casefold())
        names.append(f"feedback/{name}.html")
    return names
