"""Runs at the start of each Python process of a test run, which has this folder on its PYTHONPATH.

Garbage collection is half of the cost of importing torch and exiting, which tests do hundreds of times.
"""

import atexit
import gc

gc.set_threshold(100_000, 10, 10)
atexit.register(gc.freeze)
