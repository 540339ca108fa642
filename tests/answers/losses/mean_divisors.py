from tests.answers import right, wrong

CALLS = [
    "F.cross_entropy(logits, targets)",
    "... with ignore_index=0",
    "... with weight=[1, 10, 2]",
    "... with weight=[1, 10, 2], ignore_index=1",
    "... with label_smoothing=0.5",
    "F.mse_loss(logits, one_hot_targets)",
]


@right("mean_divisors")
def divisors_by_total_weight():
    return dict(zip(CALLS, [6, 3, 17, 7, 6, 18], strict=True))


@wrong("mean_divisors", "elementwise_divisor")
def divisors_mse_by_rows():
    return dict(zip(CALLS, [6, 3, 17, 7, 6, 6], strict=True))


@wrong("mean_divisors", "weighted_divisor")
def divisors_sum_of_class_weights():
    return dict(zip(CALLS, [6, 3, 13, 3, 6, 18], strict=True))


@wrong("mean_divisors", "weighted_divisor")
def divisors_count_despite_weights():
    return dict(zip(CALLS, [6, 3, 6, 5, 6, 18], strict=True))


@wrong("mean_divisors", "ignored_divisor")
def divisors_always_batch_size():
    return dict(zip(CALLS, [6, 6, 6, 6, 6, 6], strict=True))
