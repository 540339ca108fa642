import torch
from torch import func
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from tests.answers import right, wrong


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


@right("straight_through_round")
def round_by_function(x):
    return Round.apply(x)


@right("straight_through_round")
def round_by_correction(x):
    return x + (x.round() - x).detach()


@wrong("straight_through_round", "inexact")
def round_without_brackets(x):
    return x.round().detach() + x - x.detach()


@wrong("straight_through_round", "huge_values")
def round_through_integers(x):
    return x + (x.round().long() - x).detach()


@wrong("straight_through_round", "zero_gradient")
def round_as_it_is(x):
    return x.round()


@right("gradient_penalty")
def penalty_by_func(critic, x):
    slopes = torch.func.grad(lambda batch: critic(batch).sum())(x)
    return (slopes.square().reshape(len(x), -1).sum(1).add(1e-12).sqrt() - 1).square().mean()


@wrong("gradient_penalty", "no_graph_of_gradient")
def penalty_without_create_graph(critic, x):
    x = x.detach().requires_grad_()
    return (torch.autograd.grad(critic(x).sum(), x)[0].norm(dim=1) - 1).square().mean()


@wrong("gradient_penalty", "flat_critic")
def penalty_by_square_root(critic, x):
    slopes = torch.func.grad(lambda batch: critic(batch).sum())(x)
    return (slopes.square().flatten(1).sum(1).sqrt() - 1).square().mean()


@right("per_sample_gradients")
def per_sample_as_a_jacobian(loss_fn, weights, x, y):
    return torch.func.jacrev(lambda w: torch.vmap(lambda a, b: loss_fn(w, a[None], b[None]))(x, y))(weights)


@wrong("per_sample_gradients", "loops")
def per_sample_by_a_loop(loss_fn, weights, x, y):
    each = [torch.func.grad(loss_fn)(weights, a[None], b[None]) for a, b in zip(x, y)]
    return {name: torch.stack([one[name] for one in each]) for name in weights}


@wrong("per_sample_gradients", "needs_batch_axis")
def per_sample_without_a_batch_axis(loss_fn, weights, x, y):
    return torch.vmap(torch.func.grad(loss_fn), in_dims=(None, 0, 0))(weights, x, y)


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


def forward_of(save, result):
    def forward(ctx, x):
        ctx.save_for_backward(save(x))
        return result(x)

    return staticmethod(forward)


def backward_of(rule):
    return staticmethod(lambda ctx, g: rule(g, *ctx.saved_tensors))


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


@right("straight_through_round")
def round_first(x):
    return x.detach().round() + (x - x.detach())


class Round(Function):
    forward = staticmethod(lambda ctx, x: x.round())
    backward = staticmethod(lambda ctx, g: g)


@right("straight_through_round")
def round_function(x):
    return Round.apply(x)


@right("straight_through_round")
def round_classic(x):
    return x + (x.round() - x).detach()


@wrong("straight_through_round", "inexact")
def round_no_brackets(x):
    """(round + x) - x loses bits."""
    return x.round().detach() + x - x.detach()


@wrong("straight_through_round", "zero_gradient")
def round_plain(x):
    """True gradient of 0."""
    return x.round()


@wrong("straight_through_round", "blocks_large_inputs")
def round_clamped(x):
    """Copies the lesson's ramp."""
    ramp = x.clamp(-1, 1)
    return x.detach().round() + (ramp - ramp.detach())


@wrong("straight_through_round", "ties_go_up")
def round_half_up(x):
    """Rounds halves up."""
    return (x.detach() + 0.5).floor() + (x - x.detach())


@wrong("straight_through_round", "huge_values")
def round_long(x):
    """Overflows through int64."""
    return x.round().long().to(x.dtype) + (x - x.detach())


@wrong("straight_through_round", "changed_input")
def round_data(x):
    """Changes x."""
    x.data.round_()
    return x


