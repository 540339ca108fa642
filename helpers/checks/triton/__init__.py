"""The checks of chapter 28: a file for each exercise.

Every answer is run in Triton's interpreter, on the CPU, with its memory guarded.
"""
