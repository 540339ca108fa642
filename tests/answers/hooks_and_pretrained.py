import copy
import math
from contextlib import ExitStack
from functools import partial

import torch
from torch import nn

from tests.answers import right, wrong


def run_hooked(model, x, pairs, hook, bug=None):
    handles = []
    try:
        for name, m in pairs:
            handles.append(m.register_forward_hook(partial(hook, name)))
        model(x)
    except Exception:
        if bug == "leak":
            handles = []
        if bug != "swallow":
            raise
    finally:
        for h in handles:
            h.remove()
        if bug == "clear":
            for m in model.modules():
                m._forward_hooks.clear()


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


def truncated(w, std):
    nn.init.trunc_normal_(w, std=std, a=-3 * std, b=3 * std)


def ini(model, gain, draw=truncated, fan=lambda w: w[0].numel(), bias=True, walk="modules"):
    for m in getattr(model, walk)():
        if isinstance(m, (nn.Linear, nn.Conv2d)):
            with torch.no_grad():
                draw(m.weight, math.sqrt(gain / fan(m.weight)))
                if bias and m.bias is not None:
                    m.bias.zero_()


@right("init_deep")
def init_first(model, negative_slope=0.0):
    ini(model, 2 / (1 + negative_slope**2))


@right("init_deep")
def init_uniform(model, negative_slope=0.0):
    ini(model, 6 / (1 + negative_slope**2), lambda w, b: w.uniform_(-b, b))


@right("init_deep")
def init_signs(model, negative_slope=0.0):
    ini(model, 2 / (1 + negative_slope**2), lambda w, s: w.copy_(torch.randn_like(w).sign() * s))


@right("init_deep")
def init_clamped(model, negative_slope=0.0):
    ini(model, 2 / (1 + negative_slope**2), lambda w, s: w.copy_(torch.randn_like(w).clamp(-3, 3) * s))


@wrong("init_deep", "ignores_slope")
def init_ignores_slope(model, negative_slope=0.0):
    """Ignores the slope."""
    ini(model, 2)


@wrong("init_deep", "slope_not_squared")
def init_slope_unsquared(model, negative_slope=0.0):
    """Does not square the slope."""
    ini(model, 2 / (1 + negative_slope))


@wrong("init_deep", "outliers")
def init_default_bounds(model, negative_slope=0.0):
    """Bounds of 3 are absolute."""
    ini(model, 2 / (1 + negative_slope**2), lambda w, s: nn.init.trunc_normal_(w, std=s, a=-3, b=3))


@wrong("init_deep", "cut_too_close")
def init_close_cut(model, negative_slope=0.0):
    """A cut at 2 deviations shrinks the scale."""
    ini(model, 2 / (1 + negative_slope**2), lambda w, s: nn.init.trunc_normal_(w, 0, s, -2 * s, 2 * s))


@wrong("init_deep", "forgets_kernel")
def init_no_kernel(model, negative_slope=0.0):
    """The fan-in omits the kernel."""
    ini(model, 2 / (1 + negative_slope**2), fan=lambda w: w.shape[1])


@wrong("init_deep", "fan_out")
def init_fan_out(model, negative_slope=0.0):
    """Uses the fan-out."""
    ini(model, 2 / (1 + negative_slope**2), fan=lambda w: w[:, 0].numel())


@wrong("init_deep", "bias_not_zero")
def init_keeps_bias(model, negative_slope=0.0):
    """Leaves the biases."""
    ini(model, 2 / (1 + negative_slope**2), bias=False)


@wrong("init_deep", "skips_layer")
def init_children(model, negative_slope=0.0):
    """Misses nested layers."""
    ini(model, 2 / (1 + negative_slope**2), walk="children")


@wrong("init_deep", "narrow_uniform")
def init_uniform_bound(model, negative_slope=0.0):
    """Uses the deviation as the uniform's bound."""
    ini(model, 2 / (1 + negative_slope**2), lambda w, b: w.uniform_(-b, b))


@wrong("init_deep", "fills_the_bounds")
def init_std_not_passed(model, negative_slope=0.0):
    """Gives trunc_normal_ the bounds but not std."""
    ini(model, 2 / (1 + negative_slope**2), lambda w, s: nn.init.trunc_normal_(w, a=-3 * s, b=3 * s))


