from tests.answers import right, wrong


def keep(exercise, name, mistake, answer):
    """A right answer if `mistake` is "", and one that only has to be refused if it is None."""
    answer.__name__ = name
    (right(exercise) if mistake == "" else wrong(exercise, mistake))(answer)


def threaded(body, grain=32768, n="n"):
    return f"parallel_for(0, {n}, {grain}, [&](int64_t begin, int64_t end) {{\n{body}\n}});\n"
