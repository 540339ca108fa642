"""Keeps a run from changing the files that it finds.

`overlay` and `faking` decide what a call does, and keep that in the `journal`. `protection`, `looking` and
`libraries` intercept the calls that Python makes. On Linux, `supervisor` intercepts the system calls, and
`programs` decides how another program may start.
"""
