"""Slips that the engine names in any exercise. The ones here have no mistakes or causes of their own."""

import pytest
import torch

from helpers.grading import Exercise, grade


def centre(x, scale=2.0):
    return (x - x.mean(1, keepdim=True)) * scale


def positive_part(x):
    return x.clamp(min=0, max=1)


def shares(numbers):
    numbers = list(numbers)
    return [number / sum(numbers) for number in numbers]


def buckets(numbers, count):
    return [[number for number in numbers if number % count == i] for i in range(count)]


def rate(step, warmup):
    return step / warmup if step < warmup else 0.5


def backwards(items):
    return items[::-1]


def predict(model, x):
    return model(x)


CALLS = {
    centre: lambda draw: [(draw(3, 3),), (draw(3, 5), 3.0)],
    positive_part: lambda draw: [(2 * draw(9),)],
    shares: lambda draw: [([1.0, 2.0, 4.0],), (iter([3.0, 5.0, 9.0]),)],
    buckets: lambda draw: [([1, 2, 3, 4, 8], 3)],
    rate: lambda draw: [(3, 7), (5, 9), (7, 7)],
    backwards: lambda draw: [([4, 1, 7],)],
    predict: lambda draw: [(torch.nn.Linear(3, 2), draw(3))],
}


def exercise_for(reference):
    exercise = Exercise(reference)
    for n in range(len(CALLS[reference](lambda *shape: torch.zeros(shape)))):
        exercise.case(f"case {n}")(lambda answer, draw, n=n: answer(*CALLS[reference](draw)[n]))
    return exercise


@pytest.mark.parametrize(
    ("reference", "source", "mistake"),
    [
        (backwards, "(items):\n return list(items).reverse()", "no_return"),
        (backwards, "(items):\n out = list(items).reverse()\n return out[:]", "uses_none"),
        (backwards, "(items):\n return list(list(items).reverse())", "uses_none"),
        (
            backwards,
            "(items):\n out = []\n for i in items:\n  out = out.insert(0, i)\n return out",
            "uses_none",
        ),
        (shares, "(numbers):\n total = sum(numbers)\n return [n / total for n in numbers]", "spent_iterator"),
        (shares, "(n):\n f = map(float, n)\n t = sum(f)\n return [i / t for i in f]", "spent_iterator"),
        (shares, "(n):\n f = (i for i in n)\n return [f[0]]", "iterator_as_list"),
        (buckets, "(n, c):\n b = [[]] * c\n for i in n:\n  b[i % c].append(i)\n return b", "repeated_object"),
        (positive_part, "(x):\n return torch.maximum(x, 0)", "number_for_tensor"),
        (positive_part, "(x):\n return torch.max(x, 0.0)", "number_for_tensor"),
        (positive_part, "(x):\n return x / torch.sqrt(len(x))", "number_for_tensor"),
        (positive_part, "(x):\n return x / len(x).sqrt()", "number_for_tensor"),
        (positive_part, "(x):\n return torch.where((x > 0).float(), x, 0)", "mask_not_bool"),
        (positive_part, "(x):\n return x.masked_fill((x < 0).float(), 0)", "mask_not_bool"),
        (positive_part, "(x):\n y = x.clamp(max=1)\n y[(x < 0).long()] = 0\n return y", "mask_not_bool"),
        (backwards, "(items):\n return list(items).sort(key=items.index)[:]", "uses_none"),
        (centre, "(x, scale=2.0):\n return x - x.mean(1, keepdim=True) / 1 * scale", "operator_precedence"),
        (positive_part, "(x):\n return x * (1 - (x < 0))", "arithmetic_on_bools"),
        (positive_part, "(x):\n return x[torch.zeros(9)]", "index_not_integer"),
        (positive_part, "(x):\n return x * (x > 0).mean()", "needs_floats"),
        (positive_part, "(x):\n return torch.eye(9).double() @ x", "mixed_dtypes"),
        (positive_part, "(x):\n return x * (x > 0 & x < 1) + (x >= 1)", "bitwise_on_floats"),
        (positive_part, "(x):\n return x if x > 0 else 0", "tensor_as_condition"),
        (positive_part, "(x):\n x.clamp(0, 1)\n return x", "result_dropped"),
        (centre, "(x):\n return 2 * (x - x.mean(1, keepdim=True))", "wrong_signature"),
        (centre, "(scale=2.0, x=None):\n return x", "wrong_signature"),
        (centre, "(x, scale=1.0):\n return (x - x.mean(1, keepdim=True)) * scale", "wrong_default"),
        (centre, "(x, scale=2.0):\n return x - x.mean(1, keepdim=True) * scale", "operator_precedence"),
        (centre, "(x, scale=2.0):\n return (x - x.mean(1)) * scale", "no_keepdim"),
        (centre, "(x, scale=2.0):\n return (x - x.mean(0, keepdim=True)) * scale", "wrong_dim"),
        (centre, "(x, scale=2.0):\n return (x - x.sum(1, keepdim=True)) * scale", "wrong_function"),
        (centre, "(x, scale=2.0):\n return (x + x.mean(1, keepdim=True)) * scale", "wrong_operator"),
        (rate, "(step, warmup):\n return (step + 1) / warmup if step < warmup else 0.5", "off_by_one"),
        (rate, "(step, warmup):\n return (1 + step) / (1 + warmup) if step < warmup else 0.5", "off_by_one"),
        (rate, "(step, warmup):\n return step / warmup if step <= warmup else 0.5", "off_by_one"),
        (backwards, "(items):\n return [items[-1 - i] for i in range(len(items) - 1)]", "off_by_one"),
        (backwards, "(items):\n out = []\n for i in items:\n  out.insert(0, i)\n  return out", "indentation"),
        (predict, "(model, x):\n return nn.Linear(3, 2)(x.detach())", "unused_argument"),
    ],
)
def test_a_common_slip_is_named(define, reference, source, mistake):
    result = grade(exercise_for(reference), define("answer", f"def answer{source}"))
    assert result.mistake == mistake, result.feedback


