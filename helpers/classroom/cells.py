"""Turn a notebook's cells into statements that plain Python can run."""

import ast
import re
import textwrap
from dataclasses import dataclass

from helpers.classroom.magics import UNPARSABLE, parsed

STATEMENT_START = re.compile(r"^(?=(?:def|class|import|from) |@|\w+ = )", re.MULTILINE)
IMPORTED = re.compile(r"^from [\w.]+ import +(\([^)]*|.*)", re.MULTILINE)
DEFINITION = re.compile(r"^[ \t]*(?:def|class) +(\w+)|^(\w+) *(?::[^=\n]+)?=(?!=)", re.MULTILINE)
LEARNER_VERBS = {"check", "hint", "solution", "progress"}
DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Cell:
    number: int
    """Counted from 1, among the code cells."""
    source: str


@dataclass(frozen=True)
class Unparsed:
    source: str
    error: Exception


def names_defined(source: str) -> set[str]:
    """Read as text, so that a definition with a syntax error counts too."""
    return {"".join(groups) for groups in DEFINITION.findall(source)}


def names_imported(source: str) -> set[str]:
    return {name for names in IMPORTED.findall(source) for name in re.findall(r"\w+", names)}


def rejoined(cells: list[Cell], exercises: set[str]) -> tuple[list[Cell], list[str]]:
    """An indented cell is the rest of the definition before it, or else runs unindented, as in IPython."""
    joined: list[Cell] = []
    notes = []
    for cell in (cell for cell in cells if cell.source.strip()):
        if not re.match(r"(?:[ \t]*(?:#.*)?\n)*[ \t]+[^\s#]", cell.source):
            joined.append(cell)
        elif joined and _may_go_on(joined[-1]) and not names_defined(cell.source) & exercises:
            joined[-1] = Cell(joined[-1].number, f"{joined[-1].source.rstrip()}\n{cell.source}")
            notes.append(f"Code cell {cell.number} is indented, and was joined to the cell before it.")
        else:
            joined.append(Cell(cell.number, textwrap.dedent(cell.source)))
    return joined, notes


def statements(cell: Cell) -> tuple[list[ast.stmt], list[Unparsed]]:
    """Without the learner's calls to check, hint, solution and progress.

    A syntax error costs only the definition that it is in, since a .py file may be one long cell.
    """
    found: list[ast.stmt] = []
    unparsed: list[Unparsed] = []
    for piece in [cell.source] if parsed(cell.source) else _pieces(cell.source):
        try:
            found += ast.parse(piece, f"cell {cell.number}").body
        except UNPARSABLE as error:
            unparsed.append(Unparsed(piece, error))
    return [statement for statement in found if not _calls_a_verb(statement)], unparsed


def code_of(source: str) -> str:
    """Equal for two sources that differ only in comments, layout, and the text that an export adds."""
    tree = parsed(source)
    return (
        "".join(ast.dump(step) for step in tree.body if not _does_nothing(step)) if tree else source.strip()
    )


def _does_nothing(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Pass)


def _may_go_on(cell: Cell) -> bool:
    tree = parsed(cell.source)
    return tree is None or any(isinstance(last, DEFINITIONS) for last in tree.body[-1:])


def _pieces(source: str) -> list[str]:
    """Each begins with as many empty lines as keep its line numbers true."""
    pieces: list[str] = []
    lines_before = 0
    for piece in STATEMENT_START.split(source):
        if pieces and pieces[-1].lstrip("\n").startswith("@") and not names_defined(pieces[-1]):
            pieces[-1] += piece
        else:
            pieces.append("\n" * lines_before + piece)
        lines_before += piece.count("\n")
    return pieces


def _calls_a_verb(statement: ast.stmt) -> bool:
    nodes = list(ast.walk(statement))
    if any(isinstance(node, (*DEFINITIONS, ast.Import, ast.ImportFrom)) for node in nodes):
        return False
    called = (ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call))
    return any(name.removeprefix("helpers.") in LEARNER_VERBS for name in called)
