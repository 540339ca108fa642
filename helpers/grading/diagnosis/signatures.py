"""What an answer's parameters, set beside the exercise's, say about a failure."""

import dis
import inspect
import re
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from helpers.grading.result import Cause
from helpers.grading.values.calls import Call
from helpers.grading.values.formatting import brief


def expected_signature(reference: Callable[..., Any], error: str) -> str:
    """Of the function or the method that `error` names."""
    named = re.search(r"(\w+)\(\)", error)
    method = inspect.isclass(reference) and named and getattr(reference, named[1], None)
    function = method if inspect.isfunction(method) else reference
    if (signature := _signature(function)) is None:
        return ""
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    bare = signature.replace(parameters=parameters, return_annotation=signature.empty)
    return f"The exercise's signature is `{function.__name__}{bare}`."


def changed_signature(answer: Any, reference: Any, calls: Sequence[Call]) -> Cause | None:
    """A difference that bears on these calls: parameters in another order, or another default."""
    theirs, ours = _signature(answer), _signature(reference)
    if theirs is None or ours is None:
        return None
    order, wanted = list(theirs.parameters), list(ours.parameters)
    if sorted(order) == sorted(wanted):
        by_position = {argument.name for call in calls for argument in call.arguments if not argument.keyword}
        if any(order.index(name) != wanted.index(name) for name in by_position.intersection(wanted)):
            return Cause(
                "wrong_signature",
                f"Your parameters are in another order. {expected_signature(reference, '')}",
            )
    for name, parameter in ours.parameters.items():
        default = theirs.parameters[name].default if name in theirs.parameters else parameter.empty
        is_left_out = calls and all(name not in (a.name for a in call.arguments) for call in calls)
        if (
            is_left_out
            and parameter.empty not in (default, parameter.default)
            and default != parameter.default
        ):
            yours = f"Your default for `{name}` is {brief(default)}."
            return Cause("wrong_default", f"{yours} The exercise's is {brief(parameter.default)}.")
    return None


def unused_argument(
    answer: Any, reference: Any, calls: Sequence[Call], *, only_objects: bool
) -> Cause | None:
    """An argument of these calls that the reference reads, and that the answer has no way to see."""
    theirs, ours = _entry(answer), _entry(reference)
    if theirs is None or ours is None:
        return None
    unread = _unread(theirs) - _unread(ours)
    for argument in (argument for call in calls for argument in call.arguments):
        if argument.name in unread and (argument.is_object or not only_objects):
            so = f", so `{argument.name}` is never called" * argument.is_callable
            return Cause("unused_argument", f"Your answer never uses its argument `{argument.name}`{so}.")
    return None


def _signature(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return None


def _entry(answer: Any) -> FunctionType | None:
    function = inspect.unwrap(answer.__init__ if inspect.isclass(answer) else answer)
    return function if isinstance(function, FunctionType) else None


def _unread(function: FunctionType) -> set[str]:
    code = function.__code__
    if {"locals", "vars"} & set(code.co_names):
        return set()
    loads = (step.argval for step in dis.get_instructions(code) if "LOAD_FAST" in step.opname)
    read = {name for load in loads for name in (load if isinstance(load, tuple) else [load])}
    return set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]) - read - set(code.co_cellvars)
