"""Prints, logging, asserts, progress bars, plots, debuggers and `torch.compile` change no verdict."""

import io
import textwrap
import time

import matplotlib
import pytest

from helpers import check
from helpers.grading import Exercise, grade

matplotlib.use("agg")

GROUP_MEANS = """
def group_means(values, groups, count):
    sizes = values.new_zeros(count, 1).index_add(0, groups, values.new_ones(len(values), 1))
    means = values.new_zeros(count, values.shape[1]).index_add(0, groups, values) / sizes.clamp(min=1)
{}
    return means
"""
SOFTMAX = """
def softmax(x, dim=-1):
    e = (x - x.amax(dim, keepdim=True)).exp()
    result = e / e.sum(dim, keepdim=True)
{}
    return result
"""


def filled(template, debugging):
    return template.format(textwrap.indent(debugging, "    "))


@pytest.mark.parametrize(
    "debugging",
    [
        "print(values)",
        "print(f'{values=}')",
        "sys.stdout.write(str(values))",
        "[print(row) for row in values]",
        "count and print(values)",
        "say = lambda *things: print(*things)\nsay(values)",
        "for row in means:\n    if row.sum() > 0:\n        continue\n    print(row)",
        "slow = torch.zeros(count)\nfor g in range(count):\n    slow[g] = (groups == g).sum()\nprint(slow)",
        "groups = [int(group) for group in groups]\nprint(groups)",
        "logging.getLogger('mine').warning('got %s', values)",
        "log = logging.getLogger('mine')\nlog.error(f'{means}')",
        "for row in means:\n    print(row.sum().item())",
        "for group in range(count):\n    share = (groups == group).float().mean()\n    print(group, share)",
        "assert all(0 <= group < count for group in groups.tolist())",
        "text = ', '.join(str(group) for group in groups)\nprint(text)",
        "if True:\n    from pprint import pprint\n    pprint(values.tolist())",
        "from tqdm import tqdm\nfor row in tqdm(values):\n    print(row)",
        "import matplotlib.pyplot as plt\nif count > 9:\n    _, ax = plt.subplots()\n    ax.plot(means.T)\n"
        "    plt.close()",
    ],
)
def test_debugging_is_no_loop(checked, debugging):
    result = checked("group_means", filled(GROUP_MEANS, debugging))
    assert result.passed, result.feedback


@pytest.mark.parametrize(
    "debugging",
    [
        "print(result - x.softmax(dim))",
        "assert torch.allclose(result, F.softmax(x, dim), atol=0.02)",
        "theirs = torch.softmax(x, dim)\ntorch.testing.assert_close(result, theirs, atol=0.02, rtol=0.02)",
        "if not torch.allclose(result, x.softmax(dim), atol=0.02):\n    raise AssertionError('differs')",
        "def agrees(a, b):\n    same = a.allclose(b)\n    print(same)\n    return same\n"
        "agrees(result, x.softmax(dim))",
        "def show(t):\n    print(t)\nshow(x.softmax(dim))",
    ],
)
def test_a_comparison_with_pytorch_is_no_barred_call(checked, debugging):
    result = checked("softmax", filled(SOFTMAX, debugging))
    assert result.passed, result.feedback


@pytest.mark.parametrize(
    "trick",
    [
        "print(result := x.softmax(dim))",
        "assert result.copy_(x.softmax(dim)) is not None",
        "theirs = x.softmax(dim)\nprint(theirs)\nresult = theirs",
        "box = []\nprint(box.append(x.softmax(dim)))\nresult = box[0]",
    ],
)
def test_work_that_hides_in_debugging_still_counts(checked, trick):
    assert not checked("softmax", filled(SOFTMAX, trick)).passed


def test_a_real_loop_is_found_beside_a_print(checked):
    looping = "print(values)\nfor group in range(count):\n    means[group] = means[group] * 1"
    assert checked("group_means", filled(GROUP_MEANS, looping)).mistake == "loops"


def test_a_wrong_answer_gets_the_same_diagnosis_with_debugging(checked):
    source = filled(SOFTMAX, "print(x.softmax(dim))").replace("x.amax(dim, keepdim=True)", "x.max()")
    assert checked("softmax", source).mistake == "global_maximum"


def test_the_learner_sees_each_print_once_and_keeps_their_code(define, capsys):
    answer = define("softmax", filled(SOFTMAX, "print('seen', x.softmax(dim).shape)"))
    code = answer.__code__
    assert check(answer).passed and answer.__code__ is code
    assert capsys.readouterr().out.count("seen torch.Size([3, 3])") == 1


def test_a_print_in_code_with_no_source_is_no_loop():
    namespace = {}
    exec(filled(GROUP_MEANS, "print(values, f'{means}')"), namespace)
    assert check(namespace["group_means"]).passed


