import copy

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from tests.answers import right, wrong


@right("move_batch")
def move_by_pytree(batch, device, dtype=None):
    def move(tensor):
        return (tensor.to(dtype) if dtype and tensor.dtype.is_floating_point else tensor).to(device)

    return tree_map_only(torch.Tensor, move, batch)


@wrong("move_batch", "casts_integers")
def move_casts_everything(batch, device, dtype=None):
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device, dtype), batch)


@wrong("move_batch", "not_moved")
def move_drops_the_result(batch, device, dtype=None):
    move_by_pytree(batch, device, dtype)
    return batch


@wrong("move_batch", "needless_copy")
def move_clones(batch, device, dtype=None):
    return tree_map_only(torch.Tensor, torch.clone, move_by_pytree(batch, device, dtype))


@wrong("move_batch", "changed_input")
def move_in_place(batch, device, dtype=None):
    batch.update(move_by_pytree(batch, device, dtype))
    return batch


@wrong("move_batch", "container_changed")
def move_makes_lists(batch, device, dtype=None):
    moved = move_by_pytree(batch, device, dtype)
    return list(moved) if isinstance(moved, tuple) else moved


@wrong("move_batch", "named_tuple")
def move_feeds_a_generator(batch, device, dtype=None):
    if isinstance(batch, list | tuple):
        return type(batch)(move_feeds_a_generator(item, device, dtype) for item in batch)
    return move_by_pytree(batch, device, dtype)


@right("move_batch")
def move_first(batch, device, dtype=None):
    if isinstance(batch, Tensor):
        return batch.to(device, dtype if batch.is_floating_point() else None)
    if isinstance(batch, dict):
        return type(batch)((k, move_first(v, device, dtype)) for k, v in batch.items())
    if isinstance(batch, (list, tuple)):
        items = [move_first(v, device, dtype) for v in batch]
        return type(batch)(*items) if hasattr(batch, "_fields") else type(batch)(items)
    return batch


@right("move_batch")
def move_match(batch, device, dtype=None):
    match batch:
        case Tensor() if dtype and batch.dtype.is_floating_point:
            return batch.to(dtype).to(device)
        case Tensor():
            return batch.to(device)
        case dict() | list():
            out = copy.copy(batch)
            for k in batch if isinstance(batch, dict) else range(len(batch)):
                out[k] = move_match(batch[k], device, dtype)
            return out
        case tuple():
            return getattr(batch, "_make", tuple)(move_match(v, device, dtype) for v in batch)
    return batch


def mv(b, device, dtype, bug):
    def go(v):
        return mv(v, device, None if bug == "nested" else dtype, bug)

    if isinstance(b, Tensor):
        cast = {"all": True, "f32": b.dtype == torch.float32}.get(bug, b.is_floating_point())
        if bug == "stay" and cast and dtype:
            return b.to(dtype)
        return b.to(device, dtype if cast else None, copy=bug == "copy")
    if isinstance(b, dict):
        if bug == "mutate":
            b.update({k: go(v) for k, v in b.items()})
            return b
        return (dict if bug == "dict" else type(b))((k, go(v)) for k, v in b.items())
    if isinstance(b, (list, tuple)):
        items = [go(v) for v in b]
        if bug == "list":
            return items
        return type(b)(*items) if hasattr(b, "_fields") and bug != "named" else type(b)(items)
    return None if bug == "none" else b


@wrong("move_batch", "container_changed")
def move_plain_dict(batch, device, dtype=None):
    """An OrderedDict comes back as a plain dict."""
    return mv(batch, device, dtype, "dict")


@wrong("move_batch", "casts_integers")
def move_casts_all(batch, device, dtype=None):
    """Casts integers too."""
    return mv(batch, device, dtype, "all")


@wrong("move_batch", "float_not_cast")
def move_only_float32(batch, device, dtype=None):
    """Casts only float32."""
    return mv(batch, device, dtype, "f32")


@wrong("move_batch", "float_not_cast")
def move_forgets_dtype(batch, device, dtype=None):
    """Does not pass dtype down."""
    return mv(batch, device, dtype, "nested")


@wrong("move_batch", "not_moved")
def move_cast_stays(batch, device, dtype=None):
    """A tensor that is cast is not moved."""
    return mv(batch, device, dtype, "stay")


@wrong("move_batch", "needless_copy")
def move_copies(batch, device, dtype=None):
    """Always copies."""
    return mv(batch, device, dtype, "copy")


@wrong("move_batch", "changed_input")
def move_mutates(batch, device, dtype=None):
    """Writes into the dict."""
    return mv(batch, device, dtype, "mutate")


@wrong("move_batch", "container_changed")
def move_lists(batch, device, dtype=None):
    """Tuples become lists."""
    return mv(batch, device, dtype, "list")


@wrong("move_batch", "named_tuple")
def move_named_from_list(batch, device, dtype=None):
    """Builds a named tuple from one list."""
    return mv(batch, device, dtype, "named")


@wrong("move_batch", "no_return")
def move_no_fallback(batch, device, dtype=None):
    """Other things become None."""
    return mv(batch, device, dtype, "none")


@wrong("move_batch", "float_not_cast")
def tuples_lose_the_dtype(batch, device, dtype=None):
    if isinstance(batch, Tensor):
        return batch.to(device, dtype if batch.is_floating_point() else None)
    if isinstance(batch, dict):
        return type(batch)((key, tuples_lose_the_dtype(item, device, dtype)) for key, item in batch.items())
    if hasattr(batch, "_fields"):
        return type(batch)(*(tuples_lose_the_dtype(item, device, dtype) for item in batch))
    if isinstance(batch, tuple):
        return tuple(tuples_lose_the_dtype(item, device) for item in batch)
    if isinstance(batch, list):
        return [tuples_lose_the_dtype(item, device, dtype) for item in batch]
    return batch


def _mapped(batch, move, sequences=(list, tuple)):
    if isinstance(batch, Tensor):
        return move(batch)
    if isinstance(batch, dict):
        return type(batch)((key, _mapped(value, move, sequences)) for key, value in batch.items())
    if isinstance(batch, sequences):
        items = [_mapped(item, move, sequences) for item in batch]
        return type(batch)(*items) if hasattr(batch, "_fields") else type(batch)(items)
    return batch


@wrong("move_batch", "not_moved")
def right_dtype_stays_behind(batch, device, dtype=None):
    def move(t):
        if dtype and t.is_floating_point():
            return t if t.dtype == dtype else t.to(device, dtype)
        return t.to(device)

    return _mapped(batch, move)


@wrong("move_batch", "casts_integers")
def lists_the_integers(batch, device, dtype=None):
    kept = (torch.int64, torch.uint8, torch.bool)
    return _mapped(batch, lambda t: t.to(device, None if t.dtype in kept else dtype))


@wrong("move_batch", "needless_copy")
def makes_contiguous(batch, device, dtype=None):
    return _mapped(batch, lambda t: t.to(device, dtype if t.is_floating_point() else None).contiguous())


@wrong("move_batch", "not_moved")
def named_tuples_of_tensors(batch, device, dtype=None):
    def move(t):
        return t.to(device, dtype if t.is_floating_point() else None)

    if hasattr(batch, "_fields"):
        return batch._make(move(item) if isinstance(item, Tensor) else item for item in batch)
    return _mapped(batch, move)
