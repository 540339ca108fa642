import math

import torch
from torch import nn
from torch.nn.utils import clip_grad_norm_

from tests.answers import right, wrong

DTYPES = {
    "x.exp()": "float32",
    "layer(x).tanh()": "float16",
    "x + layer(x)": "float32",
    "layer(x + layer(x))": "float16",
    "F.mse_loss(layer(x), x.half())": "float32",
    "x.double() @ x.double().T": "float64",
    "layer.weight.grad": "float32",
}


@right("autocast_dtypes")
def dtypes_first():
    return dict(DTYPES)


@wrong("autocast_dtypes", "untouched_op")
def dtypes_everything_is_cast_down():
    return DTYPES | {"x.exp()": "float16", "x + layer(x)": "float16"}


@wrong("autocast_dtypes", "gradient")
def dtypes_gradient_is_half():
    return DTYPES | {"layer.weight.grad": "float16"}


@wrong("autocast_dtypes", "loss_op")
def dtypes_loss_stays_half():
    return DTYPES | {"F.mse_loss(layer(x), x.half())": "float16"}


@right("rms_norm")
def rms_promote(x, eps=1e-8):
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return (wide / (wide.square().mean(dim=-1, keepdim=True) + eps).sqrt()).to(x.dtype)


@right("rms_norm")
def rms_double_vector_norm(x, eps=1e-8):
    norm = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float64)
    return (x * torch.rsqrt(norm**2 / x.shape[-1] + eps)).type_as(x)


@wrong("rms_norm", "narrows_float64")
def rms_always_float32(x, eps=1e-8):
    wide = x.float()
    return (wide / (wide.square().mean(dim=-1, keepdim=True) + eps).sqrt()).to(x.dtype)


@wrong("rms_norm", "widens_too_late")
def rms_widens_after_squaring(x, eps=1e-8):
    mean = x.square().double().mean(dim=-1, keepdim=True)
    return (x / (mean + eps).sqrt()).to(x.dtype)


@wrong("rms_norm", "narrows_early")
def rms_narrows_the_root_before_dividing(x, eps=1e-8):
    return x / (x.double().square().mean(dim=-1, keepdim=True) + eps).sqrt().to(x.dtype)


@wrong("rms_norm", "narrows_early")
def rms_narrows_the_reciprocal_root(x, eps=1e-8):
    return x * (x.double().square().mean(dim=-1, keepdim=True) + eps).rsqrt().to(x.dtype)


@wrong("rms_norm", "wrong_dtype")
def rms_never_casts_back(x, eps=1e-8):
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    return x / (x.square().mean(dim=-1, keepdim=True) + eps).sqrt()


@right("update_master_weights")
def masters_first(model, masters, optimizer, scale):
    for p, m in zip(model.parameters(), masters):
        m.grad = None if p.grad is None else p.grad.float() / scale
    optimizer.step()
    with torch.no_grad():
        for p, m in zip(model.parameters(), masters):
            p.copy_(m)
    model.zero_grad()


@right("update_master_weights")
def masters_by_index_and_data(model, masters, optimizer, scale):
    optimizer.zero_grad()
    params = list(model.parameters())
    for i, p in enumerate(params):
        if p.grad is not None:
            masters[i].grad = torch.empty_like(masters[i]).copy_(p.grad).mul_(1 / scale)
        p.grad = None
    optimizer.step()
    for i, p in enumerate(params):
        p.data = masters[i].detach().half()


def refresh(model, masters):
    with torch.no_grad():
        for p, m in zip(model.parameters(), masters):
            p.copy_(m)


@wrong("update_master_weights", "unscales_in_half")
def masters_divide_in_half(model, masters, optimizer, scale):
    for p, m in zip(model.parameters(), masters):
        m.grad = None if p.grad is None else (p.grad / scale).float()
    optimizer.step()
    refresh(model, masters)
    model.zero_grad()


