"""Fill one column of the instructor's own CSV from Canvas or Moodle."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from helpers.classroom.collection import NAMELESS, Student
from helpers.classroom.csv_file import Sheet
from helpers.classroom.marking import Grade
from helpers.curriculum import Chapter

MOST_BYTES = 50 * 2**20
FULL_NAMES = {"student", "fullname", "name"}
FIRST_NAMES, LAST_NAMES = {"firstname"}, {"lastname", "surname"}
LOGINS = {"sisuserid", "sisloginid", "idnumber", "username", "emailaddress", "email"}
SYSTEM_IDS = {"canvas": "id", "moodle": "identifier"}
IDENTITY = {*FULL_NAMES, *FIRST_NAMES, *LAST_NAMES, *LOGINS, *SYSTEM_IDS.values()}
TEAMS = {"group", "groupname", "team"}
POINTS_ROW = "pointspossible"
NUMBER = re.compile(r"\d+([.,]\d+)?")


class GradebookError(Exception):
    pass


@dataclass(frozen=True)
class _Match:
    rows: Sequence[int] = ()
    is_team: bool = False
    why_none: str = "has no row in the gradebook"


class Gradebook:
    """Reads the file at once, so that a problem with it shows before any grading."""

    def __init__(self, path: Path, chapter: Chapter | None, column: str | None = None) -> None:
        self._path = path
        self._sheet, header = _read(path)
        self._titles = [field.value for field in self._sheet.rows[header]]
        self._keys = [_squashed(title) for title in self._titles]
        below = range(header + 1, len(self._sheet.rows))
        self._points_row = next((row for row in below if self._is_points_row(row)), None)
        self._rows = [row for row in below if row != self._points_row and self._is_student(row)]
        self._column = self._named_column(column) if column else self._likely_column(chapter)
        self.column = self._titles[self._column]
        self._names = {row: self._names_in(row) for row in self._rows}
        self._by_name = self._index(self._names.__getitem__)
        self._by_team = self._index(lambda row: set(map(_squashed, self._values(row, TEAMS))))
        self._by_id = {
            system: self._index(partial(self._ids_in, title))
            for system, title in SYSTEM_IDS.items()
            if title in self._keys
        }
        self._worth = {row: self._full_marks(row) for row in self._rows}
        self.is_scaled = None not in self._worth.values()
        decimals = (re.fullmatch(r"\d+([.,])\d\d?", f.value) for row in self._sheet.rows for f in row)
        marks = Counter(match[1] for match in decimals if match)
        self._decimal_mark = max(
            marks, key=marks.__getitem__, default="," if self._sheet.delimiter == ";" else "."
        )

    def filled(self, grades: list[Grade], max_score: int) -> tuple[bytes, list[str]]:
        """The new file, and a line on each student whose cell was not simply filled."""
        matches = [self._match(grade.student) for grade in grades]
        claims = Counter(row for match in matches for row in match.rows)
        remarks = []
        for grade, match in zip(grades, matches, strict=True):
            name = grade.student.name
            if not match.rows:
                remarks.append(f"Unmatched: {name} {match.why_none}.")
            elif (len(match.rows) > 1 and not match.is_team) or any(claims[row] > 1 for row in match.rows):
                remarks.append(f"Unmatched: {name} cannot be told from another student.")
            elif grade.score is None:
                remarks.append(f"Left as it was: {name} needs review.")
            else:
                for row in match.rows:
                    who = f"{self._label(row)}, of {name}," if match.is_team else name
                    remarks += self._fill(row, who, grade.score, max_score)
        absent = (row for row in self._rows if row not in claims)
        remarks += [f"No submission: {self._label(row)}." for row in absent]
        return self._sheet.content(), remarks

    def _fill(self, row: int, name: str, score: float, max_score: int) -> list[str]:
        old, worth = self._sheet.get(row, self._column), self._worth[row]
        if old not in ("", "-") and not NUMBER.fullmatch(old):
            return [f"Left as it was: {name} has {old!r}."]
        points = round(score if worth is None else score / max_score * worth, 2)
        self._sheet.put(row, self._column, f"{points:g}".replace(".", self._decimal_mark))
        changed = NUMBER.fullmatch(old) and float(old.replace(",", ".")) != points
        return [f"Changed: {name} had {old}, and now has {points:g}."] if changed else []

    def _match(self, student: Student) -> _Match:
        """A name is never trusted over an id. Moodle's ids in a download are those of its worksheet alone.

        But a team's file carries the team's own id in Moodle, and one member's in Canvas. So an id counts
        only if the name beside it is that row's too.
        """
        if student.system == "anonymous":
            return _Match(why_none="is anonymous. Download the submissions again once the names are shown")
        name = _squashed(student.name.removesuffix(f" ({student.id})"))
        has_ids = student.system in self._by_id
        rows = self._by_id[student.system].get(student.id, []) if has_ids else self._by_name.get(name, [])
        if rows and (not has_ids or any(self._is_named(row, name, student) for row in rows)):
            return _Match(rows)
        if members := self._members_of(student.name.removesuffix(f" ({student.id})")):
            return _Match(members, is_team=True)
        if not rows:
            return _Match()
        return _Match(
            why_none=f"has the number of {self._label(rows[0])}, but another name. If it is a team, give the "
            "file a Group column that names each member's team"
        )

    def _is_named(self, row: int, name: str, student: Student) -> bool:
        if not self._values(row, FULL_NAMES | FIRST_NAMES | LAST_NAMES):
            return name not in self._by_team
        known = self._names[row]
        is_hidden = student.name.startswith(NAMELESS) or name + student.id in known or name == "participant"
        # Older Moodles put the team's name before each member's, and Canvas may drop letters beyond ASCII.
        in_ascii = {_squashed(v.encode("ascii", "ignore").decode()) for v in self._values(row, FULL_NAMES)}
        after_a_team = (_squashed(student.name[dash.end() :]) for dash in re.finditer("-", student.name))
        return is_hidden or name in known | in_ascii or not known.isdisjoint(after_a_team)

    def _members_of(self, team: str) -> list[int]:
        """A download's names have lost some punctuation, which may be all that tells two teams apart."""
        rows = self._by_team.get(_squashed(team), [])
        names = {row: self._values(row, TEAMS)[0].replace("_", " ").casefold() for row in rows}
        if _squashed(team) and len(set(names.values())) == 1:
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
        return {_squashed(spelling) for spelling in spellings} - {""}

    def _full_marks(self, row: int) -> float | None:
        """None if the file does not say what the column is worth."""
        if self._points_row is not None:
            row, column = self._points_row, self._column
        elif "maximumgrade" in self._keys:
            column = self._keys.index("maximumgrade")
        else:
            return 100.0 if self._keys[self._column].endswith("percentage") else None
        stated = self._sheet.get(row, column)
        if not re.fullmatch(r"\d+([.,](\d\d?|0{4,}))?", stated):
            raise GradebookError(
                f"In row {row + 1} of {self._path}, {self.column!r} is worth {stated!r}. Write a plain "
                "number there, with at most two decimals."
            )
        return float(stated.replace(",", "."))

    def _named_column(self, wanted: str) -> int:
        titles = [
            (_squashed(title), _squashed(re.sub(r"^Assignment:|\(\w+\)$", "", title)))
            for title in self._titles
        ]
        found = [i for i, spellings in enumerate(titles) if _squashed(wanted) in spellings]
        return self._only(found, f"named {wanted!r}")

    def _likely_column(self, chapter: Chapter | None) -> int:
        if {"identifier", "grade"} <= set(self._keys):
            return self._keys.index("grade")
        pattern = rf"\blab[\W_]*0?{chapter.number}(?!\d)" if chapter else "(?!)"
        found = [i for i, title in enumerate(self._titles) if re.search(pattern, title, re.IGNORECASE)]
        return self._only(found, "that is named for this lab")

    def _only(self, found: list[int], description: str) -> int:
        if len(found) != 1:
            choices = (
                t for t, key in zip(self._titles, self._keys, strict=True) if key and key not in IDENTITY
            )
            raise GradebookError(
                f"{self._path} has {'more than one' if found else 'no'} column {description}. Choose one "
                f"with --column: {', '.join(map(repr, choices))}."
            )
        return found[0]

    def _is_points_row(self, row: int) -> bool:
        return POINTS_ROW in (_squashed(field.value) for field in self._sheet.rows[row])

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
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise GradebookError(f"{path} is a workbook. Export the grades as CSV, or save it as CSV.")
    for sheet in (Sheet(content, delimiter) for delimiter in ",;\t"):
        for number, row in enumerate(sheet.rows):
            if len({_squashed(field.value) for field in row} & IDENTITY) >= 2:
                return sheet, number
    raise GradebookError(
        f"{path} has no header row that names its students, as Canvas's does with Student and ID, or "
        "Moodle's with Identifier and Full name. Those headings must be in English."
    )


def _squashed(text: str) -> str:
    """Without case, accents, spaces or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
