import statistics
import time
from statistics import mean, median

import torch

from tests.answers import right, wrong
from tests.answers.profiling.shared import variant


def timer(work, clock, synchronize, warmup, repeats, bug=None, sum_up=median):
    times = []
    for _ in range(0 if bug == "no_warm" else warmup):
        work()
        if bug == "sync_in_warm":
            synchronize()
    now = time.perf_counter if bug == "real" else clock
    for _ in range(repeats):
        if bug not in ("no_before", "sync_in_warm", "none"):
            synchronize()
        start = now()
        work()
        if bug not in ("no_after", "none"):
            synchronize()
        times.append(now() - start)
    return sum_up(times)


variant(right("time_on_device"), "timer_first", "", timer)


@right("time_on_device")
def timer_stamps(work, clock, synchronize, warmup, repeats):
    stamps = []
    for _ in range(warmup + repeats):
        synchronize()
        stamps.append(clock())
        work()
    synchronize()
    stamps.append(clock())
    return median(b - a for a, b in zip(stamps[warmup:], stamps[warmup + 1 :]))


variant(
    right("time_on_device"),
    "timer_quantile",
    "",
    timer,
    sum_up=lambda t: torch.tensor(t).double().quantile(0.5).item(),
)
variant(
    wrong("time_on_device", "queued_warmup"),
    "timer_no_before",
    "No sync before the first reading.",
    timer,
    bug="no_before",
)
variant(
    wrong("time_on_device", "in_the_background"),
    "timer_no_after",
    "No sync after work.",
    timer,
    bug="no_after",
)
variant(wrong("time_on_device", "in_the_background"), "timer_no_sync", "Never syncs.", timer, bug="none")
variant(
    wrong("time_on_device", "queued_before"),
    "timer_sync_in_warm",
    "Drains only in the warm-up loop.",
    timer,
    bug="sync_in_warm",
)
variant(
    wrong("time_on_device", "wrong_call_count"), "timer_no_warm", "Skips the warm-up.", timer, bug="no_warm"
)
variant(
    wrong("time_on_device", "own_clock"),
    "timer_real_clock",
    "Uses perf_counter, not clock.",
    timer,
    bug="real",
)
variant(wrong("time_on_device", "mean"), "timer_mean", "Mean, not median.", timer, sum_up=mean)
variant(wrong("time_on_device", "minimum"), "timer_min", "Minimum, not median.", timer, sum_up=min)
variant(
    wrong("time_on_device", "even_count"),
    "timer_upper",
    "Upper middle value.",
    timer,
    sum_up=statistics.median_high,
)
variant(
    wrong("time_on_device", "milliseconds"),
    "timer_ms",
    "Times 1000, as in the lesson.",
    timer,
    sum_up=lambda t: 1000 * median(t),
)
