"""What the feedback shows of a failure: the call, both results, and what sets the case apart."""

import textwrap
from collections.abc import Sequence

from helpers.grading.attempt import Attempt
from helpers.grading.trial import Trial

LONGEST_CALL = 240
TITLES_SHOWN = 6
TRAITS_SHOWN = 3


def evidence_of(trial: Trial) -> str:
    at = trial.failing_call
    call = textwrap.shorten("" if at is None else trial.actual.calls[at], LONGEST_CALL, placeholder=" ...)")
    shows_call = call and not call.endswith("()") and not trial.case.ranks
    title = trial.case.title[0].upper() + trial.case.title[1:]
    detail = trial.difference.describe() if trial.difference else trial.actual.detail
    return f"{title}{f': {call}' if shows_call else ''}\n{detail}".rstrip()


def leads_for(attempt: Attempt, trials: Sequence[Trial]) -> list[str]:
    """Lines that help a learner to find a mistake which the check could not."""
    first = next(trial for trial in trials if not trial.passed)
    passed = [trial for trial in trials if trial.passed]
    titles = [trial.case.title for trial in passed[:TITLES_SHOWN]]
    more = [f"and {len(passed) - len(titles)} more"] * (len(passed) > len(titles))
    lines = [f"These cases pass: {'; '.join(titles + more)}."] * bool(passed)
    if first.case.ranks or attempt.exercise.isolated or not first.is_quick:
        return lines

    def recorded(trial: Trial) -> Trial:
        return attempt.retry(trial, attempt.debugging.skipped, recorded_in_full=True)

    again = recorded(first)
    if again.passed or again.failing_call not in again.actual.records:
        return lines
    call = again.actual.records[again.failing_call]
    if passed and all(trial.is_quick for trial in passed):
        fine = [other for trial in passed for other in recorded(trial).actual.records.values()]
        known = {(a.name, trait) for other in fine for a in other.arguments for trait in a.traits}
        new = [f"{a.name} {t}" for a in call.arguments for t in a.traits if (a.name, t) not in known]
        always = set.intersection(*({a.name for a in other.arguments} for other in fine)) if fine else set()
        new += [f"{name} is left out" for name in sorted(always - {a.name for a in call.arguments})]
        if fine and new:
            lines.append(f"Unlike in those, {'; '.join(new[:TRAITS_SHOWN])}.")
    if str(call) == again.actual.calls[again.failing_call]:
        lines += call.as_cell(is_class=isinstance(attempt.exercise.reference, type))
    return lines
