from tests.answers import right, wrong
from tests.answers.profiling.shared import variant

KEYS = [
    "total += loss.detach()",
    "total += float(loss)",
    "if loss.isnan(): skip()",
    "if len(logits) < 64: skip()",
    "right = (logits.argmax(1) == labels).sum()",
    "mistakes = labels[logits.argmax(1) != labels]",
    "picked = logits.gather(1, labels[:, None])",
    "smaller = min(loss, total)",
]


def waits(at):
    return {k: "waits" if i in at else "goes on" for i, k in enumerate(KEYS)}


variant(right("waits_for_device"), "waits_first", "", waits, at={1, 2, 5, 7})
variant(right("waits_for_device"), "waits_reversed", "", lambda: dict(reversed(waits({1, 2, 5, 7}).items())))
variant(
    wrong("waits_for_device", "builtin_min"),
    "waits_min",
    "Thinks min stays on the device.",
    waits,
    at={1, 2, 5},
)
variant(wrong("waits_for_device", "mask"), "waits_mask", "Thinks masks do not wait.", waits, at={1, 2, 7})
variant(
    wrong("waits_for_device", "branch_on_shape"), "waits_len", "Thinks len waits.", waits, at={1, 2, 3, 5, 7}
)
