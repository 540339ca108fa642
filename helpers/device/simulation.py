"""The practice device: ordinary CPU tensors, and two modes that hold them to CUDA's rules.

The function mode answers `.device` and carries out `device=` and `.to`. The dispatch mode sees each operator,
in backward too, and refuses it or places its results. Modes belong to a thread, and no backend is registered,
so nothing remains once the simulation ends. PyTorch's own code sees the tensors as they are, on the CPU.
"""

import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import FrameType
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _device
from torch.utils._python_dispatch import TorchDispatchMode

from helpers.device import rules
from helpers.device.eager import forced_eager
from helpers.device.name import PRACTICE, TYPE_PREFIX, is_cpu, is_practice
from helpers.device.placement import (
    DEVICE,
    EITHER,
    HOST,
    Place,
    Placements,
    author_of,
    caller,
    is_on_the_users_behalf,
    storage_inside_a_mode,
    storage_of,
    tensors_in,
    users_line,
)
from helpers.device.stand_ins import current, stand_ins
from helpers.device.syncs import Syncs

FACTORIES = _device._device_constructors() | {torch.eye, torch.normal, torch.frombuffer}
KEEP_THEIR_INPUTS_DEVICE = {torch.tensor, torch.as_tensor, torch.asarray, torch.normal, torch.vander}
FROM_HOST_DATA = {torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor}
BACKWARD = {Tensor.backward, torch.autograd.backward, torch.autograd.grad}
READ_ALL_VALUES = {Tensor.tolist, Tensor.__repr__, Tensor.__format__}
HANDLED = {
    *(*FACTORIES, *BACKWARD, *READ_ALL_VALUES, torch.device, torch._C._nn._parse_to, Tensor.__deepcopy__),
    *(Tensor.type, Tensor.numpy, Tensor.__array__, Tensor.cpu, Tensor.to, Tensor.type_as),
}
"""Any other function's result follows its operands, unless it is given a device."""
CPU_OF_A_HOST_TENSOR = torch.device("cpu")
"""PyTorch's own code is told "cpu" for every tensor. By its identity, this object says that it is true."""
REPR_SUFFIX = re.compile(r"(?=(,\s+(dtype|grad_fn|requires_grad|size)=.*)?\)$)", re.DOTALL)

Call = Callable[..., Any]


class _Lessons(threading.local):
    simulation: "Simulation | None" = None


_lessons = _Lessons()


