from tests.answers import right, wrong

KEYS = [
    "all layers train",
    "only the last trains",
    "only the first trains",
    "only the third trains",
    "none trains, but the input needs a gradient",
    "the first two are frozen",
]


@right("products_in_a_step")
def products_first():
    return dict(zip(KEYS, [14, 6, 10, 8, 10, 10]))


@right("products_in_a_step")
def products_rule():
    cases = [[1, 2, 3, 4, 5], [5], [1], [3], [], [3, 4, 5]]
    return {k: 5 + len(c) + 5 - min(c, default=0) for k, c in zip(KEYS, cases)}


@wrong("products_in_a_step", "all_train")
def products_extra_input():
    """The earliest trained layer also passes a gradient on."""
    return dict(zip(KEYS, [15, 7, 11, 9, 10, 11]))


@wrong("products_in_a_step", "first_trains")
def products_frozen_free():
    """Frozen layers do nothing in backward."""
    return dict(zip(KEYS, [14, 6, 6, 6, 5, 10]))


@wrong("products_in_a_step")
def products_backward_only():
    """Leaves out the forward pass."""
    return dict(zip(KEYS, [9, 1, 5, 3, 5, 5]))
