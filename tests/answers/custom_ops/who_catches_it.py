from tests.answers import right, wrong


@right("who_catches_it")
def in_capitals():
    return {
        "a missing backward": "Both",
        "a fake that returns float16": "Opcheck",
        "a fake of empty_like(x), with x transposed": "Opcheck",
        "a fake of empty_like(x), with x contiguous": "Neither",
        "a backward of 2 * x, without grad": "Gradcheck",
        "a kernel of x ** 3, with the backward of x ** 3": "Neither",
    }


@wrong("who_catches_it", "no_backward")
def only_gradcheck_differentiates():
    return in_capitals() | {"a missing backward": "gradcheck"}
