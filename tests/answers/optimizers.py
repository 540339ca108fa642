import math
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn.utils import clip_grads_with_norm_, get_total_norm
from torch.optim.adamw import adamw as functional_adamw
from torch.optim.sgd import sgd as functional_sgd

from tests.answers import right, wrong
from tests.variants import variant


@right("warmup_cosine")
def squared_cosine(step, total_steps, warmup_steps, max_lr, min_lr=0.0):
    if warmup_steps and step <= warmup_steps:
        return np.interp(step, [0, warmup_steps], [0, max_lr])
    angle = np.interp(step, [warmup_steps, total_steps], [0, math.pi / 2])
    return max_lr - (max_lr - min_lr) * math.sin(angle) ** 2


@wrong("warmup_cosine", "no_warm_up")
def divides_by_no_warm_up(step, total_steps, warmup_steps, max_lr, min_lr=0.0):
    if step <= warmup_steps:
        return max_lr * step / warmup_steps
    return squared_cosine(step, total_steps, warmup_steps, max_lr, min_lr)


@right("first_updates")
def updates_as_sums():
    from helpers.checks.optimizers import first_updates

    return dict(zip(first_updates.ids, [2 - 0.4 - 0.2, 2 - 0.4, 2 - 0.1 * 3, 2 - 0.5 - 0.4, 1, 2.3, 1.9, 2]))


@right("clip_grad_norm")
def clip_grad_norm(parameters, max_norm):
    """It has the name of one of PyTorch's, and stays in tensors."""
    gradients = [p.grad for p in parameters if p.grad is not None]
    norm = get_total_norm(gradients)
    for gradient in gradients:
        gradient *= (max_norm / (norm + 1e-6)).clamp(max=1)
    return norm


def joint_norm(parameters):
    return sum(float(p.grad.square().sum()) for p in parameters if p.grad is not None) ** 0.5


@wrong("clip_grad_norm", "generator")
def reads_twice(parameters, max_norm):
    norm = joint_norm(parameters)
    clip_grad_norm(parameters, max_norm)
    return norm


@wrong("clip_grad_norm", "not_in_place")
def assigns_gradients(parameters, max_norm):
    norm = joint_norm(parameters := list(parameters))
    for p in parameters:
        if p.grad is not None:
            p.grad = p.grad * min(1, max_norm / (norm + 1e-6))
    return norm


@wrong("clip_grad_norm", "all_zero")
def divides_by_zero(parameters, max_norm):
    norm = joint_norm(parameters := list(parameters))
    for p in parameters:
        if p.grad is not None:
            p.grad *= min(1, max_norm / norm)
    return norm


@wrong("clip_grad_norm", "barred")
def scales_with_pytorchs(parameters, max_norm):
    norm = joint_norm(parameters := list(parameters))
    clip_grads_with_norm_(parameters, max_norm, torch.tensor(norm))
    return norm


wrong("clip_grad_norm", "barred")(partial(torch.nn.utils.clip_grad_norm_))


def with_gradients(optimizer):
    return [(group, p) for group in optimizer.param_groups for p in group["params"] if p.grad is not None]


@right("Adagrad")
class Adagrad(torch.optim.Optimizer):
    key = staticmethod(lambda group, p: p)

    def __init__(self, params, lr=0.01, eps=1e-10):
        super().__init__(params, {"lr": lr, "eps": eps})

    def step(self, closure=None):
        for group, p in with_gradients(self):
            total = self.state[self.key(group, p)].setdefault("total", torch.zeros_like(p))
            total.addcmul_(p.grad, p.grad)
            p.data.addcdiv_(p.grad, total.sqrt() + group["eps"], value=-group["lr"])


variant(
    "Adagrad", "several_groups", Adagrad, key=lambda group, p: [q is p for q in group["params"]].index(True)
)
variant("Adagrad", "several_parameters", Adagrad, key=lambda group, p: p.shape)