@wrong("update_master_weights", "missing_gradient")
def masters_keep_stale_gradient(model, masters, optimizer, scale):
    for p, m in zip(model.parameters(), masters):
        if p.grad is not None:
            m.grad = p.grad.float() / scale
    optimizer.step()
    refresh(model, masters)
    model.zero_grad()


@wrong("update_master_weights", "keeps_gradients")
def masters_clear_only_the_optimizer(model, masters, optimizer, scale):
    for p, m in zip(model.parameters(), masters):
        m.grad = None if p.grad is None else p.grad.float() / scale
    optimizer.step()
    refresh(model, masters)
    optimizer.zero_grad()


@wrong("update_master_weights", "zeroes_gradients")
def masters_zero_model_gradients_in_place(model, masters, optimizer, scale):
    for p, m in zip(model.parameters(), masters):
        m.grad = None if p.grad is None else p.grad.float() / scale
    optimizer.step()
    refresh(model, masters)
    for p in model.parameters():
        if p.grad is not None:
            p.grad.zero_()


def grads_of(optimizer):
    return [p.grad for g in optimizer.param_groups for p in g["params"] if p.grad is not None]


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


def forward(model, loss_fn, x, y):
    with torch.autocast(x.device.type, dtype=torch.float16):
        return loss_fn(model(x), y)


