"""The block size, the tolerances and the options that the chapter's exercises have in common."""

from functools import partial

from helpers.grading import Bar, Exercise

BLOCK = 16
# For float32, for float32 with large scores, and for float16.
CLOSE, CLOSE_IF_LARGE, CLOSE_IN_HALF = 1e-4, 2e-3, 1e-2
NO_NUMPY = Bar(["numpy", "tolist", "__array__"], "The kernel has to do the work.")
kernel_exercise = partial(Exercise, barred=[NO_NUMPY], needs=["triton"], seconds=30)