@right("SGD")
class SGD(torch.optim.Optimizer):
    """It has the name of the barred class, and keeps its state outside `self.state`."""

    decayed = staticmethod(lambda p, decay: p.grad.add(p, alpha=decay) if decay else p.grad)
    keep = staticmethod(torch.clone)
    move = staticmethod(lambda p, velocity, lr: p.add_(velocity, alpha=-lr))

    def __init__(self, params, lr, momentum=0.0, weight_decay=0.0):
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})
        self.velocities = {}

    @torch.no_grad()
    def step(self):
        for group, p in with_gradients(self):
            gradient = self.decayed(p, group["weight_decay"])
            if p in self.velocities:
                self.velocities[p] = group["momentum"] * self.velocities[p] + gradient
            else:
                self.velocities[p] = self.keep(gradient)
            self.move(p, self.velocities[p], group["lr"])


PLAIN_SGD = {"weight_decay": 0.0, "momentum": 0.0, "dampening": 0.0, "nesterov": False, "maximize": False}
variant("SGD", "changes_gradient", SGD, decayed=lambda p, decay: p.grad.add_(p, alpha=decay))
variant("SGD", "keeps_gradient_tensor", SGD, keep=torch.Tensor.detach)
variant("SGD", "does_not_move", SGD, move=lambda p, velocity, lr: p - lr * velocity)
for route in [
    lambda p, v, lr: functional_sgd([p], [v], [None], lr=lr, **PLAIN_SGD),
    lambda p, v, lr: torch._fused_sgd_([p], [v], [], lr=lr, is_first_step=True, **PLAIN_SGD),
    lambda p, v, lr: torch.ops.aten._fused_sgd_.default([p], [v], [], lr=lr, is_first_step=True, **PLAIN_SGD),
    lambda p, v, lr: torch.optim.SGD([p], lr=lr).step(),
]:
    variant("SGD", "barred", SGD, move=route)


@wrong("SGD", "barred")
class InheritedSGD(torch.optim.SGD):
    pass


@right("AdamW")
class AdamW(torch.optim.Optimizer):
    memory = staticmethod(lambda optimizer, p: optimizer.state[p])

    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01):
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})
        self.outside = {}

    def step(self):
        for group, p in with_gradients(self):
            state, (b1, b2), lr = self.memory(self, p), group["betas"], group["lr"]
            state["t"] = state.get("t", torch.tensor(0.0)) + 1
            state["m"] = b1 * state.get("m", 0) + (1 - b1) * p.grad
            state["v"] = b2 * state.get("v", 0) + (1 - b2) * p.grad * p.grad
            root = state["v"].sqrt() / (1 - b2 ** state["t"]).sqrt() + group["eps"]
            p.data = p.data - lr * (
                state["m"] / (1 - b1 ** state["t"]) / root + group["weight_decay"] * p.data
            )


variant("AdamW", "state_not_restored", AdamW, memory=lambda optimizer, p: optimizer.outside.setdefault(p, {}))
variant("AdamW", "state_not_restored", AdamW, memory=lambda optimizer, p: optimizer.state[id(p)])
EMPTY_STEP = {
    "beta1": 0.9,
    "beta2": 0.9,
    "lr": 0.1,
    "weight_decay": 0,
    "eps": 0,
    "amsgrad": False,
    "maximize": False,
}
for route in [
    lambda optimizer, p: functional_adamw([], [], [], [], [], [], **EMPTY_STEP),
    lambda optimizer, p: torch._fused_adamw_([], [], [], [], [], [], **EMPTY_STEP),
    lambda optimizer, p: torch.optim.Adam([p]).state[p],
]:
    variant("AdamW", "barred", AdamW, memory=route)


@wrong("AdamW")
class BorrowedStep(AdamW):
    step = torch.optim.AdamW.step


W, F, C = "warmup_cosine", "first_updates", "clip_grad_norm"


@right(W)
def rate_first(step, total_steps, warmup_steps, max_lr, min_lr=0.0):
    if step < warmup_steps:
        return max_lr * step / warmup_steps
    done = min(1, (step - warmup_steps) / (total_steps - warmup_steps))
    return min_lr + (max_lr - min_lr) * (1 + math.cos(math.pi * done)) / 2


