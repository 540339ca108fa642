"""What the feedback shows of a failure: the call, both results, and what sets the case apart."""

import textwrap
from collections.abc import Sequence

from helpers.grading.running.attempt import Attempt
from helpers.grading.running.case_result import CaseResult

LONGEST_CALL = 240
TITLES_SHOWN = 6
TRAITS_SHOWN = 3


def evidence_of(result: CaseResult) -> str:
    at = result.failing_call
    call = textwrap.shorten("" if at is None else result.actual.calls[at], LONGEST_CALL, placeholder=" ...)")
    shows_call = call and not call.endswith("()") and not result.case.ranks
    title = result.case.title[0].upper() + result.case.title[1:]
    detail = result.difference.describe() if result.difference else result.actual.detail
    return f"{title}{f': {call}' if shows_call else ''}\n{detail}".rstrip()


def leads_for(attempt: Attempt, results: Sequence[CaseResult]) -> list[str]:
    """Lines that help a learner to find a mistake which the check could not."""
    first = next(result for result in results if not result.passed)
    passed = [result for result in results if result.passed]
    titles = [result.case.title for result in passed[:TITLES_SHOWN]]
    more = [f"and {len(passed) - len(titles)} more"] * (len(passed) > len(titles))
    lines = [f"These cases pass: {'; '.join(titles + more)}."] * bool(passed)
    if first.case.ranks or attempt.exercise.isolated or not first.is_quick:
        return lines

    def recorded(result: CaseResult) -> CaseResult:
        return attempt.retry(result, attempt.debugging.skipped, recorded_in_full=True)

    again = recorded(first)
    if again.passed or again.failing_call not in again.actual.records:
        return lines
    call = again.actual.records[again.failing_call]
    if passed and all(result.is_quick for result in passed):
        fine = [other for result in passed for other in recorded(result).actual.records.values()]
        known = {(a.name, trait) for other in fine for a in other.arguments for trait in a.traits}
        new = [f"{a.name} {t}" for a in call.arguments for t in a.traits if (a.name, t) not in known]
        always = set.intersection(*({a.name for a in other.arguments} for other in fine)) if fine else set()
        new += [f"{name} is left out" for name in sorted(always - {a.name for a in call.arguments})]
        if fine and new:
            lines.append(f"Unlike in those, {'; '.join(new[:TRAITS_SHOWN])}.")
    if str(call) == again.actual.calls[again.failing_call]:
        lines += call.as_cell(is_class=isinstance(attempt.exercise.reference, type))
    return lines
