import copy
from contextlib import ExitStack
from functools import partial

import torch

from tests.answers import right, wrong
from tests.answers.hooks_and_pretrained.hooked_forward import run_hooked


@right("extract_features")
def features_first(model, x, names):
    found = {}

    def keep(name, module, inputs, output):
        if name not in found:
            found[name] = output.clone()

    with ExitStack() as stack:
        for name in names:
            stack.enter_context(model.get_submodule(name).register_forward_hook(partial(keep, name)))
        model(x)
    return found


@right("extract_features")
def features_hand_on_copy(model, x, names):
    calls, modules = {n: [] for n in names}, dict(model.named_modules())
    run_hooked(model, x, [(n, modules[n]) for n in names], lambda n, m, i, o: calls[n].append(o) or o.clone())
    return {n: c[0] for n, c in calls.items()}


def ext(model, x, names, take=torch.clone, bug=None):
    found = {}

    def keep(name, module, inputs, output):
        if bug == "returns":
            return found.setdefault(name, output.clone())
        if bug == "last" or name not in found:
            found[name] = take(output)

    pairs = [(n, m) for n, m in model.named_modules() if n in names]
    run_hooked(model, x, pairs if bug == "skip" else [(n, model.get_submodule(n)) for n in names], keep, bug)
    return found


@wrong("extract_features", "overwritten")
def features_no_copy(model, x, names):
    """Keeps a tensor that is then overwritten."""
    return ext(model, x, names, lambda t: t)


@wrong("extract_features", "lost_gradient")
def features_detached(model, x, names):
    """Detaches."""
    return ext(model, x, names, lambda t: t.detach().clone())


@wrong("extract_features", "later_call")
def features_last(model, x, names):
    """Keeps the last call."""
    return ext(model, x, names, bug="last")


@wrong("extract_features", "overwritten")
def features_hook_returns(model, x, names):
    """The hook returns setdefault's value, and so replaces the output."""
    return ext(model, x, names, bug="returns")


@wrong("extract_features", "ignores_unknown_name")
def features_skips_unknown(model, x, names):
    """Ignores unknown names."""
    return ext(model, x, names, bug="skip")


@wrong("extract_features", "runs_a_copy")
def features_of_twin(model, x, names):
    """Runs a deep copy, so the model is not trained."""
    return ext(copy.deepcopy(model), x, names)


@wrong("extract_features", "switches_mode")
def features_eval(model, x, names):
    """Switches to eval mode."""
    return ext(model.eval(), x, names)


@wrong("extract_features", "hides_error")
def features_swallow(model, x, names):
    """Swallows the model's error."""
    return ext(model, x, names, bug="swallow")


@wrong("extract_features", "leaves_hooks_on_bad_name")
def features_bad_name_leaks(model, x, names):
    """Registers before the try, so a bad name leaves hooks."""
    found = {}

    def keep(name, module, inputs, output):
        found.setdefault(name, output.clone())

    handles = [model.get_submodule(n).register_forward_hook(partial(keep, n)) for n in names]
    try:
        model(x)
    finally:
        for h in handles:
            h.remove()
    return found