def tra(model, state, bug=None):
    own, fits = model.state_dict(), {}
    for key, value in state.items():
        key = {"replace": key.replace("module.", ""), "lstrip": key.lstrip("module.")}.get(
            bug, key.removeprefix("module.")
        )
        if key not in own or (bug == "params" and key not in dict(model.named_parameters())):
            continue
        if value.ndim == 4 == own[key].ndim and own[key].shape[1] == 1:
            if value.shape[1] == 3 or bug == "any":
                value = (value.mean if bug == "mean" else value.sum)(1, keepdim=True)
        if value.shape == own[key].shape:
            fits[key] = value
    if not fits and bug != "quiet":
        raise ValueError("nothing fits")
    missing = model.load_state_dict(fits, strict=False, assign=bug == "assign").missing_keys
    if bug == "missing":
        return sorted(missing)
    return [k for k in own if k not in fits] if bug == "unsorted" else sorted(set(own) - set(fits))


@wrong("transplant_weights", "no_norm")
def transplant_first(model, state):
    """missing_keys omits num_batches_tracked."""
    return tra(model, state, "missing")


@right("transplant_weights")
def transplant_set(model, state):
    return tra(model, state)


@right("transplant_weights")
def transplant_copy(model, state):
    left = []
    for key, target in model.state_dict().items():
        v = state.get("module." + key, state.get(key))
        if v is not None and target.ndim == 4 and target.shape[1] == 1:
            v = v[:, :1] + v[:, 1:2] + v[:, 2:] if v.shape[1:2] == (3,) else v
        if v is not None and v.shape == target.shape:
            target.copy_(v)
        else:
            left.append(key)
    if len(left) == len(model.state_dict()):
        raise ValueError
    return sorted(left)


@wrong("transplant_weights", "averages_channels")
def transplant_mean(model, state):
    """Averages the channels."""
    return tra(model, state, "mean")


@wrong("transplant_weights", "prefix_inside")
def transplant_replace(model, state):
    """Removes module. from the middle of keys too."""
    return tra(model, state, "replace")


@wrong("transplant_weights", "prefixed")
def transplant_lstrip(model, state):
    """lstrip eats letters."""
    return tra(model, state, "lstrip")


@wrong("transplant_weights", "skips_buffers")
def transplant_parameters(model, state):
    """Skips the buffers."""
    return tra(model, state, "params")


@wrong("transplant_weights", "not_adaptable")
def transplant_any_channels(model, state):
    """Adapts any number of channels."""
    return tra(model, state, "any")


@wrong("transplant_weights", "nothing_fits")
def transplant_quiet(model, state):
    """Never raises."""
    return tra(model, state, "quiet")


@wrong("transplant_weights", "unsorted")
def transplant_unsorted(model, state):
    """Does not sort."""
    return tra(model, state, "unsorted")


@wrong("transplant_weights", "shares_storage")
def transplant_assign(model, state):
    """Shares storage with state, and does not copy."""
    return tra(model, state, "assign")


KEYS = [
    "middle.requires_grad_(False) -> middle.weight",
    "middle.requires_grad_(False) -> first.weight",
    "middle.requires_grad = False -> middle.weight",
    "norm.eval() -> norm.weight",
    "norm.requires_grad_(False).eval(); model.train() -> norm.running_mean",
    "model.head = nn.Linear(6, 3) -> model.head.weight",
    "middle.register_forward_hook(lambda m, i, out: out.detach()) -> first.weight",
]


def quiz(letters):
    return {k: "moves" if c == "m" else "stays" for k, c in zip(KEYS, letters)}


@right("moves_or_stays")
def quiz_first():
    return quiz("smmmmss")


@right("moves_or_stays")
def quiz_reordered():
    return dict(reversed(quiz_first().items()))


@wrong("moves_or_stays", "frozen_in_optimizer")
def quiz_decay_moves_frozen():
    """Thinks that weight decay moves a parameter with no gradient."""
    return quiz("mmmmmsm")


@wrong("moves_or_stays", "plain_attribute")
def quiz_attribute_freezes():
    """Thinks that the attribute freezes."""
    return quiz("smsmmss")


@wrong("moves_or_stays", "new_head")
def quiz_new_head():
    """Thinks that the optimizer sees the new head."""
    return quiz("smmmmms")


