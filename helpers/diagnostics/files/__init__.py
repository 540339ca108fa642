"""Keeps a run from changing the files that it finds.

`overlay` decides where a write goes. `protection` and `libraries` intercept the calls that Python makes. On
Linux, `supervisor` intercepts the system calls, and `programs` decides how another program may start.
"""
