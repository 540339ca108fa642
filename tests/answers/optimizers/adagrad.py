import torch

from tests.answers import right, wrong
from tests.answers.optimizers.base_optimizer import Base, with_gradients
from tests.answers.variants import variant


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
