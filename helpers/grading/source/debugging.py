"""An answer without its debugging: its prints, logging, asserts, plots and progress bars.

The guesses here can be generous. What is left without the debugging must pass the case by itself, so work
that hides in a `print` earns nothing.
"""

import ast
import builtins
import copy
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, ModuleType
from typing import Any
from unittest import mock

from torch import _tensor_str

from helpers.grading.source.debugging_syntax import (
    Finder,
    called_name,
    has_effects,
    is_assertion,
    is_library,
    is_progress_bar,
)
from helpers.grading.source.learner_code import Place, definitions_of, functions_of, names_in

BUILT_IN = {"print", "breakpoint", "display"}
ASSERT_FAILED = "an assert of the answer's own failed"


@dataclass
class Debugging:
    """False if the answer has none."""

    skipped: dict[Place, ast.stmt] = field(default_factory=dict)
    """The revision of the answer in which none of it runs."""
    strict: dict[Place, ast.stmt] = field(default_factory=dict)
    """The revision in which a failing `assert` ends the case with ASSERT_FAILED, whatever catches errors."""
    lines: set[Place] = field(default_factory=set)
    prints: bool = False
    """Known even for code with no source."""

    def __bool__(self) -> bool:
        return bool(self.skipped) or self.prints


def debugging_in(answer: object) -> Debugging:
    found = Debugging(prints=any("print" in names_in(f.__code__) for f in functions_of(answer)))
    definitions = definitions_of(answer)
    tools = set(BUILT_IN)
    for function in (function for definition in definitions for function in definition.functions):
        tools |= {name for name in names_in(function.__code__) if _is_tool(function.__globals__.get(name))}
    helpers = [node for d in definitions for node in ast.walk(d.tree) if isinstance(node, ast.FunctionDef)]
    shows = {node.name for node in helpers if Finder(node, tools).is_all_debugging()}
    for definition in definitions:
        if not any(Finder(f, tools, shows).has_any() for f in definition.own_functions(definition.tree)):
            continue
        found.skipped[definition.place] = tree = copy.deepcopy(definition.tree)
        for node in definition.own_functions(tree):
            statements = Finder(node, tools, shows).statements()
            found.lines |= {(definition.place[0], line) for step in statements for line in _lines(step)}
            _Skipper(statements).generic_visit(node)
        ast.fix_missing_locations(tree)
        if any(map(is_assertion, ast.walk(tree))):
            found.strict[definition.place] = _with_fatal_asserts(
                definition.tree, found.lines, definition.place[0]
            )
    return found


def may_show_something(answer: object) -> bool:
    """A quick test for prints, plots, logs and debuggers, by the names that the answer uses."""
    return any(
        name in BUILT_IN or is_library(name) or _is_tool(function.__globals__.get(name))
        for function in functions_of(answer)
        for name in names_in(function.__code__)
    )


def _with_fatal_asserts(written: ast.stmt, lines: set[Place], filename: str) -> ast.stmt:
    tree, leave = copy.deepcopy(written), f"__import__('sys').exit({ASSERT_FAILED!r})"
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert | ast.Raise) and (filename, node.lineno) in lines:
            setattr(
                node, "msg" if isinstance(node, ast.Assert) else "exc", ast.parse(leave, mode="eval").body
            )
    return tree


@contextmanager
def silenced() -> Iterator[None]:
    """For the debugging that `debugging_in` cannot skip, as in code with no source."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with mock.patch.object(builtins, "print", _nothing), mock.patch.object(_tensor_str, "_str", _nothing):
            yield
    finally:
        logging.disable(disabled)


def is_skipped(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.If | ast.IfExp) and isinstance(node.test, ast.Constant) and not node.test.value
    )


def _nothing(*args: Any, **kwargs: Any) -> str:
    return ""


def _is_tool(value: object) -> bool:
    if isinstance(value, ModuleType):
        return is_library(value.__name__)
    if isinstance(value, partial):
        return _is_tool(value.func)
    if isinstance(value, FunctionType) and value.__name__ == "<lambda>":
        return value.__code__.co_names[:1] == ("print",)
    module = getattr(value, "__module__", None) if callable(value) else type(value).__module__
    return value is print or is_library(module)


def _lines(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)


class _Skipper(ast.NodeTransformer):
    def __init__(self, statements: Sequence[ast.stmt]) -> None:
        self._statements = statements

    def visit(self, node: ast.AST) -> Any:
        # Under `if False`, and not deleted, so that the function keeps its variables and its closure.
        if isinstance(node, ast.stmt) and node in self._statements:
            return ast.copy_location(ast.If(ast.Constant(False), [node], []), node)
        if (
            isinstance(node, ast.With)
            and len(node.items) == 1
            and is_progress_bar(node.items[0].context_expr)
        ):
            target = node.items[0].optional_vars or ast.Name("_", ast.Store())
            bar = ast.copy_location(ast.Assign([target], node.items[0].context_expr), node)
            return [self.visit(bar), *self.generic_visit(ast.Module(node.body, [])).body]  # type: ignore[attr-defined]
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "print" and not has_effects(node):
            # One inside an expression, as in a hook's lambda.
            return ast.copy_location(ast.IfExp(ast.Constant(False), node, ast.Constant(None)), node)
        self.generic_visit(node)
        if isinstance(node, ast.Call) and is_progress_bar(node):
            if called_name(node) == "trange":
                return ast.copy_location(ast.Call(ast.Name("range", ast.Load()), node.args, []), node)
            return node.args[0] if node.args else ast.copy_location(ast.Constant(None), node)
        return node
