import heapq
from collections import deque

from tests.answers import right
from tests.answers.variants import edited


@right("queued_latencies")
def with_plain_lists(arrivals, durations, workers, max_waiting):
    free, starts, result = [0] * workers, [], []
    for now, duration in zip(arrivals, durations):
        free.sort()
        if free[0] > now and sum(start > now for start in starts) >= max_waiting:
            result.append(None)
        else:
            starts.append(max(now, free[0]))
            free[0] = starts[-1] + duration
            result.append(free[0] - now)
    return result


@right("queued_latencies")
def queued_ticks(arrivals, durations, workers, max_waiting):
    res = [None] * len(arrivals)
    busy = []
    q = []
    i = 0
    t = 0
    while i < len(arrivals) or q:
        busy = [b for b in busy if b > t]

        def go(j):
            busy.append(t + durations[j])
            res[j] = t + durations[j] - arrivals[j]

        while q and len(busy) < workers:
            go(q.pop(0))
        while i < len(arrivals) and arrivals[i] == t:
            if len(busy) < workers:
                go(i)
            elif len(q) < max_waiting:
                q.append(i)
            i += 1
        t += 1
    return res


def original(arrivals, durations, workers, max_waiting):
    free = [0] * workers
    starts = deque()
    res = []
    for a, d in zip(arrivals, durations):
        while starts and starts[0] <= a:
            starts.popleft()
        t = max(a, free[0])
        if t > a and len(starts) >= max_waiting:
            res.append(None)
            continue
        heapq.heapreplace(free, t + d)
        starts.append(t)
        res.append(t + d - a)
    return res


edited("queued_latencies", "same_instant", original, ("[0] <= a", "[0] < a"))
edited("queued_latencies", "refuses_when_idle", original, ("t > a and len", "len"))
edited("queued_latencies", "one_too_many", original, ("(starts) >= max_waiting", "(starts) > max_waiting"))
edited("queued_latencies", "counts_served", original, ("starts.append(t)", "starts.append(t + d)"))
edited(
    "queued_latencies",
    "refused_take_time",
    original,
    ("res.append(None)", "res.append(None)\n            heapq.heapreplace(free, t + d)"),
)
edited(
    "queued_latencies",
    "first_free_worker",
    original,
    ("t = max(a, free[0])", "t = max(a, free[len(res) % workers])"),
    ("heapq.heapreplace(free, t + d)", "free[len(res) % workers] = t + d"),
)
