"""Tools for the course's authors: `course build`, the labs' starters, and the bundled CNN.

May import `checks`, and what that imports. No notebook imports it.
"""
