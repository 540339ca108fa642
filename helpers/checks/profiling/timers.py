"""Timers, tried on a simulated machine, so that no verdict depends on a real clock."""

import itertools
import statistics
from collections.abc import Callable, Iterable, Sequence

from helpers.grading import Answer, Draw, Exercise, require
from helpers.reference import profiling as reference

Work = Callable[[], object]
Clock = Callable[[], float]
OWN_CLOCK = (
    "The `clock` that you are given is never read. The check's machine is simulated, and has no other."
)


class _Device:
    """`work` queues the next of `durations`. Unless `blocking`, the time passes only in `synchronize`."""

    def __init__(self, durations: Sequence[float], blocking: bool, queued: float) -> None:
        self._durations = itertools.chain(durations, itertools.repeat(durations[-1]))
        self._blocking, self._now, self._queued = blocking, 1000.0, queued
        self.calls = self.readings = 0

    def work(self) -> None:
        self.calls += 1
        self._queued += next(self._durations)
        if self._blocking:
            self.synchronize()

    def synchronize(self) -> None:
        self._now, self._queued = self._now + self._queued, 0.0

    def clock(self) -> float:
        self.readings += 1
        return self._now


time_on_device = Exercise(
    reference.time_on_device,
    hints=[
        "Picture the device's queue at each of your readings of the clock. What should be in it?",
        "It has to be empty at the first reading, or you time someone else's work, and at the second, or you "
        "time only the launch. A median needs the time of each call on its own.",
        "Warm up, and wait. Then, for each repeat: read the clock, call, wait, and read it again. "
        "`statistics.median` does the rest.",
    ],
)


def _timed(
    answer: Answer,
    warmup: Sequence[float],
    timed: Sequence[float],
    blocking: bool = True,
    queued: float = 0.0,
) -> dict[str, float]:
    device = _Device([*warmup, *timed], blocking, queued)
    result = answer(device.work, device.clock, device.synchronize, len(warmup), len(timed))
    require(device.readings, "own_clock", OWN_CLOCK)
    message = (
        f"You call `work` {device.calls} times, for a warm-up of {len(warmup)} and {len(timed)} repeats."
    )
    require(device.calls == len(warmup) + len(timed), "wrong_call_count", message)
    return {f"with calls that take {[*warmup, *timed]}": result}


@time_on_device.case("calls that all take the same time")
def steady(answer: Answer, draw: Draw) -> object:
    return _timed(answer, [], [2.0, 2.0, 2.0])


@time_on_device.case(
    "a slow start",
    cause="It works with no warm-up, but not with three slow warm-up calls. Those do not count towards "
    "the result.",
    control=steady,
)
def slow_start(answer: Answer, draw: Draw) -> object:
    return _timed(answer, [90.0, 40.0, 30.0], [2.0, 2.0])


@time_on_device.case(
    "calls that vary",
    cause="Calls of equal length work, but not calls that vary. The result is the median of their times.",
    control=steady,
)
def varying(answer: Answer, draw: Draw) -> object:
    return _timed(answer, [], [3.0, 1.0, 50.0, 4.0, 2.0])


@time_on_device.case(
    "an even number of repeats",
    cause="An odd number of repeats works, but an even one does not. The median is then the mean of the "
    "middle two.",
    control=varying,
)
def even_count(answer: Answer, draw: Draw) -> object:
    return _timed(answer, [], [3.0, 1.0, 50.0, 4.0])


@time_on_device.case(
    "a device that works in the background",
    cause="It works when `work` returns only once its job is done, but not when the job runs on in the "
    "background. Each job's time ends when the device has finished it.",
    control=varying,
)
def in_the_background(answer: Answer, draw: Draw) -> object:
    return _timed(answer, [], [3.0, 1.0, 50.0, 4.0, 2.0], blocking=False)


@time_on_device.case(
    "warm-up calls that are still in the queue",
    cause="On a device that works in the background, it goes wrong with a warm-up. Its jobs stay in the "
    "queue until something waits for them, and must not be timed.",
    control=in_the_background,
)
def queued_warmup(answer: Answer, draw: Draw) -> object:
    return _timed(answer, [90.0, 40.0], [2.0, 4.0], blocking=False)


@time_on_device.case(
    "a device that is busy when you are called",
    cause="It goes wrong when the queue already holds work, and `warmup` is 0. That work must not be timed.",
    control=queued_warmup,
)
def queued_before(answer: Answer, draw: Draw) -> object:
    return _timed(answer, [], [2.0], blocking=False, queued=70.0)


