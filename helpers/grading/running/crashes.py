"""Turn an answer's exception into an outcome: its line, its variables, and its cause where that is clear."""

import ast
import bdb
import re
import traceback
from collections.abc import Iterator
from types import FrameType

from torch import Tensor

from helpers.execution.tracebacks import is_learners, learner_lines, summarize
from helpers.grading.result import Cause
from helpers.grading.running.known_errors import known_cause
from helpers.grading.running.outcome import Outcome
from helpers.grading.source.debugging_syntax import called_name
from helpers.grading.source.edits import RETURNS_NONE
from helpers.grading.source.learner_code import functions_of, statement_at

MISSING_KERNEL = r"not implemented for|Could not run|meta tensor|not support"
MISFITTING_CALL = (
    r"TypeError: .*\(\) (takes .* positional|missing \d+ required|got an unexpected|got multiple)"
)
BUILT_IN_TYPES = "NoneType|bool|int|float|str|bytes|list|tuple|dict"
VARIABLES_SHOWN = 4

LEFT_DEBUGGER = Cause("left_debugger", "The debugger has ended, or cannot pause here.")
WRONG_SIGNATURE = Cause("wrong_signature", "The check's call does not fit your answer's parameters.")
NOT_IN_A_WORKER = Cause("not_in_a_worker", "In the main process, `get_worker_info()` returns None.")


def crash_outcome(error: BaseException, answer: object) -> Outcome:
    stack = list(traceback.walk_tb(error.__traceback__))
    if _is_unwritten(error, stack[-1][0]):
        return Outcome("not_attempted")
    own = [(frame, line) for frame, line in stack if is_learners(frame.f_code.co_filename)]
    summary = summarize(error)
    lines = [*learner_lines(error), summary]
    cause = known_cause(summary)
    if isinstance(error, bdb.BdbQuit) or any(f.f_globals.get("__name__") == "bdb" for f, _ in stack):
        cause = LEFT_DEBUGGER
    elif not own and _misfits_a_function_of(answer, summary):
        cause = WRONG_SIGNATURE
    elif own:
        crashed = _CrashedLine(*own[-1])
        lines += crashed.tensors()
        is_own_message = own[-1] == stack[-1] and isinstance(crashed.statement, ast.Raise | ast.Assert)
        cause = None if is_own_message else cause or crashed.cause_of(summary)
    return Outcome(
        "raised",
        re.sub(r"0x[0-9a-f]+|[/\\]tmp[^\s'\"]+", "", summary),
        cause,
        "\n".join(f"  {line}" for line in lines),
        crashed_at=tuple((frame.f_code.co_filename, line) for frame, line in own),
    )


def looks_like_a_typo(summary: str) -> bool:
    """A misspelt name says nothing about the clause that its branch was meant to handle."""
    return bool(re.match(rf"NameError|UnboundLocalError|AttributeError(?!: '({BUILT_IN_TYPES})')", summary))


def _misfits_a_function_of(answer: object, summary: str) -> bool:
    """Code that an answer generates can call a library wrongly, with none of the learner's lines running."""
    names = (f"TypeError: {function.__qualname__}()" for function in functions_of(answer))
    return bool(re.match(MISFITTING_CALL, summary)) and summary.startswith(tuple(names))


def _is_unwritten(error: BaseException, innermost: FrameType) -> bool:
    """A starter's own `raise`. PyTorch raises the same error, for an operator that it lacks."""
    by_torch = innermost.f_globals.get("__name__", "").startswith("torch")
    return (
        isinstance(error, NotImplementedError) and not by_torch and not re.search(MISSING_KERNEL, str(error))
    )


class _CrashedLine:
    """The learner's innermost statement in a traceback, and what its variables held."""

    def __init__(self, frame: FrameType, line: int) -> None:
        self._variables, self._names = dict(frame.f_locals), frame.f_code.co_names
        self._line = line
        definition = statement_at(frame.f_code.co_filename, line)
        self._steps = [n for n in ast.walk(definition) if isinstance(n, ast.stmt)] if definition else []
        around = [step for step in self._steps if step.lineno <= line <= (step.end_lineno or 0)]
        self.statement = around[-1] if around else None

    def tensors(self) -> list[str]:
        values = {name: self._variables.get(name) for name in self._read()}
        shown = [
            f"{name} is {tuple(value.shape)} {str(value.dtype).removeprefix('torch.')}"
            for name, value in values.items()
            if isinstance(value, Tensor) and not value.is_nested
        ]
        return [f"where {', '.join(shown[:VARIABLES_SHOWN])}"] if shown else []

    def cause_of(self, summary: str) -> Cause | None:
        if number := re.match(r"AttributeError: '(int|float|bool)' object has no attribute '(\w+)'", summary):
            message = f"`.{number[2]}` belongs to tensors, and here it is asked of a Python {number[1]}."
            return Cause("number_for_tensor", message) if hasattr(Tensor, number[2]) else None
        if "NoneType" not in summary:
            return None
        if "get_worker_info" in self._names and re.search(r"attribute '(num_workers|id|seed)'", summary):
            return NOT_IN_A_WORKER
        for name, call in self._calls_that_gave_none():
            source = f"`{called_name(call)}` on line {call.lineno}"
            seen = (
                f"`{name}` is None, since that is what {source} returns."
                if name
                else f"{source} returns None."
            )
            advice = " It works in place, so call it as a statement of its own."
            return Cause("uses_none", seen + advice)
        return None

    def _parts(self) -> Iterator[ast.AST]:
        """Of an `if` or a loop, only the header."""
        for child in ast.iter_child_nodes(self.statement) if self.statement else ():
            if not isinstance(child, ast.stmt):
                yield from ast.walk(child)

    def _read(self) -> list[str]:
        names = [
            part for part in self._parts() if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load)
        ]
        return list(dict.fromkeys(name.id for name in sorted(names, key=lambda n: (n.lineno, n.col_offset))))

    def _calls_that_gave_none(self) -> Iterator[tuple[str, ast.expr]]:
        assignments = [s for s in self._steps if isinstance(s, ast.Assign) and s.lineno <= self._line]
        for name in (name for name in self._read() if self._variables.get(name, ...) is None):
            own = [step for step in assignments if ast.unparse(step.targets[0]) == name]
            latest = max(own, key=lambda step: (step is not self.statement, step.lineno), default=None)
            if latest and called_name(latest.value) in RETURNS_NONE:
                yield name, latest.value
        outermost = self.statement.value if isinstance(self.statement, ast.Expr) else None
        for part in self._parts():
            if isinstance(part, ast.Call) and part is not outermost and self._returns_none(part):
                yield "", part

    def _returns_none(self, call: ast.Call) -> bool:
        if called_name(call) != "sort":  # A tensor's `sort` has a result.
            return called_name(call) in RETURNS_NONE - {"reduce", "broadcast"}
        owner = getattr(call.func, "value", call.func)
        is_new_list = isinstance(owner, ast.List | ast.ListComp) or called_name(owner) == "list"
        return is_new_list or isinstance(self._variables.get(ast.unparse(owner)), list)
