from tests.answers import right, wrong


@right("first_updates")
def updates_as_sums():
    from helpers.checks.optimizers.first_updates import first_updates

    return dict(zip(first_updates.ids, [2 - 0.4 - 0.2, 2 - 0.4, 2 - 0.1 * 3, 2 - 0.5 - 0.4, 1, 2.3, 1.9, 2]))


UPDATES = {
    "SGD(lr=0.1, momentum=0.5), gradients 4, 0": 1.4,
    "SGD(lr=0.1, momentum=0.5), gradients 4, None": 1.6,
    "SGD(lr=0.1, weight_decay=0.5), gradient 2": 1.7,
    "Adagrad(lr=0.5), gradients 3, 4": 1.1,
    "RMSprop(lr=0.1, alpha=0.99), gradient 7": 1.0,
    "Adam(lr=0.1), gradients -0.03, -0.03, -0.03": 2.3,
    "Adam(lr=0.1, weight_decay=0.5), gradient -0.4": 1.9,
    "AdamW(lr=0.1, weight_decay=0.5), gradient -0.4": 2.0,
}


def but(place, value):
    return UPDATES | {list(UPDATES)[place]: value}


@right("first_updates")
def updates_first():
    return dict(UPDATES)


@right("first_updates")
def updates_int_and_sum():
    return but(7, 2) | {next(iter(UPDATES)): 2 - 0.4 - 0.2}


@wrong("first_updates", "skipped")
def updates_none_is_zero():
    """None taken for 0."""
    return but(1, 1.4)


@wrong("first_updates", "uncorrected")
def updates_rms_corrected():
    """Thinks that RMSprop moves by lr."""
    return but(4, 1.9)


@wrong("first_updates", "l2_in_adam")
def updates_no_l2():
    """Ignores Adam's L2."""
    return but(6, 2.1)
