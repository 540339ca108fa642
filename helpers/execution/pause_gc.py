"""The fork server's first import. Garbage collection would only slow down its loading of torch."""

import gc
import os


def _resume() -> None:
    gc.freeze()  # A collection would touch, and so copy, every page shared with the fork server.
    gc.enable()


gc.disable()
os.register_at_fork(after_in_child=_resume)