def test_a_slip_is_found_in_a_helper_and_quoted_with_its_line(define):
    source = "def means(x):\n return x.mean(1)\ndef answer(x, scale=2.0):\n return (x - means(x)) * scale"
    explanation = grade(exercise_for(centre), define("answer", source)).explanation
    assert explanation.startswith("Line 2: `x.mean(1)` drops the dimension")


def test_a_harmless_repetition_is_not_blamed(define):
    source = "def answer(x, scale=2.0):\n return torch.stack([x] * 2).mean(0).sin()"
    assert grade(exercise_for(centre), define("answer", source)).mistake is None


def test_the_learners_own_error_message_is_not_explained(define):
    source = "def answer(x):\n raise ValueError('x must be Tensor, not int')"
    assert grade(exercise_for(positive_part), define("answer", source)).mistake is None


def test_the_wrong_signature_is_set_beside_the_right_one(define):
    result = grade(exercise_for(centre), define("answer", "def answer():\n pass"))
    assert "`centre(x, scale=2.0)`" in result.explanation


def test_a_first_attempt_gets_its_most_basic_mistake(checked):
    source = "def contiguous_strides(shape):\n return tuple(math.prod(shape[i:]) for i in range(len(shape)))"
    assert checked("contiguous_strides", source).mistake == "includes_own_size"


def test_a_model_from_the_notebook_is_not_taken_for_a_cut_graph(checked):
    result = checked(
        "loss_and_confidence",
        """
        mine = nn.Linear(4, 3)
        def loss_and_confidence(model, x, targets):
            return F.cross_entropy(mine(x), targets), mine(x).detach().softmax(1).amax(1)
        """,
    )
    assert "`model` is never called" in result.explanation and "gradient" not in result.explanation


def test_a_library_that_is_called_wrongly_is_no_wrong_signature(define):
    answer = define("answer", "import functools\nanswer = functools.partial(F.gelu, None, None)")
    assert grade(exercise_for(positive_part), answer).mistake is None
