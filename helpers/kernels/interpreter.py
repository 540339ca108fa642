"""Send launches to Triton's interpreter, whether or not TRITON_INTERPRET was set when Triton was imported.

That variable decides, once and for all, which class `@triton.jit` returns, also for Triton's own `tl.sum`
and `tl.max`. Here both classes are redirected for a while, and everything is put back afterwards.
"""

import ast
import inspect
import itertools
import math
import operator
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partialmethod
from types import CodeType, FunctionType
from typing import Any
from unittest.mock import patch

import triton.language as tl
from torch import Tensor
from torch.utils._pytree import tree_leaves
from triton.runtime import interpreter
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from helpers.device.placement import tensors_in
from helpers.device.rules import NO_POINTER
from helpers.device.simulation import current_simulation
from helpers.kernels.language import Rewriter, as_compiled, gaps_filled
from helpers.kernels.launches import Launch
from helpers.kernels.memory import GuardedMemory
from helpers.kernels.sources import KERNEL_CLASSES, scope_of, source_of

COMPILER_OPTIONS = {"num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "debug"}
PATCHED_BY_TRITON = (tl, tl.core, tl.math, tl.tensor, tl.dtype, tl.core.tensor_descriptor_base)
_launch_natively, _tune_natively = JITFunction.run, Autotuner.run


@contextmanager
def interpreted(undefined: float = math.nan) -> Iterator[list[Launch]]:
    """Inside the block, every kernel runs in the interpreter. Yields the list of launches, as it grows.

    A load or a store outside its tensor raises OutOfBoundsError. A masked lane of a float load that has
    no `other` holds `undefined`. An autotuned kernel runs with its first configuration.
    """
    launches: list[Launch] = []

    def run(kernel: Any, *args: Any, **kwargs: Any) -> None:
        _interpret(kernel, args, kwargs, launches, undefined)

    with ExitStack() as stack:
        stack.enter_context(_language_preserved())
        for kind in KERNEL_CLASSES:
            stack.enter_context(patch.object(kind, "run", run))
            stack.enter_context(patch.object(kind, "__call__", JITFunction.__call__))
        stack.enter_context(patch.object(Autotuner, "run", _run_first_config))
        yield launches


def interpret_on_cpu() -> None:
    """From now on in this process, a launch on CPU tensors is interpreted, as under `interpreted`.

    A launch on a GPU's tensors is compiled and runs there. An autotuner with a `do_bench` of its own tunes.
    """

    def run(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(kernel, JITFunction) and not _on_cpu(args, kwargs):
            return _launch_natively(kernel, *args, **kwargs)
        with _language_preserved():
            return _interpret(kernel, args, kwargs, [], math.nan)

    def tune(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        has_no_clock = _on_cpu(args, kwargs) and tuner._do_bench is None
        return (_run_first_config if has_no_clock else _tune_natively)(tuner, *args, **kwargs)

    for kind in KERNEL_CLASSES:
        kind.run = run
    Autotuner.run = tune


def _on_cpu(*arguments: Any) -> bool:
    tensors = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, Tensor)]
    return bool(tensors) and all(tensor.device.type == "cpu" for tensor in tensors)


def _run_first_config(tuner: Any, *args: Any, **kwargs: Any) -> Any:
    """Leaves the tuner's cache alone, so that a later launch on a GPU is still tuned."""
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    tuner.best_config = config = tuner.prune_configs(kwargs)[0]
    if config.pre_hook:
        config.pre_hook(tuner.nargs | kwargs | config.all_kwargs())
    return tuner.fn.run(*args, **kwargs, **config.all_kwargs())


def _interpret(
    kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any], launches: list[Launch], undefined: float
) -> None:
    grid = kwargs.pop("grid")
    if kwargs.pop("warmup"):
        return
    options = {key: kwargs.pop(key) for key in COMPILER_OPTIONS.difference(kernel.arg_names) & kwargs.keys()}
    signature = inspect.signature(kernel.fn)
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"The launch does not fit the parameters of {kernel.fn.__name__}: {error}") from None
    bound.apply_defaults()
    if simulation := current_simulation():
        simulation.require_on_device(tensors_in(bound.arguments.values()), ValueError(NO_POINTER))
    launch = Launch(kernel, _sizes(grid(bound.arguments) if callable(grid) else grid), {}, options)
    launches.append(launch)
    memory = GuardedMemory(launch, undefined)
    launch.arguments = {name: memory.with_pointers(name, value) for name, value in bound.arguments.items()}
    constants = {name for name, p in signature.parameters.items() if "constexpr" in str(p.annotation)}

    builder, sizes = interpreter.interpreter_builder, (*launch.grid, 1, 1)[:3]
    with _unprofiled(), _kernels_callable() as runnable, _blocks_measured(launch), warnings.catch_warnings():
        # NumPy warns of an overflow or a NaN, also in a masked lane. A GPU does not.
        warnings.simplefilter("ignore", RuntimeWarning)
        # The test for integer overflow takes half the time, and reports only in debug mode.
        settings = replace(builder.options, sanitize_overflow=False)
        with patch.multiple(builder, options=settings, **memory.replacements()), _language_preserved():
            interpreter._patch_lang(FunctionType(_code(kernel.fn), {"tl": tl, "core": tl.core}))
            values = {
                name: value if name in constants else _as_value(value)
                for name, value in launch.arguments.items()
            }
            builder.set_grid_dim(*sizes)
            with gaps_filled():
                for program in itertools.product(*map(range, sizes)):
                    builder.set_grid_idx(*program)
                    runnable(kernel.fn)(**values)


