import numpy as np
import torch

from tests.answers import right, wrong


@right("rows_for_step")
def row_by_row(n, batch, step, seed):
    places = (divmod(p, n) for p in range(step * batch, (step + 1) * batch))
    return torch.tensor([np.random.default_rng((seed, e)).permutation(n)[i] for e, i in places]).long()


@wrong("rows_for_step", "replays_epochs")
def from_the_start(n, batch, step, seed):
    rows, epoch = [], 0
    while len(rows) < (step + 1) * batch:
        rows += np.random.default_rng([seed, epoch]).permutation(n).tolist()
        epoch += 1
    return torch.tensor(rows[step * batch : (step + 1) * batch])


@wrong("rows_for_step", "several_epochs")
def two_epochs(n, batch, step, seed):
    epoch, start = divmod(step * batch, n)
    both = np.concatenate([np.random.default_rng([seed, epoch + i]).permutation(n) for i in range(2)])
    return torch.from_numpy(both[start : start + batch]).long()
