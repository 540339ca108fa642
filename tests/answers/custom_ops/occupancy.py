import math

from tests.answers import right, wrong


@right("occupancy")
def by_search(t, r, s):
    w = math.ceil(t / 32)
    return max(b for b in range(17) if b * w <= 48 and b * w * 32 * r <= 65536 and b * s <= 102400) * w / 48


@wrong("occupancy", "idle_threads_are_free")
def idle(t, r, s):
    w = -(-t // 32)
    return min(48 // w, 16, 65536 // (t * r), 102400 // s if s else 16) * w / 48


@wrong("occupancy", "divides_by_zero")
def zero(t, r, s):
    w = -(-t // 32)
    return min(48 // w, 16, 65536 // (w * 32 * r), 102400 // s) * w / 48


@wrong("occupancy", "ignores_warp_limit")
def clamped(t, r, s):
    w = -(-t // 32)
    return min(1.0, min(16, 65536 // (w * 32 * r), 102400 // s if s else 16) * w / 48)


@wrong("occupancy", "too_much_shared_memory")
def shared_memory_always_fits_one(threads, registers, shared):
    warps = math.ceil(threads / 32)
    by_shared = max(102_400 // shared, 1) if shared else 16
    return min(16, 48 // warps, 2048 // (warps * registers), by_shared) * warps / 48
