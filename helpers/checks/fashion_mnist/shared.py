from typing import Any

from helpers.checks.training_fixture import TrainingFixture


def used_fixture(**sgd_options: Any) -> TrainingFixture:
    """As a model is after some training and a validation."""
    fixture = TrainingFixture(**sgd_options)
    fixture.leave_old_gradients()
    fixture.model.eval()
    return fixture


USED_MODEL = (
    "A fresh model works, but not one that arrives with gradients. Those must not enter the first step."
)
