from tests.answers import right, wrong


@right("million_sums")
def sums_from_the_bits():
    fraction_bits = {"float16": 10, "bfloat16": 7, "float8_e4m3fn": 3, "float8_e5m2": 2}
    totals = {f"a running total in {name}": 2.0 ** (bits + 1) / 256 for name, bits in fraction_bits.items()}
    for name, gap in (("float16", 2), ("bfloat16", 16)):
        totals[f"the float32 total, cast to {name}"] = round(3906.25 / gap) * gap
    return totals | {"a running total in float32": 1e6 / 256}


RUN, CAST = "a running total in ", "the float32 total, cast to "
BITS = {"float16": 10, "bfloat16": 7, "float8_e4m3fn": 3, "float8_e5m2": 2}


@right("million_sums")
def million_first():
    return {
        RUN + "float32": 3906.25,
        RUN + "float16": 8,
        RUN + "bfloat16": 1,
        RUN + "float8_e4m3fn": 1 / 16,
        RUN + "float8_e5m2": 1 / 32,
        CAST + "float16": 3906,
        CAST + "bfloat16": 3904,
    }


@right("million_sums")
def million_formula():
    return million_first() | {RUN + k: 2.0 ** (f + 1 - 8) for k, f in BITS.items()}


@wrong("million_sums", "running_float16")
def million_stalls_early():
    """Stalls where the gap equals the term."""
    return million_first() | {RUN + k: 2.0 ** (f - 8) for k, f in BITS.items()}


@wrong("million_sums", "running_float16")
def million_stalls_late():
    """Takes 'less than half of the gap' literally, and forgets the tie."""
    return million_first() | {RUN + k: 2.0 ** (f + 2 - 8) for k, f in BITS.items()}


@wrong("million_sums", "running_float16")
def million_as_for_ones():
    """Copies the stalls for a term of 1."""
    return million_first() | {RUN + "float16": 2048, RUN + "bfloat16": 256}


@wrong("million_sums", "cast_to_float16")
def million_cast_exact():
    """Thinks that a cast loses nothing."""
    return million_first() | {CAST + "float16": 3906.25, CAST + "bfloat16": 3906.25}