@wrong("straight_through_round", "negated_gradient")
def round_backwards(x):
    """Sign of the gradient is flipped."""
    return x.detach().round() + (x.detach() - x)


@wrong("straight_through_round", "function_not_applied")
def round_no_apply(x):
    """Calls an instance, not apply."""
    return Round()(x)


def slopes(critic, x, total=torch.sum, graph=True):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(total(critic(x)), x, create_graph=graph)[0]


def penalty(g):
    return ((g.flatten(1).norm(dim=1) - 1) ** 2).mean()


@right("gradient_penalty")
def penalty_first(critic, x):
    return penalty(slopes(critic, x))


@right("gradient_penalty")
def penalty_vmap(critic, x):
    return penalty(func.vmap(func.grad(lambda s: critic(s[None])[0]))(x))


@right("gradient_penalty")
def penalty_epsilon(critic, x):
    g = func.grad(lambda x: critic(x).sum())(x)
    return ((g.square().flatten(1).sum(1) + 1e-12).sqrt() - 1).square().mean()


@wrong("gradient_penalty", "no_graph_of_gradient")
def penalty_no_graph(critic, x):
    """No create_graph."""
    return penalty(slopes(critic, x, graph=False))


@wrong("gradient_penalty", "gradient_of_mean")
def penalty_mean(critic, x):
    """Differentiates the mean score."""
    return penalty(slopes(critic, x, torch.mean))


@wrong("gradient_penalty", "images")
def penalty_last_axis(critic, x):
    """Norm of the last axis only."""
    return ((slopes(critic, x).norm(dim=-1) - 1) ** 2).mean()


@wrong("gradient_penalty", "one_length")
def penalty_whole_norm(critic, x):
    """One norm for the batch."""
    return (slopes(critic, x).norm() - 1) ** 2


@wrong("gradient_penalty", "flat_critic")
def penalty_sqrt(critic, x):
    """sqrt at 0 gives NaN."""
    return (slopes(critic, x).square().flatten(1).sum(1).sqrt() - 1).square().mean()


@wrong("gradient_penalty", "marks_input")
def penalty_sets_flag(critic, x):
    """Changes x.requires_grad."""
    x.requires_grad_()
    return penalty(torch.autograd.grad(critic(x).sum(), x, create_graph=True)[0])


@wrong("gradient_penalty", "fills_grad")
def penalty_backward(critic, x):
    """Fills the weights' grad."""
    x = x.detach().requires_grad_()
    critic(x).sum().backward(create_graph=True)
    return penalty(x.grad)


@wrong("gradient_penalty", "plain_data")
def penalty_no_leaf(critic, x):
    """Assumes that x requires grad."""
    return penalty(torch.autograd.grad(critic(x).sum(), x, create_graph=True)[0])


@wrong("gradient_penalty", "strided_slopes")
def penalty_view(critic, x):
    """view fails on a gradient that is not contiguous."""
    return penalty(slopes(critic, x).view(len(x), -1))


@wrong("gradient_penalty", "needs_batch_axis")
def penalty_vmap_unbatched(critic, x):
    """Gives the critic a sample with no batch axis."""
    return penalty(func.vmap(func.grad(critic))(x))


@right("per_sample_gradients")
def samples_first(loss_fn, weights, x, y):
    return func.vmap(func.grad(loss_fn), in_dims=(None, 0, 0))(weights, x[:, None], y[:, None])


@right("per_sample_gradients")
def samples_jacrev(loss_fn, weights, x, y):
    return func.jacrev(lambda w: func.vmap(lambda a, b: loss_fn(w, a[None], b[None]))(x, y))(weights)


@right("per_sample_gradients")
def samples_copies(loss_fn, weights, x, y):
    many = {k: w.detach().expand(len(x), *w.shape).clone().requires_grad_() for k, w in weights.items()}
    total = func.vmap(loss_fn)(many, x[:, None], y[:, None]).sum()
    return dict(zip(many, torch.autograd.grad(total, list(many.values()), materialize_grads=True)))


