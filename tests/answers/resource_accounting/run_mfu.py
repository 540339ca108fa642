import numpy as np

from tests.answers import right, wrong


@right("run_mfu")
def mfu_first(parameters, steps, devices, sheet_tflops, sparse):
    peak = sheet_tflops * 1e12 * devices / (2 if sparse else 1)
    return 6 * parameters * sum(t for t, _ in steps) / sum(s for _, s in steps) / peak


@right("run_mfu")
def mfu_weighted(parameters, steps, devices, sheet_tflops, sparse):
    tokens, seconds = np.array(steps).T
    rate = np.average(tokens / seconds, weights=seconds)
    return 6e-12 * (1 + sparse) * parameters * rate / devices / sheet_tflops


@wrong("run_mfu", "stalled_step")
def mfu_mean_of_rates(parameters, steps, devices, sheet_tflops, sparse):
    """Still averages the steps' rates."""
    return sum(mfu_first(parameters, [s], devices, sheet_tflops, sparse) for s in steps) / len(steps)


@wrong("run_mfu", "forward_flops")
def mfu_two(parameters, steps, devices, sheet_tflops, sparse):
    """Still 2ND."""
    return mfu_first(parameters, steps, devices, sheet_tflops, sparse) / 3


@wrong("run_mfu", "several_devices")
def mfu_one_device(parameters, steps, devices, sheet_tflops, sparse):
    """Ignores devices."""
    return mfu_first(parameters, steps, 1, sheet_tflops, sparse)


@wrong("run_mfu", "always_halves")
def mfu_always_half(parameters, steps, devices, sheet_tflops, sparse):
    """Halves the peak even if dense."""
    return mfu_first(parameters, steps, devices, sheet_tflops, True)


@wrong("run_mfu", "sparse_sheet")
def mfu_doubles(parameters, steps, devices, sheet_tflops, sparse):
    """Doubles the sparse peak."""
    return mfu_first(parameters, steps, devices, sheet_tflops * (1 + sparse), False)


@wrong("run_mfu", "percent")
def mfu_percent(parameters, steps, devices, sheet_tflops, sparse):
    """Returns per cent."""
    return 100 * mfu_first(parameters, steps, devices, sheet_tflops, sparse)


@wrong("run_mfu", "floors_peak")
def mfu_floor_half(parameters, steps, devices, sheet_tflops, sparse):
    """Halves the sheet figure with //."""
    return mfu_first(parameters, steps, devices, sheet_tflops // 2 if sparse else sheet_tflops, False)


@wrong("run_mfu", "sparse_sheet")
def mfu_two_left(parameters, steps, devices, sheet_tflops, sparse):
    """Repairs only the 6 and the devices: sparse and the mean of rates are left."""
    return mfu_mean_of_rates(parameters, steps, devices, sheet_tflops, False)
