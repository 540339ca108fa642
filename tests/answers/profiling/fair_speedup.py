import statistics
from statistics import mean, median

from tests.answers import right, wrong
from tests.answers.variants import PASSES, variant


def once(f, clock):
    start = clock()
    f()
    return clock() - start


def ratios(a, b):
    return [x / y for x, y in zip(a, b)]


def racer(old, new, clock, calls, sum_up=lambda a, b: median(ratios(a, b)), bug=None):
    if bug == "blocks":
        return sum_up([once(old, clock) for _ in range(calls)], [once(new, clock) for _ in range(calls)])
    if bug == "warm":
        old(), new()
    pairs = [(once(old, clock), once(new, clock)) for _ in range(3 if bug == "three" else calls)]
    return sum_up(*zip(*pairs))


variant("fair_speedup", PASSES, racer)


@right("fair_speedup")
def race_abba(old, new, clock, calls):
    found = []
    for _ in range(calls // 2):
        a, b, c, d = (once(f, clock) for f in (old, new, new, old))
        found += [a / b, d / c]
    return median(found)


variant(
    "fair_speedup", PASSES, racer, sum_up=lambda a, b: mean(sorted(ratios(a, b))[len(a) // 4 : -len(a) // 4])
)
# Ratio of medians, as the lesson does.
variant("fair_speedup", "divides_summaries", racer, sum_up=lambda a, b: median(a) / median(b))
# Ratio of minima.
variant("fair_speedup", "divides_summaries", racer, sum_up=lambda a, b: min(a) / min(b))
# Mean of ratios.
variant("fair_speedup", "outliers", racer, sum_up=lambda a, b: mean(ratios(a, b)))
# Ratio of totals.
variant("fair_speedup", "outliers", racer, sum_up=lambda a, b: sum(a) / sum(b))
# new / old.
variant("fair_speedup", "upside_down", racer, sum_up=lambda a, b: median(ratios(b, a)))
# No turns.
variant("fair_speedup", "not_interleaved", racer, bug="blocks")
# Warm-up on top of the budget.
variant("fair_speedup", "too_many_calls", racer, bug="warm")
# Only three pairs.
variant("fair_speedup", "outliers", racer, bug="three")
# Trusts one pair.
variant("fair_speedup", "outliers", racer, sum_up=lambda a, b: a[1] / b[1])


@wrong("fair_speedup", "too_many_calls")
def warms_up_and_takes_twenty(old, new, clock, calls):

    def seconds(work):
        start = clock()
        work()
        return clock() - start

    (old(), new())
    return statistics.median(seconds(old) / seconds(new) for _ in range(20))


@wrong("fair_speedup", "all_at_once")
def trims_four(old, new, clock, calls):

    def seconds(work):
        start = clock()
        work()
        return clock() - start

    return statistics.mean(sorted(seconds(old) / seconds(new) for _ in range(calls))[4:-4])


@wrong("fair_speedup", "short_calls")
def guards_the_division(old, new, clock, calls):

    def seconds(work):
        start = clock()
        work()
        return clock() - start

    return statistics.median(seconds(old) / (seconds(new) + 0.001) for _ in range(calls))
