import torch
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from tests.answers import right, wrong
from tests.answers.custom_autograd.function_parts import backward_of, forward_of


@right("LeanSigmoid")
class SigmoidByTanh(Function):
    @staticmethod
    def forward(ctx, x):
        y = (1 + (x / 2).tanh()) / 2
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, grad):
        y = ctx.saved_tensors[0]
        return (y - y * y) * grad


@wrong("LeanSigmoid", "saves_another")
class SigmoidComputedTwice(SigmoidByTanh):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x.sigmoid())
        return x.sigmoid()


@wrong("LeanSigmoid", "no_second_derivative")
class SigmoidDifferentiableOnce(SigmoidByTanh):
    backward = staticmethod(once_differentiable(SigmoidByTanh.backward))


@right("LeanSigmoid")
class SigmoidFirst(Function):
    @staticmethod
    def forward(ctx, x):
        y = torch.sigmoid(x)
        ctx.save_for_backward(y)
        return y

    backward = backward_of(lambda g, y: g * y * (1 - y))


@right("LeanSigmoid")
class SigmoidSetup(Function):
    forward = staticmethod(lambda x: 1 / (1 + (-x).exp()))
    setup_context = staticmethod(lambda ctx, inputs, output: ctx.save_for_backward(output))
    backward = backward_of(lambda g, y: g * (y - y.square()))


@wrong("LeanSigmoid", "saves_another")
class SigmoidTwice(SigmoidFirst):
    """Saves a second copy, not the returned tensor."""

    forward = forward_of(torch.sigmoid, torch.sigmoid)


@wrong("LeanSigmoid", "saves_input")
class SigmoidInput(SigmoidFirst):
    """Saves x."""

    forward = forward_of(lambda x: x, torch.sigmoid)
    backward = backward_of(lambda g, x: g * x.sigmoid() * (1 - x.sigmoid()))


@wrong("LeanSigmoid", "no_second_derivative")
class SigmoidDetached(SigmoidFirst):
    """Detaches y, so the second derivative is lost."""

    backward = backward_of(lambda g, y: g * (y * (1 - y)).detach())


@wrong("LeanSigmoid", "sigmoid_twice")
class SigmoidAgain(SigmoidFirst):
    """Applies sigmoid to the saved output."""

    backward = backward_of(lambda g, y: g * y.sigmoid() * (1 - y.sigmoid()))


@wrong("LeanSigmoid", "wrong_slope")
class SigmoidSquared(SigmoidFirst):
    """Slope y squared, which fits the prompt's example."""

    backward = backward_of(lambda g, y: g * y * y)


@wrong("LeanSigmoid", "overflows")
class SigmoidDivides(SigmoidFirst):
    """Recovers exp(-x) as 1/y - 1: NaN at -200."""

    backward = backward_of(lambda g, y: g * y * y * (1 / y - 1))


@wrong("LeanSigmoid", "overflows")
class SigmoidOverflow(SigmoidFirst):
    """exp(x) / (1 + exp(x)) is NaN at 200."""

    @staticmethod
    def forward(ctx, x):
        y = x.exp() / (1 + x.exp())
        ctx.save_for_backward(y)
        return y
