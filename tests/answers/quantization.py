import copy
import math

import torch
import torch.nn.functional as F
from torch import nn

from tests.answers import right, wrong


@right("AffineQuantizer")
class ByLookup:
    def __init__(self, low, high, bits):
        low, high = min(0, low), max(0, high)
        self.scale = torch.tensor((high - low) / (2**bits - 1) if high > low else 1.0)
        self.zero_point = torch.round(-low / self.scale).long()
        self.levels = self.scale * (torch.arange(2**bits) - self.zero_point)

    def quantize(self, x):
        return (x[..., None] - self.levels).abs().argmin(-1).byte()

    def dequantize(self, codes):
        return self.levels[codes.long()]


@right("quantize_groups")
def groups_as_rows(weight, group_size, bits):
    rows = weight.reshape(-1, group_size)
    scales = rows.abs().max(1, keepdim=True).values / ((1 << bits - 1) - 1)
    scales[scales == 0] = 1
    return torch.round(rows * scales.reciprocal()).char().reshape(weight.shape), scales.view(len(weight), -1)


@right("int8_linear")
def corrected_afterwards(x, x_scale, x_zero_point, weight, weight_scales, bias):
    sums = (x.long()[:, None] * weight.long()).sum(-1) - x_zero_point * weight.sum(1)
    return torch.addcmul(bias, sums.float() * x_scale, weight_scales)


@wrong("int8_linear", "float_product")
def dequantized_first(x, x_scale, x_zero_point, weight, weight_scales, bias):
    return ((x.float() - x_zero_point) * x_scale) @ (weight * weight_scales[:, None]).T + bias


@right("RangeObserver")
class CountsBatches(nn.Module):
    def __init__(self, momentum):
        super().__init__()
        self.momentum = momentum
        self.low, self.high = nn.Buffer(torch.tensor([torch.inf])), nn.Buffer(torch.tensor([-torch.inf]))
        self.count = nn.Buffer(torch.tensor(0))

    def forward(self, x):
        if self.training:
            with torch.no_grad():
                self.low = self.low.lerp(x.min(), self.momentum) if self.count else x.min()[None]
                self.high = self.high.lerp(x.max(), self.momentum) if self.count else x.max()[None]
            self.count += 1
        return x


@right("fake_quantize")
def by_where(x, scale, zero_point, bits):
    steps = torch.round(x / scale)
    kept = steps.clamp(-zero_point, 2**bits - 1 - zero_point).detach()
    return torch.where(steps == kept, x + (kept * scale - x).detach(), kept * scale)


def attempt(model, batches, spared=(), any_batch=True, rebuilt=True):
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config(reduce_range=True))
    for name in spared:
        quantizer.set_module_name_qconfig(name, None)
    shapes = ({0: torch.export.Dim("batch")},) if any_batch else None
    program = torch.export.export(copy.deepcopy(model), (torch.zeros(120, 6),), dynamic_shapes=shapes)
    prepared = prepare_pt2e(program.module(), quantizer)
    if batches:
        prepared(torch.cat(batches))
    converted = convert_pt2e(prepared)
    return torch.fx.GraphModule(converted, converted.graph) if rebuilt else converted


@right("quantize_within_budget")
def best_of_all(model, batches, score, budget):
    whole = attempt(model, batches)
    if score(model) - score(whole) <= budget:
        return whole
    names = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
    return max((attempt(model, batches, [name]) for name in names), key=score)


@wrong("quantize_within_budget", "not_calibrated")
def no_calibration(model, batches, score, budget):
    return attempt(model, [])


@wrong("quantize_within_budget", "wrong_ranges")
def first_batch_only(model, batches, score, budget):
    return attempt(model, batches[:1])


@wrong("quantize_within_budget", "fixed_batch")
def static_shapes(model, batches, score, budget):
    return attempt(model, batches, any_batch=False)


@wrong("quantize_within_budget", "too_cautious")
def always_spares_the_last(model, batches, score, budget):
    return attempt(model, batches, ["last"])


