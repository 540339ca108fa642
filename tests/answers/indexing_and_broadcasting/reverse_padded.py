import torch
import torch.nn.functional as F

from tests.answers import right, wrong


@right("reverse_padded")
def reversal_by_scatter(tokens, lengths):
    place = torch.arange(tokens.shape[1]).expand_as(tokens)
    mirror = lengths.view(-1, 1) - 1 - place
    return torch.empty_like(tokens).scatter_(1, mirror.where(mirror >= 0, place), tokens)


def places(tokens, lengths):
    return torch.arange(tokens.shape[1]), lengths[:, None]


@right("reverse_padded")
def reverse_first(tokens, lengths):
    p, n = places(tokens, lengths)
    return tokens.gather(1, torch.where(p < n, n - 1 - p, p))


@right("reverse_padded")
def reverse_masks(tokens, lengths):
    p, n = places(tokens, lengths)
    out = tokens.clone()
    out[p < n] = tokens.flip(1)[(p < n).flip(1)]
    return out


@right("reverse_padded")
def reverse_sort(tokens, lengths):
    p, n = places(tokens, lengths)
    return tokens[torch.arange(len(tokens))[:, None], torch.where(p < n, -p, p).argsort(1)]


@wrong("reverse_padded", "flips_whole_row")
def reverse_flip(tokens, lengths):
    """Flips whole rows."""
    return tokens.flip(1)


@wrong("reverse_padded", "padding_zeroed")
def reverse_zero_padding(tokens, lengths):
    """Writes zeros for padding."""
    p, n = places(tokens, lengths)
    return reverse_first(tokens, lengths) * (p < n)


@wrong("reverse_padded", "starts_at_length")
def reverse_off_by_one(tokens, lengths):
    """n - p, not n - 1 - p."""
    p, n = places(tokens, lengths)
    return tokens.gather(1, torch.where(p < n, n - p, p))


@wrong("reverse_padded", "negative_column")
def reverse_less_equal(tokens, lengths):
    """<= in the mask."""
    p, n = places(tokens, lengths)
    return tokens.gather(1, torch.where(p <= n, n - 1 - p, p))


@wrong("reverse_padded", "negative_column")
def reverse_where_late(tokens, lengths):
    """Gathers with negative indices before the where."""
    p, n = places(tokens, lengths)
    return torch.where(p < n, tokens.gather(1, n - 1 - p), tokens)


@wrong("reverse_padded", "padding_reversed")
def reverse_modulo(tokens, lengths):
    """Reverses the padding too."""
    p, n = places(tokens, lengths)
    return tokens.gather(1, (n - 1 - p) % tokens.shape[1])


@wrong("reverse_padded", "changed_input")
def reverse_in_place(tokens, lengths):
    """Changes tokens."""
    return tokens.copy_(reverse_first(tokens, lengths))


@wrong("reverse_padded", "loops")
def reverse_loop(tokens, lengths):
    """Loops."""
    return torch.stack([torch.cat([t[:n].flip(0), t[n:]]) for t, n in zip(tokens, lengths)])


@wrong("reverse_padded", "any_tokens")
def marks_padding_with_minus_one(tokens, lengths):
    sources = lengths[:, None] - 1 - torch.arange(tokens.shape[1])
    flipped = tokens.gather(1, sources.clamp(min=0)).masked_fill(sources < 0, -1)
    return torch.where(flipped < 0, tokens, flipped)


@wrong("reverse_padded", "any_tokens")
def permutes_in_float64(tokens, lengths):
    places, ends = torch.arange(tokens.shape[1]), lengths[:, None]
    moves = F.one_hot(torch.where(places < ends, ends - 1 - places, places), len(places))
    return (moves.double() @ tokens.double()[..., None])[..., 0].long()
