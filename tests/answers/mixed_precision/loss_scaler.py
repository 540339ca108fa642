import math

import torch

from tests.answers import right, wrong
from tests.answers.mixed_precision.gradients import grads_of
from tests.answers.variants import edited


@right("LossScaler")
class ScalerFirst:
    def __init__(self, scale=65536.0, growth_interval=2000):
        self.scale, self.growth_interval, self.good = float(scale), growth_interval, 0

    def backward(self, loss):
        (loss * self.scale).backward()

    def step(self, optimizer):
        grads = grads_of(optimizer)
        if not all(g.isfinite().all() for g in grads):
            self.scale /= 2
            self.good = 0
            return False
        for g in grads:
            g.div_(self.scale)
        optimizer.step()
        self.good += 1
        if self.good == self.growth_interval:
            self.scale *= 2
            self.good = 0
        return True


@right("LossScaler")
class ScalerCountdown:
    def __init__(self, scale=65536.0, growth_interval=2000):
        self.scale, self.interval, self.left = scale, growth_interval, growth_interval

    def backward(self, loss):
        loss.backward(torch.full_like(loss, self.scale))

    def step(self, optimizer):
        ok = True
        for group in optimizer.param_groups:
            for p in group["params"]:
                if p.grad is not None:
                    p.grad = p.grad / self.scale
                    ok &= math.isfinite(p.grad.abs().max().item())
        optimizer.step() if ok else optimizer.zero_grad()
        self.left -= 1
        if not ok or not self.left:
            self.scale *= 2 if ok else 0.5
            self.left = self.interval
        return ok


@wrong("LossScaler", "count_survives_overflow")
class ScalerKeepsStreakAfterOverflow(ScalerFirst):
    def step(self, optimizer):
        before = self.good
        stepped = super().step(optimizer)
        if not stepped:
            self.good = before
        return stepped


@wrong("LossScaler", "unscales_with_new_scale")
class ScalerDoublesBeforeUnscaling(ScalerFirst):
    def step(self, optimizer):
        grads = grads_of(optimizer)
        if not all(g.isfinite().all() for g in grads):
            self.scale, self.good = self.scale / 2, 0
            return False
        self.good += 1
        if self.good == self.growth_interval:
            self.scale, self.good = self.scale * 2, 0
        for g in grads:
            g.div_(self.scale)
        optimizer.step()
        return True


@wrong("LossScaler", "changes_loss")
class ScalerScalesLossInPlace(ScalerFirst):
    def backward(self, loss):
        loss *= self.scale
        loss.backward()


@wrong("LossScaler", "steps_on_inf")
class ScalerChecksOnlyNan(ScalerFirst):
    def step(self, optimizer):
        grads = grads_of(optimizer)
        if any(g.isnan().any() for g in grads):
            self.scale, self.good = self.scale / 2, 0
            return False
        for g in grads:
            g.div_(self.scale)
        optimizer.step()
        self.good += 1
        if self.good == self.growth_interval:
            self.scale, self.good = self.scale * 2, 0
        return True


class _Scaler:
    def __init__(self, scale=65536.0, growth_interval=2000):
        self.scale, self.interval, self.count = scale, growth_interval, 0

    def backward(self, loss):
        (loss * self.scale).backward()

    def step(self, optimizer):
        gradients = [p.grad for g in optimizer.param_groups for p in g["params"] if p.grad is not None]
        if not self.is_finite(gradients):
            self.scale, self.count = self.scale / 2, 0
            return False
        for gradient in gradients:
            gradient /= self.scale
        optimizer.step()
        self.count = (self.count + 1) % self.interval
        self.scale *= 1 if self.count else 2
        return True


@wrong("LossScaler", "steps_on_inf")
class ScalerRemembersTheLastTest(_Scaler):
    def is_finite(self, gradients):
        for gradient in gradients:
            finite = gradient.isfinite().all()
        return finite


@wrong("LossScaler", "huge_gradient")
class ScalerTestsTheNorm(_Scaler):
    def is_finite(self, gradients):
        return torch.cat(gradients).square().sum().isfinite()


@wrong("LossScaler", "stateful_optimizer")
class StepsOnZeros:
    def __init__(self, scale=65536.0, growth_interval=2000):
        self.scale = scale
        self.growth_interval = growth_interval
        self.good_steps = 0

    def backward(self, loss):
        (loss * self.scale).backward()

    def step(self, optimizer):
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        gradients = [p.grad for p in parameters if p.grad is not None]
        if not all(gradient.isfinite().all() for gradient in gradients):
            self.scale /= 2
            self.good_steps = 0
            optimizer.zero_grad(set_to_none=False)
            optimizer.step()
            return False
        for gradient in gradients:
            gradient.div_(self.scale)
        optimizer.step()
        self.good_steps += 1
        if self.good_steps == self.growth_interval:
            self.scale *= 2
            self.good_steps = 0
        return True


edited(
    "LossScaler",
    "large_scale",
    StepsOnZeros,
    ("            optimizer.zero_grad(set_to_none=False)\n            optimizer.step()\n", ""),
    ("self.scale *= 2", "self.scale = min(2 * self.scale, 65536.0)"),
)


@wrong("LossScaler", "steps_on_inf")
class StopsLookingAtNone:
    def __init__(self, scale=65536.0, growth_interval=2000):
        self.scale = scale
        self.growth_interval = growth_interval
        self.good_steps = 0

    def backward(self, loss):
        (loss * self.scale).backward()

    def step(self, optimizer):
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        gradients = [p.grad for p in parameters if p.grad is not None]
        if not all(
            p.grad.isfinite().all()
            for p in parameters[: ([p.grad is None for p in parameters] + [True]).index(True)]
        ):
            self.scale /= 2
            self.good_steps = 0
            return False
        for gradient in gradients:
            gradient.div_(self.scale)
        optimizer.step()
        self.good_steps += 1
        if self.good_steps == self.growth_interval:
            self.scale *= 2
            self.good_steps = 0
        return True
