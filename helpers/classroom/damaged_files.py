"""Get what can be had from a file that a merge or a broken upload has damaged."""

import json
import re
from typing import Any

CONFLICT = re.compile(
    r"^<{7}(?: [^\n]*)?\n(.*?)(?:^\|{7}[^\n]*\n.*?)?^={7}\n(.*?)^>{7}[^\n]*\n?", re.MULTILINE | re.DOTALL
)


def has_conflict(text: str) -> bool:
    return bool(re.search(r"^<{7}( |$)", text, re.MULTILINE))


def one_side(text: str, side: int) -> str:
    """The text as it was on side 1 or side 2 of every Git conflict."""
    return CONFLICT.sub(lambda conflict: conflict[side], text) if ">>>>>>>" in text else text


def whole_cells(text: str) -> list[Any]:
    """The cells of a notebook that stand before the place where its JSON breaks."""
    cells: list[Any] = []
    decoder, separator = json.JSONDecoder(), re.compile(r"\s*,\s*")
    before = re.search(r'"cells"\s*:\s*\[\s*', text)
    while before:
        try:
            cell, end = decoder.raw_decode(text, before.end())
        except json.JSONDecodeError:
            break
        cells.append(cell)
        before = separator.match(text, end)
    return cells