def _as_value(argument: Any) -> Any:
    """Triton's interpreter leaves a float as Python's, where the compiler makes it a float32 scalar."""
    if isinstance(argument, float):
        return interpreter.interpreter_semantic.to_tensor(argument)
    return interpreter._implicit_cvt(argument)


def _sizes(grid: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, grid))
    except TypeError:
        sizes = ()
    if not 1 <= len(sizes) <= 3:
        raise TypeError(f"A grid is a tuple of one to three ints, such as (4,), and not {grid!r}.")
    return sizes


@cache
def _code(function: FunctionType) -> CodeType:
    """The function as the interpreter rewrites it, with its own file name and line numbers."""
    source, first_line = source_of(function)
    tree = ast.fix_missing_locations(Rewriter().visit(ast.parse(source)))
    module = compile(ast.increment_lineno(tree, first_line - 1), function.__code__.co_filename, "exec")
    return [constant for constant in module.co_consts if isinstance(constant, CodeType)][-1]


@contextmanager
def _kernels_callable() -> Iterator[Callable[[FunctionType], FunctionType]]:
    """Let a kernel call other `@triton.jit` functions, by name or as methods of a block."""

    @cache
    def runnable(function: FunctionType) -> FunctionType:
        # A copy of the scope, because Triton's own rewriter would add its names to the learner's notebook.
        scope = as_compiled(scope_of(function))
        return FunctionType(_code(function), scope, argdefs=function.__defaults__)

    def call(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        return runnable(kernel.fn)(*args, **kwargs)

    with ExitStack() as stack:
        for kind in KERNEL_CLASSES:
            stack.enter_context(patch.object(kind, "__call__", call))
        for name, member in list(vars(tl.tensor).items()):
            if isinstance(member, JITFunction):
                stack.enter_context(patch.object(tl.tensor, name, partialmethod(member)))
        yield runnable


@contextmanager
def _unprofiled() -> Iterator[None]:
    """A check's watch on barred calls would make the interpreter several times slower."""
    profile = sys.getprofile()
    if not inspect.ismethod(profile):  # None, or a profiler written in C, which could not be put back.
        yield
        return
    sys.setprofile(None)
    try:
        yield
    finally:
        sys.setprofile(profile)


@contextmanager
def _blocks_measured(launch: Launch) -> Iterator[None]:
    initialise, most = tl.tensor.__init__, 1

    def measure(block: Any, handle: Any, kind: Any) -> None:
        nonlocal most
        initialise(block, handle, kind)
        launch.dtypes.add(block.dtype.name)
        if isinstance(handle, interpreter.TensorHandle) and handle.data.size > most:
            most, launch.largest_block = handle.data.size, handle.data.shape

    with patch.object(tl.tensor, "__init__", measure):
        yield


@contextmanager
def _language_preserved() -> Iterator[None]:
    """The interpreter patches `triton.language` in place, and the compiler cannot use what it leaves."""
    saved = [(owner, dict(vars(owner))) for owner in PATCHED_BY_TRITON]
    try:
        yield
    finally:
        for owner, members in saved:
            for name, now in list(vars(owner).items()):
                if name not in members and not inspect.ismodule(now):
                    delattr(owner, name)
                elif members.get(name, now) is not now:
                    setattr(owner, name, members[name])
