import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate

from tests.answers import right, wrong


@right("pad_collate")
def with_pad_sequence(batch, pad_id=0):
    sequences, labels = zip(*batch)
    lengths = torch.LongTensor(list(map(len, sequences)))
    return pad_sequence(sequences, batch_first=True, padding_value=pad_id), lengths, torch.LongTensor(labels)


@wrong("pad_collate", "large_ids")
def through_floats(batch, pad_id=0):
    tokens, lengths, labels = with_pad_sequence(batch, pad_id)
    return tokens.float().long(), lengths, labels


@wrong("pad_collate", "zero_as_token")
def replaces_zeros(batch, pad_id=0):
    tokens, lengths, labels = with_pad_sequence(batch)
    return tokens.masked_fill(tokens == 0, pad_id), lengths, labels


def _pad(batch, pad_id=0, **options):
    seqs, labels = zip(*batch)
    tokens = pad_sequence(list(seqs), **{"batch_first": True, "padding_value": pad_id, **options})
    return tokens, torch.tensor([len(s) for s in seqs]), torch.tensor(labels)


@right("pad_collate")
def pad_first(batch, pad_id=0):
    return _pad(batch, pad_id)


@right("pad_collate")
def pad_by_mask(batch, pad_id=0):
    lengths = torch.tensor([len(s) for s, _ in batch])
    tokens = torch.full((len(batch), int(lengths.max())), pad_id)
    tokens[torch.arange(tokens.shape[1]) < lengths[:, None]] = torch.cat([s for s, _ in batch])
    return tokens, lengths, torch.tensor([y for _, y in batch])


@right("pad_collate")
def pad_then_default_collate(batch, pad_id=0):
    n = max(len(s) for s, _ in batch)
    return tuple(default_collate([(F.pad(s, (0, n - len(s)), value=pad_id), len(s), y) for s, y in batch]))


@wrong("pad_collate", "time_first")
def pad_time_first(batch, pad_id=0):
    """Forgets batch_first."""
    return _pad(batch, pad_id, batch_first=False)


@wrong("pad_collate", "pads_with_zero")
def pad_ignores_id(batch, pad_id=0):
    """Always pads with 0."""
    return _pad(batch)


@wrong("pad_collate", "pads_left")
def pad_left(batch, pad_id=0):
    """Pads on the left."""
    return _pad(batch, pad_id, padding_side="left")


@wrong("pad_collate", "counts_other_tokens")
def pad_counts_tokens(batch, pad_id=0):
    """Lengths from tokens != pad_id."""
    tokens, _, labels = _pad(batch, pad_id)
    return tokens, (tokens != pad_id).sum(1), labels


@wrong("pad_collate", "padded_lengths")
def pad_lengths_after(batch, pad_id=0):
    """Measures the lengths after padding."""
    tokens, _, labels = _pad(batch, pad_id)
    return tokens, torch.tensor([len(t) for t in tokens]), labels


@wrong("pad_collate", "sorts")
def pad_sorted(batch, pad_id=0):
    """Sorts the batch by length."""
    return _pad(sorted(batch, key=lambda p: -len(p[0])), pad_id)


@wrong("pad_collate", "swapped_outputs")
def pad_swapped(batch, pad_id=0):
    """Returns labels before lengths."""
    a, b, c = _pad(batch, pad_id)
    return a, c, b


@wrong("pad_collate", "wrong_dtype")
def pad_via_lists(batch, pad_id=0):
    """Builds from lists with no dtype, so an all-empty batch is float."""
    n = max(len(s) for s, _ in batch)
    return torch.tensor([s.tolist() + [pad_id] * (n - len(s)) for s, _ in batch]), *_pad(batch)[1:]


@wrong("pad_collate", "counts_nonzero")
def collate_counts_nonzero(batch, pad_id=0):
    padded = pad_sequence([tokens for tokens, _ in batch], batch_first=True, padding_value=pad_id)
    return padded, padded.count_nonzero(1), torch.tensor([label for _, label in batch])
