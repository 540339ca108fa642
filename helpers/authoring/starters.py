"""Turn an exercise's reference into the cell that a learner starts from."""

import ast
import copy
import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

from helpers.checks import find_exercise
from helpers.curriculum import chapter_of
from helpers.grading import Exercise, Prediction


def starter_source(name: str) -> str:
    """Signatures and docstrings stay. Bodies give way to the broken code, to blanks, or to a `raise`."""
    exercise, region = find_exercise(name), chapter_of(name).regions[name]
    statements = ast.parse(region).body
    definition = next(node for node in statements if getattr(node, "name", None) == name)
    lines = region.splitlines()
    if isinstance(exercise, Prediction):
        predictions = next(node for node in ast.walk(definition) if isinstance(node, ast.Dict))
        for value in predictions.values:
            before = lines[value.lineno - 1].encode()[: value.col_offset].decode()
            lines[value.lineno - 1] = f"{before}...,"
        return "\n".join(lines)
    # From the bottom up, so that the line numbers still to be used stay true.
    for statement in reversed(statements):
        if statement is definition:
            _blank_definition(lines, definition, exercise)
        elif isinstance(statement, ast.FunctionDef) and _is_kernel(statement):
            lines[_body_span(statement)] = _unwritten(statement)
    return "\n".join(lines)


def _blank_definition(lines: list[str], definition: ast.stmt, exercise: Exercise) -> None:
    given = _bodies(exercise.broken) if exercise.broken else None
    for number, function in reversed(list(enumerate(_functions(definition)))):
        start = min([function.lineno, *(decorator.lineno for decorator in function.decorator_list)])
        if function.name.startswith("_") and not function.name.endswith("__"):
            del lines[start - 2 : function.end_lineno]  # The reference's own helper.
            continue
        body = given[number] if given else _unwritten(function)
        # The formatter wants a blank line between a docstring and a nested function.
        gap = bool(ast.get_docstring(function)) and body[0].lstrip().startswith(("def ", "@"))
        lines[_body_span(function)] = [""] * gap + body
        if exercise.annotate:
            lines[start - 1 : function.body[0].lineno - 1] = [_bare_signature(function)]


def _is_kernel(function: ast.FunctionDef) -> bool:
    """A Triton kernel beside its launcher is part of the answer. Any other neighbour is a gift."""
    return any(ast.unparse(decorator).startswith("triton.jit") for decorator in function.decorator_list)


def _unwritten(function: ast.FunctionDef) -> list[str]:
    return [" " * function.body[0].col_offset + "raise NotImplementedError"]


def _bare_signature(function: ast.FunctionDef) -> str:
    parameters = copy.deepcopy(function.args)
    for node in ast.walk(parameters):
        if isinstance(node, ast.arg):
            node.annotation = None
    return f"{' ' * function.col_offset}def {function.name}({ast.unparse(parameters)}):"


def _bodies(broken: Any) -> list[list[str]]:
    source = textwrap.dedent(inspect.getsource(broken))
    return [source.splitlines()[_body_span(function)] for function in _functions(ast.parse(source).body[0])]


def _functions(definition: ast.stmt) -> Iterator[ast.FunctionDef]:
    members = definition.body if isinstance(definition, ast.ClassDef) else [definition]
    return (member for member in members if isinstance(member, ast.FunctionDef))


def _body_span(function: ast.FunctionDef) -> slice:
    first = function.body[0]
    start = min(node.lineno for node in [first, *getattr(first, "decorator_list", [])])
    return slice(first.end_lineno if ast.get_docstring(function) else start - 1, function.end_lineno)