@wrong("per_sample_gradients", "needs_batch_axis")
def samples_no_axis(loss_fn, weights, x, y):
    """No batch axis of 1."""
    return func.vmap(func.grad(loss_fn), in_dims=(None, 0, 0))(weights, x, y)


@wrong("per_sample_gradients", "needs_batch_axis")
def samples_only_x(loss_fn, weights, x, y):
    """Only x gets its batch axis."""
    return func.vmap(func.grad(loss_fn), in_dims=(None, 0, 0))(weights, x[:, None], y)


@wrong("per_sample_gradients", "maps_a_shared_argument")
def samples_no_in_dims(loss_fn, weights, x, y):
    """Maps over the weights too."""
    return func.vmap(func.grad(loss_fn))(weights, x[:, None], y[:, None])


@wrong("per_sample_gradients", "needs_batch_axis")
def samples_last_axis(loss_fn, weights, x, y):
    """Adds the axis at the end."""
    return func.vmap(func.grad(loss_fn), in_dims=(None, 0, 0))(weights, x[..., None], y[..., None])


@wrong("per_sample_gradients", "loops")
def samples_loop(loss_fn, weights, x, y):
    """Loops."""
    each = [func.grad(loss_fn)(weights, a[None], b[None]) for a, b in zip(x, y)]
    return {k: torch.stack([g[k] for g in each]) for k in weights}


@wrong("per_sample_gradients", "divided_by_batch")
def samples_divided(loss_fn, weights, x, y):
    """Divides by the batch size."""
    return {k: g / len(x) for k, g in samples_first(loss_fn, weights, x, y).items()}


@wrong("per_sample_gradients", "same_for_all")
def samples_repeated(loss_fn, weights, x, y):
    """Repeats the batch's gradient."""
    return {k: g.expand(len(x), *g.shape) for k, g in func.grad(loss_fn)(weights, x, y).items()}


@wrong("per_sample_gradients", "touches_weights")
def samples_flag(loss_fn, weights, x, y):
    """Sets requires_grad on the weights."""
    return samples_first(loss_fn, {k: w.requires_grad_() for k, w in weights.items()}, x, y)


@wrong("per_sample_gradients")
def samples_swapped(loss_fn, weights, x, y):
    """grad round vmap."""
    return func.grad(func.vmap(loss_fn, in_dims=(None, 0, 0)))(weights, x[:, None], y[:, None])


@wrong("gradient_penalty", "sizes_of_one")
def squeezes_the_slopes(critic, x):
    x = x.detach().requires_grad_()
    (slopes,) = torch.autograd.grad(critic(x).sum(), x, create_graph=True)
    return ((slopes.flatten(1).squeeze().norm(dim=-1) - 1) ** 2).mean()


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


@wrong("per_sample_gradients", "touches_weights")
def clears_old_gradients(loss_fn, weights, x, y):
    for weight in weights.values():
        weight.grad = None
    return func.vmap(func.grad(loss_fn), in_dims=(None, 0, 0))(weights, x[:, None], y[:, None])


@right("per_sample_gradients")
def jacobian_of_the_losses(loss_fn, weights, x, y):
    return func.jacrev(lambda w: func.vmap(lambda a, b: loss_fn(w, a[None], b[None]))(x, y))(weights)


@right("gradient_penalty")
def penalty_sample_by_sample(critic, x):
    slopes = func.vmap(func.grad(lambda sample: critic(sample[None])[0]))(x.detach())
    return (torch.linalg.vector_norm(slopes.flatten(1), dim=1) - 1).square().mean()


@wrong("gradient_penalty", "one_sided")
def one_sided_penalty(critic, x):
    own = x if x.requires_grad else x.clone().requires_grad_()
    (slopes,) = torch.autograd.grad(critic(own).sum(), own, create_graph=True)
    return (slopes.flatten(1).norm(dim=1).clamp(min=1) - 1).square().mean()
