"""What a learner calls in a lab: check, hint and solution."""

import os
import sys
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from helpers.checks import find_exercise, unavailable
from helpers.curriculum import START_HERE, chapter_of
from helpers.grading import Result, grade
from helpers.workspace import progress_file

_hints_taken: Counter[str] = Counter()


@dataclass(frozen=True, repr=False)
class Note:
    """Text that displays itself, in a notebook and in a terminal."""

    text: str
    markdown: str

    def __repr__(self) -> str:
        return self.text

    def _repr_markdown_(self) -> str:
        return self.markdown


def check(answer: object, name: str | None = None) -> Result:
    """Check an answer against the exercise that has its name, or against the exercise `name`."""
    if isinstance(answer, str) and name is None:
        return Result(answer, "unavailable", f"Pass your answer itself, with no quotes: check({answer}).")
    name = name or _name_of(answer)
    try:
        chapter = chapter_of(name)
    except LookupError as error:
        advice = 'Pass the function or class itself, or name the exercise: check(my_function, "softmax").'
        return Result(name, "unavailable", f"{error} {advice}")
    if (cannot_check := unavailable(name)) is not None:
        return cannot_check
    result = grade(find_exercise(name), answer)
    if chapter is START_HERE or progress_file.switched_off() or _in_a_solution():
        return result
    try:
        progress_file.record(progress_file.location(), name, result.status)
    except (progress_file.ProgressError, OSError) as error:
        return replace(result, notes=(*result.notes, f"This result was not saved: {error}."))
    return result


def hint(exercise: object) -> Note:
    """Give the next of an exercise's three hints, after those already given."""
    name = _name_of(exercise)
    hints = find_exercise(name).hints
    _hints_taken[name] += 1
    lines = [f"Hint {i} of {len(hints)}: {text}" for i, text in enumerate(hints[: _hints_taken[name]], 1)]
    if _hints_taken[name] >= len(hints):
        lines.append(f"That was the last hint. `solution({name})` shows an answer.")
    return Note("\n".join(lines), "\n\n".join(lines))


def solution(exercise: object) -> Note:
    """Show the reference answer to an exercise."""
    name = _name_of(exercise)
    source = chapter_of(name).regions[name]
    return Note(source, f"```python\n{source}\n```")


def _name_of(exercise: object) -> str:
    return exercise if isinstance(exercise, str) else getattr(exercise, "__name__", type(exercise).__name__)


def _in_a_solution() -> bool:
    """Jupyter starts a kernel in its notebook's folder; JupyterLab and VS Code also name the file."""
    named = (os.environ.get("JPY_SESSION_NAME"), getattr(sys.modules["__main__"], "__vsc_ipynb_file__", None))
    folders = [Path(notebook).parent.name for notebook in named if notebook]
    try:
        return "solutions" in (*folders, Path.cwd().name)
    except OSError:
        return "solutions" in folders
