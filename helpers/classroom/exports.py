"""Split a notebook's .py export into its cells, and bring back the magics that the exporter commented out."""

import re

NBCONVERT = re.compile(r"^# In\[", re.MULTILINE)
COLAB = "# Commented out IPython magic to ensure Python compatibility.\n"
CELL_MARKER = re.compile(r"^(?=# ?%%(?!\w)|# In\[|# [+-](?: |$))", re.MULTILINE)
# Only as the first line of a cell: after a marker, Colab's comment or an empty line.
CELL_MAGIC = re.compile(rf"(?:\A(?:# ?(?:%%(?!\w)|\+).*\n)?|{re.escape(COLAB)}|(?<=\n\n))# (?=%%[a-zA-Z])")
COMMENTS = re.compile(r"(?:#.*\n?)*")
END_OF_AN_UNMARKED_CELL = re.compile(r"\n\n+(?=\S)|\Z")
# A line that ends in a backslash takes the next comment with it.
LINE_MAGIC = re.compile(r"^[ \t]*# [ \t]*(?:\w+ = [!%]\w|%(?:time|prun|run) )(?:.*\\\n)*.*", re.MULTILINE)
ONLY_LINE_OF_A_BLOCK = re.compile(
    r"^( *(?:if|elif|else|try|except|for|with)\b.*:\n(?: *# .*\n)*? +)# +[!%]\w.*", re.MULTILINE
)


def cells_of_export(text: str) -> list[tuple[str, bool]]:
    """Each cell's source, and whether it is tagged as a demonstration."""
    pieces = [piece for piece in CELL_MARKER.split(text) if piece.strip()]
    tagged = [(piece, bool(re.match(r"# ?(%%|\+).*\"demonstration\"", piece))) for piece in pieces]
    if NBCONVERT.search(text):  # It writes magics as calls, so its comments are the student's own.
        return tagged
    return [(cell, tag) for piece, tag in tagged for cell in _with_magics(piece) if cell.strip()]


def _with_magics(piece: str) -> list[str]:
    """Colab comments out all of a cell with a cell magic, and jupytext only its first line."""
    cells, start, is_marked = [], 0, bool(re.match(r"# ?(%%(?!\w)|\+)", piece))
    while magic := CELL_MAGIC.search(piece, start):
        before = piece[start : magic.start()]
        if magic[0].startswith(COLAB):
            start = _end(COMMENTS.match(piece, magic.start()))
            cell = _uncommented(piece[magic.start() + len(COLAB) : start])
        else:
            start = len(piece) if is_marked else _end(END_OF_AN_UNMARKED_CELL.search(piece, magic.end()))
            cell = piece[magic.end() : start]
        cells += [_with_line_magics(before), cell if _is_text(cell) else _with_line_magics(cell)]
    return [*cells, _with_line_magics(piece[start:])]


def _end(match: re.Match[str] | None) -> int:
    assert match
    return match.end()


def _is_text(cell: str) -> bool:
    return cell.startswith(("%%writefile", "%%file"))


def _with_line_magics(code: str) -> str:
    code = LINE_MAGIC.sub(lambda line: _uncommented(line[0]), code)
    # Other magics do nothing here, but one may be all that stands under an `if`.
    return ONLY_LINE_OF_A_BLOCK.sub(r"\1pass", code)


def _uncommented(lines: str) -> str:
    return re.sub(r"^([ \t]*)# ?", r"\1", lines, flags=re.MULTILINE)
