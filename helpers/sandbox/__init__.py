"""Confine a child process to its own scratch folder.

May import `execution` and `curriculum`. Knows nothing of grading, and never imports torch.
"""

from helpers.sandbox.choice import choose_sandbox, unconfined
from helpers.sandbox.sandbox import Sandbox

__all__ = ["Sandbox", "choose_sandbox", "unconfined"]
