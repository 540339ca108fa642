"""Cases, known mistakes and hints: a package for each chapter, and in it a file for each exercise.

What several chapters share is beside this file: `how` has rules on how a result is reached, and
`training_fixture` and `trained_models` serve the checks on training.

May import `grading`, `reference`, `ranks`, and the modules that lessons use.
"""

from importlib import import_module

from helpers.curriculum import chapter_of, module_of
from helpers.grading import Exercise, Result
from helpers.tools import MissingToolError, require_tools, tools_providing

DEVICES_ARE_TAUGHT_IN = 3


def find_exercise(name: str) -> Exercise:
    """Imports that exercise alone.

    Raises LookupError for an unknown name, and MissingToolError if its chapter imports an absent tool.
    """
    try:
        exercise: Exercise = getattr(import_module(f"helpers.checks.{module_of(name)}"), name)
    except ModuleNotFoundError as error:
        require_tools(*tools_providing(error.name))
        raise
    exercise.any_device = chapter_of(name).number >= DEVICES_ARE_TAUGHT_IN
    return exercise


def unavailable(name: str) -> Result | None:
    """The verdict on any answer to an exercise whose tools this machine lacks."""
    try:
        require_tools(*find_exercise(name).needs)
    except MissingToolError as error:
        return Result(name, "unavailable", str(error))
    return None
