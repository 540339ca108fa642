"""What is graded: a lab's exercises, an instructor's private ones, or both."""

import json
import runpy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from helpers import workspace
from helpers.curriculum import Chapter
from helpers.frames import summarize

if TYPE_CHECKING:
    from helpers.grading import Exercise


class AssignmentError(Exception):
    pass


@dataclass(frozen=True)
class Assignment:
    chapter: Chapter | None
    private_file: Path | None = None
    private_names: tuple[str, ...] = ()

    @property
    def exercises(self) -> list[str]:
        return [*(self.chapter.exercises if self.chapter else []), *self.private_names]

    @property
    def title(self) -> str:
        return f"lab {self.chapter.number:02d}" if self.chapter else "the private exercises"

    @property
    def setup(self) -> str:
        """The lab's first cell, which holds its imports."""
        return "".join(next((cell["source"] for cell in self._lab_cells if cell["id"] == "setup"), ""))

    @property
    def demonstrations(self) -> list[str]:
        tagged = (cell for cell in self._lab_cells if "demonstration" in cell["metadata"].get("tags", []))
        return ["".join(cell["source"]) for cell in tagged]

    @cached_property
    def _lab_cells(self) -> list[dict[str, Any]]:
        # From solutions/, because in a checkout the file in labs/ may be the learner's own.
        if self.chapter is None:
            return []
        cells = json.loads((workspace.material() / "solutions" / self.chapter.filename).read_bytes())["cells"]
        return [{**cell, "outputs": []} for cell in cells if cell["cell_type"] == "code"]


def make_assignment(chapter: Chapter | None, private_file: Path | None) -> Assignment:
    """Tries each private exercise on its own reference, so that a fault shows before any grading."""
    if private_file is None:
        return Assignment(chapter)
    from helpers.grading import grade

    exercises = load_private(private_file)
    for name, exercise in exercises.items():
        if chapter and name in chapter.exercises:
            raise AssignmentError(
                f"`{name}` is already an exercise of lab {chapter.number:02d}. Rename yours."
            )
        result = grade(exercise, exercise.reference)
        if result.status == "unavailable":
            raise AssignmentError(
                f"`{name}` in {private_file} cannot be used. {result.evidence or result.explanation}"
            )
        if not result.passed:
            reason = "\n".join(filter(None, [result.explanation, result.evidence]))
            raise AssignmentError(f"`{name}` in {private_file} does not pass its own reference.\n{reason}")
        for twin in exercise.twins:
            if grade(exercise, twin.answer, diagnosed=False).passed:
                raise AssignmentError(
                    f"`{name}` in {private_file} accepts its own mistake `{twin.cause.id}`, whose message "
                    "can therefore never be shown. Add a case that the mistake fails."
                )
    return Assignment(chapter, private_file.resolve(), tuple(exercises))


def load_private(file: Path) -> dict[str, "Exercise"]:
    from helpers.grading import Exercise

    if not file.is_file():
        raise AssignmentError(f"There is no file {file}.")
    try:
        namespace = runpy.run_path(str(file), run_name="private_exercises")
    except (Exception, SystemExit) as error:
        raise AssignmentError(f"{file} raised {summarize(error)}") from error
    exercises = {value.name: value for value in namespace.values() if isinstance(value, Exercise)}
    if not exercises:
        raise AssignmentError(f"{file} has no variable that holds an `Exercise`.")
    return exercises
