"""Bring a course's corrections into a notebook that the learner has worked in, cell by cell."""

import json
import uuid
from dataclasses import dataclass, field
from typing import Any

Cell = dict[str, Any]


class UnmergeableError(Exception):
    pass


@dataclass
class Merge:
    content: bytes = b""
    updated: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    """Cells that both sides changed. The learner's version stays."""


def merge(ancestor: bytes, learners: bytes, courses: bytes) -> Merge:
    """`content` is `learners` itself if no cell changes. Merging the result again changes nothing."""
    (_, old), (notebook, mine), (_, new) = _read(ancestor), _read(learners), _read(courses)
    if not mine.keys() & old.keys():
        raise UnmergeableError("its cells have lost their ids")
    result, chosen = Merge(learners), {}
    for key in mine | new:
        before, yours, ours = (_text(cells.get(key)) for cells in (old, mine, new))
        if ours in (before, yours):
            cell = mine.get(key)
        elif yours in (before, None):
            cell = new.get(key)
            changes = result.removed if cell is None else result.updated if key in mine else result.added
            changes.append(_label(cell or mine[key]))
        else:
            cell = mine[key]
            result.conflicts.append(_label(cell))
        if cell is not None:
            chosen[key] = cell
    shared = [key for key in mine if key in old]
    learner_reordered = shared != [key for key in old if key in mine]
    order = _woven(list(mine), list(new)) if learner_reordered else _woven(list(new), list(mine))
    cells = [chosen[key] for key in order if key in chosen]
    if cells != notebook["cells"]:
        notebook |= {"cells": cells, "nbformat_minor": max(5, notebook.get("nbformat_minor", 5))}
        result.content = (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode(
            errors="backslashreplace"
        )
    return result


def loses_text(old: bytes, new: bytes) -> bool:
    """Whether a cell of `old` has text, or a pasted picture, that no cell of `new` has."""
    try:
        before, after = (
            {(_text(cell), str(cell.get("attachments"))) for cell in _read(content)[1].values()}
            for content in (old, new)
        )
    except UnmergeableError:
        return old != new
    return not before <= after


def _read(content: bytes) -> tuple[dict[str, Any], dict[str, Cell]]:
    """The cells by id. One with no id, or with the id of an earlier one, is given a new one."""
    try:
        notebook, cells = json.loads(content), {}
        for cell in notebook["cells"]:
            if not isinstance(cell.get("id"), str) or cell["id"] in cells:
                cell["id"] = uuid.uuid4().hex[:8]
            _text(cell)
            cells[cell["id"]] = cell
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UnmergeableError("it is not a readable notebook") from error
    return notebook, cells


def _text(cell: Cell | None) -> tuple[str, str] | None:
    """Running a cell does not count as changing it."""
    return None if cell is None else (cell["cell_type"], "".join(cell["source"]))


def _label(cell: Cell) -> str:
    return "".join(cell["source"]).strip().partition("\n")[0][:60]


def _woven(order: list[str], other: list[str]) -> list[str]:
    """`order`, with each key that only `other` has placed after the key that it follows there."""
    woven, at = list(order), 0
    for key in other:
        if key not in woven:
            woven.insert(at, key)
        at = woven.index(key) + 1
    return woven
