"""Tell an answer's debugging (prints, logging, asserts, plots, progress bars) from its work.

The guesses here can be generous. What is left without the debugging must pass the case by itself, so work
that hides in a `print` earns nothing.
"""

import ast
import copy
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any
from unittest import mock

from helpers.grading.learner_code import Place, definitions_of, functions_of, names_in

BUILT_IN = {"print", "breakpoint", "display"}
LIBRARIES = (
    *("logging", "warnings", "pprint", "traceback", "rich", "loguru", "icecream", "tqdm"),
    *("pdb", "ipdb", "IPython", "matplotlib", "seaborn", "torch.utils.tensorboard"),
    *("helpers.pictures", "helpers.showing"),
)
METHODS = ("assert", "_assert", "debug", "info", "warning", "set_trace")
STREAMS = ("sys.stdout.", "sys.stderr.")
CHANGES_STATE = {"next", "pop", "popleft", "step", "backward", "zero_grad", "wait", "load_state_dict"}


@dataclass
class Debugging:
    """False if the answer has none."""

    skipped: dict[Place, ast.stmt] = field(default_factory=dict)
    """The revision of the answer in which none of it runs."""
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
    tools |= {node.name for node in helpers if _Finder(node, tools).is_all_debugging()}
    for definition in definitions:
        if not any(_Finder(node, tools).has_any() for node in definition.own_functions(definition.tree)):
            continue
        found.skipped[definition.place] = tree = copy.deepcopy(definition.tree)
        for node in definition.own_functions(tree):
            statements = _Finder(node, tools).statements()
            found.lines |= {(definition.place[0], line) for step in statements for line in _lines(step)}
            _Skipper(statements).generic_visit(node)
        ast.fix_missing_locations(tree)
    return found


@contextmanager
def silenced() -> Iterator[None]:
    """For the debugging that `debugging_in` cannot skip, as in code with no source."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with mock.patch("builtins.print", _nothing), mock.patch("torch._tensor_str._str", _nothing):
            yield
    finally:
        logging.disable(disabled)


def is_skipped(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and isinstance(node.test, ast.Constant) and not node.test.value


def _nothing(*args: Any, **kwargs: Any) -> str:
    return ""


def _is_tool(value: object) -> bool:
    if isinstance(value, ModuleType):
        return _is_library(value.__name__)
    return _is_library(getattr(value, "__module__", None) if callable(value) else type(value).__module__)


def _is_library(module: object) -> bool:
    return any(f"{module}.".startswith(f"{library}.") for library in LIBRARIES)


def _lines(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)


def _root(node: ast.expr) -> str | None:
    """`ax` in `ax[0].plot(x)`."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def called_name(node: ast.AST) -> str:
    """`sum` for `sum(x)`, `x.sum()` and `torch.sum(x)`, and empty for what is no call."""
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", "")


def _names(node: ast.AST, context: type[ast.expr_context]) -> list[ast.Name]:
    return [n for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, context)]


def _is_progress_bar(node: ast.AST) -> bool:
    return called_name(node) in ("tqdm", "trange", "track")


def _has_effects(statement: ast.stmt) -> bool:
    return any(
        isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await)
        or (name := called_name(node)) in CHANGES_STATE
        or (name.endswith("_") and not name.endswith("__"))
        for node in ast.walk(statement)
    )


