from tests.answers import right, wrong
from tests.answers.autograd.graph_orders import but


@right("backward_outcome")
def outcomes_in_capitals():
    return {
        "y = x.exp(); y += 1; y.backward()": "Error",
        "y = x.exp(); y = y + 1; y.backward()": "Right",
        "y = x.sin(); y += 1; y.backward()": "Right",
        "y = x + 1; z = y.log(); y *= 2; z.backward()": "Error",
        "y = x + 1; z = y.exp(); y *= 2; z.backward()": "Right",
        "y = x.exp(); y.detach().view(1).zero_(); y.backward()": "Error",
        "y = x.exp(); y.detach().numpy().fill(0); y.backward()": "Wrong",
        "y = x.exp(); (y + 1).backward(); (y + 2).backward()": "Error",
    }


OUTCOME = {
    "y = x.exp(); y += 1; y.backward()": "error",
    "y = x.exp(); y = y + 1; y.backward()": "right",
    "y = x.sin(); y += 1; y.backward()": "right",
    "y = x + 1; z = y.log(); y *= 2; z.backward()": "error",
    "y = x + 1; z = y.exp(); y *= 2; z.backward()": "right",
    "y = x.exp(); y.detach().view(1).zero_(); y.backward()": "error",
    "y = x.exp(); y.detach().numpy().fill(0); y.backward()": "wrong",
    "y = x.exp(); (y + 1).backward(); (y + 2).backward()": "error",
}


@right("backward_outcome")
def outcome_first():
    return dict(OUTCOME)


@right("backward_outcome")
def outcome_reordered():
    return dict(reversed(OUTCOME.items()))


@wrong("backward_outcome", "through_numpy")
def outcome_numpy_caught():
    """Thinks that NumPy raises the version."""
    return but(OUTCOME, 6, "error")


@wrong("backward_outcome", "saved_input")
def outcome_log_output():
    """Thinks that log saves its output."""
    return but(OUTCOME, 3, "right")


@wrong("backward_outcome", "shared_node")
def outcome_sum_twice():
    """Forgets that exp's saved output is freed."""
    return but(OUTCOME, 7, "right")