@right(W)
def rate_tensors(step, total_steps, warmup_steps, max_lr, min_lr=0.0):
    up = torch.linspace(0, max_lr, warmup_steps + 1)[:-1]
    down = torch.linspace(0, math.pi / 2, total_steps - warmup_steps + 1).cos() ** 2
    return torch.cat([up, min_lr + (max_lr - min_lr) * down])[min(step, total_steps)].item()


def rate(step, total, warm, high, low, done=None, shape=lambda d: (1 + math.cos(math.pi * d)) / 2):
    if step < warm:
        return high * step / warm
    return low + (high - low) * shape(min(1, (step - warm) / (total - warm)) if done is None else done)


@wrong(W, "rises_again")
def rate_rises_again(step, total, warm, high, low=0.0):
    """Not held after the end."""
    return rate(step, total, warm, high, low, (step - warm) / (total - warm))


@wrong(W, "span_too_long")
def rate_over_total(step, total, warm, high, low=0.0):
    """Divides by total, not total - warmup."""
    return low if step > total else rate(step, total, warm, high, low, (step - warm) / total)


@wrong(W, "quarter_cosine")
def rate_quarter(step, total, warm, high, low=0.0):
    """A quarter period."""
    return rate(step, total, warm, high, low, shape=lambda d: math.cos(math.pi * d / 2))


@wrong(W, "no_pi")
def rate_no_pi(step, total, warm, high, low=0.0):
    """Forgets pi."""
    return rate(step, total, warm, high, low, shape=lambda d: (1 + math.cos(d)) / 2)


@wrong(W, "no_warm_up")
def rate_less_equal(step, total, warm, high, low=0.0):
    """<= divides by zero with no warm-up."""
    return high * step / warm if step <= warm else rate(step, total, warm, high, low)


@wrong(W, "floor_clamped")
def rate_floor(step, total, warm, high, low=0.0):
    """Cosine to 0, with min_lr as a floor."""
    value = rate(step, total, warm, high, 0.0)
    return value if step < warm else max(value, low)


UPDATES = {
    "SGD(lr=0.1, momentum=0.5), gradients 4, 0": 1.4,
    "SGD(lr=0.1, momentum=0.5), gradients 4, None": 1.6,
    "SGD(lr=0.1, weight_decay=0.5), gradient 2": 1.7,
    "Adagrad(lr=0.5), gradients 3, 4": 1.1,
    "RMSprop(lr=0.1, alpha=0.99), gradient 7": 1.0,
    "Adam(lr=0.1), gradients -0.03, -0.03, -0.03": 2.3,
    "Adam(lr=0.1, weight_decay=0.5), gradient -0.4": 1.9,
    "AdamW(lr=0.1, weight_decay=0.5), gradient -0.4": 2.0,
}


def but(place, value):
    return UPDATES | {list(UPDATES)[place]: value}


@right(F)
def updates_first():
    return dict(UPDATES)


@right(F)
def updates_int_and_sum():
    return but(7, 2) | {next(iter(UPDATES)): 2 - 0.4 - 0.2}


@wrong(F, "skipped")
def updates_none_is_zero():
    """None taken for 0."""
    return but(1, 1.4)


@wrong(F, "uncorrected")
def updates_rms_corrected():
    """Thinks that RMSprop moves by lr."""
    return but(4, 1.9)


@wrong(F, "l2_in_adam")
def updates_no_l2():
    """Ignores Adam's L2."""
    return but(6, 2.1)


def grads_of(parameters):
    return [p.grad for p in parameters if p.grad is not None]


def norm_of(grads):
    return math.sqrt(sum(g.square().sum().item() for g in grads))


def clip(grads, limit, norm_of=norm_of, factor=lambda limit, norm: min(1, limit / (norm + 1e-6))):
    norm = norm_of(grads)
    for g in grads:
        g *= factor(limit, norm)
    return norm


@right(C)
def clip_first(parameters, max_norm):
    return clip(grads_of(parameters), max_norm)


