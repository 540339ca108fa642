"""Read a learner's source code, and make edited copies: without its debugging, or with one slip undone.

May import `execution`.
"""
