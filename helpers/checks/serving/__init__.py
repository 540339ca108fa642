"""The checks of chapter 31: a file for each exercise.

No check starts a server or reads a clock: time is a number that the cases pass in.
"""
