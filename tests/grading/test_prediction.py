import numpy as np

from helpers.grading import Prediction, grade


def test_a_prediction_may_be_a_numpy_number():
    exercise = Prediction(lambda: {"count": 3}, hints=[])
    exercise.item("count", "miscounted", lambda: 3, "Count again.")
    assert grade(exercise, lambda: {"count": np.int64(3)}).passed
    assert grade(exercise, lambda: {"count": np.int64(4)}).mistake == "miscounted"
