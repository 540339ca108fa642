"""Right and wrong answers in many styles, a file for each exercise, as in `helpers/checks`.

They are model-written and model-labelled, nearly all from the lesson and the lab alone. `wrong` takes the id
of the mistake where the check names the true cause. Without an id, the answer only has to be refused.
"""

from importlib import import_module

from helpers.curriculum import module_of

RIGHT = []
WRONG = []


def load(exercise):
    """Add this exercise's answers to RIGHT and WRONG."""
    import_module(f"tests.answers.{module_of(exercise)}")


def right(exercise):
    def add(answer):
        RIGHT.append((exercise, answer))
        return answer

    return add


def wrong(exercise, mistake=None):
    def add(answer):
        WRONG.append((exercise, answer, mistake))
        return answer

    return add
