"""Percentiles, and the queue that a closed loop hides."""

import copy
import math
from numbers import Real
from typing import Any

from helpers.grading import Answer, Bar, Draw, Exercise, require
from helpers.grading.values.formatting import VALUES_SHOWN
from helpers.reference import serving as reference

latency_percentiles = Exercise(
    reference.latency_percentiles,
    barred=[Bar([], "Sort a list, and pick from it.", arrays=True)],
    hints=[
        "A percentile is a property of all the requests together. Where does a failed one go in their order?",
        "Of n sorted latencies, the k-th has k / n of them at or below it. What is the least k that will do?",
        "Pool the lists, with `math.inf` for None, and sort. The rank is `percent * n / 100`, rounded up and "
        "counted from 1. Multiply before you divide.",
    ],
)


def shuffled(draw: Draw, count: int) -> list[Any]:
    """Unevenly spaced, with a long tail, and the same at every seed but for their order."""
    return [round(1.5 + rank**2 / 7, 2) for rank in draw(count).argsort().tolist()]


def percentiles_of(answer: Answer, replicas: list[list[Any]], percents: list[int]) -> None:
    given = copy.deepcopy(replicas)
    answer(given, percents)
    require(given == replicas, "changed_input", "Your answer changes the caller's lists of latencies.")


@latency_percentiles.case("one replica, in order")
def in_order(answer: Answer, draw: Draw) -> None:
    percentiles_of(answer, [[1.5, 2.25, 4.5, 8.25, 16.5, 32.25, 64.5]], [20, 50, 80])


@latency_percentiles.case("one replica, as the requests came")
def unordered(answer: Answer, draw: Draw) -> None:
    percentiles_of(answer, [[8.25, 64.5, 2.25, 32.25, 1.5, 4.5, 16.5]], [20, 50, 80])


@latency_percentiles.case("a percentile that falls exactly on a request")
def exact_rank(answer: Answer, draw: Draw) -> None:
    percentiles_of(answer, [[4.5, 1.5, 9.5, 2.5]], [25, 50, 75])


@latency_percentiles.case("the first percentile and the last")
def extremes(answer: Answer, draw: Draw) -> None:
    percentiles_of(answer, [shuffled(draw, 7)], [1, 100])


@latency_percentiles.case("percents in any order")
def any_order(answer: Answer, draw: Draw) -> None:
    percentiles_of(answer, [shuffled(draw, 37)], [99, 50, 95])


@latency_percentiles.case("equal latencies")
def ties(answer: Answer, draw: Draw) -> None:
    percentiles_of(answer, [[2.5, 9.5, 2.5, 2.5, 4.5, 2.5, 2.5]], [50, 80])


@latency_percentiles.case("a busy replica and a slow one")
def two_replicas(answer: Answer, draw: Draw) -> None:
    percentiles_of(answer, [[3.5, 1.5, 2.5, 5.5, 4.5, 6.5, 7.5], [90.5, 70.5]], [50, 80])


@latency_percentiles.case("requests that failed")
def failures(answer: Answer, draw: Draw) -> None:
    percentiles_of(answer, [[3.5, None, 1.5, 2.5], [None, 5.5, 4.5]], [50, 70, 95])


@latency_percentiles.case(
    "a latency of zero",
    cause="It goes wrong when a latency is 0.0. That is a request like any other, although Python counts "
    "it as false, like None.",
    control=failures,
)
def zero_is_not_none(answer: Answer, draw: Draw) -> None:
    percentiles_of(answer, [[3.5, 0.0, 1.5, 0.0, 2.5]], [30, 50, 90])


@latency_percentiles.case(
    "a replica that had no requests",
    cause="It goes wrong when one replica had no requests. That is no error, as long as another had some.",
    control=two_replicas,
    explains_crash=True,
)
def idle_replica(answer: Answer, draw: Draw) -> None:
    percentiles_of(answer, [[], [3.5, 1.5, 2.5]], [50])


@latency_percentiles.case("a hundred requests")
def a_hundred(answer: Answer, draw: Draw) -> None:
    percentiles_of(answer, [shuffled(draw, 100)], [7, 28, 55, 99])


@latency_percentiles.case(
    "no requests at all",
    cause="With no requests at all, there is no percentile. Raise ValueError.",
    control=in_order,
    explains_crash=True,
)
def no_requests(answer: Answer, draw: Draw) -> None:
    answer.catching((ValueError,), [[], []], [50])
    answer.catching((ValueError,), [], [50])


@latency_percentiles.case(
    "a percent that is asked for twice",
    cause="It goes wrong when a percent is asked for twice. The result has a latency for each entry of "
    "`percents`.",
    control=any_order,
)
def repeated_percent(answer: Answer, draw: Draw) -> None:
    percentiles_of(answer, [shuffled(draw, 7)], [50, 90, 50])


