"""Find each student's files in a folder, a zip, or a download from Canvas or Moodle.

An archive is read in place and never unpacked, so no path in it is ever written to.
"""

import os
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO

from helpers.classroom.submission import LAB_FILE, MOST_BYTES, Beside, SubmissionError

NAMELESS = "Canvas user"
MOST_ARCHIVE_BYTES = 4 * 2**30
MOST_ARCHIVE_FILES = 50_000
STRAY = re.compile(
    r"\.(?!\.?$).*|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini|~\$.*|.*-checkpoint\.(ipynb|py)"
)
COURSE_FOLDERS = {"solutions", "notebooks", "helpers", "venv", "site-packages"}
CANVAS = re.compile(
    r"(?:(?P<hidden>(?:LATE_)?anon_[0-9A-Za-z]{5})|(?P<name>.*?)(?P<late>_LATE|_late)?_(?P<id>\d+))"
    r"_(?:(?P<attachment>\d+)_(?P<original>.+)|(?:text|link)\.html)"
)
# The default group, of those who are in no team, has no number.
MOODLE = re.compile(r"(?P<name>.+?)(?:_(?P<id>\d+))?_assignsubmission_[a-z]+_?(?P<original>.*)")
CANVAS_RESUBMISSION = re.compile(r"-\d+(?=\.py$)")


@dataclass(frozen=True)
class Item:
    parts: tuple[str, ...]
    open: Callable[[], IO[bytes]] | None
    """None for a folder."""
    original: str = ""
    """Its name before Canvas or Moodle put the student's in front."""

    @property
    def name(self) -> str:
        return "/".join(self.parts)

    def read(self) -> bytes:
        """At most one byte more than a submission may have, whatever size an archive claims."""
        assert self.open
        try:
            with self.open() as file:
                return file.read(MOST_BYTES + 1)
        except Exception as error:  # Each of zip's compression methods has errors of its own.
            raise SubmissionError(
                f"Cannot read {self.name}: {getattr(error, 'strerror', None) or error}."
            ) from error


@dataclass
class Student:
    name: str
    system: str = ""
    """Either "canvas" or "moodle", or "anonymous" for Canvas's anonymous grading."""
    id: str = ""
    late: bool = False
    files: list[Item] = field(default_factory=list)


@contextmanager
def students_in(path: Path, ignored: list[Path]) -> Iterator[list[Student]]:
    with ExitStack() as stack:
        if path.is_dir():
            items = list(_in_folder(path, {each.resolve() for each in ignored}))
        elif not path.is_file():
            raise SubmissionError(f"There is no folder or zip file {path}.")
        elif LAB_FILE.search(path.name):
            items = [Item(_tidy([path.name]), partial(_open, path))]
        else:
            items = _unwrapped(_in_archive(stack.enter_context(_open_archive(path, str(path))), ()))
        if not (students := _by_student(items)):
            raise SubmissionError(f"{path} holds no submissions.")
        yield students


def files_in(folder: Path) -> list[Item]:
    """For a folder that is all one student's."""
    return [item for item in _in_folder(folder, set()) if item.open]


def lab_files(files: list[Item]) -> tuple[list[Item], list[str]]:
    """The files that could be a lab, also from inside a student's own zip, and what could not be opened."""
    items, problems = list(files), []
    for item in (item for item in files if item.name.lower().endswith(".zip")):
        try:
            if len(content := item.read()) > MOST_BYTES:
                raise SubmissionError(f"{item.name} is larger than {MOST_BYTES >> 20} MB.")
            items += _in_archive(_open_archive(BytesIO(content), item.name), item.parts)
        except SubmissionError as error:
            problems.append(str(error))
    labs = [item for item in items if item.open and LAB_FILE.search(item.name)]
    # Someone who hands in a whole workspace hands in the published solutions too.
    own = [item for item in labs if not COURSE_FOLDERS.intersection(item.parts[:-1])]
    return own or labs, problems


def beside(lab: Item, files: list[Item], used: set[Item]) -> Beside:
    """Finds a student's own modules among the files in the lab's folder, and adds them to `used`."""
    folder = lab.parts[:-1]
    modules: dict[str, dict[str, Item]] = {}
    for item in files:
        if item is not lab and item.name.endswith(".py") and item.parts[: len(folder)] == folder:
            path = CANVAS_RESUBMISSION.sub("", item.original) or "/".join(item.parts[len(folder) :])
            modules.setdefault(path.partition("/")[0].removesuffix(".py"), {})[path] = item

    def find(name: str) -> dict[str, bytes]:
        used.update(modules.get(name, {}).values())
        return {path: item.read() for path, item in modules.get(name, {}).items()}

    return find


def data_beside(lab: Item, files: list[Item], code: str) -> dict[str, bytes]:
    """The student's other files whose name, or whose folder's name, stands in the code."""
    folder, data = lab.parts[:-1], dict[str, bytes]()
    for item in files:
        path = item.original or "/".join(item.parts[len(folder) :])
        if (
            item.parts[: len(folder)] == folder
            and not LAB_FILE.search(path)
            and path.partition("/")[0] in code
        ):
            data[path] = item.read()
            if sum(map(len, data.values())) > MOST_BYTES:
                raise SubmissionError(f"{lab.name} names more than {MOST_BYTES >> 20} MB of its own files.")
    return data


