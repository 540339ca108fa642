"""Run a case on an answer, within its time limit, and record the outcome.

May import `grading.source`, `grading.values`, the definition of an exercise, `ranks` and `execution`.
"""
