import copy

from tests.answers import wrong


def with_options(exercise, mistake, function, **options):
    def answer(*arguments):
        return function(*arguments, **options)

    answer.__name__ = "_".join([mistake, *options])
    wrong(exercise, mistake)(answer)


def eval_copy(model):
    return copy.deepcopy(model).eval()
