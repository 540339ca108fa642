from tests.answers import right, wrong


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


@wrong("loop_outcomes", "zero_after_forward")
def thinks_zero_erases_the_graph():
    return {
        "forward zero backward clip step": "frozen",
        "forward backward clip step zero": "same",
        "zero forward backward clip zero step": "frozen",
        "zero forward step backward clip": "frozen",
        "zero forward backward step clip": "different",
        "zero forward backward backward clip step": "error",
        "forward backward clip step": "different",
    }


@wrong("loop_outcomes", "step_early")
def thinks_early_step_only_lags():
    return {
        "forward zero backward clip step": "same",
        "forward backward clip step zero": "same",
        "zero forward backward clip zero step": "frozen",
        "zero forward step backward clip": "different",
        "zero forward backward step clip": "different",
        "zero forward backward backward clip step": "error",
        "forward backward clip step": "different",
    }


@wrong("loop_outcomes", "backward_twice")
def thinks_second_backward_is_clipped_away():
    return {
        "forward zero backward clip step": "same",
        "forward backward clip step zero": "same",
        "zero forward backward clip zero step": "frozen",
        "zero forward step backward clip": "frozen",
        "zero forward backward step clip": "different",
        "zero forward backward backward clip step": "same",
        "forward backward clip step": "different",
    }


@wrong("loop_outcomes", "clip_late")
def thinks_late_clip_is_harmless():
    return {
        "forward zero backward clip step": "same",
        "forward backward clip step zero": "same",
        "zero forward backward clip zero step": "frozen",
        "zero forward step backward clip": "frozen",
        "zero forward backward step clip": "same",
        "zero forward backward backward clip step": "error",
        "forward backward clip step": "different",
    }


@wrong("loop_outcomes", "never_zero")
def thinks_step_clears_gradients():
    return {
        "forward zero backward clip step": "same",
        "forward backward clip step zero": "same",
        "zero forward backward clip zero step": "frozen",
        "zero forward step backward clip": "frozen",
        "zero forward backward step clip": "different",
        "zero forward backward backward clip step": "error",
        "forward backward clip step": "same",
    }
