import torch

from tests.answers import right, wrong
from tests.answers.variants import variant


def in_pieces(run, images, size, tidy=torch.Tensor.contiguous, keep=torch.clone, spare=0, trim=True):
    missing = -len(images) % size or spare * size
    filled = torch.cat([images, images[[0] * missing]])
    return torch.cat([keep(run(tidy(batch))) for batch in filled.split(size)])[
        : len(images) if trim else None
    ]


right("run_fixed_batches")(in_pieces)
variant("run_fixed_batches", "keeps_channels_last", in_pieces, tidy=torch.clone)
variant("run_fixed_batches", "keeps_the_output", in_pieces, keep=torch.detach)
variant("run_fixed_batches", "extra_calls", in_pieces, spare=1)
variant("run_fixed_batches", "short_last_batch", in_pieces, trim=False)


@wrong("run_fixed_batches", "wrong_batch_size")
def never_fills_up(run, images, size):
    return torch.cat([run(batch.contiguous()).clone() for batch in images.split(size)])


@right("run_fixed_batches")
def wraps_round(run, images, size):
    n = len(images)
    batches = (images[torch.arange(i, i + size) % n].contiguous() for i in range(0, n, size))
    return torch.cat([run(batch).clone() for batch in batches])[:n]


@wrong("run_fixed_batches", "channels_last_unfilled")
def contiguous_only_when_filled(run, images, size):
    n = len(images)
    if n % size:
        images = torch.cat([images, images.new_zeros(-n % size, *images.shape[1:])]).contiguous()
    return torch.cat([run(batch).clone() for batch in images.split(size)])[:n]


@wrong("run_fixed_batches", "exactly_one_batch")
def hands_on_a_full_batch(run, images, size):
    return run(images.contiguous()) if len(images) == size else wraps_round(run, images, size)
