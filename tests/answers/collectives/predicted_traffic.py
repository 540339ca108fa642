from tests.answers import right, wrong


@right("predicted_traffic")
def worked_from_the_formulas():
    return {
        "ring, 5 ranks: messages sent by each rank": 8,
        "ring, 5 ranks: bytes sent by each rank": 7680,
        "ring, 2 ranks: bytes sent by each rank": 4800,
        "tree broadcast, 5 ranks: bytes sent by all ranks together": 19200,
        "ring, 5 ranks, 2 GB, 50 GB/s each way, no latency: milliseconds": 64,
        "ring, 5 ranks, 20 µs per message, 1,200 bytes per µs: microseconds, to the nearest 1": 166,
    }


@wrong("predicted_traffic", "ring_bytes")
def counts_elements_as_bytes():
    return {
        "ring, 5 ranks: messages sent by each rank": 8,
        "ring, 5 ranks: bytes sent by each rank": 1920,
        "ring, 2 ranks: bytes sent by each rank": 1200,
        "tree broadcast, 5 ranks: bytes sent by all ranks together": 4800,
        "ring, 5 ranks, 2 GB, 50 GB/s each way, no latency: milliseconds": 64,
        "ring, 5 ranks, 20 µs per message, 1,200 bytes per µs: microseconds, to the nearest 1": 162,
    }


@wrong("predicted_traffic", "ring_messages")
def counts_only_the_reduce_scatter():
    return {
        "ring, 5 ranks: messages sent by each rank": 4,
        "ring, 5 ranks: bytes sent by each rank": 3840,
        "ring, 2 ranks: bytes sent by each rank": 2400,
        "tree broadcast, 5 ranks: bytes sent by all ranks together": 19200,
        "ring, 5 ranks, 2 GB, 50 GB/s each way, no latency: milliseconds": 32,
        "ring, 5 ranks, 20 µs per message, 1,200 bytes per µs: microseconds, to the nearest 1": 83,
    }
