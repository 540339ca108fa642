"""Run a learner's code: in a child process, under a limit on its work, with tracebacks cut to its own lines.

Imports nothing else of the course, and never torch.
"""
