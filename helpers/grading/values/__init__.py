"""Record, compare and format the values that an answer is given and returns.

May import `grading.result`.
"""
