"""Run Triton kernels with no GPU: in its interpreter, with bounds checks, or as far as its compiler.

May import `device` and `tools`.
"""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from helpers.kernels.compiler import CompilerError, compile_for_gpu
    from helpers.kernels.interpreter import interpret_on_cpu, interpreted
    from helpers.kernels.launches import OutOfBoundsError

__all__ = ["CompilerError", "OutOfBoundsError", "compile_for_gpu", "interpret_on_cpu", "interpreted"]

# Loaded on first use: the compiler's process should not wait for torch, and `absent` must not need Triton.
__getattr__, __dir__, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "compiler": ["CompilerError", "compile_for_gpu"],
        "interpreter": ["interpret_on_cpu", "interpreted"],
        "launches": ["OutOfBoundsError"],
    },
)
