import copy
from contextlib import ExitStack
from functools import partial

import torch
from torch import nn

from tests.answers import right, wrong
from tests.answers.hooks_and_pretrained.hooked_forward import run_hooked
from tests.answers.variants import edited


def units(o):
    return o.transpose(0, 1).flatten(1)


def dead_share(o):
    return (units(o) == 0).all(1).float().mean().item()


def dead(model, x, test, kind=nn.ReLU, bug=None):
    hits, pairs = [], [(n, m) for n, m in model.named_modules() if isinstance(m, kind)]
    run_hooked(model, x, pairs, lambda n, m, i, o: hits.append(n) if test(o) else None, bug)
    if bug == "defined":
        hits = [n for n, _ in pairs if n in hits]
    return hits[-1 if bug == "last" else 0] if hits else None


@wrong("find_dead_layer", "at_the_limit")
def dead_first(model, x, share=0.9):
    """Float32 mean, then .item(), makes 9 of 10 less than 0.9."""
    return dead(model, x, lambda o: dead_share(o) >= share)


@right("find_dead_layer")
def dead_counted(model, x, share=0.9):
    return dead(model, x, lambda o: sum(not u.any() for u in o.unbind(1)) / o.shape[1] >= share)


@right("find_dead_layer")
def dead_product(model, x, share=0.9):
    return dead(model, x, lambda o: (units(o).amax(1) == 0).sum().item() >= share * o.shape[1])


@wrong("find_dead_layer", "in_each_mode")
def dead_in_eval_copy(model, x, share=0.9):
    """Runs in eval mode."""
    return dead_counted(copy.deepcopy(model).eval(), x, share)


@wrong("find_dead_layer", "only_sparse")
def dead_values(model, x, share=0.9):
    """Counts zero values, not units."""
    return dead(model, x, lambda o: (o == 0).float().mean() >= share)


@wrong("find_dead_layer", "channels")
def dead_positions(model, x, share=0.9):
    """Treats each position as a unit."""
    return dead(model, x, lambda o: (o == 0).all(0).float().mean() >= share)


@wrong("find_dead_layer", "at_the_limit")
def dead_strict(model, x, share=0.9):
    """Uses > for at least."""
    return dead(model, x, lambda o: (units(o) == 0).all(1).float().mean() > share)


@wrong("find_dead_layer", "faint")
def dead_tolerance(model, x, share=0.9):
    """Calls tiny values dead."""
    return dead(model, x, lambda o: (units(o) < 1e-6).all(1).float().mean() >= share)


@wrong("find_dead_layer", "runs_first")
def dead_by_definition(model, x, share=0.9):
    """Goes by the order of definition."""
    return dead(model, x, lambda o: dead_share(o) >= share - 1e-6, bug="defined")


@wrong("find_dead_layer", "first_of_two")
def dead_last(model, x, share=0.9):
    """Returns the last dead layer."""
    return dead(model, x, lambda o: dead_share(o) >= share - 1e-6, bug="last")


@wrong("find_dead_layer", "partly_dead")
def dead_fixed_share(model, x, share=0.9):
    """Ignores share."""
    return dead_counted(model, x)


@wrong("find_dead_layer", "other_kinds")
def dead_any_module(model, x, share=0.9):
    """Looks at every module."""
    return dead(model, x, lambda o: dead_share(o) >= share - 1e-6, nn.Module)


def original(model, x, share=0.9):
    dead_layers = []

    def examine(name, module, inputs, output):
        dead = (output == 0).transpose(0, 1).flatten(1).all(dim=1)
        if dead.sum().item() / len(dead) >= share:
            dead_layers.append(name)

    with ExitStack() as hooks, torch.no_grad():
        for name, module in model.named_modules():
            if isinstance(module, nn.ReLU):
                hooks.enter_context(module.register_forward_hook(partial(examine, name)))
        model(x)
    return dead_layers[0] if dead_layers else None


edited("find_dead_layer", "only_sparse", original, ("output == 0", "output[:1] == 0"))
edited(
    "find_dead_layer", "channels", original, ("(1).all(dim=1)", "(1)[:, :: output[0, 0].numel()].all(dim=1)")
)
edited(
    "find_dead_layer", "partly_dead", original, ("() / len(dead) >= share", "() >= round(share * len(dead))")
)
edited(
    "find_dead_layer",
    "other_kinds",
    original,
    ("isinstance(module, nn.ReLU)", '"ReLU" in type(module).__name__'),
)


@wrong("find_dead_layer", "dead_in_one_call")
def last_call_only(model, x, share=0.9):
    outputs = {}

    def keep(name, module, inputs, output):
        outputs[name] = output.clone()

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if isinstance(module, nn.ReLU):
                hooks.enter_context(module.register_forward_hook(partial(keep, name)))
        model(x)
    for name, output in outputs.items():
        dead = (output == 0).transpose(0, 1).flatten(1).all(dim=1)
        if dead.sum().item() / len(dead) >= share:
            return name
    return None


edited(
    "find_dead_layer",
    "dead_in_one_call",
    last_call_only,
    ("outputs[name] = output.clone()", "outputs.setdefault(name, output.clone())"),
)
edited(
    "find_dead_layer",
    "changed_later",
    last_call_only,
    ("outputs[name] = output.clone()", "outputs[name, len(outputs)] = output"),
    ("name, output", "(name, _), output"),
)
