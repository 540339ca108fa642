"""IPython's own syntax, as a notebook or its export has it, turned into plain Python."""

import ast
import re
import textwrap
from dataclasses import dataclass, field

from IPython.core.inputtransformer2 import TransformerManager, leading_empty_lines, leading_indent

RUN_THEIR_CODE = {"time", "capture", "prun"}
WRITE_THEIR_CELL = {"writefile", "file"}
OPTIONS = re.compile(r"^\s*(?:--no-raise-error\s+|-[qr]\s+|-[lsTD]\s+\S+\s+)*")
WITHOUT_ITS_SIGN = re.compile(r"^(?=(?:pip|conda|mkdir|cd|ls|cat) +[^\s=(])", re.MULTILINE)
"""IPython runs `pip install` as `%pip install`."""
MOST_WORK = 4_000_000
"""The transformer reads a cell once for each magic in it: this bounds their number times its length."""
UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)

_transformer = TransformerManager()
# These two would move the lines, and hide that a cell goes on from the one before.
_transformer.cleanup_transforms = [
    step for step in _transformer.cleanup_transforms if step not in (leading_empty_lines, leading_indent)
]


class TooManyMagicsError(Exception):
    pass


@dataclass
class Translation:
    source: str = ""
    """What is left for `get_ipython()` to do is `%%writefile` and `%run`."""
    written: list[str] = field(default_factory=list)
    """The text of each file that it writes."""


def plain_python(source: str) -> Translation:
    """Code under `%time` and its kind stays. Shell commands, installs and other magics become `pass`."""
    found, lines = Translation(), []
    for line in _transformed(source).split("\n"):
        lines.append(_translated(line, found) if "get_ipython()." in line else line)
    found.source = "\n".join(lines)
    return found


def parsed(source: str) -> ast.Module | None:
    try:
        return ast.parse(source)
    except UNPARSABLE:
        return None


def _transformed(source: str) -> str:
    if parsed(source):
        return source
    source = WITHOUT_ITS_SIGN.sub("%", source)
    if len(re.findall(r"^\s*[%!?]|= *[%!]|\?$", source, re.MULTILINE)) * len(source) > MOST_WORK:
        raise TooManyMagicsError
    code = re.sub(r"\A(?:[ \t]*(?:#.*)?\n)*(?=[ \t]*%%)[ \t]*", "", source)
    try:
        return "\n" * source[: len(source) - len(code)].count("\n") + _transformer.transform_cell(code)
    except (*UNPARSABLE, RuntimeError):
        return source


def _translated(line: str, found: Translation) -> str:
    tree, indent = parsed(line.strip()), line[: len(line) - len(line.lstrip())]
    match tree.body if tree else None:
        case [ast.Expr(ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments))]:
            targets = ""
        case [
            ast.Assign(names, ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments))
        ]:
            targets = "".join(f"{ast.unparse(name)} = " for name in names)
        case _:
            return line
    texts = [str(argument.value) for argument in arguments if isinstance(argument, ast.Constant)]
    magic, options, body = [*texts, "", "", ""][:3] if method.startswith("run_") else ["", "", ""]
    if magic in WRITE_THEIR_CELL:
        found.written.append(body)
    if magic in WRITE_THEIR_CELL or magic == "run":
        return line
    if magic not in RUN_THEIR_CODE:
        return indent + (f"{targets}[]" if targets else "pass")
    is_cell = method == "run_cell_magic"
    inner = plain_python(textwrap.dedent(body) if is_cell else targets + OPTIONS.sub("", options))
    found.written += inner.written
    return "\n" * is_cell + textwrap.indent(inner.source.rstrip() or "pass", indent)
