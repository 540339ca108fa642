import torch
import torch.nn.functional as F

from tests.answers import right, wrong


@right("masked_sequence_loss")
def row_by_row(logits, targets, lengths):
    rows = zip(logits, targets, lengths)
    return sum(F.cross_entropy(z[:n], t[:n], reduction="sum") for z, t, n in rows) / lengths.sum()


@wrong("masked_sequence_loss", "any_padding")
def masks_afterwards(logits, targets, lengths):
    mask = torch.arange(targets.shape[1]) < lengths[:, None]
    return F.cross_entropy(logits.mT, targets, reduction="none")[mask].mean()


@wrong("masked_sequence_loss", "changed_input")
def overwrites_the_padding(logits, targets, lengths):
    targets[torch.arange(targets.shape[1]) >= lengths[:, None]] = -100
    return F.cross_entropy(logits.mT, targets)


def _mask(targets, lengths):
    return torch.arange(targets.shape[1]) < lengths[:, None]


def _each(logits, targets, lengths):
    mask = _mask(targets, lengths)
    return F.cross_entropy(logits.transpose(1, 2), targets * mask, reduction="none") * mask


@wrong("masked_sequence_loss", "cpu_only")
def loss_first(logits, targets, lengths):
    mask = _mask(targets, lengths)
    return F.cross_entropy(logits[mask], targets[mask])


@wrong("masked_sequence_loss", "cpu_only")
def loss_ignore_index(logits, targets, lengths):
    return F.cross_entropy(logits.mT, targets.masked_fill(~_mask(targets, lengths), -100))


@right("masked_sequence_loss")
def loss_loop(logits, targets, lengths):
    terms = [x[t].logsumexp(0) - x[t, y[t]] for x, y, n in zip(logits, targets, lengths) for t in range(n)]
    return sum(terms) / len(terms)


@wrong("masked_sequence_loss", "divides_by_all")
def loss_counts_padding(logits, targets, lengths):
    """Divides by all positions."""
    return _each(logits, targets, lengths).mean()


@wrong("masked_sequence_loss", "mean_of_means")
def loss_mean_of_means(logits, targets, lengths):
    """Averages each row first."""
    return (_each(logits, targets, lengths).sum(1) / lengths.clamp(min=1))[lengths > 0].mean()


@wrong("masked_sequence_loss", "any_padding")
def loss_masks_late(logits, targets, lengths):
    """Feeds the padding's invalid targets to cross_entropy."""
    return F.cross_entropy(logits.mT, targets, reduction="none")[_mask(targets, lengths)].mean()


@wrong("masked_sequence_loss", "changed_input")
def loss_mutates(logits, targets, lengths):
    """Writes -100 into targets."""
    targets[~_mask(targets, lengths)] = -100
    return F.cross_entropy(logits.mT, targets)


@wrong("masked_sequence_loss", "large_logits")
def loss_unstable(logits, targets, lengths):
    """Takes log of softmax."""
    mask = _mask(targets, lengths)
    return F.nll_loss(logits[mask].softmax(-1).log(), targets[mask])


@wrong("masked_sequence_loss", "one_too_many")
def loss_off_by_one(logits, targets, lengths):
    """Uses <= in the mask."""
    return loss_first(logits, targets, lengths + 1)


@wrong("masked_sequence_loss", "extra_padding")
def loss_mask_from_max(logits, targets, lengths):
    """Mask is only lengths.max() wide."""
    mask = torch.arange(lengths.max()) < lengths[:, None]
    return F.cross_entropy(logits[mask], targets[mask])


@wrong("masked_sequence_loss", "reshaped")
def loss_reshape_not_transpose(logits, targets, lengths):
    """Moves the class axis with reshape."""
    b, n, c = logits.shape
    return F.cross_entropy(logits.reshape(b, c, n), targets.masked_fill(~_mask(targets, lengths), -100))


@wrong("masked_sequence_loss", "classes_on_axis_one")
def loss_no_transpose(logits, targets, lengths):
    """Leaves the classes on axis 2."""
    return F.cross_entropy(logits, targets.masked_fill(~_mask(targets, lengths), -100))
