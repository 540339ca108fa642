import torch
from torch import Tensor

from tests.answers import right, wrong
from tests.answers.variants import keep


def backward(ctx, grad):
    gate, up = ctx.saved_tensors
    return 2 * gate.relu() * up * grad, gate.relu() ** 2 * grad


def save(ctx, inputs, output):
    ctx.save_for_backward(*inputs)


def make(name, kernel, fake=lambda g, u: g.new_empty(g.shape), backward=backward, save=save):
    @torch.library.custom_op(name, mutates_args=())
    def op(gate: Tensor, up: Tensor) -> Tensor:
        return kernel(gate, up)

    if fake:
        op.register_fake(fake)
    if backward:
        op.register_autograd(backward, setup_context=save)
    return op


@right("register_gate")
def with_a_schema(name, kernel):
    op = torch.library.custom_op(name, kernel, mutates_args=(), schema="(Tensor a, Tensor b) -> Tensor")
    torch.library.register_fake(name, lambda a, b: torch.empty_like(a, memory_format=torch.contiguous_format))

    def needed(ctx, grad):
        (gate, up), (of_gate, of_up) = ctx.saved_tensors, ctx.needs_input_grad
        return torch.where(gate > 0, 2 * gate * up * grad, 0) if of_gate else None, op(
            gate, grad
        ) if of_up else None

    op.register_autograd(needed, setup_context=save)
    namespace, short = name.split("::")
    return getattr(getattr(torch.ops, namespace), short)


for mistake, changes in {
    "fake_strides": {"fake": lambda g, u: torch.empty_like(g)},
    "no_fake": {"fake": None},
    "fake_dtype": {"fake": lambda g, u: torch.empty(g.shape)},
    "no_backward": {"backward": None},
    "ignores_grad": {"backward": lambda ctx, grad: backward(ctx, 1)},
    "swapped": {"backward": lambda ctx, grad: backward(ctx, grad)[::-1]},
    "context_names": {"save": lambda ctx, input, out: ctx.save_for_backward(*input)},
    "saves_too_much": {
        "save": lambda ctx, inputs, output: ctx.save_for_backward(inputs[0].relu(), inputs[1])
    },
}.items():
    keep(
        "register_gate", mistake, mistake, lambda name, kernel, changes=changes: make(name, kernel, **changes)
    )


@wrong("register_gate", "kernel_is_traced")
def kernel_in_backward(name, kernel):
    return make(
        name, kernel, backward=lambda c, grad: (backward(c, grad)[0], kernel(c.saved_tensors[0], grad))
    )


@wrong("register_gate", "unused_argument")
def own_arithmetic(name, kernel):
    return make(name, lambda g, u: (g.relu() ** 2 * u).contiguous())
