from tests.answers import right, wrong
from tests.answers.variants import edited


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


def original(model, state):
    own, fitting = (model.state_dict(), {})
    for key, value in state.items():
        key = key.removeprefix("module.")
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


edited(
    "transplant_weights",
    "mixed_prefixes",
    original,
    ('key.removeprefix("module.")', 'key[7:] if all(k.startswith("module.") for k in state) else key'),
)
edited(
    "transplant_weights",
    "similar_shapes",
    original,
    ("value.shape == own[key].shape", "value.numel() == own[key].numel()"),
    ("[key] = value", "[key] = value.reshape(own[key].shape)"),
)
edited(
    "transplant_weights",
    "similar_shapes",
    original,
    ("value.shape == own[key].shape", "value.shape[:2] == own[key].shape[:2]"),
)
edited(
    "transplant_weights",
    "grey_with_prefix",
    original,
    (
        "for key, value in state.items():",
        'for key, value in state.items():\n        is_plain = not key.startswith("module.")',
    ),
    (
        "value.ndim == own[key].ndim == 4 and (value.shape[1], own[key].shape[1]) == (3, 1)",
        "is_plain and value.ndim == own[key].ndim == 4 and ((value.shape[1], own[key].shape[1]) == (3, 1))",
    ),
)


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
