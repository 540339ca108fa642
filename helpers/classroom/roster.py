"""Who is who in an instructor's CSV from Canvas or Moodle."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from helpers.classroom.collection import NAMELESS, Student
from helpers.classroom.csv_file import Sheet
from helpers.classroom.tables import MOST_BYTES, is_workbook

FULL_NAMES = {"student", "fullname", "name"}
FIRST_NAMES, LAST_NAMES = {"firstname"}, {"lastname", "surname"}
LOGINS = {"sisuserid", "sisloginid", "idnumber", "username", "emailaddress", "email"}
SYSTEM_IDS = {"canvas": "id", "moodle": "identifier"}
IDENTITY = {*FULL_NAMES, *FIRST_NAMES, *LAST_NAMES, *LOGINS, *SYSTEM_IDS.values()}
TEAMS = {"group", "groupname", "team"}
POINTS_ROW = "pointspossible"


class GradebookError(Exception):
    pass


@dataclass(frozen=True)
class Match:
    rows: Sequence[int] = ()
    is_team: bool = False
    why_none: str = "has no row in the gradebook"


@dataclass(frozen=True)
class Person:
    name: str
    email: str
    canvas_id: str


class Roster:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._sheet, header = _read(path)
        self._titles = [field.value for field in self._sheet.rows[header]]
        self._keys = [squashed(title) for title in self._titles]
        below = range(header + 1, len(self._sheet.rows))
        self._points_row = next((row for row in below if self._is_points_row(row)), None)
        self._rows = [row for row in below if row != self._points_row and self._is_student(row)]
        self._names = {row: self._names_in(row) for row in self._rows}
        self._by_name = self._index(self._names.__getitem__)
        self._by_team = self._index(lambda row: set(map(squashed, self._values(row, TEAMS))))
        self._by_id = {
            system: self._index(partial(self._ids_in, title))
            for system, title in SYSTEM_IDS.items()
            if title in self._keys
        }

    def has_ids(self, system: str) -> bool:
        return system in self._by_id

    def people_of(self, student: Student) -> list[Person]:
        """One, a team's members, or nobody if that is not certain."""
        return [self._person(row) for row in self._certain_rows(student)]

    def reaches_only(self, student: Student) -> bool:
        """Whether the entry's number leads to its own people, be it read as a team's or as a student's."""
        own = self._certain_rows(student)
        return bool(own) and set(self._by_id[student.system].get(student.id, [])) <= set(own)

    def _person(self, row: int) -> Person:
        email = "".join(self._values(row, {"emailaddress", "email"})[:1]).casefold()
        return Person(self._label(row), email, "".join(self._ids_in(SYSTEM_IDS["canvas"], row)))

    def cell_of(self, student: Student, heading: str) -> str:
        rows = self._certain_rows(student)
        return "".join(self._values(rows[0], {heading})[:1]) if rows else ""

    def _certain_rows(self, student: Student) -> Sequence[int]:
        match = self.match(student)
        return match.rows if match.is_team or len(match.rows) == 1 else ()

    def match(self, student: Student) -> Match:
        """A name is never trusted over an id. Moodle's ids in a download are those of its worksheet alone.

        But a team's file carries the team's own id in Moodle, and one member's in Canvas. So an id counts
        only if the name beside it is that row's too.
        """
        if student.system == "anonymous":
            return Match(why_none="is anonymous. Download the submissions again once the names are shown")
        name = squashed(student.name.removesuffix(f" ({student.id})"))
        has_ids = student.system in self._by_id
        rows = self._by_id[student.system].get(student.id, []) if has_ids else self._by_name.get(name, [])
        if rows and (not has_ids or any(self._is_named(row, name, student) for row in rows)):
            return Match(rows)
        if members := self._members_of(student.name.removesuffix(f" ({student.id})")):
            return Match(members, is_team=True)
        if not rows:
            return Match()
        return Match(
            why_none=f"has the number of {self._label(rows[0])}, but another name. If it is a team, give the "
            "file a Group column that names each member's team. If the name has changed, download both again"
        )

    def _is_named(self, row: int, name: str, student: Student) -> bool:
        if not self._values(row, FULL_NAMES | FIRST_NAMES | LAST_NAMES):
            return name not in self._by_team
        known = self._names[row]
        is_hidden = student.name.startswith(NAMELESS) or name + student.id in known or name == "participant"
        # Older Moodles put the team's name before each member's, and Canvas may drop letters beyond ASCII.
        in_ascii = {squashed(v.encode("ascii", "ignore").decode()) for v in self._values(row, FULL_NAMES)}
        after_a_team = (squashed(student.name[dash.end() :]) for dash in re.finditer("-", student.name))
        return is_hidden or name in known | in_ascii or not known.isdisjoint(after_a_team)

    def _members_of(self, team: str) -> list[int]:
        """A download's names have lost some punctuation, which may be all that tells two teams apart."""
        rows = self._by_team.get(squashed(team), [])
        names = {row: self._values(row, TEAMS)[0].replace("_", " ").casefold() for row in rows}
        if squashed(team) and len(set(names.values())) == 1:
            return rows
        return [row for row in rows if names[row] == team.casefold()]

    def _index(self, keys_of: Callable[[int], Iterable[str]]) -> dict[str, list[int]]:
        index: dict[str, list[int]] = {}
        for row in self._rows:
            for key in keys_of(row):
                index.setdefault(key, []).append(row)
        return index

    def _ids_in(self, title: str, row: int) -> list[str]:
        return re.findall(r"\d+", "".join(self._values(row, {title})))[:1]

    def _names_in(self, row: int) -> set[str]:
        logins = self._values(row, LOGINS | {"id"})
        spellings = [*logins, *(login.partition("@")[0] for login in logins)]
        parts = [*self._values(row, FIRST_NAMES), *self._values(row, LAST_NAMES)]
        for name in [*self._values(row, FULL_NAMES), ",".join(parts)]:
            words = name.split(",") if "," in name else name.rsplit(maxsplit=1)
            spellings += ["".join(words), "".join(reversed(words))]
        return {squashed(spelling) for spelling in spellings} - {""}

    def _is_points_row(self, row: int) -> bool:
        return POINTS_ROW in (squashed(field.value) for field in self._sheet.rows[row])

    def _is_student(self, row: int) -> bool:
        """A row that lacks the id that this kind of file gives every student is a total or a remark."""
        ids = set(SYSTEM_IDS.values()).intersection(self._keys)
        return bool(re.search(r"\d" if ids else r"\w", "".join(self._values(row, ids or IDENTITY))))

    def _values(self, row: int, keys: set[str]) -> list[str]:
        values = (self._sheet.get(row, column) for column, key in enumerate(self._keys) if key in keys)
        return [value for value in values if value]

    def _label(self, row: int) -> str:
        names = self._values(row, FULL_NAMES | FIRST_NAMES | LAST_NAMES)
        return " ".join(names or self._values(row, IDENTITY))


def _read(path: Path) -> tuple[Sheet, int]:
    """The delimiter is the one under which some row reads as a header."""
    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        raise GradebookError(f"{path} is not a file of at most {MOST_BYTES >> 20} MB.")
    content = path.read_bytes()
    if is_workbook(content):
        raise GradebookError(f"{path} is a workbook. Export the grades as CSV, or save it as CSV.")
    for sheet in (Sheet(content, delimiter) for delimiter in ",;\t"):
        for number, row in enumerate(sheet.rows):
            if len({squashed(field.value) for field in row} & IDENTITY) >= 2:
                return sheet, number
    raise GradebookError(
        f"{path} has no header row that names its students, as Canvas's does with Student and ID, or "
        "Moodle's with Identifier and Full name. Those headings must be in English."
    )


def squashed(text: str) -> str:
    """Without case, accents, spaces or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
