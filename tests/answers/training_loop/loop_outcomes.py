from tests.answers import right
from tests.answers.variants import edited


@right("loop_outcomes")
def outcomes_by_reasoning():
    return {
        "forward zero backward clip step": "same",
        "forward backward clip step zero": "same",
        "zero forward backward clip zero step": "frozen",
        "zero forward step backward clip": "frozen",
        "zero forward backward step clip": "different",
        "zero forward backward backward clip step": "error",
        "forward backward clip step": "different",
    }


edited(
    "loop_outcomes",
    "zero_after_forward",
    outcomes_by_reasoning,
    ('"forward zero backward clip step": "same",', '"forward zero backward clip step": "frozen",'),
)
edited(
    "loop_outcomes",
    "step_early",
    outcomes_by_reasoning,
    ('"zero forward step backward clip": "frozen",', '"zero forward step backward clip": "different",'),
)
edited("loop_outcomes", "backward_twice", outcomes_by_reasoning, ('"error",', '"same",'))
edited(
    "loop_outcomes",
    "clip_late",
    outcomes_by_reasoning,
    ('"zero forward backward step clip": "different",', '"zero forward backward step clip": "same",'),
)
edited(
    "loop_outcomes",
    "never_zero",
    outcomes_by_reasoning,
    ('"forward backward clip step": "different",', '"forward backward clip step": "same",'),
)
