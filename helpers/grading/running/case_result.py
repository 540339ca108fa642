"""One case's expected and actual outcomes, and whether they agree."""

from dataclasses import dataclass
from functools import cached_property

from helpers.grading.exercise import Case
from helpers.grading.running.outcome import Outcome
from helpers.grading.values.calls import Call
from helpers.grading.values.comparison import Difference, cannot_agree_by_chance, first_difference

QUICK_SECONDS = 0.5


@dataclass(frozen=True)
class CaseResult:
    case: Case
    expected: Outcome | None
    actual: Outcome
    is_explained: bool = False
    """Its outcome's cause was shown by an experiment, and needs no diagnosis."""

    @cached_property
    def difference(self) -> Difference | None:
        if self.expected is None or self.actual.kind != "observed":
            return None
        return first_difference(self.expected.value, self.actual.value, self.case.tolerance)

    @property
    def passed(self) -> bool:
        return self.actual.kind == "observed" and self.difference is None

    @property
    def failing_call(self) -> int | None:
        """Its position. Of several different calls, one is named only if the failure is known to be its."""
        calls, difference = self.actual.calls, self.difference
        if difference and difference.call is not None:
            return difference.call
        return len(calls) - 1 if calls and (not difference or len(set(calls)) == 1) else None

    @property
    def suspect_calls(self) -> list[Call]:
        """The failing call, or else all of them."""
        records = self.actual.records
        return [records[self.failing_call]] if self.failing_call in records else list(records.values())

    @property
    def is_quick(self) -> bool:
        """Whether it is cheap to run again, for a diagnosis."""
        return self.actual.kind != "timed_out" and self.actual.cpu_seconds < QUICK_SECONDS

    @property
    def is_hard_to_guess(self) -> bool:
        return self.expected is not None and cannot_agree_by_chance(self.expected.value)

    def is_small(self, most_elements: int) -> bool:
        return max(side.largest_input for side in (self.expected, self.actual) if side) <= most_elements
