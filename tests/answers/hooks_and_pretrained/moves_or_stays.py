from tests.answers import right, wrong

KEYS = [
    "middle.requires_grad_(False) -> middle.weight",
    "middle.requires_grad_(False) -> first.weight",
    "middle.requires_grad = False -> middle.weight",
    "norm.eval() -> norm.weight",
    "norm.requires_grad_(False).eval(); model.train() -> norm.running_mean",
    "model.head = nn.Linear(6, 3) -> model.head.weight",
    "middle.register_forward_hook(lambda m, i, out: out.detach()) -> first.weight",
]


def quiz(letters):
    return {k: "moves" if c == "m" else "stays" for k, c in zip(KEYS, letters)}


@right("moves_or_stays")
def quiz_first():
    return quiz("smmmmss")


@right("moves_or_stays")
def quiz_reordered():
    return dict(reversed(quiz_first().items()))


@wrong("moves_or_stays", "frozen_in_optimizer")
def quiz_decay_moves_frozen():
    """Thinks that weight decay moves a parameter with no gradient."""
    return quiz("mmmmmsm")


@wrong("moves_or_stays", "plain_attribute")
def quiz_attribute_freezes():
    """Thinks that the attribute freezes."""
    return quiz("smsmmss")


@wrong("moves_or_stays", "new_head")
def quiz_new_head():
    """Thinks that the optimizer sees the new head."""
    return quiz("smmmmms")
