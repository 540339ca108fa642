"""The map of the course, with the learner's progress on it."""

from dataclasses import dataclass
from html import escape
from itertools import groupby

from helpers.curriculum import CHAPTERS, Chapter, chapters_with_labs
from helpers.workspace import progress_file

# Shape as well as colour tells the three apart.
MARKS = {"passed": ("●", "#009E73"), "not_attempted": ("○", "#888888")}
IN_PROGRESS = ("◐", "#D55E00")
KEY = "● passed   ◐ tried   ○ not attempted"
PLAIN_MARKS = str.maketrans("●◐○", "#+.")


@dataclass(frozen=True, repr=False)
class CourseMap:
    statuses: dict[str, str]
    problem: str = ""

    def as_json(self) -> dict[str, object]:
        return {
            "chapters": [
                {
                    "number": chapter.number,
                    "name": chapter.name,
                    "exercises": [{"name": n, "status": self.statuses[n]} for n in chapter.exercises],
                }
                for chapter in chapters_with_labs()
            ]
        }

    @property
    def summary(self) -> str:
        todo = [(c, n) for c in chapters_with_labs() for n in c.exercises if self.statuses[n] != "passed"]
        count = f"{len(self.statuses) - len(todo)} of {len(self.statuses)} exercises passed."
        if not todo:
            return f"{count} That is all of them."
        tried = [(chapter, name) for chapter, name in todo if self.statuses[name] != "not_attempted"]
        chapter, name = (tried or todo)[0]
        return f"{count} Next: {name}, in labs/{chapter.filename}."

    def _marks(self, chapter: Chapter) -> list[tuple[str, str]]:
        return [MARKS.get(self.statuses[name], IN_PROGRESS) for name in chapter.exercises]

    def as_text(self, encoding: str) -> str:
        """With plainer marks for a terminal or a pipe that lacks ours, as Windows's cp1252 does."""
        has_marks = KEY.encode(encoding, "ignore").decode(encoding) == KEY
        return repr(self) if has_marks else repr(self).translate(PLAIN_MARKS)

    def __repr__(self) -> str:
        rows = [
            f"{chapter.number:02d} {chapter.name:<26}{' '.join(mark for mark, _ in self._marks(chapter))}"
            for chapter in chapters_with_labs()
        ]
        return "\n".join(filter(None, [*rows, KEY, self.summary, self.problem]))

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<div style="display:flex;margin:2px 0"><b style="flex:0 0 7em;padding:4px 0">{part}</b>'
            f"<div>{''.join(map(self._tile, chapters))}</div></div>"
            for part, chapters in groupby(CHAPTERS, lambda chapter: chapter.part)
        )
        notes = (KEY, self.summary, self.problem)
        return f"<div>{rows}{''.join(f'<p>{escape(note)}</p>' for note in notes if note)}</div>"

    def _tile(self, chapter: Chapter) -> str:
        marks = "".join(
            f'<span style="color:{colour}">{mark}</span>' for mark, colour in self._marks(chapter)
        )
        look = "display:inline-block;margin:2px;padding:2px 6px;border-radius:4px;border:1px solid #888888"
        return f'<span style="{look}">{chapter.number:02d} {chapter.name.replace("_", " ")} {marks}</span>'


def progress() -> CourseMap:
    """Draw the course map, and say what to do next."""
    if progress_file.switched_off():
        return CourseMap({name: "not_attempted" for c in chapters_with_labs() for name in c.exercises})
    return CourseMap(*progress_file.statuses(progress_file.location()))
