import torch
from torch.autograd import Function

from tests.answers import right, wrong
from tests.answers.custom_autograd.function_parts import backward_of, forward_of


@right("LeanReLU")
class ReluWithSetupContext(Function):
    @staticmethod
    def forward(x):
        return torch.relu(x)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward((output == 0).to(torch.uint8))

    @staticmethod
    def backward(ctx, grad):
        return grad.masked_fill(ctx.saved_tensors[0].bool(), 0)


@wrong("LeanReLU", "saves_too_much")
class ReluSavingItsInput(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.relu()

    @staticmethod
    def backward(ctx, grad):
        return grad * (ctx.saved_tensors[0] > 0)


@wrong("LeanReLU", "changes_gradient")
class ReluWritingToItsGradient(ReluWithSetupContext):
    @staticmethod
    def backward(ctx, grad):
        return grad.masked_fill_(ctx.saved_tensors[0].bool(), 0)


@wrong("LeanReLU", "barred")
class ReluAskingAutograd(ReluWithSetupContext):
    @staticmethod
    def backward(ctx, grad):
        with torch.enable_grad():
            x = (0.5 - ctx.saved_tensors[0]).requires_grad_()
            return torch.autograd.grad(x.relu(), x, grad)


@wrong("LeanReLU", "not_own_node")
class ReluWithItsOwnApply(Function):
    apply = staticmethod(torch.relu)


@right("LeanReLU")
class ReluFirst(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x > 0)
        return torch.relu(x)

    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensors[0]


@right("LeanReLU")
class ReluSetup(Function):
    @staticmethod
    def forward(x):
        return x.clamp(min=0)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward((output == 0).to(torch.uint8))

    @staticmethod
    def backward(ctx, g):
        return g.masked_fill(ctx.saved_tensors[0].bool(), 0)


@wrong("LeanReLU", "slope_one_at_zero")
class ReluAtZero(ReluFirst):
    """Slope 1 at 0."""

    forward = forward_of(lambda x: x >= 0, torch.relu)


@wrong("LeanReLU", "saves_too_much")
class ReluFloatMask(ReluFirst):
    """Saves a float mask."""

    forward = forward_of(lambda x: (x > 0).float(), torch.relu)


@wrong("LeanReLU", "changed_input")
class ReluInPlace(ReluFirst):
    """Changes x."""

    forward = forward_of(lambda x: x > 0, torch.relu_)


@wrong("LeanReLU", "wrong_slope")
class ReluInt8(ReluFirst):
    """Saves x as int8, which loses small positives."""

    forward = forward_of(lambda x: x.to(torch.int8), torch.relu)
    backward = backward_of(lambda g, s: g * (s > 0))


@wrong("LeanReLU", "ignores_grad_out")
class ReluIgnores(ReluFirst):
    """Ignores grad_out."""

    backward = backward_of(lambda g, m: m.to(g.dtype))


@wrong("LeanReLU", "changes_gradient")
class ReluWrites(ReluFirst):
    """Writes to grad_out."""

    backward = backward_of(lambda g, m: g.mul_(m))


@wrong("LeanReLU", "not_unpacked")
class ReluTuple(ReluFirst):
    """Forgets to unpack saved_tensors."""

    backward = staticmethod(lambda ctx, g: g * ctx.saved_tensors)


@wrong("LeanReLU", "kept_on_ctx")
class ReluAttribute(Function):
    """Mask is an attribute."""

    @staticmethod
    def forward(ctx, x):
        ctx.mask = x > 0
        return x.relu()

    backward = staticmethod(lambda ctx, g: g * ctx.mask)
