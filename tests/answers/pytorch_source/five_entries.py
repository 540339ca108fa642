from helpers.reference import pytorch_source as reference
from tests.answers import right, wrong

ENTRIES = reference.five_entries()


@right("five_entries")
def in_capitals():
    return {key: f" {value.upper()}" for key, value in ENTRIES.items()}


@wrong("five_entries", "square_function")
def follows_the_call():
    return ENTRIES | {"square: function": "pow_Tensor_Scalar_out"}
