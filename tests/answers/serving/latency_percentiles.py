import math
from collections import Counter

import numpy as np

from tests.answers import right, wrong


@right("latency_percentiles")
def by_counting(replicas, percents):
    pooled = [math.inf if x is None else x for x in sum(replicas, [])]
    return [min(x for x in pooled if 100 * sum(y <= x for y in pooled) >= p * len(pooled)) for p in percents]


@right("latency_percentiles")
def latency_count(replicas, percents):
    c = Counter(math.inf if x is None else x for x in sum(replicas, []))
    if not c:
        raise ValueError

    def at(p):
        seen = 0
        for v in sorted(c):
            seen += c[v]
            if seen * 100 >= p * c.total():
                return v

    return list(map(at, percents))


@wrong("latency_percentiles", "float_rank")
def latency_floatceil(replicas, percents):
    xs = sorted(math.inf if x is None else x for r in replicas for x in r)
    if not xs:
        raise ValueError("none")
    return [xs[math.ceil(p / 100 * len(xs)) - 1] for p in percents]


@wrong("latency_percentiles", "zero_is_not_none")
def latency_or_inf(replicas, percents):
    xs = sorted(x or math.inf for r in replicas for x in r)
    if not xs:
        raise ValueError("none")
    return [xs[(p * len(xs) + 99) // 100 - 1] for p in percents]


@wrong("latency_percentiles", "no_requests")
def latency_emptyguard(replicas, percents):
    xs = sorted(math.inf if x is None else x for r in replicas for x in r)
    if not replicas:
        raise ValueError("none")
    return [xs[(p * len(xs) + 99) // 100 - 1] for p in percents]


@wrong("latency_percentiles", "barred")
def latency_numpy(replicas, percents):
    xs = sorted(math.inf if x is None else x for r in replicas for x in r)
    if not xs:
        raise ValueError("none")
    return np.percentile(xs, percents, method="inverted_cdf").tolist()


@wrong("latency_percentiles", "repeated_percent")
def latency_by_percent(replicas, percents):
    return latency_count(replicas, list(dict.fromkeys(percents)))


@wrong("latency_percentiles", "all_failed")
def latency_needs_a_success(replicas, percents):
    if all(latency is None for replica in replicas for latency in replica):
        raise ValueError
    return latency_count(replicas, percents)
