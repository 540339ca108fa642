import math

from tests.answers import right, wrong


@right("ranks_to_fit")
def by_search(parameters, stage, budget):
    whole = [16, 8, 4, 0][stage]
    return next((n for n in range(1, 9999) if parameters * (whole * n + 16 - whole) <= budget * n), None)


def fit(parameters, stage, budget, whole=(16, 8, 4, 0), rounding=math.ceil, least_room=1):
    room = budget - whole[stage] * parameters
    if 16 * parameters <= budget:
        return 1
    return rounding((16 - whole[stage]) * parameters / room) if room >= least_room else None


@wrong("ranks_to_fit", "exact_fit")
def floor_plus_one(*arguments):
    return fit(*arguments, rounding=lambda ranks: int(ranks) + 1)


@wrong("ranks_to_fit", "says_impossible")
def shards_one_moment(*arguments):
    return fit(*arguments, whole=(16, 12, 4, 0))


@wrong("ranks_to_fit", "never_fits")
def divides_by_no_room(*arguments):
    return fit(*arguments, least_room=0)
