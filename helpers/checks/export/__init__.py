"""The checks of chapter 29: a file for each exercise.

An export takes seconds, so a check makes few, and tells the mistakes apart by examining what was exported.
"""
