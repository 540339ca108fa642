"""An exercise whose answer is a dictionary of predictions, each of which the check then measures."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any

from helpers.grading.exercise import Case, Exercise
from helpers.grading.running.answer import Answer, Draw, require


class Prediction(Exercise):
    def __init__(self, reference: Callable[[], dict[str, Any]], *, hints: Sequence[str] = ()) -> None:
        super().__init__(reference, hints=hints, compared=False, seconds=120)
        self.ids: dict[str, str] = {}

    def item(self, key: str, mistake: str, measure: Callable[[], object], explanation: str) -> None:
        """`explanation` is shown for a wrong prediction, so it should teach without telling."""
        self.ids[key] = mistake
        judge = partial(self._judge, key, measure, explanation)
        self.cases.append(Case(f"your prediction for {key!r}", judge))

    def items_measured_by(self, measure: Callable[..., object]) -> Callable[..., None]:
        """Gives `add(key, mistake, *arguments, explanation)`, for items that share one measurement."""

        def add(key: str, mistake: str, *rest: Any) -> None:
            *arguments, explanation = rest
            self.item(key, mistake, partial(measure, *arguments), explanation)

        return add

    def _judge(self, key: str, measure: Callable[[], object], why: str, answer: Answer, draw: Draw) -> None:
        predictions = answer()
        require(
            isinstance(predictions, dict), "wrong_type", "Return the dictionary, with its `...` filled in."
        )
        require(key in predictions, "missing_item", f"The key {key!r} is gone. Keep the keys as they were.")
        if all(value is ... for value in predictions.values()):
            answer.run(_not_attempted)
        predicted = predictions[key]
        require(predicted is not ..., "unanswered", f"You have no prediction for {key!r} yet.")
        truth = measure()
        if isinstance(predicted, str):
            predicted = predicted.strip().lower()
        elif isinstance(predicted, list | tuple):
            predicted = tuple(predicted)
        is_number = isinstance(truth, Real) and isinstance(predicted, Real)
        kind = "number" if isinstance(truth, int | float) else type(truth).__name__
        kind += ", such as (5,) with its comma" * isinstance(truth, tuple)
        evidence = f"you predicted {predicted!r}"
        require(is_number or type(predicted) is type(truth), "wrong_type", f"Predict a {kind}.", evidence)
        require(predicted == truth, self.ids[key], why, f"{evidence}, and the measurement disagrees")


def _not_attempted() -> None:
    raise NotImplementedError
