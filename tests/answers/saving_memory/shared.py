from tests.answers import right, wrong


def register(exercise, make, **mistakes):
    for bug, mistake in mistakes.items():
        answer = make(bug)
        answer.__name__ = f"{make.__name__}_{bug}"
        (wrong(exercise, mistake) if mistake else right(exercise))(answer)
