"""Run one case on one implementation, and record what happened."""

import ctypes
import itertools
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from helpers.device.placement import DEVICE
from helpers.execution.tracebacks import summarize
from helpers.grading.barred_calls import Bar, BarredCallDetector
from helpers.grading.exercise import SyncRule
from helpers.grading.result import Cause
from helpers.grading.running.crashes import crash_outcome
from helpers.grading.running.on_device import CaseOnDevice, EnoughSeen
from helpers.grading.running.outcome import Outcome
from helpers.grading.source.debugging import silenced
from helpers.grading.source.learner_code import Revision, revised
from helpers.grading.values.calls import Call, record_call
from helpers.grading.values.comparison import first_difference
from helpers.grading.values.formatting import as_code
from helpers.grading.values.return_types import ValueType, type_mismatch, type_of
from helpers.grading.values.snapshots import snapshot
from helpers.lesson_output import MEASURED

TWISTER_BYTES = 624 * 4 + 4
"""The words of a Mersenne Twister, and its position among them."""
_judged = ContextVar("judged", default=False)


@dataclass(frozen=True)
class Implementation:
    """The reference, a known mistake or a learner's answer, and the rules that it runs under."""

    function: Callable[..., Any]
    trusted: bool
    barred: Sequence[Bar]
    mutates: bool
    name: str
    parameters: Sequence[str] = ()
    """Their names in the exercise's signature."""
    watched: bool = False
    """Its calls are searched for barred ones, and for the course's own solutions."""
    eager: bool = False
    """`torch.compile` is switched off while the answer runs."""
    revision: Revision | None = None
    """It runs with this code in place of its own, and in silence."""
    recorded_in_full: bool = False
    on_device: bool = False
    """It runs on the practice device, and only that device's errors are looked for."""
    sync_rule: SyncRule | None = None

    @contextmanager
    def prepared(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.revision is not None:
                stack.enter_context(revised(self.function, self.revision))
                stack.enter_context(silenced())
            yield


class Cancelled(BaseException):
    """Thrown into a case that has run out of time."""


class _Ended(BaseException):
    """Carries an outcome out of a scenario, past any `except Exception` in the answer."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def require(holds: object, mistake: str, message: str, evidence: str = "") -> None:
    """End the case with this diagnosis unless `holds`. For what a case can see directly."""
    _judged.set(True)
    _insist(holds, mistake, message, evidence)


def _insist(holds: object, mistake: str, message: str, evidence: str = "") -> None:
    """The engine's own rules, which say nothing about whether a case can tell right from wrong."""
    if not holds:
        raise _Ended(Outcome("violated", cause=Cause(mistake, message), detail=evidence and f"  {evidence}"))


class Draw:
    """Random inputs: the same for the answer and the reference, whatever the answer itself draws."""

    def __init__(self, seed: int) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.largest = 0

    def __call__(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        self.largest = max(self.largest, math.prod(shape))
        return torch.randn(shape, generator=self.generator, dtype=torch.float64).to(dtype)

    def integers(self, high: int, *shape: int) -> Tensor:
        return torch.randint(high, shape, generator=self.generator)


class _DrawOnDevice(Draw):
    """Places each tensor itself, which is much faster than passing through the simulation."""

    def __init__(self, seed: int, device: CaseOnDevice) -> None:
        super().__init__(seed)
        self._device = device

    def __call__(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            drawn = super().__call__(*shape, dtype=dtype)
        self._device.places.put(drawn, DEVICE)
        return drawn


class Answer:
    """What a case calls in place of the answer. An exception is the answer's only inside `running`."""

    def __init__(
        self, implementation: Implementation, expected_types: Sequence[ValueType], seed: int
    ) -> None:
        self._seeds = itertools.count(1_000_003 * (seed + 1))
        _reseed(next(self._seeds))
        self._implementation = implementation
        self._expected_types = expected_types
        self._detector = BarredCallDetector(implementation.barred, is_needed=implementation.watched)
        self._function = implementation.function
        self.was_used = False
        self._runs = self._plain_calls = 0
        self.calls: list[str] = []
        self.records: dict[int, Call] = {}
        self.largest_input = 0
        self.return_types: list[ValueType] = []
        self.returns: list[Any] = []
        self.notes: list[str] = []
        self.device = CaseOnDevice(self._function, self.notes) if implementation.on_device else None
        self.remarks: list[Callable[[], str]] = []
        self.suspicion: Cause | None = None
        self.used_global_generator = False

    @property
    def function(self) -> Callable[..., Any]:
        self.was_used = True
        return self._function

    @function.setter
    def function(self, wrapped: Callable[..., Any]) -> None:
        self._function = wrapped

    @function.deleter
    def function(self) -> None:
        """This is how `mock.patch.object` takes its wrapper off."""
        self._function = self._implementation.function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.catching((), *args, **kwargs)

    def catching(self, expected_errors: tuple[type[Exception], ...], *args: Any, **kwargs: Any) -> Any:
        """Call the answer. An expected error comes back as the text "raises IndexError", or the like."""
        self._record(args, kwargs)
        is_due_on_device = self._hand_over(args, kwargs)
        given = {f"argument {number}": value for number, value in enumerate(args, start=1)} | kwargs
        may_change = self._implementation.mutates or self.device
        inputs = {} if may_change else {name: value for name, value in given.items() if _is_data(value)}
        before = snapshot(inputs)
        with self.running():
            try:
                result = self.function(*args, **kwargs)
            except expected_errors as error:
                result = (
                    f"raises {next(kind for kind in expected_errors if isinstance(error, kind)).__name__}"
                )
        if self.device:
            return self._from_device(result, is_due_on_device)
        self._plain_calls += _is_plain([args, kwargs, result])
        self.return_types.append(ValueType("anything") if expected_errors else type_of(result))
        self.returns.append(result)
        _insist(not isinstance(result, Exception), "returns_error", "You `return` the error. `raise` it.")
        if len(self.return_types) <= len(self._expected_types):
            expected = self._expected_types[len(self.return_types) - 1]
            if cause := type_mismatch(expected, self.return_types[-1]):
                detail = f"  expected {expected.shown}\n  yours    {self.return_types[-1].shown}"
                raise _Ended(Outcome("violated", snapshot(result), cause, detail))
        if changed := first_difference(before, snapshot(inputs), tolerance=0.0):
            message = "Your answer changes an argument in place, and the caller still needs the original."
            _insist(False, "changed_input", message, f"{changed.path[0]} now holds {as_code(changed.actual)}")
        return result

    def _hand_over(self, *arguments: object) -> bool:
        return bool(self.device and self.device.receive(arguments))

    def _from_device(self, result: Any, is_due_there: bool) -> Any:
        if self.device and is_due_there and (left_behind := self.device.result_left_behind(result)):
            raise _Ended(left_behind)
        return result

    @property
    def handled_objects(self) -> bool:
        """Whether anything but plain numbers and text may have gone in or out."""
        return self._runs > self._plain_calls

    def _record(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        implementation = self._implementation
        if implementation.trusted or self.device:  # Only a learner's calls are shown.
            self.calls.append(f"{implementation.name}()")
            return
        call = record_call(
            implementation.name, implementation.parameters, args, kwargs, implementation.recorded_in_full
        )
        self.records[len(self.calls)] = call
        self.calls.append(str(call))
        sizes = (value.numel() for value in (*args, *kwargs.values()) if type(value) is Tensor)
        self.largest_input = max(self.largest_input, *sizes, 0)

    def run(self, action: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call something that runs the answer's code, such as `backward` on its result."""
        is_due_on_device, implementation = self._hand_over(args, kwargs), self._implementation
        if action is self._function and not implementation.trusted and not self.device:
            self.records[-1] = record_call(
                implementation.name, implementation.parameters, args, kwargs, in_full=False
            )
        with self.running():
            result = action(*args, **kwargs)
        return self._from_device(result, is_due_on_device)

    def gradient(self, output: Tensor, of: Tensor, weights: Tensor | None = None) -> Tensor:
        (found,) = self.run(torch.autograd.grad, output, of, weights, allow_unused=True)
        source = "one of the parameters" if isinstance(of, torch.nn.Parameter) else "the input"
        message = f"No gradient reaches {source}: your result is detached from it, or computed without it."
        require(found is not None, "lost_gradient", message)
        return found

    def suspect(self, mistake: str, message: str) -> None:
        """Note something that a right answer might do too. It is named only if this case fails."""
        self.suspicion = self.suspicion or Cause(mistake, message)

    def report(self, label: str, value: object) -> None:
        """Add a figure that depends on the machine to the feedback, whatever the verdict."""
        self.notes.append(f"{MEASURED} {label}: {value}")

    def remark_if_passed(self, remark: Callable[[], str]) -> None:
        """Add a costly note, which is worked out only once every case has passed. It may be empty."""
        self.remarks.append(remark)

    @contextmanager
    def running(self, *, watched: bool = True) -> Iterator[None]:
        """`watched=False` is for `torch.compile`, which would trace the detector of barred calls."""
        self._runs += 1
        grad_was_enabled, random_state = torch.is_grad_enabled(), self.device or _random_state()
        try:
            with ExitStack() as stack:
                if watched and self._implementation.eager:
                    stack.enter_context(torch.compiler.set_stance("force_eager"))
                if self.device:
                    stack.enter_context(self.device.answer_running())
                elif watched:
                    stack.enter_context(self._detector.watching())
                yield
        except (KeyboardInterrupt, Cancelled, EnoughSeen, _Ended):
            raise
        except BaseException as error:
            raise _Ended(self._barred() or crash_outcome(error, self._implementation.function)) from None
        # So that what the case builds next does not depend on how many numbers the answer drew.
        self.used_global_generator |= not self.device and _random_state() != random_state
        _reseed(next(self._seeds))
        if barred := self._barred():
            raise _Ended(barred)
        if self.device and (waited := self.device.broken_rule(self._implementation.sync_rule)):
            raise _Ended(waited)
        message = "Your answer switches gradient recording off and leaves it off, for all code after it."
        _insist(torch.is_grad_enabled() or not grad_was_enabled, "grad_mode_left_off", message)

    def _barred(self) -> Outcome | None:
        return Outcome("barred", cause=self._detector.violation) if self._detector.violation else None


def run_case(
    scenario: Callable[..., Any], implementation: Implementation, return_types: Sequence[ValueType], seed: int
) -> Outcome:
    """`return_types` are those that the reference returned, call by call."""
    answer, started = Answer(implementation, return_types, seed), time.thread_time()
    draw = _DrawOnDevice(seed, answer.device) if answer.device else Draw(seed)
    _judged.set(False)
    try:
        with answer.device or nullcontext():
            observed = scenario(answer, draw)
        observed = None if answer.device else observed
        observed = answer.returns if observed is None else observed
        if isinstance(observed, list) and len(observed) == len(answer.calls):
            observed = {f"call {number}": value for number, value in enumerate(observed)}
        outcome = Outcome("observed", snapshot(observed), answer.suspicion)
    except _Ended as ended:
        outcome = (answer.device and answer.device.refusal()) or ended.outcome
    except EnoughSeen:
        outcome = Outcome("timed_out")
    except Exception as error:
        outcome = Outcome("fault", detail=f"  {summarize(error)}")
    return replace(
        outcome,
        calls=answer.calls,
        records=answer.records,
        return_types=answer.return_types,
        notes=answer.notes,
        remarks=answer.remarks,
        judged=_judged.get(),
        used_answer=answer.was_used,
        handled_objects=answer.handled_objects,
        cpu_seconds=time.thread_time() - started,
        largest_input=max(answer.largest_input, draw.largest),
    )


def _reseed(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)


def _random_state() -> tuple[object, ...]:
    return torch.get_rng_state().numpy().tobytes(), random.getstate(), _numpy_state()


def _numpy_state() -> object:
    """Read in place, since `get_state` takes longer than most answers do."""
    generator = np.random.mtrand.get_bit_generator()
    if type(generator) is np.random.MT19937:
        return ctypes.string_at(generator.ctypes.state_address, TWISTER_BYTES)
    return repr(generator.state)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int | float | str | bytes | torch.dtype | None)


def _is_data(value: Any) -> bool:
    if isinstance(value, Tensor):
        return not value.is_meta
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return all(isinstance(item, int | float) or _is_data(item) for item in items)
    return False