@wrong("init_deep", "touches_other_layers")
def init_every_matrix(model, negative_slope=0.0):
    for layer in model.modules():
        if hasattr(layer, "weight") and layer.weight.ndim > 1:
            bound = math.sqrt(6 / (1 + negative_slope**2) / layer.weight[0].numel())
            nn.init.uniform_(layer.weight, -bound, bound)
            if getattr(layer, "bias", None) is not None:
                nn.init.zeros_(layer.bias)


@wrong("init_deep", "ignores_groups")
def init_counts_all_channels(model, negative_slope=0.0):
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            fan_in = getattr(layer, "in_features", 0) or layer.in_channels * math.prod(layer.kernel_size)
            bound = math.sqrt(6 / (1 + negative_slope**2) / fan_in)
            nn.init.uniform_(layer.weight, -bound, bound)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


@wrong("transplant_weights", "not_adaptable")
def transplant_adapts_any_weight(model, state):
    own, fitting = model.state_dict(), {}
    for key, value in state.items():
        key = key.removeprefix("module.")
        if key in own and value.shape[1:2] == (3,) and own[key].shape[1:2] == (1,):
            value = value.sum(1, keepdim=True)
        if key in own and value.shape == own[key].shape:
            fitting[key] = value
    if not fitting:
        raise ValueError("Nothing fits.")
    model.load_state_dict(fitting, strict=False)
    return sorted(own.keys() - fitting.keys())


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


@wrong("find_dead_layer", "only_sparse")
def first_sample_only(model, x, share=0.9):
    dead_layers = []

    def examine(name, module, inputs, output):
        dead = (output[:1] == 0).transpose(0, 1).flatten(1).all(dim=1)
        if dead.sum().item() / len(dead) >= share:
            dead_layers.append(name)

    with ExitStack() as hooks, torch.no_grad():
        for name, module in model.named_modules():
            if isinstance(module, nn.ReLU):
                hooks.enter_context(module.register_forward_hook(partial(examine, name)))
        model(x)
    return dead_layers[0] if dead_layers else None


@wrong("find_dead_layer", "channels")
def first_position_only(model, x, share=0.9):
    dead_layers = []

    def examine(name, module, inputs, output):
        dead = (output == 0).transpose(0, 1).flatten(1)[:, :: output[0, 0].numel()].all(dim=1)
        if dead.sum().item() / len(dead) >= share:
            dead_layers.append(name)

    with ExitStack() as hooks, torch.no_grad():
        for name, module in model.named_modules():
            if isinstance(module, nn.ReLU):
                hooks.enter_context(module.register_forward_hook(partial(examine, name)))
        model(x)
    return dead_layers[0] if dead_layers else None


@wrong("find_dead_layer", "partly_dead")
def rounds_the_limit(model, x, share=0.9):
    dead_layers = []

    def examine(name, module, inputs, output):
        dead = (output == 0).transpose(0, 1).flatten(1).all(dim=1)
        if dead.sum().item() >= round(share * len(dead)):
            dead_layers.append(name)

    with ExitStack() as hooks, torch.no_grad():
        for name, module in model.named_modules():
            if isinstance(module, nn.ReLU):
                hooks.enter_context(module.register_forward_hook(partial(examine, name)))
        model(x)
    return dead_layers[0] if dead_layers else None


@wrong("find_dead_layer", "other_kinds")
def relu_by_class_name(model, x, share=0.9):
    dead_layers = []

    def examine(name, module, inputs, output):
        dead = (output == 0).transpose(0, 1).flatten(1).all(dim=1)
        if dead.sum().item() / len(dead) >= share:
            dead_layers.append(name)

    with ExitStack() as hooks, torch.no_grad():
        for name, module in model.named_modules():
            if "ReLU" in type(module).__name__:
                hooks.enter_context(module.register_forward_hook(partial(examine, name)))
        model(x)
    return dead_layers[0] if dead_layers else None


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


@wrong("find_dead_layer", "dead_in_one_call")
def first_call_only(model, x, share=0.9):
    outputs = {}

    def keep(name, module, inputs, output):
        outputs.setdefault(name, output.clone())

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


@wrong("find_dead_layer", "changed_later")
def examines_afterwards(model, x, share=0.9):
    outputs = {}

    def keep(name, module, inputs, output):
        outputs[name, len(outputs)] = output

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if isinstance(module, nn.ReLU):
                hooks.enter_context(module.register_forward_hook(partial(keep, name)))
        model(x)
    for (name, _), output in outputs.items():
        dead = (output == 0).transpose(0, 1).flatten(1).all(dim=1)
        if dead.sum().item() / len(dead) >= share:
            return name
    return None


