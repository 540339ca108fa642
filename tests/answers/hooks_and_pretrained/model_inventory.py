import copy
from contextlib import ExitStack
from functools import partial

import torch

from tests.answers import right, wrong
from tests.answers.hooks_and_pretrained.hooked_forward import run_hooked


def leaves(model):
    return [(n, m) for n, m in model.named_modules() if not list(m.children())]


def trainable(m):
    return sum(p.numel() for p in m.parameters() if p.requires_grad)


@right("model_inventory")
def inventory_first(model, x):
    rows, twin = [], copy.deepcopy(model)
    run_hooked(twin, x, leaves(twin), lambda n, m, i, o: rows.append((n, tuple(o.shape), trainable(m))))
    return rows


def inv(model, x, bug=None):
    rows, modes, was = [], [(m, m.training) for m in model.modules()], model.training

    def hook(n, m, i, o):
        count = sum(p.numel() for p in m.parameters()) if bug == "frozen" else trainable(m)
        rows.append((n, o.shape if bug == "size" else tuple((i[0] if bug == "input" else o).shape), count))

    if bug != "train":
        model.eval()
    try:
        with torch.no_grad():
            run_hooked(model, x, model.named_children() if bug == "children" else leaves(model), hook, bug)
    except Exception:
        if bug == "error_mode":
            modes = []
        raise
    finally:
        for m, mode in modes:
            m.training = mode
        if bug == "flat":
            model.train(was)
    return list({r[0]: r for r in rows}.values()) if bug == "once" else rows


@right("model_inventory")
def inventory_eval(model, x):
    return inv(model, x)


@right("model_inventory")
def inventory_size(model, x):
    return inv(model, x, "size")


@right("model_inventory")
def inventory_restores_state(model, x):
    saved = copy.deepcopy(model.state_dict())
    try:
        return inv(model, x, "train")
    finally:
        model.load_state_dict(saved)


@wrong("model_inventory", "changes_buffers")
def inventory_moves_buffers(model, x):
    """Runs in training mode under no_grad."""
    return inv(model, x, "train")


@wrong("model_inventory", "changes_mode")
def inventory_flat_mode(model, x):
    """Restores one mode for all modules."""
    return inv(model, x, "flat")


@wrong("model_inventory", "changes_mode_after_error")
def inventory_mode_after_error(model, x):
    """Leaves the model in eval mode after an error."""
    return inv(model, x, "error_mode")


@wrong("model_inventory", "frozen")
def inventory_counts_frozen(model, x):
    """Counts frozen parameters."""
    return inv(model, x, "frozen")


@wrong("model_inventory", "nested")
def inventory_children(model, x):
    """Hooks the children and not the leaves."""
    return inv(model, x, "children")


@wrong("model_inventory", "runs_twice")
def inventory_once(model, x):
    """Lists a reused module once."""
    return inv(model, x, "once")


@wrong("model_inventory", "leaves_hooks_on_error")
def inventory_leak(model, x):
    """Leaves hooks after an error."""
    return inv(model, x, "leak")


@wrong("model_inventory", "removes_other_hooks")
def inventory_clears(model, x):
    """Removes other people's hooks."""
    return inv(model, x, "clear")


@wrong("model_inventory", "input_shapes")
def inventory_input_shape(model, x):
    """Records the input's shape."""
    return inv(model, x, "input")


@wrong("model_inventory", "late_binding")
def inventory_late_lambda(model, x):
    """The lambda finds the last name."""
    rows, twin = [], copy.deepcopy(model)
    for n, m in leaves(twin):
        m.register_forward_hook(lambda m, i, o: rows.append((n, tuple(o.shape), trainable(m))))
    twin(x)
    return rows


@wrong("model_inventory", "no_rows")
def inventory_generator_truth(model, x):
    """`not m.children()` is never true of a generator."""
    rows, twin = [], copy.deepcopy(model)
    pairs = [(n, m) for n, m in twin.named_modules() if not m.children()]
    run_hooked(twin, x, pairs, lambda n, m, i, o: rows.append((n, tuple(o.shape), trainable(m))))
    return rows


@wrong("model_inventory", "changes_buffers_after_error")
def inventory_restores_only_on_success(model, x):
    rows, state = [], copy.deepcopy(model.state_dict())

    def note(name, module, inputs, output):
        rows.append(
            (name, tuple(output.shape), sum(p.numel() for p in module.parameters() if p.requires_grad))
        )

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if not list(module.children()):
                hooks.enter_context(module.register_forward_hook(partial(note, name)))
        model(x)
    model.load_state_dict(state)
    return rows


@wrong("model_inventory", "lone_leaf")
def skips_the_root(model, x):
    rows = []

    def note(name, module, inputs, output):
        trainable = sum(p.numel() for p in module.parameters() if p.requires_grad)
        rows.append((name, tuple(output.shape), trainable))

    stand_in = copy.deepcopy(model)
    for name, module in stand_in.named_modules():
        if name and (not list(module.children())):
            module.register_forward_hook(partial(note, name))
    with torch.no_grad():
        stand_in(x)
    return rows


@wrong("model_inventory", "idle_leaf")
def lists_idle_leaves(model, x):
    rows = []

    def note(name, module, inputs, output):
        trainable = sum(p.numel() for p in module.parameters() if p.requires_grad)
        rows.append((name, tuple(output.shape), trainable))

    stand_in = copy.deepcopy(model)
    for name, module in stand_in.named_modules():
        if not list(module.children()):
            module.register_forward_hook(partial(note, name))
    with torch.no_grad():
        stand_in(x)
    ran = {row[0] for row in rows}
    idle = [name for name, m in model.named_modules() if not list(m.children()) and name not in ran]
    return rows + [(name, (), 0) for name in idle]
