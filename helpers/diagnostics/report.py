"""What a diagnosis found, as text and as JSON."""

import os
import re
import textwrap
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from helpers.curriculum import CHAPTERS
from helpers.diagnostics.files.overlay import Overlay

Ending = Literal["finished", "stopped", "crashed"]
WIDTH = 100
OLD_VERSIONS = (
    "Other programs and some libraries still read the old files. If the run went wrong in a way that it "
    "otherwise does not, give it an empty folder for its output."
)
NOTEBOOK_CELL = re.compile(r"ipykernel_\d+|^<ipython-input-")


@dataclass(frozen=True)
class Finding:
    id: str
    certain: bool
    file: str
    line: int
    code: str
    seen: str
    why: str
    fix: str
    chapter: int

    @property
    def message(self) -> str:
        return f"{self.seen} {self.why} Fix: {self.fix}"

    def __str__(self) -> str:
        is_cell = NOTEBOOK_CELL.search(self.file)
        where = "a cell" if is_cell else self.file.removeprefix(os.getcwd() + os.sep)
        titles = {chapter.number: chapter.title for chapter in CHAPTERS}
        return "\n".join(
            [
                f"{'Bug' if self.certain else 'Question'}: {self.id}"
                + (f", at line {self.line} of {where}" if self.line else ""),
                *([f"    {self.code}"] if self.code else []),
                _wrapped(self.seen),
                _wrapped(f"Why it matters: {self.why}"),
                _wrapped(f"Fix: {self.fix}"),
                f"  See chapter {self.chapter:02d}, {titles.get(self.chapter, '')}.",
            ]
        )


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    steps: int = 0
    ending: Ending = "stopped"
    summary: str = "The run has not ended yet."
    not_observed: list[str] = field(default_factory=list)
    traceback: str | None = None
    scratch_folder: str | None = None
    protected_files: list[str] = field(default_factory=list)
    new_files: list[str] = field(default_factory=list)

    @property
    def ids(self) -> list[str]:
        return list(dict.fromkeys(finding.id for finding in self.findings))

    @property
    def exit_code(self) -> int:
        return int(self.ending == "crashed" or any(finding.certain for finding in self.findings))

    def add_files(self, overlay: Overlay) -> None:
        self.scratch_folder = str(overlay.scratch) if overlay.scratch.exists() else None
        self.new_files = list(map(str, overlay.new_files))
        self.protected_files = list(map(str, overlay.protected))

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"findings": [asdict(f) | {"message": f.message} for f in self.findings]}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Report":
        findings = [Finding(**{k: v for k, v in row.items() if k != "message"}) for row in data["findings"]]
        return replace(cls(**data), findings=findings)

    def __str__(self) -> str:
        bugs = sum(finding.certain for finding in self.findings)
        count = f"Found {counted(bugs, 'bug')}, and {counted(len(self.findings) - bugs, 'question')}."
        parts = [_wrapped(f"{self.summary} {count}", ""), *map(str, self.findings)]
        if self.protected_files:
            folder = f" What the run wrote to them is in the scratch folder {self.scratch_folder}"
            heading = "These files were left as they were." + (folder if self.scratch_folder else "")
            parts.append(_listed(heading, _first_of(self.protected_files)))
            parts.append(_wrapped(OLD_VERSIONS, ""))
        if self.new_files:
            parts.append(_listed("The run made these new files:", _first_of(self.new_files)))
        if self.not_observed:
            parts.append(_listed("Not observed:", [_wrapped(gap, "", "    ") for gap in self.not_observed]))
        return "\n\n".join(parts)

    __repr__ = __str__


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith(("s", "ch")) else "s")


def _wrapped(text: str, first: str = "  ", later: str | None = None) -> str:
    indents: dict[str, Any] = {
        "initial_indent": first,
        "subsequent_indent": first if later is None else later,
    }
    return textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False, **indents)


def _first_of(paths: list[str]) -> list[str]:
    return paths if len(paths) <= 10 else [*paths[:9], f"and {len(paths) - 9:,} more"]


def _listed(heading: str, items: list[str]) -> str:
    return "\n".join([heading, *(f"  - {item}" for item in items)])