@right(C)
def clip_tensor(parameters, max_norm):
    grads = grads_of(parameters)
    norm = torch.cat([torch.zeros(1)] + [g.flatten() for g in grads]).norm()
    if norm > max_norm:
        torch._foreach_div_(grads, norm / max_norm)
    return norm


@wrong(C, "generator")
def clip_generator_twice(parameters, max_norm):
    """Uses the generator twice."""
    norm = norm_of(grads_of(parameters))
    return clip(grads_of(parameters), max_norm, lambda gs: norm)


@wrong(C, "each_alone")
def clip_each(parameters, max_norm):
    """Clips each tensor alone."""
    return math.hypot(*[clip([g], max_norm) for g in grads_of(parameters)])


@wrong(C, "sum_of_norms")
def clip_sum_norms(parameters, max_norm):
    """Adds the norms."""
    return clip(grads_of(parameters), max_norm, lambda gs: sum(g.norm().item() for g in gs))


@wrong(C, "always_scales")
def clip_grows(parameters, max_norm):
    """Scales small gradients up."""
    return clip(grads_of(parameters), max_norm, factor=lambda m, n: m / (n + 1e-6))


@wrong(C, "all_zero")
def clip_zero(parameters, max_norm):
    """Divides by a norm of 0."""
    return clip(grads_of(parameters), max_norm, factor=lambda m, n: min(1, m / n))


@wrong(C, "not_in_place")
def clip_rebinds(parameters, max_norm):
    """Replaces .grad."""
    parameters = [p for p in parameters if p.grad is not None]
    for p in parameters:
        p.grad = p.grad.clone()
    return clip_first(parameters, max_norm)


@wrong(C, "not_contiguous")
def clip_view(parameters, max_norm):
    """view(-1) fails on other layouts."""
    return clip([g.view(-1) for g in grads_of(parameters)], max_norm)


@wrong(C, "barred")
def clip_builtin(parameters, max_norm):
    """Barred."""
    return nn.utils.clip_grad_norm_(parameters, max_norm)