@wrong("quantize_within_budget", "float_weights_kept")
def not_rebuilt(model, batches, score, budget):
    return attempt(model, batches, rebuilt=False)


@right("AffineQuantizer")
class PlainQuantizer:
    def __init__(self, low, high, bits):
        low, high = (min(low, 0.0), max(high, 0.0))
        self.top = 2**bits - 1
        self.scale = (high - low) / self.top or 1.0
        self.zero_point = round(-low / self.scale)

    def quantize(self, x):
        return ((x / self.scale).round() + self.zero_point).clamp(0, self.top).to(torch.uint8)

    def dequantize(self, c):
        return self.scale * (c.float() - self.zero_point)


@right("AffineQuantizer")
class TableQuantizer(PlainQuantizer):
    def __init__(self, low, high, bits):
        super().__init__(low, high, bits)
        self.levels = (torch.arange(self.top + 1).double() - self.zero_point) * self.scale

    def quantize(self, x):
        return torch.bucketize(x.double().contiguous(), (self.levels[1:] + self.levels[:-1]) / 2).byte()

    def dequantize(self, c):
        return self.levels[c.long()].float()


@wrong("AffineQuantizer", "wraps_on_the_way_back")
class WrapQuantizer(PlainQuantizer):
    def dequantize(self, c):
        return self.scale * (c - self.zero_point).float()


@wrong("AffineQuantizer", "not_clamped")
class CastfirstQuantizer(PlainQuantizer):
    def quantize(self, x):
        return ((x / self.scale).round() + self.zero_point).to(torch.uint8).clamp(0, self.top)


@wrong("AffineQuantizer", "truncates")
class TruncQuantizer(PlainQuantizer):
    def quantize(self, x):
        return (x / self.scale + self.zero_point).clamp(0, self.top).to(torch.uint8)


@wrong("AffineQuantizer", "zero_left_out")
class NowidenQuantizer(PlainQuantizer):
    def __init__(self, low, high, bits):
        self.top = 2**bits - 1
        self.scale = (high - low) / self.top or 1.0
        self.zero_point = round(-low / self.scale)


@wrong("AffineQuantizer", "zero_point_truncated")
class IntzeroQuantizer(PlainQuantizer):
    def __init__(self, low, high, bits):
        super().__init__(low, high, bits)
        self.zero_point = int(-min(low, 0) / self.scale)


@wrong("AffineQuantizer", "barred")
class BuiltinQuantizer(PlainQuantizer):
    def quantize(self, x):
        return (
            (
                torch.fake_quantize_per_tensor_affine(x, self.scale, self.zero_point, 0, self.top)
                / self.scale
                + self.zero_point
            )
            .round()
            .byte()
        )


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


@right("int8_linear")
def linear_intmm(x, xs, z, w, ws, b):
    return (torch._int_mm((x.int() - 128).char(), w.T.contiguous()) + (128 - z) * w.sum(1)) * xs * ws + b


@right("int8_linear")
def linear_einsum(x, xs, z, w, ws, b):
    return torch.einsum("bi,oi->bo", x.long() - z, w.long()) * (xs * ws) + b


@wrong("int8_linear", "subtracts_in_uint8")
def linear_wrap(x, xs, z, w, ws, b):
    return (x - z).int() @ w.int().T * xs * ws + b


@wrong("int8_linear", "overflows")
def linear_int16(x, xs, z, w, ws, b):
    return (x.short() - z) @ w.short().T * xs * ws + b


@wrong("int8_linear", "float_product")
def linear_floatsum(x, xs, z, w, ws, b):
    return ((x.int() - z)[:, None] * w.int()).float().sum(-1) * xs * ws + b


@right("RangeObserver")
class LerpObserver(nn.Module):
    def __init__(self, momentum):
        super().__init__()
        self.m = momentum
        self.register_buffer("low", torch.tensor(float("inf")))
        self.register_buffer("high", torch.tensor(-float("inf")))

    def first(self):
        return self.low.isinf()

    def up(self, x):
        a, b = x.detach().aminmax()
        if self.first():
            self.low.copy_(a)
            self.high.copy_(b)
        else:
            self.low.lerp_(a, self.m)
            self.high.lerp_(b, self.m)

    def forward(self, x):
        if self.training:
            self.up(x)
        return x


