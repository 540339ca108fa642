import contextlib

import torch
from torch.utils.checkpoint import checkpoint

from tests.answers import right, wrong
from tests.answers.variants import PASSES, keep, variant


def recomputing(*, rewinds=True, restores=True, early=False, keeps=False, returns="all"):
    class Answer(torch.autograd.Function):
        @staticmethod
        def forward(ctx, module, x, *parameters):
            ctx.module, ctx.state = module, torch.get_rng_state()
            ctx.x, ctx.parameters = x.detach().requires_grad_(x.requires_grad), parameters
            with torch.set_grad_enabled(early):
                out = module(ctx.x)
            ctx.out = out if early else None
            return out.detach()

        @staticmethod
        def backward(ctx, grad_out):
            now = torch.get_rng_state()
            if rewinds:
                torch.set_rng_state(ctx.state)
            with torch.enable_grad():
                out = ctx.out if early else ctx.module(ctx.x)
            if restores:
                torch.set_rng_state(now)
            if keeps:
                ctx.out = out
            inputs = [ctx.x, *ctx.parameters]
            if returns == "written":
                out.backward(grad_out)
                return None, ctx.x.grad, *[None] * len(ctx.parameters)
            wanted = [t for t in inputs[: 1 if returns == "input" else None] if t.requires_grad]
            found = dict(zip(wanted, torch.autograd.grad(out, wanted, grad_out, retain_graph=keeps)))
            return None, *map(found.get, inputs)

    return Answer


right("Recompute")(recomputing())
wrong("Recompute", "keeps_activations")(recomputing(early=True))
wrong("Recompute", "keeps_recomputed")(recomputing(keeps=True))
wrong("Recompute", "dropout")(recomputing(rewinds=False))
wrong("Recompute", "moves_generator")(recomputing(restores=False))
wrong("Recompute", "writes_grad")(recomputing(returns="written"))
wrong("Recompute", "no_parameter_gradients")(recomputing(returns="input"))
variant(
    "Recompute",
    "barred",
    recomputing(),
    forward=lambda ctx, module, x, *parameters: checkpoint(module, x, use_reentrant=False),
)


def rec(bug):
    shared = {}

    class R(torch.autograd.Function):
        @staticmethod
        def forward(ctx, module, x, *parameters):
            ctx.module, ctx.state = module, torch.get_rng_state()
            shared["state"] = ctx.state
            ctx.save_for_backward(x, *parameters)
            if bug == "keeps":
                with torch.enable_grad():
                    ctx.out = module(x)
                return ctx.out.detach()
            out = module(x)
            if bug == "late_state":
                ctx.state = torch.get_rng_state()
            return out

        @staticmethod
        def backward(ctx, g):
            x, *ps = ctx.saved_tensors
            if bug != "no_detach":
                x = x.detach().requires_grad_(bug == "always_grad" or ctx.needs_input_grad[1])
            fork = contextlib.nullcontext() if bug == "no_fork" else torch.random.fork_rng(devices=[])
            with fork, torch.set_grad_enabled(bug != "no_enable"):
                if bug != "no_rng":
                    torch.set_rng_state(shared["state"] if bug == "shared" else ctx.state)
                out = ctx.module(x)
            ins = [x, *ps]
            if bug == "writes":
                out.backward(g)
                return None, x.grad, *[None] * len(ps)
            if bug == "frozen":
                return None, *torch.autograd.grad(out, ins, g)
            if bug == "ones":
                g = torch.ones_like(g)
            got = iter(torch.autograd.grad(out, [t for t in ins if t.requires_grad], g))
            grads = [next(got) if t.requires_grad else None for t in ins]
            return tuple(grads) if bug == "short" else (None, *grads)

    return R


for bug, mistake in {
    "first": PASSES,
    "no_detach": "input_not_detached",
    "keeps": "keeps_activations",
    "late_state": "dropout",
    "always_grad": "integer_input",
    "no_fork": "moves_generator",
    "no_enable": "rerun_not_recorded",
    "no_rng": "dropout",
    "shared": "dropout_twice",
    "writes": "writes_grad",
    "ones": "small_network",
    "frozen": "plain_input",
    "short": "wrong_gradient_count",
}.items():
    keep("Recompute", mistake, bug, rec(bug))


@wrong("Recompute", "dropout_twice")
class StateOnTheModule(torch.autograd.Function):
    @staticmethod
    def forward(ctx, module, x, *parameters):
        ctx.module = module
        ctx.module.rng = torch.get_rng_state()
        ctx.save_for_backward(x)
        return module(x)

    @staticmethod
    def backward(ctx, grad_out):
        x = ctx.saved_tensors[0].detach().requires_grad_(ctx.needs_input_grad[1])
        now = torch.get_rng_state()
        torch.set_rng_state(ctx.module.rng)
        with torch.enable_grad():
            out = ctx.module(x)
        torch.set_rng_state(now)
        inputs = [x, *ctx.module.parameters()]
        grads = list(torch.autograd.grad(out, [t for t in inputs if t.requires_grad], grad_out))
        return (None, *[grads.pop(0) if t.requires_grad else None for t in inputs])


@wrong("Recompute", "writes_grad")
class BorrowsGrad(torch.autograd.Function):
    @staticmethod
    def forward(ctx, module, x, *parameters):
        ctx.module, ctx.random_state = (module, torch.get_rng_state())
        ctx.save_for_backward(x)
        return module(x)

    @staticmethod
    def backward(ctx, grad_out):
        needed = ctx.needs_input_grad[1:]
        x = ctx.saved_tensors[0].detach().requires_grad_(needed[0])
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):
            torch.set_rng_state(ctx.random_state)
            out = ctx.module(x)
        inputs = [x, *ctx.module.parameters()]
        wanted = [tensor for tensor, need in zip(inputs, needed, strict=True) if need]
        out.backward(grad_out)
        gradients = iter([tensor.grad for tensor in wanted])
        ctx.module.zero_grad()
        return (None, *(next(gradients) if need else None for need in needed))


@wrong("Recompute", "eval_mode")
class RerunsInTraining(torch.autograd.Function):
    @staticmethod
    def forward(ctx, module, x, *parameters):
        ctx.module, ctx.random_state = (module, torch.get_rng_state())
        ctx.save_for_backward(x)
        return module(x)

    @staticmethod
    def backward(ctx, grad_out):
        needed = ctx.needs_input_grad[1:]
        x = ctx.saved_tensors[0].detach().requires_grad_(needed[0])
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):
            torch.set_rng_state(ctx.random_state)
            out = ctx.module.train()(x)
        inputs = [x, *ctx.module.parameters()]
        wanted = [tensor for tensor, need in zip(inputs, needed, strict=True) if need]
        gradients = iter(torch.autograd.grad(out, wanted, grad_out))
        return (None, *(next(gradients) if need else None for need in needed))
