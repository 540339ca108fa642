"""What CUDA refuses, in its words, and what makes the host wait for it. Each rule is on one ATen operator."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from helpers.device.name import PRACTICE, TYPE_PREFIX
from helpers.device.placement import DEVICE, Place, tensors_in

COPIES = {"copy_", "copy", "_foreach_copy_", "fill_", "fill"}
INDEXING = {"index", "_unsafe_index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index_put"}
MAY_MIX = {
    *("_pack_padded_sequence", "_pad_packed_sequence", "lstm", "gru", "rnn_tanh", "rnn_relu"),
    *("_ctc_loss", "ctc_loss", "tensor_split", "bernoulli", "bernoulli_", "_nested_tensor_from_mask"),
    *("_foreach_addcdiv_", "_foreach_addcmul_", "is_same_size", "is_set_to", "resize_as_", "set_"),
    # These are composite, and arrive whole only under inference mode.
    *("to", "type_as", "view_as", "reshape_as", "expand_as", "_has_compatible_shallow_copy_type"),
}
READS_VALUES = {"_local_scalar_dense", "item", "is_nonzero", "equal", "allclose"}
SIZED_BY_VALUES = {
    *("nonzero", "masked_select", "bincount", "repeat_interleave"),
    *("_unique2", "unique_dim", "unique_consecutive"),
}
MAY_WAIT = INDEXING | READS_VALUES | SIZED_BY_VALUES
FLOAT_KERNELS = {
    **dict.fromkeys(["mm", "addmm", "addbmm", "matmul", "linear"], "addmm_practice"),
    **dict.fromkeys(["bmm", "baddbmm"], "baddbmm_practice"),
    **dict.fromkeys(["mv", "addmv"], "addmv_impl_practice"),
    "dot": "dot",
}
"""Matrix products, for which CUDA has no kernel on integers."""
EXPECTED = "Expected all tensors to be on the same device, but"
NO_NUMPY = (
    f"can't convert {PRACTICE} device type tensor to numpy. "
    "Use Tensor.cpu() to copy the tensor to host memory first."
)
NO_BACKEND = "No backend type associated with device type cpu"
NO_POINTER = "Pointer argument cannot be accessed from Triton (cpu tensor?)"


class Operand(NamedTuple):
    name: str
    tensor: Tensor
    place: Place
    is_written: bool

    @property
    def device(self) -> str:
        return str(PRACTICE) if self.place is DEVICE else "cpu"


class Refusal(NamedTuple):
    message: str
    left_behind: Operand


def operands_of(
    operator: Any, args: Sequence[Any], kwargs: dict[str, Any], place_of: Callable[[Tensor], Place]
) -> list[Operand]:
    operands = []
    for position, parameter in enumerate(operator._schema.arguments):
        value = args[position] if position < len(args) else kwargs.get(parameter.name)
        is_written = bool(parameter.alias_info and parameter.alias_info.is_write)
        operands += [Operand(parameter.name, t, place_of(t), is_written) for t in tensors_in([value])]
    return [operand for operand in operands if operand.place.name != "either"]


def refusal(operator: Any, operands: Sequence[Operand]) -> Refusal | None:
    """For operands of which at least one is on the host."""
    name = operator.overloadpacket.__name__
    on_host = [operand for operand in operands if operand.place is not DEVICE]
    if "c10d" in operator.namespace:
        return None if "barrier" in name else Refusal(NO_BACKEND, on_host[0])
    if name in COPIES or name in MAY_MIX or operator.namespace != "aten" or len(on_host) == len(operands):
        return None
    if name in INDEXING:
        return _indexing_refusal(operands)
    # A CPU tensor with no dimensions is passed to a kernel as a plain number, if it is only read.
    strays = [o for o in on_host if o.tensor.ndim or o.is_written or name == "stack"]
    if not strays:
        return None
    operands = [operand for operand in operands if operand.place is DEVICE or operand is strays[0]]
    return Refusal(_wording(operator, name, operands), strays[0])


def _indexing_refusal(operands: Sequence[Operand]) -> Refusal | None:
    indexed = operands[0]
    if indexed.name != "self":
        return None
    for operand in operands[1:]:
        if operand.name == "indices" and operand.place is DEVICE and indexed.place is not DEVICE:
            message = "indices should be either on cpu or on the same device as the indexed tensor (cpu)"
            return Refusal(message, indexed)
        if operand.name == "values" and operand.device != indexed.device and operand.tensor.numel() != 1:
            return Refusal(_two_devices(), operand if indexed.place is DEVICE else indexed)
    return None


def _wording(operator: Any, name: str, operands: Sequence[Operand]) -> str:
    first = operands[0]
    odd = next(operand for operand in operands if operand.device != first.device)
    if name == "convolution":
        role = "bias" if odd.name == "bias" else "weight"
        same = f"Input type ({_type_name(first)}) and {role} type ({_type_name(odd)}) should be the same"
        return same + " or input should be a MKLDNN tensor and weight is a dense tensor" * (
            odd.place is DEVICE
        )
    if name.startswith("masked_fill") and odd.name == "mask":
        where = f"mask on {odd.device} and self on {first.device}"
        return f"expected self and mask to be on the same device, but got {where}"
    if torch.Tag.pointwise in operator.tags or name.startswith("_foreach") or name == "mse_loss":
        return _two_devices()
    name, argument = {"embedding": ("index_select", "index"), "stack": ("cat", "")}.get(name, (name, ""))
    return (
        f"{EXPECTED} got {argument or odd.name} is on {odd.device}, different from other tensors on "
        f"{first.device} (when checking argument in method wrapper_PRACTICE_{name})"
    )


def _two_devices() -> str:
    return f"{EXPECTED} found at least two devices, {PRACTICE} and cpu!"


def _type_name(operand: Operand) -> str:
    return operand.tensor.type().replace("torch.", TYPE_PREFIX if operand.place is DEVICE else "torch.")


def lacking_kernel(operator: Any, args: Sequence[Any]) -> str | None:
    kernel = FLOAT_KERNELS.get(operator.__name__.partition(".")[0])
    if not kernel or operator.namespace != "aten" or args[0].is_floating_point() or args[0].is_complex():
        return None
    name = args[0].type().removeprefix("torch.").removesuffix("Tensor")
    return f"\"{kernel}\" not implemented for '{name}'" if args[0].numel() and args[1].numel() else None


def wrong_generator(*, is_on_device: bool) -> str:
    expected, found = ("cpu", PRACTICE.type) if is_on_device else (PRACTICE.type, "cpu")
    return f"Expected a '{expected}' device type for generator but found '{found}'"


def waits_for_values(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether the host needs values from the device before it can go on, if only to size the result."""
    name = operator.overloadpacket.__name__
    if name in INDEXING:
        indices = tensors_in(args[1])
        is_masked_fill = "put" in name and len(indices) == 1 and args[2].numel() == 1 and not any(args[3:4])
        return any(index.dtype == torch.bool for index in indices) and not is_masked_fill
    return name in READS_VALUES or (name in SIZED_BY_VALUES and kwargs.get("output_size") is None)
