"""Observe the gradient of an answer that is a loss."""

from typing import Any

from torch import Tensor

from helpers.grading import Answer


def gradient_of_loss(answer: Answer, logits: Tensor, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
    loss = answer(logits.requires_grad_(), *args, **kwargs)
    return {"gradient of the logits": answer.gradient(loss, logits)}
