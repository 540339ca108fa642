"""Explain a failed case: name its cause, find the line, and show the evidence.

May import `grading.running`, and what that imports.
"""
