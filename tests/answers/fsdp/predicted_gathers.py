from tests.answers import right


@right("predicted_gathers")
def by_counting():
    each = 256 * 3 / 4
    return {
        "one step: all-gathers": 2 * 5 + 1,
        "one step: reduce-scatters": 5 + 1,
        "one step: bytes sent by each rank": 17 * each,
        "one step with reshard_after_forward=False: bytes sent by each rank": 12 * each,
        "three backward passes before one optimizer step: reduce-scatters": 3 * 6,
        "another layer, with 13 rows: rows on the last rank": 13 - 3 * 4,
    }
