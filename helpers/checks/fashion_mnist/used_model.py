"""A model that arrives in eval mode and with gradients, and the feedback on failing with it."""

from helpers.checks.training_fixture import TrainingFixture


def used_fixture() -> TrainingFixture:
    """As a model is after some training and a validation."""
    fixture = TrainingFixture().with_old_gradients()
    fixture.model.eval()
    return fixture


USED_MODEL = (
    "A fresh model works, but not one that arrives with gradients. Those must not enter the first step."
)
