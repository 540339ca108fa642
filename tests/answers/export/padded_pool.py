import torch
import torch.nn.functional as F
from torch import nn

from tests.answers import right, wrong
from tests.answers.variants import variant


@right("PaddedPool")
class PoolByRunningSums(nn.Module):
    def forward(self, x, lengths):
        sums = F.pad(x.cumsum(1), (0, 0, 1, 0))
        picked = sums.gather(1, lengths.view(-1, 1, 1).expand(-1, 1, x.shape[2])).squeeze(1)
        return picked / lengths.clamp_min(1).unsqueeze(1)


class Pool(nn.Module):
    steps = staticmethod(lambda x, lengths: torch.arange(x.shape[1]))
    blank = staticmethod(lambda x, mask: x.masked_fill(~mask, 0))
    divisor = staticmethod(lambda lengths: lengths.clamp(min=1).view(-1, 1))

    def forward(self, x, lengths):
        mask = self.steps(x, lengths) < lengths[:, None]
        return self.blank(x, mask[..., None]).sum(1) / self.divisor(lengths)


variant("PaddedPool", "multiplies_by_mask", Pool, blank=lambda x, mask: x * mask)
variant("PaddedPool", "includes_padding", Pool, blank=lambda x, mask: x)
variant("PaddedPool", "changed_input", Pool, blank=lambda x, mask: x.masked_fill_(~mask, 0))
variant("PaddedPool", "empty_row", Pool, divisor=lambda lengths: lengths[:, None])
variant("PaddedPool", "no_full_row", Pool, steps=lambda x, lengths: torch.arange(lengths.max()))
variant("PaddedPool", "fixes_time", Pool, steps=lambda x, lengths: torch.arange(len(x[0])))
variant("PaddedPool", "fixes_batch", Pool, divisor=lambda n: n.clamp(min=1).view(len(n), 1))


@wrong("PaddedPool", "hides_real_nan")
class PoolByNanMean(nn.Module):
    def forward(self, x, lengths):
        is_padding = torch.arange(x.shape[1]) >= lengths[:, None]
        return x.masked_fill(is_padding[..., None], torch.nan).nanmean(1).nan_to_num()


variant(
    "PaddedPool", "infinite_padding", Pool, blank=lambda x, mask: x.masked_fill(x.isnan() & ~mask, 0) * mask
)


@wrong("PaddedPool", "axes_of_one")
class SqueezesTheLengths(Pool):
    def forward(self, x, lengths):
        return super().forward(x, lengths).unsqueeze(1).squeeze()
