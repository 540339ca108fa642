"""What happened when one case ran on one implementation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from helpers.grading.result import Cause
from helpers.grading.source.learner_code import Place
from helpers.grading.values.calls import Call
from helpers.grading.values.return_types import ValueType


@dataclass
class Outcome:
    kind: Literal["observed", "violated", "barred", "raised", "not_attempted", "timed_out", "fault"]
    value: Any = None
    """What was observed. For a failure, whatever tells it from other failures."""
    cause: Cause | None = None
    detail: str = ""
    calls: list[str] = field(default_factory=list)
    records: dict[int, Call] = field(default_factory=dict)
    """By position in `calls`, to which a case may add entries of its own. One made by `run` is at -1."""
    return_types: list[ValueType] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    remarks: list[Callable[[], str]] = field(default_factory=list)
    crashed_at: tuple[Place, ...] = ()
    """The learner's lines in the traceback."""
    judged: bool = False
    """Whether the case itself held the answer to a rule, with `require`."""
    used_answer: bool = False
    handled_objects: bool = False
    """Whether the answer took or gave more than numbers and text, such as tensors."""
    is_about_device: bool = False
    """It is a finding of the practice device's, and no other failure there."""
    cpu_seconds: float = 0.0
    largest_input: int = 0
    """In elements."""
