from functools import partial

from tests.answers import right, wrong


def keep(exercise, function, **variants):
    """Each keyword gives the diagnosis that a variant must get, or None for one that must pass."""
    for variant, mistake in variants.items():
        answer = partial(function, variant)
        answer.__name__ = variant
        (wrong(exercise, mistake) if mistake else right(exercise))(answer)