class Base(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for number, p in enumerate(group["params"]):
                if p.grad is not None:
                    self.update(p, p.grad, self.memory(p, number), group)

    def memory(self, p, number):
        return self.state[p]


@right("Adagrad")
class Ada(Base):
    def __init__(self, params, lr=0.01, eps=1e-10):
        super().__init__(params, {"lr": lr, "eps": eps})

    def update(self, p, g, s, o):
        s["sum"] = s.get("sum", 0) + g * g
        p -= o["lr"] * g / (s["sum"].sqrt() + o["eps"])


@right("Adagrad")
class AdaHypot(Ada):
    def update(self, p, g, s, o):
        s["root"] = torch.hypot(s.get("root", torch.zeros_like(p)), g)
        p.addcdiv_(g, s["root"] + o["eps"], value=-o["lr"])


@wrong("Adagrad", "group_eps")
class AdaDefaultEps(Ada):
    """eps from defaults."""

    def update(self, p, g, s, o):
        super().update(p, g, s, o | {"eps": self.defaults["eps"]})


@wrong("Adagrad", "constructor_rate")
class AdaDefaultRate(Ada):
    """lr from defaults."""

    def update(self, p, g, s, o):
        super().update(p, g, s, o | {"lr": self.defaults["lr"]})


@wrong("Adagrad", "several_groups")
class AdaNumber(Ada):
    """State keyed by position in the group."""

    def memory(self, p, number):
        return self.state[number]


@wrong("Adagrad", "changes_gradient")
class AdaChangesGrad(Ada):
    """Divides .grad in place."""

    def update(self, p, g, s, o):
        super().update(p, g, s, o)
        g /= s["sum"].sqrt() + o["eps"]


@wrong("Adagrad", "no_root")
class AdaHalfFixed(Ada):
    """Sums squares, but leaves the .square() in the divisor."""

    def update(self, p, g, s, o):
        s["sum"] = s.get("sum", 0) + g * g
        p -= o["lr"] * g / (s["sum"].square().sqrt() + o["eps"])


@wrong("Adagrad", "stops_at_missing")
class AdaBreak(Ada):
    """Still breaks."""

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is None:
                    break
                self.update(p, p.grad, self.state[p], group)


@right("SGD")
class Sgd(Base):
    def __init__(self, params, lr, momentum=0.0, weight_decay=0.0):
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    def update(self, p, g, s, o):
        s["v"] = o["momentum"] * s.get("v", 0) + g + o["weight_decay"] * p
        p -= o["lr"] * s["v"]


@right("SGD")
class SgdInPlace(Sgd):
    def update(self, p, g, s, o):
        g = g.add(p, alpha=o["weight_decay"])
        if o["momentum"]:
            g = s.setdefault("v", torch.zeros_like(p)).mul_(o["momentum"]).add_(g)
        p.data.add_(g, alpha=-o["lr"])


@wrong("SGD", "keeps_gradient_tensor")
class SgdAlias(Sgd):
    """The first velocity is .grad itself."""

    def update(self, p, g, s, o):
        g = g + o["weight_decay"] * p if o["weight_decay"] else g
        s["v"] = o["momentum"] * s["v"] + g if s else g
        p -= o["lr"] * s["v"]


@wrong("SGD", "rate_in_velocity")
class SgdRateInside(Sgd):
    """The rate is inside the velocity."""

    def update(self, p, g, s, o):
        s["v"] = o["momentum"] * s.get("v", 0) + o["lr"] * (g + o["weight_decay"] * p)
        p -= s["v"]


@wrong("SGD", "decay_decoupled")
class SgdDecoupled(Sgd):
    """Decay outside the velocity."""

    def update(self, p, g, s, o):
        p *= 1 - o["lr"] * o["weight_decay"]
        super().update(p, g, s, o | {"weight_decay": 0})


@wrong("SGD", "changes_gradient")
class SgdGradChanged(Sgd):
    """Adds decay into .grad."""

    def update(self, p, g, s, o):
        g += o["weight_decay"] * p
        super().update(p, g, s, o | {"weight_decay": 0})


@wrong("SGD", "state_forgotten")
class SgdNotStored(Sgd):
    """Never writes the velocity back."""

    def memory(self, p, number):
        return {}


@wrong("SGD", "does_not_move")
class SgdRebinds(Sgd):
    """p = p - ..."""

    def update(self, p, g, s, o):
        super().update(p.clone(), g, s, o)


@right("AdamW")
class Adam(Base):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01):
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})

    def count(self, s, o):
        s["t"] = s.get("t", 0) + 1
        return s["t"]

    def direction(self, m, v, c1, c2, eps):
        return m / c1 / ((v / c2).sqrt() + eps)

    def update(self, p, g, s, o):
        (b1, b2), t = o["betas"], self.count(s, o)
        s["m"] = b1 * s.get("m", 0) + (1 - b1) * g
        s["s"] = b2 * s.get("s", 0) + (1 - b2) * g * g
        p *= 1 - o["lr"] * o["weight_decay"]
        p -= o["lr"] * self.direction(s["m"], s["s"], 1 - b1**t, 1 - b2**t, o["eps"])


@right("AdamW")
class AdamCorrectedAverages(Adam):
    def update(self, p, g, s, o):
        if not s:
            s.update(averages=[torch.zeros_like(p), torch.zeros_like(p)], n=torch.tensor(0))
        s["n"] += 1
        for average, new, b in zip(s["averages"], (g, g * g), o["betas"]):
            average.lerp_(new, (1 - b) / (1 - b ** s["n"].item()))
        m, v = s["averages"]
        p -= o["lr"] * (m / (v.sqrt() + o["eps"]) + o["weight_decay"] * p)


@wrong("AdamW", "count_per_group")
class AdamGroupCount(Adam):
    """One count per group, not per parameter."""

    def step(self):
        for group in self.param_groups:
            group["t"] = group.get("t", 0) + 1
        super().step()

    def count(self, s, o):
        return o["t"]


