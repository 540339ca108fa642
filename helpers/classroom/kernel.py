"""Run a submission's cells, and remember each thing that an exercise's name was bound to."""

import __future__

import ast
import builtins
import contextlib
import linecache
import sys
import types
from collections.abc import Generator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from helpers.classroom.cells import AT_A_CHECK, DEFINITIONS, LEARNER_VERBS, Cell, names_defined, statements
from helpers.classroom.job import Job, Place, send
from helpers.classroom.shell import Shell
from helpers.execution.tracebacks import summarize
from helpers.grading.source.learner_code import functions_of, names_in

MOST_STATES = 3


@dataclass(frozen=True)
class Binding:
    place: Place
    statement: ast.stmt
    value: object
    namespaces: list[dict[str, Any]] = field(default_factory=list)
    """The globals at each later `check` of it, and at the end of its cell."""

    @property
    def is_definition(self) -> bool:
        return isinstance(self.statement, DEFINITIONS)


class Kernel:
    """Runs one statement at a time, so that a bad one does not take its neighbours with it."""

    def __init__(self, pipe: Connection, job: Job) -> None:
        self._pipe, self._job = pipe, job
        sys.modules["__main__"] = main = types.ModuleType("__main__")
        self._namespace = vars(main)
        self._flags = 0
        self._imports: dict[str, object] = {}
        self.bindings: dict[str, list[Binding]] = {name: [] for name in job.exercises}
        self.why_undefined: dict[str, str] = {}
        self.lacked_a_file = False
        own = {name for cell in job.submission.cells for name in names_defined(cell.source)}
        self._verbs = LEARNER_VERBS - own

    def run_setup(self) -> None:
        shell = Shell(self._namespace)
        self._namespace.update(display=print, get_ipython=lambda: shell)
        self._namespace[AT_A_CHECK] = self._note_globals
        with contextlib.suppress(ImportError):
            exec(self._job.submission.assignment.setup, self._namespace)
        self._imports = dict(self._namespace)

    def run_cells(self) -> None:
        failed: dict[Place, tuple[ast.stmt, BaseException]] = {}
        for cell in self._job.submission.cells:
            for statement in self._statements(cell):
                if error := self._run(place := (cell.number, statement.lineno), statement):
                    failed[place] = statement, error
            self._note_globals(
                *(name for name, found in self.bindings.items() if found and not found[-1].namespaces)
            )
        while self._retry(failed):
            pass
        first_in_each_cell = {cell: error for (cell, _), (_, error) in reversed(failed.items())}
        for cell_number, error in sorted(first_in_each_cell.items()):
            send(self._pipe, "note", f"Code cell {cell_number} raised {summarize(error)}")
        for statement, error in failed.values():
            self.why_undefined |= dict.fromkeys(_names_bound(statement), summarize(error))
            self.lacked_a_file |= isinstance(error, OSError | ModuleNotFoundError)

    def surroundings(self, name: str, binding: Binding) -> Generator[None, None, None]:
        """Sets the globals that an answer uses, to each state in which the notebook may have checked it.

        Those are as they were at its checks, at the end of its cell, with the imports as imported, and as
        they were left.
        """
        final = dict(self._namespace)
        # A later cell may hide a built-in, as with `sum = x.sum()`.
        unhidden = {
            key: value for key, value in final.items() if key.startswith("__") or not hasattr(builtins, key)
        }
        earlier = [unhidden | self._imports | then for then in binding.namespaces[::-1][:MOST_STATES]]
        tried: list[list[int]] = []
        try:
            for state in [*earlier, unhidden | self._imports, final]:
                self._become(state | {name: binding.value})
                used = sorted({n for f in functions_of(binding.value) for n in names_in(f.__code__)})
                if (values := [id(self._namespace.get(used_name)) for used_name in used]) not in tried:
                    tried.append(values)
                    yield
        finally:
            self._become(final)

    def _become(self, state: dict[str, Any]) -> None:
        self._namespace.clear()
        self._namespace.update(state)

    def _note_globals(self, *names: str) -> None:
        for name in names:
            for binding in self.bindings.get(name, [])[-1:]:
                binding.namespaces.append(dict(self._namespace))

    def _statements(self, cell: Cell) -> list[ast.stmt]:
        filename = f"<cell {cell.number}>"
        linecache.cache[filename] = (len(cell.source), None, cell.source.splitlines(keepends=True), filename)
        parsed, unparsed = statements(cell, self._verbs)
        for piece in unparsed:
            self.why_undefined |= dict.fromkeys(names_defined(piece.source), summarize(piece.error))
        if unparsed:
            send(self._pipe, "note", f"Code cell {cell.number} raised {summarize(unparsed[0].error)}")
        wanted = (step for step in parsed if (cell.number, step.lineno) not in self._job.left_out)
        return [step for step in wanted if not self._job.definitions_only or _only_defines(step)]

    def _run(self, place: Place, statement: ast.stmt) -> BaseException | None:
        send(self._pipe, "statement", place)
        namespace = self._namespace
        before = {name: namespace.get(name) for name in self.bindings}
        try:
            code = compile(ast.Module([statement], []), f"<cell {place[0]}>", "exec", self._flags)
            self._flags |= code.co_flags & __future__.annotations.compiler_flag
            exec(code, namespace)
        except BaseException as error:
            return error.with_traceback(None)
        finally:
            for name, bindings in self.bindings.items():
                if name in namespace and namespace[name] is not before[name]:
                    bindings.append(Binding(place, statement, namespace[name]))
        if isinstance(statement, ast.Import | ast.ImportFrom):
            self._imports |= {name: namespace[name] for name in _names_bound(statement) if name in namespace}
        return None

    def _retry(self, failed: dict[Place, tuple[ast.stmt, BaseException]]) -> bool:
        """A definition may stand above the cell that it needs. Returns whether any has now run."""
        count = len(failed)
        for place, (statement, error) in list(failed.items()):
            defines = isinstance(
                statement, (*DEFINITIONS, ast.Assign, ast.AnnAssign, ast.Import, ast.ImportFrom)
            )
            if defines and isinstance(error, NameError | ImportError) and self._run(place, statement) is None:
                del failed[place]
        return len(failed) < count


def _names_bound(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [alias.asname or alias.name.partition(".")[0] for alias in statement.names]
    return [statement.name] if isinstance(statement, DEFINITIONS) else []


def _only_defines(statement: ast.stmt) -> bool:
    runs = (ast.Call, ast.For, ast.While)
    return isinstance(statement, DEFINITIONS) or not any(isinstance(n, runs) for n in ast.walk(statement))
