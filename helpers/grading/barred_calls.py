"""Notice barred shortcuts by what runs, whatever name or alias the source uses for them."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import FrameType, FunctionType, ModuleType
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from helpers.grading.result import Cause
from helpers.grading.source.learner_code import functions_of, names_in, values_used_by

REFERENCES = "helpers.reference"
FINDS_CODE_BY_NAME = {"__import__", "import_module", "modules", "globals", "eval", "exec"}
USES_REFERENCE = Cause(
    "calls_reference", "Your answer calls the course's own solution in `helpers.reference`. Write your own."
)


@dataclass(frozen=True)
class Bar:
    """`names` are PyTorch's functions, methods or operators, or classes whose every method is barred.

    A name that starts with a dot bars reading that attribute of a tensor.

    `arrays` bars every operation on a tensor, and every function and method of NumPy. No profiler sees a
    call of a type or a ufunc, as in `np.ndarray(a) + np.ndarray(b)`: add a case too large for an array.
    """

    names: Sequence[str]
    reason: str
    arrays: bool = False


class BarredCallDetector:
    """Records the first barred call. Raising it instead would let the answer's `except` hide it."""

    def __init__(self, bars: Sequence[Bar], *, is_needed: bool) -> None:
        self._reasons = {name: bar.reason for bar in bars for name in bar.names}
        self._arrays_reason = next((bar.reason for bar in bars if bar.arrays), None)
        self._is_needed = is_needed
        self.violation: Cause | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        previous = sys.getprofile()
        with ExitStack() as stack:
            if self._is_needed:
                if self._reasons or self._arrays_reason:
                    stack.enter_context(_Functions(self._note, self._note_tensors))
                stack.callback(sys.setprofile, previous)
                sys.setprofile(self._profile)
            yield

    def _note(self, name: str) -> None:
        name = name.partition(".")[0] or name
        if self.violation is None and name in self._reasons:
            shown = re.sub(r"^(special|linalg)_", r"\1.", name)
            self.violation = Cause("barred", f"`{shown}` is barred in this exercise. {self._reasons[name]}")

    def _note_tensors(self, values: object) -> None:
        if self._arrays_reason and any(isinstance(leaf, Tensor) for leaf in tree_leaves(values)):
            self._note_arrays("Tensors are")

    def _note_arrays(self, what: str) -> None:
        self.violation = self.violation or Cause(
            "barred", f"{what} barred in this exercise. {self._arrays_reason}"
        )

    def _profile(self, frame: FrameType, event: str, called: Any) -> None:
        if event == "call":
            module = frame.f_globals.get("__name__") or ""
            if module.startswith("torch."):
                self._note(frame.f_code.co_qualname)
            elif module.startswith(REFERENCES):
                self.violation = self.violation or USES_REFERENCE
            elif self._arrays_reason and module.startswith("numpy."):
                self._note_arrays("NumPy is")
        elif event == "c_call":
            if called.__name__ in self._reasons and _library_of(called) == "torch":
                self._note(called.__name__)
            elif self._arrays_reason and _library_of(called) == "numpy":
                self._note_arrays("NumPy is")


def may_reach_references(answer: object) -> bool:
    """Whether the answer's code holds something from the course's solutions, or could import it."""
    names = {name for function in functions_of(answer) for name in names_in(function.__code__)}
    modules = {
        value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
        for value in values_used_by(answer)
        if isinstance(value, ModuleType | FunctionType | type)
    }
    return bool(names & FINDS_CODE_BY_NAME) or any(
        name == "helpers" or name.startswith(REFERENCES) for name in names | modules
    )


def _library_of(builtin: Any) -> str:
    module = builtin.__module__ or type(builtin.__self__).__module__
    return module.partition(".")[0]


class _Functions(TorchFunctionMode):
    """Sees the calls that a profiler misses: those made from C, as by `functools.partial` or `map`."""

    def __init__(self, note: Callable[[str], None], note_values: Callable[[object], None]) -> None:
        super().__init__()
        self._note = note
        self._note_values = note_values

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        self._note(f".{getattr(func.__self__, '__name__', '')}" if name == "__get__" else name)
        self._note_values((args, kwargs))
        result = func(*args, **(kwargs or {}))
        self._note_values(result)
        return result