@latency_percentiles.case(
    "nothing but failures",
    cause="It goes wrong when every request has failed. Those are requests too, each with a latency of "
    "`math.inf`.",
    control=failures,
    explains_crash=True,
)
def all_failed(answer: Answer, draw: Draw) -> None:
    percentiles_of(answer, [[None], [None, None]], [1, 50])


@latency_percentiles.slips(
    unsorted="You pick from the latencies in the order given. Sort them first.",
    interpolates="You interpolate between two requests. A nearest-rank percentile is one of them.",
    rounds_down="You round the rank down, so too few of the requests are at or below your value.",
    rounds_to_nearest="You round the rank to the nearest. 'At least that share' means rounding up.",
    rank_as_index="Your value is one place too high. Ranks count from 1, and indices from 0.",
    floor_as_index="Where the share is a whole number of requests, you go one too high. p50 of 4 is the "
    "second.",
    scales_last_index="You take a share of the last index, n - 1. The rank is a share of all n requests.",
    averages_replicas="You average the replicas' percentiles. Percentiles do not average: pool the requests.",
    worst_replica="You report the worst replica, however few requests it served. Pool the requests.",
    first_replica="You look at the first replica only.",
    drops_failures="You leave failed requests out, so a server looks faster the more it fails.",
    failures_as_zero="You count a failed request as instant. Its user never got an answer.",
    drops_ties="You count equal latencies once, though each was a request.",
    sorts_percents="Your results are in rising order, not in the order of `percents`.",
    float_rank="Rounding error costs you a rank: 7 / 100 * 100 is 7.000000000000001. Multiply first.",
)
def slipped_percentiles(slip: str, replicas: list[list[Any]], percents: list[int]) -> list[float]:
    def pick(latencies: list[Any], percent: int) -> float:
        failed = 0.0 if slip == "failures_as_zero" else math.inf
        kept = [x for x in latencies if x is not None or slip != "drops_failures"]
        values = [failed if x is None else x for x in kept]
        if slip != "unsorted":
            values = sorted(set(values) if slip == "drops_ties" else values)
        n = len(values)
        rank, place = percent * n / 100, percent * (n - 1) / 100
        if slip == "interpolates":
            low, high = values[math.floor(place)], values[math.ceil(place)]
            return low if low == high else low + (high - low) * (place % 1)
        index = {
            "rounds_down": max(int(rank) - 1, 0),
            "rounds_to_nearest": max(round(rank) - 1, 0),
            "rank_as_index": math.ceil(rank),
            "floor_as_index": int(rank),
            "scales_last_index": int(place),
            "float_rank": math.ceil(percent / 100 * n) - 1,
        }.get(slip, math.ceil(rank) - 1)
        return values[min(index, n - 1)]

    busy = [replica for replica in replicas if replica]
    if not busy:
        raise ValueError
    if slip == "averages_replicas":
        return [sum(pick(replica, percent) for replica in busy) / len(busy) for percent in percents]
    if slip == "worst_replica":
        return [max(pick(replica, percent) for replica in busy) for percent in percents]
    pooled = busy[0] if slip == "first_replica" else [x for replica in busy for x in replica]
    return [pick(pooled, percent) for percent in (sorted(percents) if slip == "sorts_percents" else percents)]


queued_latencies = Exercise(
    reference.queued_latencies,
    hints=[
        "You need no ticking clock. Take the requests in order: when can this one start, given those before?",
        "Keep the time at which each worker comes free. A request starts at the earliest of them, or when it "
        "arrives, whichever is later.",
        "Keep the start times of the accepted requests too. Those that start after this arrival are waiting. "
        "If this one would have to wait, and `max_waiting` already do, refuse it and change nothing.",
    ],
)


def replay(answer: Answer, arrivals: list[int], durations: list[int], workers: int, max_waiting: int) -> Any:
    """As text, or item by item, since to the engine a None in place of an int would be a wrong type."""
    given = list(arrivals), list(durations)
    answer.calls.append(f"queued_latencies({arrivals}, {durations}, {workers=}, {max_waiting=})")
    result = answer.run(answer.function, *given, workers, max_waiting)
    require(given == (arrivals, durations), "changed_input", "Your answer changes the caller's lists.")
    require(result is not None, "no_return", "Your function returns None. Is a `return` missing?")
    is_list = isinstance(result, list) and all(isinstance(item, Real | None) for item in result)
    require(is_list, "wrong_type", "Return a list, with a number or None for each request.")
    if len(arrivals) > VALUES_SHOWN:
        return {f"result[{i}]": latency for i, latency in enumerate(result)}
    return ", ".join("None" if latency is None else f"{latency:g}" for latency in result)


@queued_latencies.case("a quiet server")
def quiet(answer: Answer, draw: Draw) -> Any:
    return replay(answer, [0, 10, 25], [3, 4, 2], 1, 9)


