import torch

from tests.answers import right, wrong


@right("limit_and_score")
def score_with_clamps(x, limit):
    x = x * (limit / x.abs().max().clamp(min=limit))
    mask = x > 0
    return (x * mask).sum() / mask.sum().clamp(min=1)


@right("limit_and_score")
def score_with_wheres(x, limit):
    peak = x.abs().max()
    divisor = torch.where(peak > limit, peak / limit, 1.0)
    count = torch.count_nonzero(x > 0)
    return torch.relu(x / divisor).sum() / torch.where(count == 0, 1, count)


@wrong("limit_and_score", "mishandles_zeros")
def score_chooses_between_quotients(x, limit):
    peak = x.abs().max()
    x = torch.where(peak > limit, x * (limit / peak), x)
    return x.relu().sum() / (x > 0).sum().clamp(min=1)


@wrong("limit_and_score", "counts_every_entry")
def score_averages_over_all_entries(x, limit):
    peak = x.abs().max()
    return (x * (limit / torch.where(peak > limit, peak, limit))).relu().mean()


@right("limit_and_score")
def score_with_clamp_as_relu(x, limit):
    peak = x.abs().max()
    x = x * (limit / torch.where(peak > limit, peak, limit))
    return x.clamp(min=0).sum() / (x > 0).sum().clamp(min=1)


@wrong("limit_and_score", "graph_break")
def score_still_selects_by_mask(x, limit):
    peak = x.abs().max()
    x = x * (limit / torch.where(peak > limit, peak, limit))
    return x[x > 0].sum() / (x > 0).sum().clamp(min=1)


@wrong("limit_and_score", "small_limit")
def score_guards_the_peak_with_one(x, limit):
    peak = x.abs().max()
    x = torch.where(peak > limit, x * limit / peak.clamp(min=1), x)
    return x.relu().sum() / (x > 0).sum().clamp(min=1)


@wrong("limit_and_score", "positive_peak")
def peak_is_the_minimum(x, limit):
    x = x * (limit / x.min().abs().clamp(min=limit))
    return x.relu().sum() / (x > 0).sum().clamp(min=1)