@right("RangeObserver")
class CounterObserver(LerpObserver):
    def __init__(self, momentum):
        super().__init__(momentum)
        self.n = nn.Buffer(torch.tensor(0))

    @torch.no_grad()
    def up(self, x):
        self.low = x.min() if self.n == 0 else (1 - self.m) * self.low + self.m * x.min()
        self.high = x.max() if self.n == 0 else (1 - self.m) * self.high + self.m * x.max()
        self.n += 1


@wrong("RangeObserver", "forgets_on_loading")
class FlagObserver(LerpObserver):
    seen = False

    def first(self):
        f = not self.seen
        self.seen = True
        return f


@wrong("RangeObserver", "observes_in_eval")
class EvalObserver(LerpObserver):
    def forward(self, x):
        self.up(x)
        return x


@wrong("RangeObserver", "first_batch")
class NofirstObserver(LerpObserver):
    def first(self):
        return False


@wrong("RangeObserver", "keeps_graph")
class GraphObserver(LerpObserver):
    def up(self, x):
        if self.first():
            self.low, self.high = (x.min().detach(), x.max().detach())
        else:
            self.low = self.low.lerp(x.min(), self.m)
            self.high = self.high.lerp(x.max(), self.m)


@wrong("RangeObserver", "needs_grad_mode")
class GradmodeObserver(LerpObserver):
    def forward(self, x):
        if self.training and torch.is_grad_enabled():
            self.up(x)
        return x


@right("fake_quantize")
def fake_detach(x, scale, zero_point, bits):
    c = (x / scale).round() + zero_point
    k = c.clamp(0, 2**bits - 1)
    y = ((k - zero_point) * scale).detach()
    return y + (x - x.detach()) * (c == k)