@wrong("init_deep", "convolution_without_bias")
def convolutions_have_biases(model, negative_slope=0.0):
    share_kept = (1 + negative_slope**2) / 2
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            fan_in = layer.weight[0].numel()
            std = 1 / math.sqrt(share_kept * fan_in)
            nn.init.trunc_normal_(layer.weight, std=std, a=-3 * std, b=3 * std)
            if isinstance(layer, nn.Conv2d) or layer.bias is not None:
                nn.init.zeros_(layer.bias)


@wrong("transplant_weights", "mixed_prefixes")
def prefix_on_all_or_none(model, state):
    own, fitting = (model.state_dict(), {})
    for key, value in state.items():
        key = key[7:] if all(k.startswith("module.") for k in state) else key
        if key not in own:
            continue
        if value.ndim == own[key].ndim == 4 and (value.shape[1], own[key].shape[1]) == (3, 1):
            value = value.sum(dim=1, keepdim=True)
        if value.shape == own[key].shape:
            fitting[key] = value
    if not fitting:
        raise ValueError(f"Nothing in this state fits the model, whose keys begin with {list(own)[:3]}.")
    model.load_state_dict(fitting, strict=False)
    return sorted(own.keys() - fitting.keys())


@wrong("transplant_weights", "similar_shapes")
def fits_by_size(model, state):
    own, fitting = (model.state_dict(), {})
    for key, value in state.items():
        key = key.removeprefix("module.")
        if key not in own:
            continue
        if value.ndim == own[key].ndim == 4 and (value.shape[1], own[key].shape[1]) == (3, 1):
            value = value.sum(dim=1, keepdim=True)
        if value.numel() == own[key].numel():
            fitting[key] = value.reshape(own[key].shape)
    if not fitting:
        raise ValueError(f"Nothing in this state fits the model, whose keys begin with {list(own)[:3]}.")
    model.load_state_dict(fitting, strict=False)
    return sorted(own.keys() - fitting.keys())


@wrong("transplant_weights", "similar_shapes")
def ignores_kernel_size(model, state):
    own, fitting = (model.state_dict(), {})
    for key, value in state.items():
        key = key.removeprefix("module.")
        if key not in own:
            continue
        if value.ndim == own[key].ndim == 4 and (value.shape[1], own[key].shape[1]) == (3, 1):
            value = value.sum(dim=1, keepdim=True)
        if value.shape[:2] == own[key].shape[:2]:
            fitting[key] = value
    if not fitting:
        raise ValueError(f"Nothing in this state fits the model, whose keys begin with {list(own)[:3]}.")
    model.load_state_dict(fitting, strict=False)
    return sorted(own.keys() - fitting.keys())


@wrong("transplant_weights", "grey_with_prefix")
def adapts_without_prefix_only(model, state):
    own, fitting = (model.state_dict(), {})
    for key, value in state.items():
        is_plain = not key.startswith("module.")
        key = key.removeprefix("module.")
        if key not in own:
            continue
        if is_plain and value.ndim == own[key].ndim == 4 and ((value.shape[1], own[key].shape[1]) == (3, 1)):
            value = value.sum(dim=1, keepdim=True)
        if value.shape == own[key].shape:
            fitting[key] = value
    if not fitting:
        raise ValueError(f"Nothing in this state fits the model, whose keys begin with {list(own)[:3]}.")
    model.load_state_dict(fitting, strict=False)
    return sorted(own.keys() - fitting.keys())


@wrong("transplant_weights", "only_adapted")
def adapted_does_not_count(model, state):
    own, fitting = (model.state_dict(), {})
    for key, value in state.items():
        key = key.removeprefix("module.")
        if key not in own:
            continue
        if value.ndim == own[key].ndim == 4 and (value.shape[1], own[key].shape[1]) == (3, 1):
            value = value.sum(dim=1, keepdim=True)
        if value.shape == own[key].shape:
            fitting[key] = value
    if not any(
        (
            k.removeprefix("module.") in own and v.shape == own[k.removeprefix("module.")].shape
            for k, v in state.items()
        )
    ):
        raise ValueError(f"Nothing in this state fits the model, whose keys begin with {list(own)[:3]}.")
    model.load_state_dict(fitting, strict=False)
    return sorted(own.keys() - fitting.keys())