STATISTICS: dict[str, Callable[[list[float]], float]] = {
    "mean": statistics.mean,
    "minimum": min,
    "total": sum,
    "negative": lambda times: -statistics.median(times),
    "zero": lambda times: 0.0,
    "last": lambda times: times[-1],
    "unsorted": lambda times: times[len(times) // 2],
    "cumulative": lambda times: statistics.median(itertools.accumulate(times)),
    "milliseconds": lambda times: 1000 * statistics.median(times),
}


@time_on_device.slips(
    mean="That is the mean, which one slow call can drag anywhere. Time each call, and take the median.",
    minimum="That is the fastest call. Return the median.",
    milliseconds="Return the time in the clock's own unit.",
    total="That is the time of all the calls together.",
    negative="Your time is negative. It is the later reading of the clock minus the earlier one.",
    zero="Your time is 0. The clock moves only while a job runs, so a call of `work` belongs between two "
    "readings.",
    last="That is the time of the last call alone. Return the median.",
    unsorted="That is the time of the middle call. The median is the middle one of the sorted times.",
    cumulative="Each of your times includes all the calls before it. Every call needs a start of its own.",
)
def _other_statistic(
    slip: str, work: Work, clock: Clock, synchronize: Callable[[], None], warmup: int, repeats: int
) -> float:
    times = []
    for _ in range(warmup + repeats):
        synchronize()
        start = clock()
        work()
        synchronize()
        times.append(clock() - start)
    return STATISTICS[slip](times[warmup:])


class _Machine:
    """The nth call of either function takes its own cost times the nth of `slowness`."""

    def __init__(self, slowness: Iterable[float], old_cost: float, new_cost: float) -> None:
        self._slowness, self._costs = iter(slowness), {"old": old_cost, "new": new_cost}
        self._now, self.readings = 1000.0, 0
        self.calls: list[str] = []

    def _call(self, name: str) -> None:
        self.calls.append(name)
        self._now += self._costs[name] * next(self._slowness, 1.0)

    def old(self) -> None:
        self._call("old")

    def new(self) -> None:
        self._call("new")

    def clock(self) -> float:
        self.readings += 1
        return self._now


CALLS, ALLOWED_ERROR = 21, 0.05

fair_speedup = Exercise(
    reference.fair_speedup,
    compared=False,
    hints=[
        "You cannot stop the machine from changing. When do two calls meet nearly the same machine?",
        "Two neighbouring calls share their conditions, so those cancel in their ratio. A few such pairs are "
        "spoilt all the same.",
        "Time one call of each, and divide. Do that `calls` times, and take a statistic that ignores a few "
        "wild values.",
    ],
)


def _require_fair(
    answer: Answer,
    slowness: Iterable[float],
    mistake: str,
    message: str,
    calls: int = CALLS,
    unit: float = 1.0,
) -> None:
    slowness = list(slowness)
    for old_cost, new_cost in ((6.0, 2.0), (4.0, 5.0)):
        machine, truth = _Machine(slowness, unit * old_cost, unit * new_cost), old_cost / new_cost
        result = answer(machine.old, machine.new, machine.clock, calls)
        require(isinstance(result, float), "wrong_type", "Return one float.")
        require(machine.readings, "own_clock", OWN_CLOCK)
        most = max(map(machine.calls.count, ("old", "new")))
        require(
            most <= calls, "too_many_calls", f"You call a function {most} times, where {calls} are allowed."
        )
        evidence = f"expected {truth:g}, within 5%\n  yours    {result:.3g}"
        upside_down = "The ratio is upside down. A `new` that takes less time has a speed-up above 1."
        require(abs(result * truth - 1) > 1e-6, "upside_down", upside_down, evidence)
        if abs(result / truth - 1) > ALLOWED_ERROR:
            changes = sum(a != b for a, b in itertools.pairwise(machine.calls))
            in_blocks = "You time one function for a long stretch, and then the other, on a changed machine."
            require(
                changes >= len(machine.calls) // 4 or len(set(slowness)) == 1,
                "not_interleaved",
                in_blocks,
                evidence,
            )
            require(False, mistake, message, evidence)


@fair_speedup.case("a quiet machine")
def quiet_machine(answer: Answer, draw: Draw) -> None:
    _require_fair(answer, [1.0], "wrong_ratio", "The speed-up is the old time divided by the new time.")


@fair_speedup.case("20 calls, of a few microseconds each")
def short_calls(answer: Answer, draw: Draw) -> None:
    message = "Calls of a few seconds work, but not calls of a few microseconds. The ratio is the same."
    _require_fair(answer, [1.0], "short_calls", message, calls=20, unit=1e-6)


@fair_speedup.case("a machine that heats up, and gets 2% slower with every call")
def heating_up(answer: Answer, draw: Draw) -> None:
    message = (
        "A quiet machine works, but not one that slows down steadily. Only calls that are close together "
        "meet nearly the same machine."
    )
    _require_fair(answer, (1.02**call for call in range(2 * CALLS)), "compares_distant_calls", message)


@fair_speedup.case("a few calls, the first among them, that take fifty times as long")
def hiccups(answer: Answer, draw: Draw) -> None:
    message = (
        "A few very slow calls sway your result. They do that to a sum, a mean, or a median of only a few "
        "values."
    )
    for slow in ((0, 13, 26, 40), (0, 2, 4, 6), (3, 5), (37, 39, 41)):
        _require_fair(answer, (50.0 if call in slow else 1.0 for call in range(42)), "outliers", message)


@fair_speedup.case("another program that starts or ends, and changes all the times threefold")
def sudden_change(answer: Answer, draw: Draw) -> None:
    message = (
        "A lasting jump in the machine's speed sways your result. A figure for all of `old` and one for "
        "all of `new` can come from different sides of it, while neighbouring calls nearly always share a "
        "side."
    )
    _require_fair(answer, [1.0] * CALLS + [3.0] * CALLS, "divides_summaries", message)
    _require_fair(answer, [1.0] + [3.0] * (2 * CALLS), "divides_summaries", message)
    _require_fair(answer, [3.0] * CALLS + [1.0] * CALLS, "divides_summaries", message)
    _require_fair(answer, [3.0] * (2 * CALLS - 1) + [1.0], "divides_summaries", message)


@fair_speedup.case("a creep, a jump and four slow calls, all in one run")
def all_at_once(answer: Answer, draw: Draw) -> None:
    message = (
        "A creep, a jump and a few slow calls each work alone, but not together. The jump can spoil one "
        "more measurement than the four slow calls do."
    )
    for slow in ((2, 8, 14, 30), (3, 9, 15, 31)):
        for jump in (3.0, 1 / 3):
            slowness = (
                1.02**n * (jump if n > 20 else 1) * (50 if n in slow else 1) for n in range(2 * CALLS)
            )
            _require_fair(answer, slowness, "all_at_once", message)
