from tests.answers import right, wrong
from tests.answers.pytorch_source.shared import ENTRIES


@right("five_entries")
def in_capitals():
    return {key: f" {value.upper()}" for key, value in ENTRIES.items()}


@wrong("five_entries", "square_function")
def follows_the_call():
    return ENTRIES | {"square: function": "pow_Tensor_Scalar_out"}
