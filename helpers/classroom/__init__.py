"""Grade saved labs, each in a confined process: `course check` and `course grade`.

Reading:  `collection` finds the files, and `submission` reads one.
Running:  `runner` starts a child, whose `session` runs the cells in a `kernel` and checks the answers.
Results:  `marking` makes a grade, `batch` does so for a class, and `pages` and `gradebook` hand them on.

May import `checks`, `sandbox`, and what those import.
"""

from helpers.classroom.runner import LabReport, grade_file
from helpers.classroom.submission import SubmissionError

__all__ = ["LabReport", "SubmissionError", "grade_file"]
