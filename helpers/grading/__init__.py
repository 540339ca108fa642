"""The engine that checks an answer. It knows no exercise.

To write an exercise:  the names below, and `lockstep` and `transfers` for cases on ranks.
Instruments, which lessons use too:  `probes`, `memory` and `sharded`. They import nothing of the engine.
The engine itself:  `verdict`, which uses `diagnosis`, `running`, `source` and `values`, in that order.

May import `ranks`, `device`, `execution` and `lesson_output`.
"""

from typing import TYPE_CHECKING

import lazy_loader

from helpers.grading.result import Result

if TYPE_CHECKING:
    from helpers.grading.barred_calls import Bar
    from helpers.grading.exercise import Exercise
    from helpers.grading.prediction import Prediction
    from helpers.grading.running.answer import Answer, Draw, require
    from helpers.grading.verdict import grade

__all__ = ["Answer", "Bar", "Draw", "Exercise", "Prediction", "Result", "grade", "require"]

# Loaded on first use, so that the parent of a grading run can read results without importing torch.
__getattr__, __dir__, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "barred_calls": ["Bar"],
        "exercise": ["Exercise"],
        "prediction": ["Prediction"],
        "running.answer": ["Answer", "Draw", "require"],
        "verdict": ["grade"],
    },
)
