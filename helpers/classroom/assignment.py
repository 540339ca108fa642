"""What is graded: a lab's exercises, an instructor's private ones, or both."""

import json
import linecache
import sys
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from helpers.curriculum import Chapter, material
from helpers.execution.tracebacks import summarize

if TYPE_CHECKING:
    from helpers.grading import Exercise


class AssignmentError(Exception):
    pass


@dataclass(frozen=True)
class Assignment:
    chapter: Chapter | None
    private_file: Path | None = None
    private_names: tuple[str, ...] = ()
    private_source: str = ""
    """A confined process gets this text, and cannot open the file."""

    def __getstate__(self) -> dict[str, Any]:
        """A confined process cannot read the lab, so its first cell goes along."""
        return {**vars(self), "setup": self.setup, "_lab_cells": []}

    @property
    def exercises(self) -> list[str]:
        return [*(self.chapter.exercises if self.chapter else []), *self.private_names]

    @property
    def title(self) -> str:
        return f"lab {self.chapter.number:02d}" if self.chapter else "the private exercises"

    @cached_property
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
        cells = json.loads((material() / "solutions" / self.chapter.filename).read_bytes())["cells"]
        return [{**cell, "outputs": []} for cell in cells if cell["cell_type"] == "code"]


def make_assignment(chapter: Chapter | None, private_file: Path | None) -> Assignment:
    """Tries each private exercise on its own reference, so that a fault shows before any grading."""
    if private_file is None:
        return Assignment(chapter)
    from helpers.grading import grade

    if not private_file.is_file():
        raise AssignmentError(f"There is no file {private_file}.")
    try:
        source = decode_source(private_file.read_bytes())
    except (SyntaxError, UnicodeError) as error:
        raise AssignmentError(f"{private_file} is not readable as Python: {error}") from error
    exercises = load_private(private_file.resolve(), source)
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
        for mistake in exercise.mistakes:
            if grade(exercise, mistake.answer, diagnosed=False).passed:
                raise AssignmentError(
                    f"`{name}` in {private_file} accepts its own mistake `{mistake.cause.id}`, whose message "
                    "can therefore never be shown. Add a case that the mistake fails."
                )
    return Assignment(chapter, private_file.resolve(), tuple(exercises), source)


def load_private(file: Path, source: str) -> dict[str, "Exercise"]:
    from helpers.grading import Exercise

    linecache.cache[str(file)] = (len(source), None, source.splitlines(keepends=True), str(file))
    module = ModuleType("private_exercises")
    namespace = vars(module)
    namespace["__file__"] = str(file)
    try:
        # Only for now, as a dataclass needs it. Otherwise ranks would try to import it, and not get its code.
        sys.modules[module.__name__] = module
        exec(compile(source, str(file), "exec"), namespace)
    except (Exception, SystemExit) as error:
        raise AssignmentError(f"{file} raised {summarize(error)}") from error
    finally:
        del sys.modules[module.__name__]
    exercises = {value.name: value for value in namespace.values() if isinstance(value, Exercise)}
    if not exercises:
        raise AssignmentError(f"{file} has no variable that holds an `Exercise`.")
    return exercises