@right("fake_quantize")
def fake_function(x, scale, zero_point, bits):

    class Q(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            c = (x / scale).round() + zero_point
            k = c.clamp(0, 2**bits - 1)
            ctx.save_for_backward(c == k)
            return (k - zero_point) * scale

        @staticmethod
        def backward(ctx, g):
            return g * ctx.saved_tensors[0]

    return Q.apply(x)


@wrong("fake_quantize", "gradient_where_clamped")
def fake_everywhere(x, scale, zero_point, bits):
    return x + (fake_detach(x, scale, zero_point, bits) - x).detach()


@wrong("fake_quantize", "at_the_ends")
def fake_clampfirst(x, scale, zero_point, bits):
    u = (x / scale + zero_point).clamp(0, 2**bits - 1)
    return (u + (u.round() - u).detach() - zero_point) * scale


@wrong("fake_quantize", "true_gradient")
def fake_noste(x, scale, zero_point, bits):
    return (((x / scale).round() + zero_point).clamp(0, 2**bits - 1) - zero_point) * scale


@wrong("fake_quantize", "barred")
def fake_builtin(x, scale, zero_point, bits):
    return torch.fake_quantize_per_tensor_affine(x, scale, zero_point, 0, 2**bits - 1)


@wrong("int8_linear", "float_product")
def linear_doublecast(x, xs, z, w, ws, b):
    return ((x.double() - z) @ w.double().T).int() * xs * ws + b


@wrong("RangeObserver", "not_a_buffer")
class ParametersObserver(nn.Module):
    def __init__(self, momentum):
        super().__init__()
        self.m = momentum
        self.low = nn.Parameter(torch.tensor(float("inf")), requires_grad=False)
        self.high = nn.Parameter(torch.tensor(-float("inf")), requires_grad=False)

    def forward(self, x):
        if self.training:
            for t, v in zip((self.low, self.high), x.detach().aminmax()):
                t.copy_(v if t.isinf() else t.lerp(v, self.m))
        return x


@wrong("RangeObserver", "lost_gradient")
class NogradforwardObserver(ParametersObserver):
    def __init__(self, momentum):
        nn.Module.__init__(self)
        self.m = momentum
        self.low = nn.Buffer(torch.tensor(float("inf")))
        self.high = nn.Buffer(torch.tensor(-float("inf")))

    def forward(self, x):
        return super().forward(x.detach())


@wrong("fake_quantize", "gradient_scaled")
def fake_scaleslope(x, scale, zero_point, bits):
    c = (x / scale).round() + zero_point
    k = c.clamp(0, 2**bits - 1)
    return (k.detach() + (x - x.detach()) * (c == k) - zero_point) * scale


@wrong("quantize_within_budget", "over_budget")
def top_level_layers_only(model, batches, score, budget):
    for spared in [[], *([name] for name, layer in model.named_children() if isinstance(layer, nn.Linear))]:
        if score(candidate := attempt(model, batches, spared)) >= score(model) - budget:
            break
    return candidate


@wrong("AffineQuantizer", "zero_left_out")
class WidthBeforeWidening:
    def __init__(self, low, high, bits):
        self.top = 2**bits - 1
        self.scale = 1.0 if low == high else (max(high, 0) - min(low, 0)) / self.top
        self.zero_point = round(-min(low, 0) / self.scale)

    def quantize(self, x):
        return ((x / self.scale).round() + self.zero_point).clamp(0, self.top).byte()

    def dequantize(self, codes):
        return (codes.float() - self.zero_point) * self.scale


@wrong("RangeObserver", "one_sign")
class IncludesZero(nn.Module):
    def __init__(self, momentum):
        super().__init__()
        self.momentum = momentum
        self.register_buffer("low", torch.tensor(torch.inf))
        self.register_buffer("high", torch.tensor(-torch.inf))

    def forward(self, x):
        if self.training:
            low, high = x.detach().min().clamp(max=0), x.detach().max().clamp(min=0)
            self.low = low if self.low.isinf() else self.low.lerp(low, self.momentum)
            self.high = high if self.high.isinf() else self.high.lerp(high, self.momentum)
        return x


@wrong("fake_quantize", "true_gradient")
def plain_round_and_a_code_too_many(x, scale, zero_point, bits):
    return ((torch.round(x / scale) + zero_point).clamp(0, 2**bits) - zero_point) * scale


@wrong("fake_quantize", "another_scale")
def fake_with_a_fixed_scale(x, scale, zero_point, bits):
    return fake_detach(x, 0.3, zero_point, bits)


@wrong("AffineQuantizer", "zero_point_rounds_down")
class ZeroPointRoundedUp:
    def __init__(self, low, high, bits):
        low, high, self.top = min(low, 0), max(high, 0), 2**bits - 1
        self.scale = (high - low) / self.top or 1
        self.zero_point = -math.floor(low / self.scale)

    def quantize(self, x):
        return (x / self.scale + self.zero_point).round().clamp(0, self.top).byte()

    def dequantize(self, codes):
        return (codes.float() - self.zero_point) * self.scale


@wrong("quantize_groups", "small_weights")
def groups_nearly_zero(weight, group_size, bits):
    groups = weight.reshape(len(weight), -1, group_size)
    scales = groups.abs().amax(2) / (2 ** (bits - 1) - 1)
    scales[scales < 1e-8] = 1
    return (groups / scales[..., None]).round().char().flatten(1), scales


@wrong("int8_linear", "one_row")
def linear_squeezed(x, x_scale, x_zero_point, weight, weight_scales, bias):
    sums = ((x.int() - x_zero_point)[:, None] @ weight.int().T).squeeze()
    return sums * x_scale * weight_scales + bias


@wrong("RangeObserver", "eval_comes_first")
class CountsBatchesInEval(nn.Module):
    def __init__(self, momentum):
        super().__init__()
        self.momentum = momentum
        for name, value in {"low": torch.inf, "high": -torch.inf, "seen": 0}.items():
            self.register_buffer(name, torch.tensor(value))

    def forward(self, x):
        if self.training:
            low, high = x.detach().aminmax()
            self.low = self.low.lerp(low, self.momentum) if self.seen else low
            self.high = self.high.lerp(high, self.momentum) if self.seen else high
        self.seen += 1
        return x
