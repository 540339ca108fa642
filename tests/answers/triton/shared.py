from functools import partial, update_wrapper

from tests.answers import right, wrong


def variants(exercise, rights, **wrongs):
    """Register the launcher once for each `how`. A keyword's value is the mistake that it should be given."""

    def add(launcher):
        for how in [*rights, *wrongs]:
            answer = update_wrapper(partial(launcher, how), launcher)
            answer.__name__ = how
            (wrong(exercise, wrongs[how]) if how in wrongs else right(exercise))(answer)
        return launcher

    return add
