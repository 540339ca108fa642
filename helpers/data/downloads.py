"""Whether downloads are wanted, and where they are kept."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def data_policy() -> str:
    """With "sample" nothing is downloaded, with "full" it has to be, and "" takes what it can get."""
    policy = os.environ.get("COURSE_DATA", "")
    if policy not in ("", "full", "sample"):
        raise ValueError(f"COURSE_DATA must be 'full' or 'sample', not {policy!r}.")
    return policy


def cache_root() -> Path:
    return Path(os.environ.get("COURSE_CACHE") or user_cache_path("strides-to-shards", appauthor=False))