class Simulation:
    """As in a notebook, where a tensor is on the host until it is moved."""

    def __init__(self, unseen: Place = HOST) -> None:
        """`unseen` is the place of a tensor that was made before the simulation, or out of its sight."""
        self.places = Placements(unseen)
        self.counts: list[Syncs] = []
        self._functions, self._operators = _Functions(self), _Operators(self)
        self._function: Call | None = None
        self._arguments: Sequence[Any] = ()
        self._wanted: Place | None = None
        self._stack = ExitStack()

    def start(self) -> None:
        if "torch._dynamo" in sys.modules:  # It would give up on each function that it met, for good.
            self._stack.enter_context(forced_eager())
        self._stack.enter_context(self._functions)
        self._stack.enter_context(self._operators)
        self._stack.callback(setattr, current, "simulation", current.simulation)
        current.simulation = self
        self._stack.enter_context(stand_ins())

    def stop(self) -> None:
        self._stack.close()

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def place_for_new_tensors(self) -> Place:
        """Where a factory with no `device=` puts its result."""
        return HOST

    def place_after_cpu(self) -> Place:
        return HOST

    def place_called_cpu(self) -> Place:
        """What the user's `device="cpu"` means."""
        return self.place_after_cpu()

    def place_beside_a_host_tensor(self) -> Place:
        return HOST

    def place_for_cpu_generator(self, maker: FrameType) -> Place:
        return HOST

    def refuse(self, error: Exception, culprit: Tensor | torch.Generator) -> None:
        raise error

    def require_on_device(self, tensors: Sequence[Tensor], error: Exception) -> None:
        for tensor in tensors:
            if self.places.of(tensor).name == "host":
                self.refuse(error, tensor)

    def on_function(self, function: Call, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if getattr(function, "__name__", "") == "__get__":
            return self._attribute(function, args[0])
        if function not in HANDLED and "device" not in kwargs and "generator" not in kwargs:
            return self._call(function, args, kwargs, wanted=None)
        if function in BACKWARD:
            with self._functions_seen_in_backward():
                return function(*args, **kwargs)
        if function is torch.device and is_practice([*args, *kwargs.values()][0]):
            return PRACTICE
        if function is Tensor.type and author_of(caller()) == "user":
            return self._with_type_name(*args, **kwargs)
        if function is Tensor.numpy and kwargs.get("force"):
            return self.on_function(Tensor.cpu, args, {}).numpy(force=True)
        if function in (Tensor.numpy, Tensor.__array__):
            self._check_numpy(args[0])
        tensors = tensors_in([*args, *kwargs.values()])
        wanted = self._place_asked_for(function, args, kwargs, tensors)
        if (generator := kwargs.get("generator")) is not None:
            self._check_generator(generator, wanted or self._common_place(tensors))
        if wanted is DEVICE:
            args = ["cpu" if is_practice(value) else value for value in args]
            kwargs = kwargs | {"device": "cpu"} if "device" in kwargs else kwargs
        result = self._call(function, args, kwargs, wanted)
        if function is torch._C._nn._parse_to:  # `Module.to` passes this on to each of its tensors.
            return (PRACTICE, *result[1:]) if wanted is DEVICE else result
        if wanted and isinstance(result, Tensor) and "out" not in kwargs:
            blocks = not kwargs.get("non_blocking") and not any(value is True for value in args)
            return self._placed(result, wanted, function, tensors, blocks)
        if function in READ_ALL_VALUES and self.places.of(args[0]) is DEVICE:
            self.count(transfer=True, to_host=args[0].numel() * (function is Tensor.tolist))
            if isinstance(result, str) and result.endswith(")"):
                return REPR_SUFFIX.sub(f", device='{PRACTICE}'", result, count=1)
        if function is Tensor.__deepcopy__:
            self.places.put(result, self.places.of(args[0]))
        return result

    def _call(self, function: Call, args: Sequence[Any], kwargs: dict[str, Any], wanted: Place | None) -> Any:
        outer = self._function, self._arguments, self._wanted
        self._function, self._arguments, self._wanted = function, (*args, *kwargs.values()), wanted
        try:
            return function(*args, **kwargs)
        finally:
            self._function, self._arguments, self._wanted = outer

    def _attribute(self, getter: Any, tensor: Tensor) -> Any:
        value, name = getter(tensor), getattr(getter.__self__, "__name__", "")
        if name == "grad" and value is not None and self.places.of(value) is EITHER:
            self.places.put(value, self.places.of(tensor))
        if name not in ("device", "is_cpu") or not tensor.is_cpu:
            return value
        if self.places.of(tensor).name == "host":
            return CPU_OF_A_HOST_TENSOR if name == "device" else value
        if author_of(caller()) != "user":
            return value
        return PRACTICE if name == "device" else False

    def _with_type_name(self, tensor: Tensor, dtype: Any = None, **options: Any) -> Any:
        """A type's name, as in `torch.cuda.FloatTensor`, includes its device."""
        if dtype is None:
            is_on_host = self.places.of(tensor).name == "host"
            return tensor.type() if is_on_host else tensor.type().replace("torch.", TYPE_PREFIX)
        if isinstance(dtype, str) and dtype.startswith(TYPE_PREFIX):
            cast = tensor.type(dtype.replace(TYPE_PREFIX, "torch."), **options)
            return self.on_function(Tensor.to, (cast, PRACTICE), {})
        cast = tensor.type(dtype, **options)
        return cast if isinstance(dtype, torch.dtype) else self.on_function(Tensor.cpu, (cast,), {})

    def _check_numpy(self, tensor: Tensor) -> None:
        if self.places.of(tensor) is DEVICE and author_of(caller()) in ("user", "library"):
            self.refuse(TypeError(rules.NO_NUMPY), tensor)

    def _check_generator(self, generator: torch.Generator, place: Place) -> None:
        own = self.places.of_generator(generator)
        if {own.name, place.name} == {"host", "device"}:
            self.refuse(RuntimeError(rules.wrong_generator(is_on_device=own is DEVICE)), generator)

    def _place_asked_for(
        self, function: Call, args: Sequence[Any], kwargs: dict[str, Any], tensors: Sequence[Tensor]
    ) -> Place | None:
        """None where the result simply follows the inputs."""
        device = kwargs.get("device")
        if function is Tensor.cpu:
            return self.place_after_cpu()
        if function in (Tensor.to, Tensor.type_as) and len(tensors) == 2:
            return self.places.of(tensors[1])
        if function is torch._C._nn._parse_to and tensors:
            return self.places.of(tensors[0])
        if function in (Tensor.to, torch._C._nn._parse_to) and device is None:
            device = next((value for value in args if isinstance(value, str | torch.device)), None)
        if device is None and function in FACTORIES:
            if function in KEEP_THEIR_INPUTS_DEVICE and any(isinstance(value, Tensor) for value in args):
                return None
            return DEVICE if _device.CURRENT_DEVICE is PRACTICE else self.place_for_new_tensors()
        if device is None or not (is_practice(device) or is_cpu(device)):
            return None
        if is_practice(device):
            return DEVICE
        if device is CPU_OF_A_HOST_TENSOR:
            return self.place_beside_a_host_tensor()
        frame = caller()
        while frame.f_back and frame.f_globals is vars(torch.nn.modules.module):  # As from `model.to`.
            frame = frame.f_back
        # Other code says `device=x.device`, and has been told "cpu" wherever x is.
        return self.place_called_cpu() if author_of(frame) == "user" else EITHER

    def _placed(
        self, result: Tensor, place: Place, function: Call, inputs: Sequence[Tensor], blocks: bool
    ) -> Tensor:
        is_copy = function in (Tensor.to, Tensor.cpu, Tensor.type_as) or function in FROM_HOST_DATA
        has_source = inputs and function is not Tensor.new_tensor
        source = self.places.of(inputs[0]) if has_source else HOST
        is_alias = has_source and storage_of(result) is storage_of(inputs[0])
        stays = source.name == place.name or (place is EITHER and source is DEVICE)
        if is_alias and (stays or storage_of(result) is None):
            return result
        if is_alias:
            result = result.to(copy=True)
        self.places.put(result, source if is_copy and stays and has_source else place)
        if is_copy and {source.name, place.name} == {"host", "device"}:
            self.count(transfer=True, sync=blocks, to_host=result.numel() * (source is DEVICE))
        if is_copy and not stays and result.grad_fn:
            result.grad_fn.register_hook(lambda gradients, _: self._sent_back(gradients, source))
        return result

    def _sent_back(self, gradients: Sequence[Tensor | None], place: Place) -> tuple[Tensor | None, ...]:
        copies = tuple(gradient if gradient is None else gradient.clone() for gradient in gradients)
        for gradient in tensors_in(copies):
            self.places.put(gradient, place)
        return copies

    @contextmanager
    def _functions_seen_in_backward(self) -> Iterator[None]:
        """A mode is off inside the call that it handles, but hooks and custom functions run in this one."""
        run_backward = torch.autograd._engine_run_backward

        def run(*args: Any, **kwargs: Any) -> Any:
            with self._functions if current.simulation is self else ExitStack():
                return run_backward(*args, **kwargs)

        with mock.patch.object(torch.autograd, "_engine_run_backward", run):
            yield

    def on_operator(self, operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        storages = [*map(storage_inside_a_mode, tensors_in((*args, *kwargs.values()) if kwargs else args))]
        places = [*map(self.places.of_storage, storages)]
        if places.count(DEVICE) + places.count(EITHER) < len(places) and hasattr(operator, "_schema"):
            self._check_operands(operator, args, kwargs)
        name = operator.__name__.partition(".")[0]
        if name in rules.FLOAT_KERNELS and DEVICE in places:
            self._check_dtype(operator, args)
        if (
            name in rules.MAY_WAIT
            and DEVICE in places
            and self.counts
            and self._is_counted(operator, args, kwargs)
        ):
            self.count()
        result = operator(*args, **kwargs)
        if name == "set_":  # The tensor takes the place of its new storage.
            return result
        if not storages or name == "lift_fresh":
            storages, place = [], self._place_with_no_operand()
        else:
            place = _common(places)
        for storage in map(storage_inside_a_mode, tensors_in([result])):
            if storage not in storages:
                self.places.put_storage(storage, place)
        if name == "_pack_padded_sequence":
            self.places.put(result[1], EITHER)
        return result

    def _check_operands(self, operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        operands = rules.operands_of(operator, args, kwargs, self.places.of)
        if operands and (refusal := rules.refusal(operator, operands)):
            self.refuse(RuntimeError(refusal.message), refusal.left_behind.tensor)
        name = operator.overloadpacket.__name__
        if name in rules.COPIES or name in rules.INDEXING:
            moved = [o for o in operands[1:] if o.device != operands[0].device]
            if any(operand.tensor.ndim or operand.place is DEVICE for operand in moved):
                self.count(transfer=True, sync=not (name == "copy_" and any(args[2:])))

    def _check_dtype(self, operator: Any, args: Sequence[Any]) -> None:
        if (lacking := rules.lacking_kernel(operator, args)) and is_on_the_users_behalf():
            self.refuse(NotImplementedError(lacking), args[0])

    def _is_counted(self, operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
        # Printing is counted as one sync, and only the CPU's `one_hot` checks its input's range.
        if self._function in READ_ALL_VALUES or self._function is torch.nn.functional.one_hot:
            return False
        return hasattr(operator, "_schema") and rules.waits_for_values(operator, args, kwargs)

    def _place_with_no_operand(self) -> Place:
        if self._function:
            return self._wanted or self._common_place(tensors_in(self._arguments))
        # `from_numpy` and `torch.Tensor(...)` pass no function mode. Nor does C++, as in backward.
        author = author_of(caller())
        return self.place_for_new_tensors() if author in ("user", "course") else EITHER

    def _common_place(self, tensors: Sequence[Tensor]) -> Place:
        return _common([self.places.of(tensor) for tensor in tensors])

    def count(self, *, transfer: bool = False, sync: bool = True, to_host: int = 0) -> None:
        for count in self.counts:
            count.transfers += transfer
            count.largest_to_host = max(count.largest_to_host, to_host)
            count.lines += [users_line()] * sync


def _common(places: Sequence[Place]) -> Place:
    if DEVICE in places:
        return DEVICE
    return EITHER if not places or EITHER in places else places[0]


class _Functions(TorchFunctionMode):
    def __init__(self, simulation: Simulation) -> None:
        super().__init__()
        self._simulation = simulation

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._simulation.on_function(func, args, kwargs or {})


class _Operators(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """That would import Dynamo, which takes seconds. Nothing is compiled during a simulation anyway."""
        return False

    def __init__(self, simulation: Simulation) -> None:
        super().__init__()
        self._simulation = simulation

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            return self._simulation.on_operator(func, args, kwargs or {})


def current_simulation() -> Simulation | None:
    return current.simulation


@contextmanager
def simulation_paused() -> Iterator[None]:
    """A simulation in any thread stops `torch.compile` in all of them."""
    with ExitStack() as resume:
        if simulation := current.simulation:
            simulation.stop()
            resume.callback(simulation.start)
        yield


def practice_device() -> torch.device:
    """Start the simulation of a GPU in this thread, and return its device.

    Until `stop_practice_device()`, every operation is slower, and `torch.compile` does not compile.
    """
    if current.simulation is None:
        import_module("torch._dynamo")
        _lessons.simulation = _lessons.simulation or Simulation()
        _lessons.simulation.start()
    return PRACTICE


def stop_practice_device() -> None:
    """End the simulation. Until it starts again, its tensors are plain CPU tensors."""
    if current.simulation:
        current.simulation.stop()


@contextmanager
def count_syncs() -> Iterator[Syncs]:
    """Yields the host syncs and the transfers that the practice device sees inside the block."""
    if (simulation := current.simulation) is None:
        raise RuntimeError("Syncs are counted on the practice device. Call `practice_device()` first.")
    simulation.counts.append(Syncs())
    try:
        yield simulation.counts[-1]
    finally:
        simulation.counts.pop()
