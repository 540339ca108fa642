from tests.answers import right, wrong


def predicted(*counts):
    keys = [
        "batches of 8, 8, 8, with new values",
        "batches of 8, 16, 24, 32",
        "batches of 8, 16, 1, 24",
        "batches of 8, 16, 8, 24, with dynamic=False",
        "batches of 8: with grad, under no_grad, with grad",
        "batches of 8, with an optimizer step after each",
    ]
    return dict(zip(keys, counts))


@right("compilations")
def counts_from_the_lesson():
    return predicted(1, 2, 3, 3, 2, 1)


@wrong("compilations", "new_sizes")
def counts_one_graph_per_size():
    return predicted(1, 4, 4, 3, 2, 1)


@wrong("compilations", "size_one")
def counts_forget_size_one():
    return predicted(1, 2, 2, 3, 2, 1)


@wrong("compilations", "static")
def counts_keep_only_the_last_graph():
    return predicted(1, 2, 3, 4, 3, 1)


@wrong("compilations", "grad_mode")
def counts_ignore_grad_mode():
    return predicted(1, 2, 3, 3, 1, 1)
