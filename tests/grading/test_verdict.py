"""What `check` promises, whatever the exercise."""

import contextlib
import random
import sys
import threading
import time

import numpy as np
import pytest
import torch
import torch.distributed as dist

from helpers import check
from helpers.grading import Exercise, grade, require


def softmax(x, dim=-1):
    return (x - x.logsumexp(dim, keepdim=True)).exp()


def ramp(x):
    """A stand-in exercise, with no known mistakes of its own."""
    return x.cumsum(0)


@pytest.fixture
def exercise():
    made = Exercise(ramp, hints=[], seconds=0.5)
    made.case("a square")(lambda answer, draw: answer(draw(3, 3).requires_grad_() * 1))
    return made


@pytest.mark.parametrize(
    ("answer", "mistake"),
    [
        (lambda x: None, "no_return"),
        (lambda x: ramp(x).T, "transposed"),
        (lambda x: 3 * ramp(x), "constant_factor"),
        (lambda x: ramp(x) + 1, "constant_offset"),
        (lambda x: -ramp(x), "wrong_sign"),
        (lambda x: x.cumsum_(0), "changed_input"),
        (lambda x: ramp(x).detach(), "lost_gradient"),
        (lambda x: ramp(x).double(), "wrong_dtype"),
        (lambda x: ramp(x)[0], "wrong_shape"),
        (lambda x: ramp(x).tolist(), "wrong_type"),
        (lambda x: (ramp(x), torch.set_grad_enabled(False))[0], "grad_mode_left_off"),
        (lambda x: ramp(x).sin(), None),
        (None, "not_callable"),
    ],
)
def test_general_causes_belong_to_the_engine(exercise, answer, mistake):
    result = grade(exercise, answer)
    assert (result.status, result.mistake) == ("wrong", mistake)


def test_a_crash_shows_the_learners_line_and_no_cause():
    def typo(x, dim=-1):
        return x.exponent()

    result = check(typo, "softmax")
    assert (result.status, result.mistake) == ("crashed", None)
    assert "in typo: return x.exponent()" in result.feedback and "AttributeError" in result.feedback
    assert "scenario" not in result.feedback


def test_a_typo_in_one_branch_is_not_blamed_on_that_cases_clause():
    result = check(lambda x, dim=-1: softmax(x, dim) if x.abs().sum() < 99 else x.shfit(), "softmax")
    assert (result.status, result.mistake) == ("crashed", None)


def test_two_mistakes_name_one_of_the_two():
    def both(logits, targets, ignore_index=-100, label_smoothing=0.0):
        return -logits.log_softmax(1)[range(len(targets)), targets].sum()

    assert check(both, "cross_entropy").mistake == "sums"


def test_an_exit_is_a_crash(exercise):
    assert grade(exercise, lambda x: sys.exit(3)).status == "crashed"


def test_an_endless_loop_times_out_and_is_stopped(exercise):
    def spins(x):
        while True:
            pass

    threads = threading.active_count()
    assert grade(exercise, spins).status == "timed_out"
    time.sleep(0.2)
    assert threading.active_count() <= threads


@pytest.mark.slow
def test_a_rule_broken_on_one_rank_is_not_mistaken_for_a_deadlock():
    def scenario(answer, draw):
        require(answer(draw(2)).sum() < 99 or dist.get_rank() == 0, "too_large", "Too large.")
        dist.barrier()

    distributed = Exercise(ramp, hints=[], compared=False)
    distributed.case("two ranks", ranks=2)(scenario)
    result = grade(distributed, lambda x: x + 99)
    assert (result.status, result.mistake) == ("wrong", "too_large") and "on rank 1" in result.feedback


def test_a_fault_in_the_check_is_not_the_learners(exercise):
    exercise.case("broken")(lambda answer, draw: 1 / 0)
    result = grade(exercise, ramp)
    assert (result.status, result.mistake) == ("unavailable", None)
    assert "The check itself failed" in result.feedback


def session_state():
    return (
        torch.get_rng_state().tolist(),
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.is_grad_enabled(),
        torch.get_default_dtype(),
        torch.get_default_device(),
        torch.get_num_threads(),
        sys.getprofile(),
    )


@pytest.mark.parametrize("ending", [None, ValueError, KeyboardInterrupt])
def test_a_check_leaves_no_trace(ending):
    def vandal(x, dim=-1):
        torch.manual_seed(5), random.random(), np.random.rand()
        torch.set_default_dtype(torch.float64), torch.set_num_threads(3), torch.set_grad_enabled(False)
        if ending:
            raise ending

    before = session_state()
    with pytest.raises(KeyboardInterrupt) if ending is KeyboardInterrupt else contextlib.nullcontext():
        check(vandal, "softmax")
    assert session_state() == before


@contextlib.contextmanager
def float64_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "stray",
    [
        torch.no_grad,
        torch.inference_mode,
        float64_by_default,
        lambda: torch.device("meta"),
        lambda: torch.autocast("cpu"),
    ],
)
def test_a_stray_setting_changes_no_verdict(stray, monkeypatch):
    monkeypatch.setattr("helpers.grading.verdict._trusted_outcomes", {})
    with stray():
        before = session_state()
        assert check(softmax).passed
        assert (
            check(lambda x, dim=-1: x.exp() / x.exp().sum(dim, keepdim=True), "softmax").mistake == "no_shift"
        )
        assert session_state() == before


def test_the_learners_text_stays_text_in_html():
    def shouts(x, dim=-1):
        raise ValueError("<script>")

    html = check(shouts, "softmax")._repr_html_()
    assert "&lt;script&gt;" in html and "<script>" not in html


def test_a_class_of_static_methods_is_told_from_its_broken_starter():
    class Broken:
        @staticmethod
        def double(x):
            return x

    class Repaired:
        @staticmethod
        def double(x):
            return 2 * x

    exercise = Exercise(Repaired, hints=[])
    exercise.starter(Broken)
    exercise.case("a number")(lambda answer, draw: answer.run(answer.function.double, 3))
    assert [grade(exercise, answer).status for answer in (Broken, Repaired)] == ["not_attempted", "passed"]


@pytest.mark.parametrize("recorded", [True, False])
def test_a_number_for_a_tensor_is_blamed_on_the_graph_only_where_there_is_one(recorded):
    exercise = Exercise(lambda x: x.sum(), hints=[])
    exercise.case("a vector")(lambda answer, draw: answer(draw(3).requires_grad_(recorded)))
    result = grade(exercise, lambda x: x.sum().item())
    assert (result.mistake, "graph" in result.explanation) == ("returns_number", recorded)


@pytest.mark.parametrize(
    ("slip", "mistake"),
    [
        (lambda: np.random.default_rng(torch.tensor(3)), "seed_is_not_an_int"),
        (lambda: random.Random((1, 2)), "seed_is_not_an_int"),
        (lambda: torch.utils.data.get_worker_info().id, "not_in_a_worker"),
    ],
)
def test_errors_from_seeding_a_worker_are_explained(slip, mistake):
    assert check(lambda x, dim=-1: slip(), "softmax").mistake == mistake


def test_feedback_on_numbers_claims_no_more_than_was_seen():
    def double(n):
        return 2 * n

    doubling = Exercise(double, hints=[])
    for n in range(5):
        doubling.case(f"the number {n}")(lambda answer, draw, n=n: {"result": answer(n)})
    assert "Your wrong values are 3 times" in grade(doubling, lambda n: 6 * n if n > 1 else 2 * n).feedback
    assert "unless both sides are ints" in grade(doubling, lambda n: 4.0 * n // 2).feedback
