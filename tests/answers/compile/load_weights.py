import re

import torch

from tests.answers import right, wrong


def plain(key):
    return key.replace("_orig_mod.", "")


@right("load_weights")
def load_by_name_map(model, checkpoint):
    names = {plain(key): key for key in model.state_dict()}
    model.load_state_dict({names.get(plain(key), key): value for key, value in checkpoint.items()})


@right("load_weights")
def load_by_copying(model, checkpoint):
    own, saved = (
        {tuple(p for p in k.split(".") if p != "_orig_mod"): v for k, v in state.items()}
        for state in (model.state_dict(), checkpoint)
    )
    if own.keys() != saved.keys():
        raise ValueError(f"keys differ: {own.keys() ^ saved.keys()}")
    for key, tensor in own.items():
        tensor.copy_(saved[key])


@wrong("load_weights", "compiled_target")
def load_cleans_only_the_checkpoint(model, checkpoint):
    model.load_state_dict({plain(key): value for key, value in checkpoint.items()})


@wrong("load_weights", "only_at_the_start")
def load_strips_only_the_leading_prefix(model, checkpoint):
    model = getattr(model, "_orig_mod", model)
    model.load_state_dict({re.sub(r"^_orig_mod\.", "", key): value for key, value in checkpoint.items()})


@wrong("load_weights", "not_strict")
def load_ignores_unknown_keys(model, checkpoint):
    saved = {plain(key): value for key, value in checkpoint.items()}
    model.load_state_dict({key: saved[plain(key)] for key in model.state_dict()})


@wrong("load_weights", "matches_by_position")
def load_pairs_keys_by_position(model, checkpoint):
    model.load_state_dict(dict(zip(model.state_dict(), checkpoint.values(), strict=True)))


@wrong("load_weights")
@torch.no_grad()
def load_forgets_the_buffers(model, checkpoint):
    saved = {key.replace("_orig_mod.", ""): value for key, value in checkpoint.items()}
    if saved.keys() != {key.replace("_orig_mod.", "") for key in model.state_dict()}:
        raise KeyError("The keys differ.")
    for key, parameter in model.named_parameters():
        parameter.copy_(saved[key.replace("_orig_mod.", "")])


@wrong("load_weights", "plain_into_compiled")
def plain_checkpoints_go_straight_in(model, checkpoint):

    def plain(key):
        return ".".join(part for part in key.split(".") if part != "_orig_mod")

    if not any("_orig_mod" in key for key in checkpoint):
        model.load_state_dict(checkpoint)
        return
    own_keys = {plain(key): key for key in model.state_dict()}
    model.load_state_dict({own_keys.get(plain(key), key): value for key, value in checkpoint.items()})


@wrong("load_weights", "not_strict")
def strict_by_count(model, checkpoint):

    def plain(key):
        return ".".join(part for part in key.split(".") if part != "_orig_mod")

    own_keys = {plain(key): key for key in model.state_dict()}
    if len(checkpoint) != len(own_keys):
        raise KeyError
    model.load_state_dict(
        {own_keys.get(plain(key), key): value for key, value in checkpoint.items()}, strict=False
    )
