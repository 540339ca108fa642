from tests.answers import right


@right("drill_outcomes")
def in_capitals():
    return {
        "zero_grad is never called": "Resume",
        "the loss is not divided by accumulate": "Neither",
        "the optimizer's state is not saved": "Resume",
        "the clipping is inside the inner loop": "Split",
        "the targets are the inputs": "Neither",
        "the schedule counts micro-batches, from 0 at each launch": "Both",
    }
