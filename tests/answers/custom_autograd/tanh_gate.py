import torch
from torch import func
from torch.autograd import Function

from tests.answers import right, wrong


@right("TanhGate")
class GateSavingItsOpening(Function):
    @staticmethod
    def forward(ctx, x, gate, sharpness):
        opening = torch.tanh(gate * sharpness)
        ctx.save_for_backward(opening, sharpness * x)
        return opening * x

    @staticmethod
    def backward(ctx, grad):
        opening, scaled = ctx.saved_tensors
        for_x = grad * opening if ctx.needs_input_grad[0] else None
        return for_x, grad * scaled * (1 - opening**2) if ctx.needs_input_grad[1] else None, None


@wrong("TanhGate", "kept_on_ctx")
class GateStillOnCtx(Function):
    @staticmethod
    def forward(ctx, x, gate, sharpness):
        ctx.kept = (x, (sharpness * gate).tanh(), sharpness)
        return x * ctx.kept[1]

    @staticmethod
    def backward(ctx, grad):
        x, opening, sharpness = ctx.kept
        return grad * opening, grad * x * (1 - opening**2) * sharpness, None


def gate_rule(rule):
    def backward(ctx, g):
        x, gate = ctx.saved_tensors
        return rule(g, x, (ctx.s * gate).tanh(), ctx.s, ctx.needs_input_grad)

    return staticmethod(backward)


@right("TanhGate")
class GateFirst(Function):
    @staticmethod
    def forward(ctx, x, gate, sharpness):
        ctx.save_for_backward(x, gate)
        ctx.s = sharpness
        return x * (sharpness * gate).tanh()

    backward = gate_rule(lambda g, x, t, s, n: (g * t, g * x * s * (1 - t * t), None))


@right("TanhGate")
class GateFactors(Function):
    @staticmethod
    def forward(ctx, x, gate, sharpness):
        t = (sharpness * gate).tanh()
        ctx.save_for_backward(t, x * sharpness / (sharpness * gate).cosh() ** 2)
        return x * t

    @staticmethod
    def backward(ctx, g):
        return *(g * f if n else None for f, n in zip(ctx.saved_tensors, ctx.needs_input_grad)), None


@wrong("TanhGate", "lacks_sharpness")
class GateNoSharpness(GateFirst):
    """No factor of sharpness."""

    backward = gate_rule(lambda g, x, t, s, n: (g * t, g * x * (1 - t * t), None))


@wrong("TanhGate", "lacks_grad_out")
class GateNoGradOut(GateFirst):
    """Gate's gradient ignores grad_out."""

    backward = gate_rule(lambda g, x, t, s, n: (g * t, s * x * (1 - t * t), None))


@wrong("TanhGate", "lacks_grad_out")
class GateOnlySaved(GateFirst):
    """Only the saving is repaired."""

    backward = gate_rule(lambda g, x, t, s, n: (g * t, x * (1 - t * t), None))


@wrong("TanhGate", "sharpness_on_both")
class GateBothSharp(GateFirst):
    """Sharpness on both gradients."""

    backward = gate_rule(lambda g, x, t, s, n: (g * t * s, g * s * x * (1 - t * t), None))


@wrong("TanhGate", "gradient_count")
class GateTwoResults(GateFirst):
    """No None for sharpness."""

    backward = gate_rule(lambda g, x, t, s, n: (g * t, g * s * x * (1 - t * t)))


@wrong("TanhGate", "lost_gradient")
class GateWrongFlag(GateFirst):
    """Tests x's flag for the gate."""

    backward = gate_rule(lambda g, x, t, s, n: (g * t, g * s * x * (1 - t * t) if n[0] else None, None))


@wrong("TanhGate", "kept_on_ctx")
class GateAttributes(Function):
    """Tensors stay attributes."""

    @staticmethod
    def forward(ctx, x, gate, s):
        ctx.x, ctx.t, ctx.s = x, (s * gate).tanh(), s
        return x * ctx.t

    backward = staticmethod(lambda c, g: (g * c.t, g * c.x * c.s * (1 - c.t**2), None))


@wrong("TanhGate", "saves_a_number")
class GateSavesFloat(GateFirst):
    """Passes the float to save_for_backward."""

    @staticmethod
    def forward(ctx, x, gate, s):
        ctx.save_for_backward(x, gate, s)
        return x * (s * gate).tanh()


@wrong("TanhGate", "barred")
class GateAutograd(GateFirst):
    """Autograd inside backward."""

    @staticmethod
    def backward(ctx, g):
        return *func.vjp(lambda x, gate: x * (ctx.s * gate).tanh(), *ctx.saved_tensors)[1](g), None


@wrong("TanhGate", "shared_between_gates")
class SharpnessOnTheClass(Function):
    @staticmethod
    def forward(ctx, x, gate, sharpness):
        SharpnessOnTheClass.sharpness = sharpness
        ctx.save_for_backward(x, opening := (sharpness * gate).tanh())
        return x * opening

    @staticmethod
    def backward(ctx, grad_out):
        x, opening = ctx.saved_tensors
        return grad_out * opening, grad_out * x * (1 - opening**2) * SharpnessOnTheClass.sharpness, None


@wrong("TanhGate", "extreme_gates")
class DividesByX(Function):
    @staticmethod
    def forward(ctx, x, gate, sharpness):
        ctx.sharpness = sharpness
        ctx.save_for_backward(x, out := x * (sharpness * gate).tanh())
        return out

    @staticmethod
    def backward(ctx, grad_out):
        x, out = ctx.saved_tensors
        return grad_out * out / x, grad_out * x * (1 - (out / x) ** 2) * ctx.sharpness, None
