import torch
from torch.nn.utils import clip_grad_norm_

from tests.answers import right, wrong
from tests.answers.mixed_precision.gradients import grads_of
from tests.answers.variants import PASSES, edited


def forward(model, loss_fn, x, y):
    with torch.autocast(x.device.type, dtype=torch.float16):
        return loss_fn(model(x), y)


def original(model, optimizer, scaler, loss_fn, x, y, max_norm):
    optimizer.zero_grad()
    with torch.autocast(x.device.type, dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


edited("amp_step", PASSES, original, ("clip_grad_norm_", "nn.utils.clip_grad_norm_"))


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


edited("amp_step", "clips_scaled", original, ("    scaler.unscale_(optimizer)\n", ""))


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


edited(
    "amp_step",
    "no_clipping",
    amp_clips_before_unscale,
    ("scaler.scale(loss).backward()", "scaler.scale(loss).backward()\n    scaler.step(optimizer)"),
    ("    scaler.unscale_(optimizer)\n    scaler.step(optimizer)\n", ""),
)
edited("amp_step", "no_update", original, ("    scaler.update()\n", ""))
edited("amp_step", "steps_on_overflow", original, ("scaler.step(optimizer)", "optimizer.step()"))
edited(
    "amp_step",
    "zero_grad_last",
    original,
    ("    optimizer.zero_grad()\n", ""),
    ("scaler.update()", "scaler.update()\n    optimizer.zero_grad()"),
)
edited("amp_step", "bfloat16", original, ("x.device.type, dtype=torch.float16", "x.device.type"))
edited("amp_step", "no_autocast", original, ("x.device.type", '"cuda"'))
edited("amp_step", "fixed_device", original, ("x.device.type", '"cpu"'))
edited(
    "amp_step",
    PASSES,
    original,
    ("loss = loss_fn(model(x), y)", "out = model(x)\n    loss = loss_fn(out.float(), y)"),
)
edited(
    "amp_step",
    "returns_scaled_loss",
    original,
    ("scaler.scale(loss).backward()", "loss = scaler.scale(loss)\n    loss.backward()"),
)
edited(
    "amp_step",
    "divides_by_new_scale",
    original,
    ("scaler.scale(loss).backward()", "loss = scaler.scale(loss)\n    loss.backward()"),
    ("return loss.item()", "return loss.item() / scaler.get_scale()"),
)
edited(
    "amp_step",
    "clips_each_tensor",
    original,
    (
        "clip_grad_norm_(model.parameters(), max_norm)",
        "for p in model.parameters():\n        clip_grad_norm_(p, max_norm)",
    ),
)
edited("amp_step", "clips_values", original, ("clip_grad_norm_", "nn.utils.clip_grad_value_"))
edited(
    "amp_step",
    "no_update",
    original,
    (
        "clip_grad_norm_(model.parameters(), max_norm)",
        "if not clip_grad_norm_(model.parameters(), max_norm).isfinite():\n        return loss.item()",
    ),
)
edited(
    "amp_step",
    "backward_unscaled",
    original,
    ("scaler.unscale_(optimizer)", "for g in grads_of(optimizer):\n        g.div_(scaler.get_scale())"),
)
edited(
    "amp_step",
    PASSES,
    original,
    ("    scaler.scale(loss).backward()", "        scaler.scale(loss).backward()"),
)
edited(
    "amp_step",
    "backward_unscaled",
    original,
    ("scaler.scale(loss).backward()", "scaler.scale(loss)\n    loss.backward()"),
)
edited(
    "amp_step",
    "no_clipping",
    amp_clips_before_unscale,
    ("optimizer.zero_grad()", "params = model.parameters()\n    for p in params:\n        p.grad = None"),
    ("    clip_grad_norm_(model.parameters(), max_norm)\n", ""),
    ("scaler.unscale_(optimizer)", "scaler.unscale_(optimizer)\n    clip_grad_norm_(params, max_norm)"),
)
edited(
    "amp_step",
    "steps_twice",
    original,
    ("scaler.step(optimizer)", "scaler.step(optimizer)\n    optimizer.step()"),
)
edited(
    "amp_step",
    "bypasses_scaler",
    original,
    ("optimizer.zero_grad()", "optimizer.zero_grad()\n    scaler = torch.amp.GradScaler(x.device.type)"),
)
edited(
    "amp_step", "casts_input", original, ("loss = loss_fn(model(x), y)", "loss = loss_fn(model(x.half()), y)")
)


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


edited(
    "amp_step",
    "loss_outside_autocast",
    original,
    ("loss = loss_fn(model(x), y)", "out = model(x)\n    loss = loss_fn(out, y)"),
)
