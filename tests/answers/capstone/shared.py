from functools import partial

from tests.answers import right, wrong


def with_flaws(exercise, answer, *flaws):
    """`answer` is right with the flaw "", and each other flaw is named after its diagnosis."""
    for flaw in ("", *flaws):
        flawed = partial(answer, flaw)
        flawed.__name__ = f"{answer.__name__}_{flaw}"
        (wrong(exercise, flaw) if flaw else right(exercise))(flawed)
