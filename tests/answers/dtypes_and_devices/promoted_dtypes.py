import torch

from tests.answers import right, wrong


@right("promoted_dtypes")
def dtypes_by_their_short_names():
    return {
        "pixels * 2": torch.uint8,
        "pixels * 2.0": torch.float,
        "pixels - mask.sum()": torch.uint8,
        "pixels - ids": torch.long,
        "ids * brain": torch.bfloat16,
        "half * (ids / 2)": torch.float,
        "half - ids.double().mean()": torch.half,
        "mask + mask": torch.bool,
    }


@right("promoted_dtypes")
def promoted_first():
    return {
        "pixels * 2": torch.uint8,
        "pixels * 2.0": torch.float32,
        "pixels - mask.sum()": torch.uint8,
        "pixels - ids": torch.int64,
        "ids * brain": torch.bfloat16,
        "half * (ids / 2)": torch.float32,
        "half - ids.double().mean()": torch.float16,
        "mask + mask": torch.bool,
    }


@right("promoted_dtypes")
def promoted_aliases():
    return promoted_first() | {"pixels - ids": torch.long, "pixels * 2.0": torch.float}


@wrong("promoted_dtypes", "bools_stay_bools")
def promoted_bools_count():
    """Thinks that bools add as in Python."""
    return promoted_first() | {"mask + mask": torch.int64}


@wrong("promoted_dtypes", "sum_has_no_axes")
def promoted_ignores_rank():
    """Lets a tensor with no axes widen the result."""
    return promoted_first() | {
        "pixels - mask.sum()": torch.int64,
        "half - ids.double().mean()": torch.float64,
    }


@wrong("promoted_dtypes", "python_float")
def promoted_python_double():
    """Thinks that a Python float gives float64."""
    return promoted_first() | {"pixels * 2.0": torch.float64}


@wrong("promoted_dtypes", "true_division")
def promoted_division_stays_integer():
    """Forgets that / gives float32."""
    return promoted_first() | {"half * (ids / 2)": torch.float16}