@wrong("AdamW", "state_not_restored")
class AdamCountOutside(Adam):
    """Counts are kept outside state."""

    def count(self, s, o):
        counts = self.__dict__.setdefault("counts", {})
        counts[id(s)] = counts.get(id(s), 0) + 1
        return counts[id(s)]


@wrong("AdamW", "count_stuck")
class AdamCountStuck(Adam):
    """The count is never stored."""

    def count(self, s, o):
        return 1


@wrong("AdamW", "eps_under_root")
class AdamEpsInside(Adam):
    """eps under the root."""

    def direction(self, m, v, c1, c2, eps):
        return m / c1 / (v / c2 + eps).sqrt()


@wrong("AdamW", "no_correction")
class AdamUncorrected(Adam):
    """No bias correction."""

    def direction(self, m, v, c1, c2, eps):
        return m / (v.sqrt() + eps)


@wrong("AdamW", "stores_corrected")
class AdamStoresHats(Adam):
    """Corrects the stored averages in place."""

    def direction(self, m, v, c1, c2, eps):
        return m.div_(c1) / (v.div_(c2).sqrt() + eps)


@wrong("AdamW", "decay_after_step")
class AdamDecayAfter(Adam):
    """Decays after the step."""

    def update(self, p, g, s, o):
        super().update(p, g, s, o | {"weight_decay": 0})
        p *= 1 - o["lr"] * o["weight_decay"]


@wrong("AdamW", "group_betas")
class AdamDefaultBetas(Adam):
    """Betas from defaults."""

    def update(self, p, g, s, o):
        super().update(p, g, s, o | {"betas": self.defaults["betas"]})


@right("AdamW")
class AdamFloat32State(Adam):
    """Keeps its averages in float32, which is within the stated rounding."""

    def update(self, p, g, s, o):
        super().update(p, g.float(), s, o)


@wrong("AdamW", "l2_penalty")
class AdamL2(Adam):
    """L2 in place of decoupled decay."""

    def update(self, p, g, s, o):
        super().update(p, g + o["weight_decay"] * p, s, o | {"weight_decay": 0})


@wrong("warmup_cosine", "starts_a_step_early")
def one_more_on_both_sides(step, total_steps, warmup_steps, max_lr, min_lr=0.0):
    if step < warmup_steps:
        return max_lr * (1 + step) / (1 + warmup_steps)
    done = (step - warmup_steps) / (total_steps - warmup_steps)
    return min_lr + (max_lr - min_lr) * (1 + math.cos(math.pi * done)) / 2


@wrong("SGD", "options_in_one_group")
class VelocitiesOnlyIfAskedAtTheStart(torch.optim.Optimizer):
    def __init__(self, params, lr, momentum=0.0, weight_decay=0.0):
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in (p for p in group["params"] if p.grad is not None):
                direction = p.grad + group["weight_decay"] * p
                if self.defaults["momentum"]:
                    old = self.state[p].get("velocity", 0)
                    direction = self.state[p]["velocity"] = group["momentum"] * old + direction
                p -= group["lr"] * direction


@right("clip_grad_norm")
@torch.inference_mode()
def clips_in_inference_mode(parameters, max_norm):
    gradients = [p.grad for p in parameters if p.grad is not None]
    norm = sum((g.double().square().sum() for g in gradients), torch.zeros(())).sqrt()
    for gradient in gradients:
        gradient *= (max_norm / (norm + 1e-6)).clamp(max=1)
    return norm


@right("Adagrad")
class AdagradInInferenceMode(torch.optim.Optimizer):
    def __init__(self, params, lr=0.01, eps=1e-10):
        super().__init__(params, {"lr": lr, "eps": eps})

    @torch.inference_mode()
    def step(self):
        for group in self.param_groups:
            for p in (p for p in group["params"] if p.grad is not None):
                total = self.state[p].setdefault("sum", torch.zeros_like(p)).addcmul_(p.grad, p.grad)
                p.addcdiv_(p.grad, total.sqrt() + group["eps"], value=-group["lr"])
