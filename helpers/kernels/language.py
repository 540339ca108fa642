"""Forms that Triton's compiler accepts, and that its interpreter refuses or takes in another sense."""

import ast
import builtins
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, partialmethod, reduce
from importlib import import_module
from typing import Any
from unittest.mock import patch

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import ASTTransformer, TensorHandle
from triton.runtime.interpreter import interpreter_semantic as semantic

BLOCK_POINTER = getattr(tl.core, "_block_ptr", None)  # In Triton 3.6, it is a `tl.tensor`.
LIBRARIES = [import_module(f"triton.language.extra.{name}") for name in ("libdevice", "cuda.libdevice")]
LIBDEVICE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log1p", "sqrt", "tanh")},
    "fast_expf": np.exp,
    "fast_logf": np.log,
    "fast_dividef": np.divide,
    "div_rn": np.divide,
    "pow": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
HOMES = {
    id(member): (module, name)
    for module in (*LIBRARIES, tl.math, tl)
    for name, member in vars(module).items()
    if callable(member)
}
"""Where each function of the language lives, by the identity that it has while nothing is patched."""


class Rewriter(ASTTransformer):
    """On blocks, `and`, `or` and `not` work lane by lane. Python's own would take any block for True."""

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        return super().visit_Assign(self.generic_visit(node))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        first, *rest = map(self.visit, node.values)
        later = [ast.Lambda(ast.arguments([], [], None, [], [], None, []), value) for value in rest]
        is_and = ast.Constant(isinstance(node.op, ast.And))
        return ast.copy_location(ast.Call(ast.Name("_joined", ast.Load()), [is_and, first, *later], []), node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Not):
            return node
        return ast.copy_location(ast.Call(ast.Name("_negated", ast.Load()), [node.operand], []), node)


def as_compiled(scope: dict[str, Any]) -> dict[str, Any]:
    """A copy of a kernel's scope, in which each name means what it means to the compiler."""
    imported = {name: getattr(*HOMES[id(value)]) for name, value in scope.items() if id(value) in HOMES}
    standard = {"range": _range, "min": partial(_extreme, "min"), "max": partial(_extreme, "max")}
    ours = {"interpreter_semantic": semantic, "_joined": _joined, "_negated": _negated}
    return standard | scope | imported | ours


@contextmanager
def gaps_filled() -> Iterator[None]:
    """For use once the interpreter has patched the language."""
    members: list[tuple[Any, str, Any]] = [
        (tl, "range", _range),
        (tl, "condition", lambda holds, **hints: holds),
        (tl.tensor, "reduce", tl.reduce),
        (tl.tensor, "associative_scan", tl.associative_scan),
        # Triton 3.6's own version of this fails under NumPy 2.4.
        (tl.tensor, "__index__", lambda scalar: int(scalar.handle.data.item())),
    ]
    members += [
        (library, name, partial(_by_numpy, f)) for library in LIBRARIES for name, f in LIBDEVICE.items()
    ]
    for name in ("advance", "load", "store") if BLOCK_POINTER else ():
        members.append((BLOCK_POINTER, name, partialmethod(getattr(BLOCK_POINTER, name), _semantic=semantic)))
    with ExitStack() as stack:
        for owner, name, member in members:
            stack.enter_context(patch.object(owner, name, member))
        yield


def _is_block(value: Any) -> bool:
    return isinstance(value, tl.tensor) and value.type.is_block()


def _joined(is_and: bool, value: Any, *later: Callable[[], Any]) -> Any:
    for operand in later:
        if _is_block(value):
            value = value.logical_and(operand()) if is_and else value.logical_or(operand())
        elif bool(value) == is_and:
            value = operand()
    return value


def _negated(value: Any) -> Any:
    return value.__not__() if isinstance(value, tl.tensor) else not value


def _extreme(name: str, *values: Any, **options: Any) -> Any:
    if not any(isinstance(value, tl.tensor) for value in values):
        return getattr(builtins, name)(*values)
    if len(values) < 2:
        raise TypeError(f"In a kernel, `{name}` takes two values or more. `tl.{name}` reduces one block.")
    return reduce(partial(getattr(tl, f"{name}imum"), **options), values)


def _range(arg1: Any, arg2: Any = None, step: Any = None, *hints: Any, **named: Any) -> Iterator[Any]:
    """A loop's variable is a scalar of Triton's, with methods such as `.to`, and not Python's int."""
    start, end = (0, arg1) if arg2 is None else (arg1, arg2)
    return map(semantic.to_tensor, range(start, end, 1 if step is None else step))


def _by_numpy(function: Callable[..., Any], *values: Any) -> Any:
    blocks = [semantic.to_tensor(value) for value in values]
    widest, first = max(blocks, key=lambda block: block.handle.data.size), blocks[0]
    data = function(*(block.handle.data for block in blocks)).astype(first.handle.data.dtype)
    kind = widest.type.with_element_ty(first.dtype) if _is_block(widest) else first.dtype
    return tl.tensor(TensorHandle(data, first.dtype), kind)