def _in_folder(root: Path, ignored: set[Path]) -> Iterator[Item]:
    seen = {root.resolve(), *ignored}
    for here, folders, files in os.walk(root, followlinks=True):
        kept = {(Path(here) / name).resolve(): name for name in sorted(folders) if not STRAY.fullmatch(name)}
        folders[:] = [
            name for real, name in kept.items() if real not in seen and real not in root.resolve().parents
        ]
        seen.update(kept)
        for name in [*folders, *sorted(files)]:
            path = Path(here) / name
            if not STRAY.fullmatch(name) and Path(os.path.realpath(path)) not in ignored:
                yield Item(
                    _tidy(path.relative_to(root).parts), None if name in folders else partial(_open, path)
                )


def _open(path: Path) -> IO[bytes]:
    if not path.is_file():  # Opening a pipe would wait for ever.
        raise OSError("it is not an ordinary file")
    return path.open("rb")


def _open_archive(file: Path | IO[bytes], name: str) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise SubmissionError(f"{name} is not a readable zip file. Was it downloaded whole?") from error
    members = archive.infolist()
    if len(members) > MOST_ARCHIVE_FILES or sum(member.file_size for member in members) > MOST_ARCHIVE_BYTES:
        archive.close()
        limits = f"{MOST_ARCHIVE_BYTES >> 30} GB or {MOST_ARCHIVE_FILES:,} files"
        raise SubmissionError(f"{name} would unpack to more than {limits}.")
    return archive


def _in_archive(archive: zipfile.ZipFile, prefix: tuple[str, ...]) -> list[Item]:
    items = []
    for member in archive.infolist():
        parts = [part for part in re.split(r"[/\\]", _member_name(member)) if part not in ("", ".", "..")]
        if parts and not any(map(STRAY.fullmatch, parts)):
            items.append(
                Item(prefix + _tidy(parts), None if member.is_dir() else partial(archive.open, member))
            )
    return items


def _member_name(member: zipfile.ZipInfo) -> str:
    """macOS writes names in UTF-8 without saying so, and zipfile then reads them as code page 437."""
    try:
        return member.filename if member.flag_bits & 0x800 else member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def _tidy(parts: list[str] | tuple[str, ...]) -> tuple[str, ...]:
    """In an ASCII locale, a file's name comes with each byte of its UTF-8 escaped."""
    names = (part.encode(errors="surrogateescape").decode(errors="replace") for part in parts)
    return tuple(unicodedata.normalize("NFC", name) for name in names)


def _unwrapped(items: list[Item]) -> list[Item]:
    """Zipping a class's folder puts that folder around everything."""
    inner = [replace(item, parts=item.parts[1:]) for item in items if len(item.parts) > 1]
    tops = {item.parts[0] for item in items}
    if len(tops) == 1 and not MOODLE.fullmatch(tops.pop()) and len({item.parts[0] for item in inner}) > 1:
        return inner
    return items


def _from_canvas(match: re.Match[str]) -> Student:
    if hidden := match["hidden"]:
        return Student(hidden.removeprefix("LATE_"), "anonymous", late=hidden.startswith("LATE_"))
    # Canvas may drop every letter of a name in another script.
    return Student(match["name"] or f"{NAMELESS} {match['id']}", "canvas", match["id"], bool(match["late"]))


def _by_student(items: list[Item]) -> list[Student]:
    loose = [item.name for item in items if item.open and len(item.parts) == 1]
    attachments = [match["attachment"] or name for name in loose if (match := CANVAS.fullmatch(name))]
    # Names such as ada_2026_10_lab.ipynb fit Canvas's pattern too, but their numbers repeat.
    from_canvas = len(set(attachments)) == len(attachments) >= len(loose) / 2
    students: dict[tuple[str, str], Student] = {}
    for item in items:
        top, is_loose = item.parts[0], item.open is not None and len(item.parts) == 1
        if match := MOODLE.fullmatch(top):
            student = Student(match["name"], "moodle", match["id"] or "")
        elif is_loose and from_canvas and (match := CANVAS.fullmatch(top)):
            student = _from_canvas(match)
        elif is_loose:
            student = Student(LAB_FILE.sub("", top) if LAB_FILE.search(top) else Path(top).stem)
        else:
            student = Student(top)
        if is_loose and student.system and match:
            item = replace(item, original=match["original"] or "")
        students.setdefault((student.name, student.id), student).files.extend([item] if item.open else [])
    namesakes = Counter(name for name, _ in students)
    for student in students.values():
        student.name += f" ({student.id})" * (namesakes[student.name] > 1 and bool(student.id))
    return sorted(students.values(), key=lambda student: (student.name.casefold(), student.name))