@right("amp_step")
def amp_first(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@right("amp_step")
def amp_scaled_threshold(model, optimizer, scaler, loss_fn, x, y, max_norm):
    model.zero_grad()
    loss = forward(model, loss_fn, x, y)
    scaler.scale(loss).backward()
    clip_grad_norm_(model.parameters(), max_norm * scaler.get_scale())
    scaler.step(optimizer)
    scaler.update()
    return float(loss.detach())


@right("amp_step")
def amp_autograd_grad_and_manual_clip(model, optimizer, scaler, loss_fn, x, y, max_norm):
    params = [p for p in model.parameters() if p.requires_grad]
    loss = torch.amp.autocast(x.device.type, torch.float16)(lambda: loss_fn(model(x), y))()
    for p, g in zip(params, torch.autograd.grad(scaler.scale(loss), params, allow_unused=True)):
        p.grad = g
    scaler.unscale_(optimizer)
    norm = torch.cat([g.flatten() for g in grads_of(optimizer)]).norm()
    if norm > max_norm:
        for g in grads_of(optimizer):
            g.mul_(max_norm / norm)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    return loss.item()


@right("amp_step")
def amp_own_finite_check(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    loss = forward(model, loss_fn, x, y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    if clip_grad_norm_(model.parameters(), max_norm).isfinite():
        optimizer.step()
    scaler.update()
    return loss.item()


@right("amp_step")
def amp_clip_in_step_hook(model, optimizer, scaler, loss_fn, x, y, max_norm):
    def clip(*_):
        clip_grad_norm_(model.parameters(), max_norm)

    optimizer.zero_grad()
    loss = forward(model, loss_fn, x, y)
    scaler.scale(loss).backward()
    with optimizer.register_step_pre_hook(clip):
        scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "clips_scaled")
def amp_clips_scaled_gradients(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "clips_scaled")
def amp_clips_before_unscale(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.unscale_(optimizer)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "no_clipping")
def amp_clips_after_step(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.update()
    return loss.item()


@wrong("amp_step", "no_update")
def amp_forgets_update(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    return loss.item()


@wrong("amp_step", "steps_on_overflow")
def amp_plain_optimizer_step(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    optimizer.step()
    scaler.update()
    return loss.item()


@wrong("amp_step", "zero_grad_last")
def amp_clears_only_afterwards(model, optimizer, scaler, loss_fn, x, y, max_norm):
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    return loss.item()


@wrong("amp_step", "bfloat16")
def amp_default_dtype(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "no_autocast")
def amp_hardcodes_cuda(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast("cuda", dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "fixed_device")
def amp_hardcodes_cpu(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast("cpu", dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@right("amp_step")  # An odd way, but the results agree to within rounding.
def amp_loss_outside_autocast(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        out = model(x)
    loss = loss_fn(out.float(), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "returns_scaled_loss")
def amp_returns_scaled_loss(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    loss = scaler.scale(loss)
    loss.backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "divides_by_new_scale")
def amp_divides_loss_by_updated_scale(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    loss = scaler.scale(loss)
    loss.backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item() / scaler.get_scale()


@wrong("amp_step", "clips_each_tensor")
def amp_clips_each_parameter(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    for p in model.parameters():
        clip_grad_norm_(p, max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "clips_values")
def amp_clips_by_value(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_value_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "no_update")
def amp_returns_early_on_overflow(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    if not clip_grad_norm_(model.parameters(), max_norm).isfinite():
        return loss.item()
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "backward_unscaled")
def amp_unscales_twice_by_hand(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    for g in grads_of(optimizer):
        g.div_(scaler.get_scale())
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@right("amp_step")  # An odd way, but the results agree to within rounding.
def amp_backward_inside_autocast(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
        scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "backward_unscaled")
def amp_backward_on_unscaled_loss(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss)
    loss.backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "no_clipping")
def amp_exhausted_parameter_generator(model, optimizer, scaler, loss_fn, x, y, max_norm):
    params = model.parameters()
    for p in params:
        p.grad = None
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(params, max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "steps_twice")
def amp_steps_twice(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    optimizer.step()
    scaler.update()
    return loss.item()


@wrong("amp_step", "bypasses_scaler")
def amp_makes_its_own_scaler(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    scaler = torch.amp.GradScaler(x.device.type)
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "casts_input")
def amp_casts_input_to_half(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x.half()), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "always_rescales")
def amp_always_rescales_to_max_norm(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    norm = torch.cat([g.flatten() for g in grads_of(optimizer)]).norm()
    for g in grads_of(optimizer):
        g.mul_(max_norm / norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("amp_step", "loss_outside_autocast")
def amp_half_loss_outside_autocast(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        out = model(x)
    loss = loss_fn(out, y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@wrong("update_master_weights", "missing_gradient")
@torch.no_grad()
def masters_get_zeros(model, masters, optimizer, scale):
    for parameter, master in zip(model.parameters(), masters, strict=True):
        master.grad = torch.zeros_like(master) if parameter.grad is None else parameter.grad.float() / scale
    optimizer.step()
    for parameter, master in zip(model.parameters(), masters, strict=True):
        parameter.copy_(master)
    model.zero_grad()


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


@wrong("update_master_weights", "frozen_and_buffers")
def pairs_trainable_only(model, masters, optimizer, scale):
    pairs = list(zip((p for p in model.parameters() if p.requires_grad), masters, strict=False))
    for parameter, master in pairs:
        master.grad = None if parameter.grad is None else parameter.grad.float() / scale
    optimizer.step()
    with torch.no_grad():
        for parameter, master in pairs:
            parameter.copy_(master)
    model.zero_grad()


@wrong("update_master_weights", "frozen_and_buffers")
def pairs_by_state_dict(model, masters, optimizer, scale):
    pairs = list(zip(model.parameters(), masters, strict=True))
    for parameter, master in pairs:
        master.grad = None if parameter.grad is None else parameter.grad.float() / scale
    optimizer.step()
    with torch.no_grad():
        for parameter, master in zip(model.state_dict().values(), masters, strict=False):
            parameter.copy_(master)
    model.zero_grad()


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


@wrong("LossScaler", "large_scale")
class CapsTheScale:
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
            return False
        for gradient in gradients:
            gradient.div_(self.scale)
        optimizer.step()
        self.good_steps += 1
        if self.good_steps == self.growth_interval:
            self.scale = min(2 * self.scale, 65536.0)
            self.good_steps = 0
        return True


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
