import numpy as np

from tests.answers import right, wrong


@right("counts_with_workers")
def worked_out():
    return {
        "a: samples from Whole": 3 * (10 // 4 * 4),
        "b: batches from Split": 2 * 2,
        "c: samples from Split": 4 + 0 + 0,
        "d: reads, new workers": 3 * 12,
        "e: reads, persistent workers": 12,
        "f: the last sample": 10,
    }


KEYS = [
    "a: samples from Whole",
    "b: batches from Split",
    "c: samples from Split",
    "d: reads, new workers",
    "e: reads, persistent workers",
    "f: the last sample",
]


def counts(**changed):
    values = {"a": 24, "b": 4, "c": 4, "d": 36, "e": 12, "f": 10} | changed
    return {key: values[key[0]] for key in KEYS}


@right("counts_with_workers")
def counts_first():
    return counts()


@right("counts_with_workers")
def counts_computed():
    return counts(a=3 * (10 // 4) * 4, d=np.int64(36))


@wrong("counts_with_workers", "whole_stream")
def counts_pooled_batches():
    """Thinks that batches are made from the pooled samples."""
    return counts(a=28, b=3, c=8)


@wrong("counts_with_workers", "stale_copy")
def counts_scale_reaches():
    """Thinks that the new scale reaches persistent workers."""
    return counts(f=30)


@wrong("counts_with_workers", "stale_copy")
def counts_copied_at_build():
    """Thinks that the copies are made when the loader is built."""
    return counts(f=1)


@wrong("counts_with_workers", "cache_is_lost")
def counts_each_reads_all():
    """Thinks that each worker reads every index."""
    return counts(d=72, e=24)


@wrong("counts_with_workers", "cache_is_lost")
def counts_cache_survives():
    """Thinks that the cache survives new workers."""
    return counts(d=12)


@wrong("counts_with_workers", "whole_stream")
def counts_batches_not_samples():
    """Counts batches in place of samples."""
    return counts(a=6, c=1)
