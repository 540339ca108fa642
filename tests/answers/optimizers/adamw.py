import torch
from torch.optim.adamw import adamw as functional_adamw

from tests.answers import right, wrong
from tests.answers.optimizers.base_optimizer import Base, with_gradients
from tests.answers.variants import variant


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
