"""The implementations that exercises are checked against: a module per chapter.

`course build` copies each marked region, whole, into its solution's answer cell.

May import `data` and `gpt`. Knows nothing of grading.
"""
