import torch
from torch.optim.sgd import sgd as functional_sgd

from tests.answers import right, wrong
from tests.answers.optimizers.base_optimizer import Base, with_gradients
from tests.answers.variants import variant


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
