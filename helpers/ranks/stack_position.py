"""Read off a running rank's stack which call it is in."""

import dis
import linecache
import sys
import traceback
from types import CodeType
from typing import NamedTuple

import torch.distributed as dist

from helpers.execution.tracebacks import is_learners
from helpers.ranks.errors import Position

WRAPPERS = {"wrapper", "inner", "decorate_context"}


class _Step(NamedTuple):
    code: CodeType
    offset: int
    line: int
    module: str


def position_of(thread: int) -> Position:
    stack = _stack_of(thread)
    activity = (_operations_started(), *(step.offset for step in stack))
    depth = next((i for i, step in enumerate(stack) if is_learners(step.code.co_filename)), None)
    if depth is None:
        return Position(_first_public(stack) or "the launcher", None, "", activity)
    own = stack[depth]
    call = _first_public(stack[:depth][::-1]) or _name_being_called(own) or own.code.co_name
    return Position(call, own.line, linecache.getline(own.code.co_filename, own.line).strip(), activity)


def _stack_of(thread: int) -> list[_Step]:
    """Keeps no frame: a frame holds its tensors alive, which a check on memory would blame on the answer."""
    frames = traceback.walk_stack(sys._current_frames()[thread])
    return [_Step(f.f_code, f.f_lasti, line, f.f_globals.get("__name__", "")) for f, line in frames]


def _operations_started() -> int:
    try:
        return dist.group.WORLD._get_sequence_number_for_group()  # type: ignore[union-attr]
    except (AttributeError, RuntimeError, ValueError):
        return 0


def _first_public(stack: list[_Step]) -> str | None:
    """The first of PyTorch's functions that a learner would know by name."""
    names = (step.code.co_name for step in stack if step.module.startswith("torch"))
    return next((name for name in names if name not in WRAPPERS and not name.startswith("_")), None)


def _name_being_called(own: _Step) -> str | None:
    """A call into C, such as `request.wait()`, has no frame. Its name was loaded where the call starts."""
    done = [step for step in dis.get_instructions(own.code) if step.offset <= own.offset]
    call = done[-1].positions
    if call is None or "CALL" not in done[-1].opname:
        return None
    for step in reversed(done):
        is_name = step.opname in ("LOAD_METHOD", "LOAD_ATTR", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF")
        at = step.positions
        if is_name and at and (at.lineno, at.col_offset) == (call.lineno, call.col_offset):
            return str(step.argval)
    return None
