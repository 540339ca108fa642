import torch
import torch.nn.functional as F

from tests.answers import right, wrong


@right("quantize_groups")
def groups_as_rows(weight, group_size, bits):
    rows = weight.reshape(-1, group_size)
    scales = rows.abs().max(1, keepdim=True).values / ((1 << bits - 1) - 1)
    scales[scales == 0] = 1
    return torch.round(rows * scales.reciprocal()).char().reshape(weight.shape), scales.view(len(weight), -1)


@right("quantize_groups")
def groups_reshape(weight, group_size, bits):
    g = weight.reshape(len(weight), -1, group_size)
    s = g.abs().amax(-1) / (2 ** (bits - 1) - 1)
    s = torch.where(s == 0, 1.0, s)
    return ((g / s[..., None]).round().to(torch.int8).reshape(weight.shape), s)


@right("quantize_groups")
def groups_pool(weight, group_size, bits):
    s = F.max_pool1d(weight.abs()[None], group_size)[0] / (2 ** (bits - 1) - 1)
    s[s == 0] = 1
    return ((weight / s.repeat_interleave(group_size, 1)).round().char(), s)


@wrong("quantize_groups")
def groups_noabs(weight, group_size, bits):
    g = weight.reshape(len(weight), -1, group_size)
    s = g.amax(-1).abs() / (2 ** (bits - 1) - 1)
    s = torch.where(s == 0, 1.0, s)
    return ((g / s[..., None]).round().char().reshape(weight.shape), s)


@wrong("quantize_groups", "zero_group")
def groups_eps(weight, group_size, bits):
    g = weight.reshape(len(weight), -1, group_size)
    s = (g.abs().amax(-1) / (2 ** (bits - 1) - 1)).clamp(min=1e-08)
    return ((g / s[..., None]).round().char().reshape(weight.shape), s)


@wrong("quantize_groups", "zero_group")
def groups_maxone(weight, group_size, bits):
    g = weight.reshape(len(weight), -1, group_size)
    m = g.abs().amax(-1)
    s = torch.where(m == 0, 1.0, m) / (2 ** (bits - 1) - 1)
    return ((g / s[..., None]).round().char().reshape(weight.shape), s)


@wrong("quantize_groups", "needs_contiguous")
def groups_view(weight, group_size, bits):
    c, s = groups_reshape(weight.view(-1, group_size), group_size, bits)
    return (c.view(weight.shape), s.view(len(weight), -1))


@wrong("quantize_groups", "loops")
def groups_loop(weight, group_size, bits):
    r = [groups_reshape(g, group_size, bits) for g in weight.split(group_size, 1)]
    return (torch.cat([a for a, _ in r], 1), torch.cat([b for _, b in r], 1))


@wrong("quantize_groups", "small_weights")
def groups_nearly_zero(weight, group_size, bits):
    groups = weight.reshape(len(weight), -1, group_size)
    scales = groups.abs().amax(2) / (2 ** (bits - 1) - 1)
    scales[scales < 1e-8] = 1
    return (groups / scales[..., None]).round().char().flatten(1), scales
