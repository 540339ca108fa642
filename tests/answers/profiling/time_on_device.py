import statistics
import time
from statistics import mean, median

import torch

from tests.answers import right
from tests.answers.variants import PASSES, variant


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


variant("time_on_device", PASSES, timer)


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


variant("time_on_device", PASSES, timer, sum_up=lambda t: torch.tensor(t).double().quantile(0.5).item())
# No sync before the first reading.
variant("time_on_device", "queued_warmup", timer, bug="no_before")
# No sync after work.
variant("time_on_device", "in_the_background", timer, bug="no_after")
# Never syncs.
variant("time_on_device", "in_the_background", timer, bug="none")
# Drains only in the warm-up loop.
variant("time_on_device", "queued_before", timer, bug="sync_in_warm")
# Skips the warm-up.
variant("time_on_device", "wrong_call_count", timer, bug="no_warm")
# Uses perf_counter, not clock.
variant("time_on_device", "own_clock", timer, bug="real")
# Mean, not median.
variant("time_on_device", "mean", timer, sum_up=mean)
# Minimum, not median.
variant("time_on_device", "minimum", timer, sum_up=min)
# Upper middle value.
variant("time_on_device", "even_count", timer, sum_up=statistics.median_high)
# Times 1000, as in the lesson.
variant("time_on_device", "milliseconds", timer, sum_up=lambda t: 1000 * median(t))
