from tests.answers.variants import PASSES, variant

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


variant("waits_for_device", PASSES, waits, at={1, 2, 5, 7})
variant("waits_for_device", PASSES, lambda: dict(reversed(waits({1, 2, 5, 7}).items())))
# Thinks min stays on the device.
variant("waits_for_device", "builtin_min", waits, at={1, 2, 5})
# Thinks masks do not wait.
variant("waits_for_device", "mask", waits, at={1, 2, 7})
# Thinks len waits.
variant("waits_for_device", "branch_on_shape", waits, at={1, 2, 3, 5, 7})
