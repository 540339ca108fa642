"""Name the cause of a failure, or name none: a wrong diagnosis is worse than no diagnosis."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

from helpers.grading import edits, known_errors
from helpers.grading.attempt import Attempt
from helpers.grading.comparison import cannot_agree_by_chance, first_difference
from helpers.grading.crashes import WRONG_SIGNATURE, looks_like_a_typo
from helpers.grading.exercise import Case, Twin
from helpers.grading.outcome import Outcome
from helpers.grading.patterns import arithmetic_pattern
from helpers.grading.repair import locate_slip
from helpers.grading.result import Cause
from helpers.grading.signatures import changed_signature, expected_signature, unused_argument
from helpers.grading.trial import Trial

Replay = Callable[[Twin, Case], Outcome]

SYMPTOMS = {"wrong_shape", "wrong_length", "transposed", "wrong_signature", *known_errors.SYMPTOMS}
"""Seen directly, but with many possible causes."""


def diagnose(attempt: Attempt, trials: Sequence[Trial], replay: Replay) -> tuple[Cause | None, bool]:
    """From the strongest evidence to the weakest. Also gives whether the cause is more than a symptom."""
    first = next(trial for trial in trials if not trial.passed)
    seen, answer, reference = first.actual.cause, attempt.answer, attempt.exercise.reference
    isolated = _isolated_cause(first, trials)
    if seen and seen == WRONG_SIGNATURE:
        seen = replace(seen, message=f"{seen.message} {expected_signature(reference, first.actual.value)}")
    if first.actual.kind == "timed_out" or (first.case.ranks and first.actual.kind == "raised"):
        return _joined(isolated, seen) if seen and seen.id in SYMPTOMS else seen or isolated, True
    twins = _Twins(attempt.exercise.twins, trials, replay)
    if twin := twins.alike_throughout():
        return _joined(twin.cause, locate_slip(attempt, trials)), True
    calls = first.suspect_calls
    ignored = unused_argument(answer, reference, calls, only_objects=True)
    if in_signature := ignored or changed_signature(answer, reference, calls):
        return _joined(isolated, in_signature), True
    if (seen is None or seen.id in SYMPTOMS) and (most_basic := twins.alike_at_first()):
        return most_basic, True

    is_open = seen is None or seen.id in SYMPTOMS or first.actual.kind == "raised"
    slip = locate_slip(attempt, trials, edits.OF_ONE_TOKEN if is_open else edits.OF_GROUPING)
    if slip and seen and slip.id == seen.id:
        slip = None
    if not is_open:
        return _joined(isolated or seen, slip), True
    pattern = arithmetic_pattern([trial.difference for trial in trials if trial.difference])
    is_bare = first.difference and not slip and not seen
    unused = unused_argument(answer, reference, calls, only_objects=False) if is_bare else None
    symptom = None if isolated and (slip or pattern) else seen or pattern
    return _joined(isolated, symptom, slip, unused), bool(slip)


def _joined(*causes: Cause | None) -> Cause | None:
    """Each of them is true. The first gives its id."""
    found = [cause for cause in causes if cause]
    return Cause(found[0].id, " ".join(cause.message for cause in found)) if found else None


class _Twins:
    """Sets the known wrong answers beside the learner's."""

    def __init__(self, twins: Sequence[Twin], trials: Sequence[Trial], replay: Replay) -> None:
        self._twins, self._trials, self._replay = twins, trials, replay
        self._first = next(trial for trial in trials if not trial.passed)

    def alike_throughout(self) -> Twin | None:
        suspects = (twin for twin in self._twins if self._agrees(twin, self._first))
        return next((twin for twin in suspects if all(self._agrees(twin, t) for t in self._trials)), None)

    def alike_at_first(self) -> Cause | None:
        """A first attempt has several mistakes, and matches no twin throughout.

        Its most basic one shows in the plain cases, as the same wrong numbers in the same place.
        """
        first = self._first
        wrong = first.difference.actual if first.difference else first.actual.value
        passed = self._trials[: self._trials.index(first)]
        suspects = [twin for twin in self._twins if self._agrees(twin, first) or self._differs_alike(twin)]
        suspects = [twin for twin in suspects if all(self._agrees(twin, trial) for trial in passed)]
        shared = {twin: self._shared(twin) for twin in suspects}
        best = max(map(len, shared.values()), default=0)
        leaders = [twin for twin in suspects if len(shared[twin]) == best]
        if not leaders or not cannot_agree_by_chance([wrong, *self._wrong_values(shared[leaders[0]])]):
            return None
        if len(leaders) == 2:
            one, other = (twin.cause for twin in leaders)
            return Cause(
                one.id,
                f"Two known mistakes give your numbers. The first: {one.message} The second: {other.message}",
            )
        return leaders[0].cause if len(leaders) == 1 else None

    def _shared(self, twin: Twin) -> list[Trial]:
        return list(takewhile(lambda trial: self._agrees(twin, trial), self._trials))

    @staticmethod
    def _wrong_values(trials: Sequence[Trial]) -> list[object]:
        """For small whole numbers, it takes several wrong results to rule out chance."""
        return [
            [trial.actual.value[key] for key in trial.actual.value if _differs_at(trial, key)]
            for trial in trials
            if trial.difference and trial.difference.path and isinstance(trial.actual.value, dict)
        ]

    def _agrees(self, twin: Twin, trial: Trial) -> bool:
        known, answer = self._replay(twin, trial.case), trial.actual
        same_cause = (known.cause and known.cause.id) == (answer.cause and answer.cause.id)
        # A crash's cause may come from the learner's source, and the message is compared anyway.
        any_cause = answer.kind == "raised" or (answer.kind == "observed" and not answer.cause)
        alike = known.kind == answer.kind and (same_cause or any_cause)
        return alike and first_difference(known.value, answer.value, trial.case.tolerance) is None

    def _differs_alike(self, twin: Twin) -> bool:
        first = self._first
        ours, theirs = first.difference, replace(first, actual=self._replay(twin, first.case)).difference
        if not ours or not theirs or ours.path != theirs.path:
            return False
        return first_difference(theirs.actual, ours.actual, first.case.tolerance) is None


def _differs_at(trial: Trial, key: str) -> bool:
    assert trial.expected
    return (
        first_difference(trial.expected.value[key], trial.actual.value[key], trial.case.tolerance) is not None
    )


def _isolated_cause(first: Trial, trials: Sequence[Trial]) -> Cause | None:
    case = first.case
    control_passed = any(trial.passed for trial in trials if trial.case.scenario is case.control)
    seen = first.actual.cause
    if seen:
        crashes = {"unequal_sizes", "wrong_signature", *known_errors.SYMPTOMS} if case.explains_crash else ()
        explained = seen.id in ("wrong_shape", "wrong_length", *crashes)
    elif first.actual.kind == "raised":
        explained = case.explains_crash and not looks_like_a_typo(first.actual.value or "")
    else:
        explained = first.actual.kind == "observed"
    return case.cause if control_passed and explained else None
