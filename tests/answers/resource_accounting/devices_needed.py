import math
from fractions import Fraction

from tests.answers import right, wrong


def need(p, t, days, peak, mfu, memory):
    return 6 * p * t / (days * 86400 * peak * mfu), 16 * p / memory


@right("devices_needed")
def devices_first(parameters, tokens, days, peak, mfu, memory):
    return math.ceil(max(need(parameters, tokens, days, peak, mfu, memory)))


@right("devices_needed")
def devices_search(parameters, tokens, days, peak, mfu, memory):
    n = 1
    while 6 * parameters * tokens / (n * peak * mfu) / 86400 > days or 16 * parameters / n > memory:
        n += 1
    return n


@right("devices_needed")
def devices_exact(parameters, tokens, days, peak, mfu, memory):
    return max(map(math.ceil, need(*map(Fraction, (parameters, tokens, days, peak, mfu, memory)))))


@wrong("devices_needed", "rounds_to_nearest")
def devices_round(parameters, tokens, days, peak, mfu, memory):
    """Rounds to nearest."""
    return round(max(need(parameters, tokens, days, peak, mfu, memory)))


@wrong("devices_needed", "exact_fit")
def devices_plus_one(parameters, tokens, days, peak, mfu, memory):
    """int(x) + 1 overshoots an exact fit."""
    return int(max(need(parameters, tokens, days, peak, mfu, memory))) + 1


@wrong("devices_needed", "memory_limit")
def devices_time_only(parameters, tokens, days, peak, mfu, memory):
    """Ignores memory."""
    return math.ceil(need(parameters, tokens, days, peak, mfu, memory)[0])


@wrong("devices_needed", "memory_limit")
def devices_12_bytes(parameters, tokens, days, peak, mfu, memory):
    """12 bytes a parameter: no gradients."""
    return devices_first(parameters, tokens, days, peak, mfu, memory * 16 / 12)


@wrong("devices_needed", "ignores_mfu")
def devices_no_mfu(parameters, tokens, days, peak, mfu, memory):
    """Ignores mfu."""
    return devices_first(parameters, tokens, days, peak, 1, memory)


@wrong("devices_needed", "hours")
def devices_hours(parameters, tokens, days, peak, mfu, memory):
    """A day of 3600 seconds."""
    return devices_first(parameters, tokens, days / 24, peak, mfu, memory)


@wrong("devices_needed", "smaller_demand")
def devices_min(parameters, tokens, days, peak, mfu, memory):
    """Takes min of the demands."""
    return math.ceil(min(need(parameters, tokens, days, peak, mfu, memory)))


@wrong("devices_needed", "adds_rounded_demands")
def devices_sum(parameters, tokens, days, peak, mfu, memory):
    """Adds the demands."""
    return sum(map(math.ceil, need(parameters, tokens, days, peak, mfu, memory)))


@wrong("devices_needed", "returns_float")
def devices_float(parameters, tokens, days, peak, mfu, memory):
    """Returns a float from ceil-division."""
    return -(-max(need(parameters, tokens, days, peak, mfu, memory)) // 1)


@wrong("devices_needed", "exact_deadline")
def one_more_for_the_deadline(parameters, tokens, days, peak, mfu, memory):
    for_time = 6 * parameters * tokens / (peak * mfu * days * 86400)
    for_memory = 16 * parameters / memory
    return max(int(for_time) + 1, math.ceil(for_memory))
