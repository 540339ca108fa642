"""The rule for an answer that is given a generator to draw from."""

from helpers.grading import Answer, require


def require_seeded(answer: Answer, first: object, again: object, other: object) -> None:
    """`first` and `again` are the epochs from generators with one seed, and `other` from another seed."""
    message = "You draw from a global generator. Pass `generator=` to every random call."
    require(not answer.used_global_generator, "global_generator", message)
    message = "Generators with equal seeds must give equal epochs, and with different seeds different ones."
    require(first == again != other, "ignores_generator", message)
