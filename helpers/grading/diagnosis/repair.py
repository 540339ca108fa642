"""Locate a slip by experiment: find one small edit to the answer's code that makes a failing case pass."""

import ast
import copy
from collections.abc import Iterator, Sequence
from typing import Any

from helpers.grading.result import Cause
from helpers.grading.running.attempt import Attempt
from helpers.grading.running.case_result import CaseResult
from helpers.grading.source import edits
from helpers.grading.source.debugging import is_skipped
from helpers.grading.source.edits import Edit
from helpers.grading.source.learner_code import Definition, Revision, definitions_of

BUDGET_SECONDS = 2.0
SECONDS_TO_SET_UP = 0.004
SECONDS_TO_RESTART = 0.4
MOST_INPUT_ELEMENTS = 5000
"""An edit may broadcast a vector against itself, which must not exhaust the learner's memory."""


def locate_slip(
    attempt: Attempt, results: Sequence[CaseResult], more_rules: Sequence[edits.Rule] = ()
) -> Cause | None:
    """Tries the slips of Python itself, and where the input is small, `more_rules` too."""
    first = next(result for result in results if not result.passed)
    others = [result for result in results if result is not first and result.is_quick]
    rules = [*edits.OF_PYTHON, *(more_rules if first.is_small(MOST_INPUT_ELEMENTS) else ())]
    spent, best, most_mended = 0.0, None, 0

    def passes(result: CaseResult, revision: Revision) -> bool:
        nonlocal spent
        again = attempt.retry(result, revision)
        ended_ranks = result.case.ranks and again.actual.kind == "raised"
        spent += SECONDS_TO_SET_UP + again.actual.cpu_seconds + SECONDS_TO_RESTART * bool(ended_ranks)
        spent += BUDGET_SECONDS / 2 * (again.actual.kind == "timed_out")
        return again.passed

    candidates = _candidates(definitions_of(attempt.answer), attempt.debugging.skipped, rules)
    for edit, revision in candidates if first.is_quick else []:
        if spent > BUDGET_SECONDS:
            break
        if not passes(first, revision) or not all(passes(t, revision) for t in others if t.passed):
            continue
        if passes(first, attempt.debugging.skipped):  # The control: it must still fail without the edit.
            return None
        mended = [passes(result, revision) for result in others if not result.passed]
        line = edit.line or getattr(edit.old, "lineno", 0)
        cause = Cause(edit.mistake, f"Line {line}: {edit.message} this case passes.")
        if all(mended):
            return cause
        # With a second mistake, other cases still fail. Then this one must not have passed by luck.
        # Where the case has a rule of its own to state, an edit may only have stepped round its input.
        is_plain = any(mended) or (first.is_hard_to_guess and not first.case.cause)
        if is_plain and 1 + sum(mended) > most_mended:
            best, most_mended = cause, 1 + sum(mended)
    return best


def _candidates(
    definitions: Sequence[Definition], base: Revision, rules: Sequence[edits.Rule]
) -> Iterator[tuple[Edit, Revision]]:
    for rule in rules:
        for definition in definitions:
            tree = base.get(definition.place, definition.tree)
            nodes = dict.fromkeys(
                n for function in definition.own_functions(tree) for n in _running(function)
            )
            for edit in (edit for node in nodes for edit in rule(node)):
                yield edit, {**base, definition.place: ast.fix_missing_locations(_edited(tree, edit))}


def _running(node: ast.AST) -> Iterator[ast.AST]:
    """A function's nodes, apart from its signature and the debugging that is skipped."""
    yield node
    is_function = isinstance(node, ast.FunctionDef)
    for child in node.body if is_function else ast.iter_child_nodes(node):  # type: ignore[attr-defined]
        if not is_skipped(child):
            yield from _running(child)


def _edited(node: Any, edit: Edit) -> Any:
    """A copy of the tree, which shares the edit's own nodes."""
    if node is edit.old:
        parts = edit.new if isinstance(edit.new, list) else [edit.new]
        placed = [part if hasattr(part, "lineno") else ast.copy_location(part, node) for part in parts]
        return placed if isinstance(edit.new, list) else placed[0]
    if isinstance(node, list):
        parts = [_edited(item, edit) for item in node]
        return [item for part in parts for item in (part if isinstance(part, list) else [part])]
    if isinstance(node, ast.AST):
        node = copy.copy(node)
        vars(node).update({name: _edited(value, edit) for name, value in ast.iter_fields(node)})
    return node