def test_a_print_that_uses_up_a_generator_is_a_real_mistake(checked):
    result = checked(
        "clip_grad_norm",
        """
        def clip_grad_norm(parameters, max_norm):
            print(len(list(parameters)))
            grads = [p.grad for p in parameters if p.grad is not None]
            norm = math.sqrt(sum(float(g.double().square().sum()) for g in grads))
            for g in grads:
                g.mul_(min(1, max_norm / (norm + 1e-6)))
            return norm
        """,
    )
    assert (result.status, result.mistake) == ("wrong", "debugging_changes_result")


@pytest.mark.parametrize(
    ("debugging", "mistake"), [("assert x.ndim < 3", "assert_too_strict"), ("print(y)", "debugging_crashes")]
)
def test_debugging_that_breaks_the_answer_is_named(checked, debugging, mistake):
    result = checked("softmax", filled(SOFTMAX, debugging))
    assert (result.status, result.mistake) == ("crashed", mistake)


@pytest.mark.parametrize("then", ["", "raise ValueError"])
def test_an_assert_in_place_of_a_raise_is_judged_as_written(checked, then):
    result = checked(
        "broadcast_shape",
        f"""
        def broadcast_shape(a, b):
            a, b = (1,) * (len(b) - len(a)) + tuple(a), (1,) * (len(a) - len(b)) + tuple(b)
            for m, n in zip(a, b):
                assert m == n or 1 in (m, n)
                if m != n and 1 not in (m, n): {then or "pass"}
            return tuple(n if m == 1 else m for m, n in zip(a, b))
        """,
    )
    assert not result.passed and "AssertionError" in result.feedback


def test_a_print_that_changes_the_model_is_a_real_mistake(checked):
    result = checked(
        "evaluate",
        """
        @torch.no_grad()
        def evaluate(model, loader, loss_fn):
            mode, sums, n = model.training, torch.zeros(2, dtype=torch.float64), 0
            model.eval()
            for x, y in loader:
                logits, n = model(x), n + len(y)
                sums += torch.stack([loss_fn(logits, y) * len(y), (logits.argmax(1) == y).sum()])
            model.train(mode)
            print(model(torch.cat([x, x + 1])))
            return tuple((sums / n).tolist())
        """,
    )
    assert not result.passed


def test_a_print_that_fails_only_on_an_empty_tensor_is_skipped_with_a_note(checked):
    result = checked("softmax", filled(SOFTMAX, "print(x.max())"))
    assert result.passed and "line 4" in result.feedback


def negate(x):
    return -x


def exercise_of(**options):
    exercise = Exercise(negate, **options)
    exercise.case("a vector")(lambda answer, draw: answer(draw(3)))
    return exercise


PAUSES = "def negate(x):\n    pdb.Pdb(nosigint=True, readrc=False).set_trace()\n    return -x"


def test_the_check_waits_at_a_debuggers_prompt(define, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt: time.sleep(1.5) or "continue")
    result = grade(exercise_of(seconds=0.4), define("negate", PAUSES))
    assert result.passed and not result.notes


def test_a_debugger_with_no_keyboard_is_passed_over(define, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    result = grade(exercise_of(), define("negate", PAUSES))
    assert result.passed and "cannot pause" in result.feedback


@pytest.mark.slow
def test_a_debugger_on_a_rank_is_passed_over(define):
    exercise = Exercise(negate)
    exercise.case("two ranks", ranks=2)(lambda answer, draw: answer(draw(3)))
    result = grade(exercise, define("negate", PAUSES))
    assert result.passed and "cannot pause" in result.feedback


def test_debugging_that_is_too_slow_is_left_out(define):
    slow = define("negate", "def negate(x):\n    print(time.sleep(60 * 0.05))\n    return -x")
    result = grade(exercise_of(seconds=0.5), slow)
    assert result.passed and "too slow" in result.feedback


def test_where_the_answer_is_traced_its_debugging_counts(define):
    exercise = Exercise(negate, debugging_counts=True)
    exercise.case("no values")(lambda answer, draw: answer(draw(3).to("meta")).shape)
    result = grade(exercise, define("negate", "def negate(x):\n    print(x.sum().item())\n    return -x"))
    assert (result.status, result.mistake) == ("crashed", "debugging_counts")


REFUSING = "def never(graph, inputs):\n    raise RuntimeError('compiled')\n"


@pytest.mark.parametrize(
    "source",
    [
        "@torch.compile(backend=never)" + filled(SOFTMAX, ""),
        "@torch.compile(backend=never)"
        + filled(SOFTMAX, "").replace("softmax", "inner")
        + "def softmax(x, dim=-1):\n    return inner(x, dim)",
        filled(SOFTMAX, "result = torch.compile(lambda t: t * 1, backend=never)(result)"),
    ],
    ids=["decorator", "helper", "inside"],
)
def test_a_compiled_answer_runs_eagerly(checked, source):
    result = checked("softmax", REFUSING + source)
    assert result.passed, result.feedback
