"""Name the cause of a failure, or name none: a wrong diagnosis is worse than no diagnosis."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

from helpers.grading.diagnosis.patterns import arithmetic_pattern
from helpers.grading.diagnosis.repair import locate_slip
from helpers.grading.diagnosis.signatures import changed_signature, expected_signature, unused_argument
from helpers.grading.exercise import Case, Mistake
from helpers.grading.result import Cause
from helpers.grading.running import known_errors
from helpers.grading.running.attempt import Attempt
from helpers.grading.running.case_result import CaseResult
from helpers.grading.running.crashes import WRONG_SIGNATURE, looks_like_a_typo
from helpers.grading.running.outcome import Outcome
from helpers.grading.source import edits
from helpers.grading.values.comparison import cannot_agree_by_chance, first_difference

RunMistake = Callable[[Mistake, Case], Outcome]

SYMPTOMS = {"wrong_shape", "wrong_length", "transposed", "wrong_signature", *known_errors.SYMPTOMS}
"""Seen directly, but with many possible causes."""


def diagnose(
    attempt: Attempt, results: Sequence[CaseResult], run_mistake: RunMistake
) -> tuple[Cause | None, bool]:
    """From the strongest evidence to the weakest. Also gives whether the cause is more than a symptom."""
    first = next(result for result in results if not result.passed)
    seen, answer, reference = first.actual.cause, attempt.answer, attempt.exercise.reference
    isolated = _isolated_cause(first, results)
    if seen and seen == WRONG_SIGNATURE:
        seen = replace(seen, message=f"{seen.message} {expected_signature(reference, first.actual.value)}")
    if first.actual.kind == "timed_out" or (first.case.ranks and first.actual.kind == "raised"):
        return _joined(isolated, seen) if seen and seen.id in SYMPTOMS else seen or isolated, True
    mistakes = _KnownMistakes(attempt.exercise.mistakes, results, run_mistake)
    if mistake := mistakes.alike_throughout():
        return _joined(mistake.cause, locate_slip(attempt, results)), True
    calls = first.suspect_calls
    ignored = unused_argument(answer, reference, calls, only_objects=True)
    if in_signature := ignored or changed_signature(answer, reference, calls):
        return _joined(isolated, in_signature), True
    if (seen is None or seen.id in SYMPTOMS) and (most_basic := mistakes.alike_at_first()):
        return most_basic, True

    is_open = seen is None or seen.id in SYMPTOMS or first.actual.kind == "raised"
    slip = locate_slip(attempt, results, edits.OF_ONE_TOKEN if is_open else edits.OF_GROUPING)
    if slip and seen and slip.id == seen.id:
        slip = None
    if not is_open:
        return _joined(isolated or seen, slip), True
    pattern = arithmetic_pattern([result.difference for result in results if result.difference])
    is_bare = first.difference and not slip and not seen
    unused = unused_argument(answer, reference, calls, only_objects=False) if is_bare else None
    symptom = None if isolated and (slip or pattern) else seen or pattern
    return _joined(isolated, symptom, slip, unused), bool(slip)


def _joined(*causes: Cause | None) -> Cause | None:
    """Each of them is true. The first gives its id."""
    found = [cause for cause in causes if cause]
    return Cause(found[0].id, " ".join(cause.message for cause in found)) if found else None


class _KnownMistakes:
    """Sets the known wrong answers beside the learner's."""

    def __init__(
        self, mistakes: Sequence[Mistake], results: Sequence[CaseResult], run_mistake: RunMistake
    ) -> None:
        self._mistakes, self._results, self._run_mistake = mistakes, results, run_mistake
        self._first = next(result for result in results if not result.passed)

    def alike_throughout(self) -> Mistake | None:
        suspects = (mistake for mistake in self._mistakes if self._agrees(mistake, self._first))
        return next(
            (mistake for mistake in suspects if all(self._agrees(mistake, t) for t in self._results)), None
        )

    def alike_at_first(self) -> Cause | None:
        """A first attempt has several mistakes, and matches no known one throughout.

        Its most basic one shows in the plain cases, as the same wrong numbers in the same place.
        """
        first = self._first
        wrong = first.difference.actual if first.difference else first.actual.value
        passed = self._results[: self._results.index(first)]
        suspects = [
            mistake
            for mistake in self._mistakes
            if self._agrees(mistake, first) or self._differs_alike(mistake)
        ]
        suspects = [
            mistake for mistake in suspects if all(self._agrees(mistake, result) for result in passed)
        ]
        shared = {mistake: self._shared(mistake) for mistake in suspects}
        best = max(map(len, shared.values()), default=0)
        leaders = [mistake for mistake in suspects if len(shared[mistake]) == best]
        if not leaders or not cannot_agree_by_chance([wrong, *self._wrong_values(shared[leaders[0]])]):
            return None
        if len(leaders) == 2:
            one, other = (mistake.cause for mistake in leaders)
            return Cause(
                one.id,
                f"Two known mistakes give your numbers. The first: {one.message} The second: {other.message}",
            )
        return leaders[0].cause if len(leaders) == 1 else None

    def _shared(self, mistake: Mistake) -> list[CaseResult]:
        return list(takewhile(lambda result: self._agrees(mistake, result), self._results))

    @staticmethod
    def _wrong_values(results: Sequence[CaseResult]) -> list[object]:
        """For small whole numbers, it takes several wrong results to rule out chance."""
        return [
            [result.actual.value[key] for key in result.actual.value if _differs_at(result, key)]
            for result in results
            if result.difference and result.difference.path and isinstance(result.actual.value, dict)
        ]

    def _agrees(self, mistake: Mistake, result: CaseResult) -> bool:
        known, answer = self._run_mistake(mistake, result.case), result.actual
        same_cause = (known.cause and known.cause.id) == (answer.cause and answer.cause.id)
        # A crash's cause may come from the learner's source, and the message is compared anyway.
        any_cause = answer.kind == "raised" or (answer.kind == "observed" and not answer.cause)
        alike = known.kind == answer.kind and (same_cause or any_cause)
        return alike and first_difference(known.value, answer.value, result.case.tolerance) is None

    def _differs_alike(self, mistake: Mistake) -> bool:
        first = self._first
        ours, theirs = (
            first.difference,
            replace(first, actual=self._run_mistake(mistake, first.case)).difference,
        )
        if not ours or not theirs or ours.path != theirs.path:
            return False
        return first_difference(theirs.actual, ours.actual, first.case.tolerance) is None


def _differs_at(result: CaseResult, key: str) -> bool:
    assert result.expected
    return (
        first_difference(result.expected.value[key], result.actual.value[key], result.case.tolerance)
        is not None
    )


def _isolated_cause(first: CaseResult, results: Sequence[CaseResult]) -> Cause | None:
    case = first.case
    control_passed = any(result.passed for result in results if result.case.scenario is case.control)
    seen = first.actual.cause
    if seen:
        crashes = {"unequal_sizes", "wrong_signature", *known_errors.SYMPTOMS} if case.explains_crash else ()
        explained = seen.id in ("wrong_shape", "wrong_length", *crashes)
    elif first.actual.kind == "raised":
        explained = case.explains_crash and not looks_like_a_typo(first.actual.value or "")
    else:
        explained = first.actual.kind == "observed"
    return case.cause if control_passed and explained else None