@queued_latencies.case("one stall")
def stall(answer: Answer, draw: Draw) -> Any:
    return replay(answer, [0, 10, 20, 30, 40, 70, 71], [2, 35, 3, 4, 1, 5, 2], 1, 9)


@queued_latencies.case(
    "two workers, and one slow request",
    cause="One worker is right, but two are not. Each request goes to whichever worker is free first.",
    control=stall,
)
def first_free_worker(answer: Answer, draw: Draw) -> Any:
    return replay(answer, [0, 1, 2, 3, 4, 40], [30, 5, 4, 6, 3, 2], 2, 9)


@queued_latencies.case("a queue that overflows")
def overflow(answer: Answer, draw: Draw) -> Any:
    return replay(answer, [0, 1, 2, 3, 4], [10, 7, 6, 5, 4], 1, 2)


@queued_latencies.case("a queue that overflows and recovers")
def recovery(answer: Answer, draw: Draw) -> Any:
    return replay(answer, [0, 1, 2, 3, 12, 13, 50, 51], [10, 7, 6, 20, 4, 3, 5, 2], 1, 2)


@queued_latencies.case(
    "an arrival just as a worker comes free",
    cause="It goes wrong when a request arrives just as a worker comes free. Within one instant, workers "
    "finish and take from the queue first. Only then do arrivals come.",
    control=recovery,
)
def same_instant(answer: Answer, draw: Draw) -> Any:
    return replay(answer, [0, 2, 10, 11], [10, 5, 3, 4], 1, 1)


@queued_latencies.case("no waiting allowed")
def no_waiting(answer: Answer, draw: Draw) -> Any:
    return replay(answer, [0, 1, 2, 6, 9], [9, 4, 3, 7, 2], 2, 0)


@queued_latencies.case(
    "requests that arrive together",
    cause="It goes wrong when requests arrive at the same time. They are taken one by one, in the order "
    "of the list.",
    control=recovery,
)
def simultaneous(answer: Answer, draw: Draw) -> Any:
    return replay(answer, [5, 5, 5, 5], [9, 4, 2, 1], 1, 2)


@queued_latencies.case("a busy spell for three workers")
def busy_spell(answer: Answer, draw: Draw) -> Any:
    return replay(answer, draw.integers(5, 60).cumsum(0).tolist(), (draw.integers(14, 60) + 1).tolist(), 3, 2)


@queued_latencies.slips(
    omits_waiting="You return the time of service alone. That is the closed loop's mistake: add the wait.",
    omits_service="You return the wait alone. The user also waits while the request is served.",
    finish_times="You return the time of each answer. A latency counts from the request's own arrival.",
    starts_early="An idle worker starts a request before it has arrived.",
    forgets_backlog="You free a worker at arrival + duration, as if its request had not waited first.",
    one_worker="You use one worker, however many there are.",
    takes_turns="Your workers take turns, so a request waits for a slow one while another is free.",
    never_refuses="You never refuse a request, however many are waiting.",
    one_too_many="You let one request more than `max_waiting` wait.",
    counts_served="You count requests that are being served as waiting.",
    refused_take_time="A request that you refuse still takes a worker's time.",
    drops_refused="You leave refused requests out. Put None in their place.",
    queue_never_drains="A request still counts as waiting after it has started.",
    starter_still_waits="A request that starts at the very time of an arrival has left the queue by then.",
    refuses_when_idle="With `max_waiting=0` you refuse everything. With a free worker, nobody waits.",
)
def slipped_queue(
    slip: str, arrivals: list[int], durations: list[int], workers: int, max_waiting: int
) -> list[int | None]:
    free_at = [0] * (1 if slip == "one_worker" else workers)
    accepted: list[tuple[int, int, int]] = []
    latencies: list[int | None] = []
    for arrival, duration in zip(arrivals, durations, strict=True):
        worker = len(accepted) % workers if slip == "takes_turns" else free_at.index(min(free_at))
        start = free_at[worker] if slip == "starts_early" else max(arrival, free_at[worker])
        waiting = {
            "never_refuses": -1,
            "counts_served": sum(ends > arrival for _, _, ends in accepted),
            "queue_never_drains": sum(starts > came for came, starts, _ in accepted),
            "starter_still_waits": sum(came < starts >= arrival for came, starts, _ in accepted),
        }.get(slip, sum(starts > arrival for _, starts, _ in accepted))
        must_wait = start > arrival or slip == "refuses_when_idle"
        if must_wait and waiting >= max_waiting + (slip == "one_too_many"):
            latencies += [None] * (slip != "drops_refused")
            free_at[worker] += duration * (slip == "refused_take_time")
            continue
        end = start + duration
        accepted.append((arrival, start, end))
        free_at[worker] = arrival + duration if slip == "forgets_backlog" else end
        slipped = {"omits_waiting": duration, "omits_service": start - arrival, "finish_times": end}
        latencies.append(slipped.get(slip, end - arrival))
    return latencies