class _Finder:
    """The debugging in one function, with the statements that only prepare what it shows."""

    def __init__(self, function: ast.FunctionDef | ast.Lambda, tools: set[str]) -> None:
        self._function = function
        self._tools = set(tools)
        self._only_shown: set[str] = set()
        # An `assert` that the function itself catches is part of its logic.
        tries = (node for node in ast.walk(function) if isinstance(node, ast.Try) and node.handlers)
        self._caught = {node for attempt in tries for step in attempt.body for node in ast.walk(step)}
        for node in ast.walk(function):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._tools |= self._imported_tools(node)
        for node in ast.walk(function):
            match node:
                case ast.Assign(value=made) | ast.withitem(context_expr=made) if _root(made) in self._tools:
                    self._tools |= {name.id for name in _names(node, ast.Store)}

    def has_any(self) -> bool:
        return bool(self._outermost(self._function)) or any(map(_is_progress_bar, ast.walk(self._function)))

    def is_all_debugging(self) -> bool:
        assert isinstance(self._function, ast.FunctionDef)
        body = self._function.body[bool(ast.get_docstring(self._function)) :]
        return self.has_any() and set(body) <= set(self.statements())

    def statements(self) -> list[ast.stmt]:
        function = self._function
        read = _names(function, ast.Load)
        outer = {n for s in ast.walk(function) if isinstance(s, ast.Global | ast.Nonlocal) for n in s.names}
        outer |= {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
        self._only_shown = {n.id for n in _names(function, ast.Store)} & {n.id for n in read} - outer
        while True:
            found = self._outermost(function)
            shown = {name for statement in found for name in _names(statement, ast.Load)}
            needed = self._only_shown & {name.id for name in read if name not in shown}
            if not needed:
                return found
            self._only_shown -= needed

    def _outermost(self, node: ast.AST) -> list[ast.stmt]:
        found: list[ast.stmt] = []
        for child in ast.iter_child_nodes(node):
            is_found = isinstance(child, ast.stmt) and self._is_debugging(child) and not _has_effects(child)
            found += [child] if is_found else self._outermost(child)  # type: ignore[list-item]
        return found

    def _is_debugging(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.Assert():
                return statement not in self._caught
            case ast.Import() | ast.ImportFrom():
                return len(self._imported_tools(statement)) == len(statement.names)
            case ast.Expr(value=ast.Call() as call):
                collects = called_name(call) == "append" and _root(call) in self._only_shown
                writes = called_name(call).startswith(METHODS) or ast.unparse(call.func).startswith(STREAMS)
                return collects or writes or _root(call) in self._tools
            case ast.Assign(targets=targets):
                return self._are_only_shown(targets)
            case ast.AugAssign(target=target):  # `+=` may write to a tensor that has another name too.
                return self._are_only_shown([target]) and self._starts_as_number(target)
            case ast.If() | ast.For() | ast.With():
                return all(map(self._is_debugging, [*statement.body, *getattr(statement, "orelse", [])]))
        return False

    def _are_only_shown(self, targets: Sequence[ast.expr]) -> bool:
        parts = [part for target in targets for part in getattr(target, "elts", [target])]
        names = {part.id if isinstance(part, ast.Name) else None for part in parts}
        unread = names - {None, *(name.id for name in _names(self._function, ast.Load))}
        return bool(names - unread) and names - unread <= self._only_shown

    def _starts_as_number(self, target: ast.expr) -> bool:
        return any(
            isinstance(node, ast.Assign)
            and isinstance(node.value, ast.Constant)
            and _root(node.targets[0]) == _root(target)
            for node in ast.walk(self._function)
        )

    @staticmethod
    def _imported_tools(statement: ast.Import | ast.ImportFrom) -> set[str]:
        prefix = f"{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
        tools = [alias for alias in statement.names if _is_library(prefix + alias.name)]
        return {alias.asname or alias.name.partition(".")[0] for alias in tools}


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
            and _is_progress_bar(node.items[0].context_expr)
        ):
            target = node.items[0].optional_vars or ast.Name("_", ast.Store())
            bar = ast.copy_location(ast.Assign([target], node.items[0].context_expr), node)
            return [self.visit(bar), *self.generic_visit(ast.Module(node.body, [])).body]  # type: ignore[attr-defined]
        self.generic_visit(node)
        if isinstance(node, ast.Call) and _is_progress_bar(node):
            if called_name(node) == "trange":
                return ast.copy_location(ast.Call(ast.Name("range", ast.Load()), node.args, []), node)
            return node.args[0] if node.args else ast.copy_location(ast.Constant(None), node)
        return node
