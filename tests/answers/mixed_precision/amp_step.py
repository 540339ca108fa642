import torch
from torch import nn
from torch.nn.utils import clip_grad_norm_

from tests.answers import right, wrong
from tests.answers.mixed_precision.shared import grads_of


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
