"""Everyone's feedback in one zip, named so that Moodle's or Canvas's bulk upload finds each student."""

import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from helpers.classroom.collection import CANVAS, Student
from helpers.classroom.roster import Roster

TEAMS = (
    "For a team assignment on an old Moodle, give the worksheet with --gradebook before you upload the "
    "feedback: some versions take a team's number for a student's."
)


@dataclass(frozen=True)
class Feedback:
    student: Student
    page: bytes
    text: str


def feedback_zip(everyone: Sequence[Feedback], roster: Roster | None) -> tuple[bytes | None, list[str]]:
    """None if nobody came from either system. Also a line on each student who is left out."""
    if not any(each.student.system for each in everyone):
        return None, []
    files = [
        _for_moodle(each, roster) if each.student.system == "moodle" else _for_canvas(each)
        for each in everyone
    ]
    claims = Counter(name for own in files for name in own)
    files = [{name: content for name, content in own.items() if claims[name] == 1} for own in files]
    remarks = [
        f"Left out: {each.student.name}." for each, own in zip(everyone, files, strict=True) if not own
    ]
    if any(each.student.system == "moodle" for each in everyone) and not (
        roster and roster.has_ids("moodle")
    ):
        remarks.append(TEAMS)
    return _zipped({name: content for own in files for name, content in own.items()}), remarks


def _for_moodle(feedback: Feedback, roster: Roster | None) -> dict[str, bytes]:
    """Moodle splits a folder's name at underscores, and looks up the second part as it does in a download.

    For teams, that is the team's number: a member's own could be another team's.
    """
    student = feedback.student
    if not student.id or (roster and roster.has_ids("moodle") and not roster.reaches_only(student)):
        return {}
    name = _without_separators(student.name.removesuffix(f" ({student.id})"))
    return {f"{name}_{student.id}_assignsubmission_file_/feedback.html": feedback.page}


def _for_canvas(feedback: Feedback) -> dict[str, bytes]:
    """Canvas attaches it to a comment under the name of the submitted file, so it has to be of that kind."""
    files = feedback.student.files if feedback.student.system else []
    uploads = [match for item in files if (match := CANVAS.fullmatch(item.parts[0])) and match["attachment"]]
    for upload in sorted(uploads, key=lambda match: not match["original"].lower().endswith(".ipynb")):
        kind = PurePosixPath(upload["original"]).suffix.lower()
        if content := _as_a_file_of(kind, feedback):
            return {f"{upload.string[: upload.start('original')]}feedback{kind}": content}
    return {}


def _as_a_file_of(kind: str, feedback: Feedback) -> bytes | None:
    if kind == ".ipynb":
        cell = {"cell_type": "raw", "id": "feedback", "metadata": {}, "source": feedback.text}
        return json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}).encode()
    if kind in (".py", ".txt"):
        return "".join(f"# {line}\n" for line in ["Feedback", "", *feedback.text.splitlines()]).encode(
            errors="replace"
        )
    return {".zip": _zipped({"feedback.html": feedback.page}), ".html": feedback.page}.get(kind)


def _without_separators(name: str) -> str:
    return re.sub(r"[_/\\\x00-\x1f]", " ", name).strip(" .~") or "Participant"


def _zipped(files: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file in files.items():
            archive.writestr(name, file)
    return content.getvalue()
