"""Find the functions that make up an answer, and run them for a while with changed code."""

import __future__

import ast
import inspect
import linecache
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType

from helpers.execution.tracebacks import is_learners

Place = tuple[str, int]
"""A file or a cell, and a line in it."""
Revision = Mapping[Place, ast.stmt]
"""New versions of top-level statements. They keep their line numbers, and can be sent to a rank."""


@dataclass
class Definition:
    """A top-level statement, such as a `def` or a `class`, and the answer's functions that it defines."""

    place: Place
    tree: ast.stmt
    functions: list[FunctionType] = field(default_factory=list)

    def own_functions(self, tree: ast.stmt) -> list[ast.FunctionDef | ast.Lambda]:
        """Those functions' nodes in `tree`, which is this statement or a revision of it."""
        starts = {(f.__code__.co_name, f.__code__.co_firstlineno) for f in self.functions}
        nodes = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda))
        return [node for node in nodes if (getattr(node, "name", "<lambda>"), _first_line(node)) in starts]


def functions_of(answer: object) -> list[FunctionType]:
    """The answer's own functions and methods, and the learner's helpers that they name."""
    return [part for part in values_used_by(answer) if isinstance(part, FunctionType) and _is_learners(part)]


def uses_compile(answer: object) -> bool:
    return any(
        isinstance(part, FunctionType)
        and (uncompiled(part) is not part or (_is_learners(part) and "compile" in names_in(part.__code__)))
        for part in values_used_by(answer)
    )


def uncompiled(answer: object) -> object:
    """The function under `@torch.compile`."""
    is_function = isinstance(answer, FunctionType)
    return vars(answer).get("_torchdynamo_orig_callable", answer) if is_function else answer


def names_in(code: CodeType) -> set[str]:
    """The globals and the attributes that the code, or code nested in it, names."""
    return {name for part in _nested(code) for name in part.co_names}


def definitions_of(answer: object) -> list[Definition]:
    """Leaves out a function whose source is missing, or has been edited since it was run."""
    found: dict[Place, Definition] = {}
    for function in functions_of(answer):
        code = function.__code__
        if tree := statement_at(code.co_filename, code.co_firstlineno):
            place = (code.co_filename, tree.lineno)
            recompiled = _recompiled(code, tree)
            if recompiled and _outline(recompiled) == _outline(code):
                found.setdefault(place, Definition(place, tree)).functions.append(function)
    return list(found.values())


def statement_at(filename: str, line: int) -> ast.stmt | None:
    """The top-level statement that holds this line. It is shared, so copy it before a change."""
    statements = _parsed("".join(linecache.getlines(filename)))
    return next((s for s in statements if _first_line(s) <= line <= (s.end_lineno or 0)), None)


@contextmanager
def revised(answer: object, revision: Revision) -> Iterator[None]:
    """Replaces the functions' code in place, so that decorators, methods and closures all follow."""
    with ExitStack() as restore:
        for function in functions_of(answer) if revision else []:
            code = function.__code__
            written = statement_at(code.co_filename, code.co_firstlineno)
            tree = written and revision.get((code.co_filename, written.lineno))
            if tree and (new := _recompiled(code, tree)) and new.co_freevars == code.co_freevars:
                restore.callback(setattr, function, "__code__", code)
                function.__code__ = new
        yield


def values_used_by(answer: object) -> list[object]:
    """The answer, and the globals, closures and class attributes that the learner's code in it can reach."""
    seen: dict[int, object] = {}
    waiting = [answer]
    while waiting:
        if id(part := waiting.pop(0)) not in seen:
            seen[id(part)] = part
            waiting += _reached_from(part)
    return list(seen.values())


def _reached_from(part: object) -> list[object]:
    if isinstance(part, FunctionType) and _is_learners(part):
        named = [part.__globals__.get(name) for name in sorted(names_in(part.__code__))]
        return [*named, *map(_contents, part.__closure__ or ()), vars(part).get("__wrapped__")]
    if isinstance(part, type):
        return [*vars(part).values(), *part.__bases__] if _defined_by_learner(part.__module__) else []
    if isinstance(part, ModuleType):
        return list(vars(part).values()) if "__file__" in vars(part) and _is_script(part) else []
    if isinstance(part, MethodType | staticmethod | classmethod):
        return [part.__func__]
    if isinstance(part, property):
        return [part.fget, part.fset]
    if isinstance(part, partial):
        return [part.func, *part.args]
    return [inspect.getattr_static(part, "__wrapped__", None), type(part)]


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # Its variable has no value yet.
        return None


def _is_learners(function: FunctionType) -> bool:
    return is_learners(function.__code__.co_filename)


def _is_script(module: ModuleType) -> bool:
    return is_learners(module.__file__ or "") and not module.__package__


def _defined_by_learner(module_name: str) -> bool:
    filename = getattr(sys.modules.get(module_name), "__file__", None)
    is_built_in = module_name in sys.builtin_module_names
    return module_name == "__main__" or (is_learners(filename) if filename else not is_built_in)


@lru_cache(maxsize=32)
def _parsed(source: str) -> list[ast.stmt]:
    try:
        return ast.parse(source).body
    except SyntaxError:
        return []


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@lru_cache(maxsize=32)
def _compiled(tree: ast.stmt, filename: str, flags: int) -> list[CodeType]:
    try:
        return list(_nested(compile(ast.Module([tree], []), filename, "exec", flags, dont_inherit=True)))
    except SyntaxError:
        return []


def _recompiled(code: CodeType, tree: ast.stmt) -> CodeType | None:
    parts = _compiled(tree, code.co_filename, code.co_flags & __future__.annotations.compiler_flag)
    same = [c for c in parts if (c.co_qualname, c.co_firstlineno) == (code.co_qualname, code.co_firstlineno)]
    return same[0] if len(same) == 1 else None


def _outline(code: CodeType) -> list[object]:
    """Not the bytecode, which depends on what else was compiled with it."""
    return [
        (part.co_varnames, part.co_names, [repr(c) for c in part.co_consts if not isinstance(c, CodeType)])
        for part in _nested(code)
    ]
