from helpers.reference import saving_memory as reference
from tests.answers import right, wrong

REMEDIES = reference.memory_remedies()


@right("memory_remedies")
def in_capitals():
    return {key: effect.upper() for key, effect in REMEDIES.items()}


KEYS = [
    "many tokens: plain SGD",
    "many tokens: train only the head",
    "many tokens: a checkpoint round each half of the blocks",
    "few tokens: plain SGD",
    "few tokens: four micro-batches",
    "many words: a checkpoint round each block",
    "many words: four micro-batches",
]


def table(s):
    return {k: {"f": "falls", "s": "stays"}[c] for k, c in zip(KEYS, s)}


@right("memory_remedies")
def on_paper():
    return table("sfffssf")


@right("memory_remedies")
def reverse_order():
    return dict(reversed(table("sfffssf").items()))


@wrong("memory_remedies", "frozen_body")
def freezing_only_state():
    """Thinks that freezing shrinks only state."""
    return table("ssffssf")


@wrong("memory_remedies", "checkpoint_on_logits")
def forgets_logits():
    """Thinks checkpoints shrink logits."""
    return table("sfffsff")


@wrong("memory_remedies", "two_segments")
def halves_useless():
    """Thinks two segments save nothing."""
    return table("sfsfssf")
