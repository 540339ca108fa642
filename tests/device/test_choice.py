import pytest
import torch

from helpers.device import choice, choose_device, stop_practice_device


@pytest.fixture
def offered(monkeypatch):
    monkeypatch.delenv("COURSE_DEVICE", raising=False)
    choice.agrees_with_cpu.cache_clear()
    yield lambda device: monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: device)
    choice.agrees_with_cpu.cache_clear()


def test_an_accelerator_that_trains_like_the_cpu_is_chosen(offered):
    offered(torch.device("cpu", 0))
    assert choose_device() == torch.device("cpu", 0)


@pytest.mark.parametrize("device", [None, torch.device("meta")], ids=["none", "one that cannot compute"])
def test_otherwise_the_cpu_is(offered, device):
    offered(device)
    assert choose_device() == torch.device("cpu")


def test_an_accelerator_that_computes_wrongly_is_passed_over(offered, monkeypatch):
    step = choice._weights_after_a_step
    monkeypatch.setattr(
        choice, "_weights_after_a_step", lambda d: [w + 0.1 * (d.index == 0) for w in step(d)]
    )
    offered(torch.device("cpu", 0))
    assert choose_device() == torch.device("cpu")


def test_the_choice_draws_no_random_number(offered):
    offered(torch.device("cpu", 0))
    before = torch.get_rng_state()
    choose_device()
    assert torch.equal(torch.get_rng_state(), before)


def test_the_setting_overrides_the_choice(offered, monkeypatch):
    offered(torch.device("cpu", 0))
    monkeypatch.setenv("COURSE_DEVICE", "cpu")
    assert choose_device() == torch.device("cpu")
    monkeypatch.setenv("COURSE_DEVICE", "practice")
    assert str(choose_device()) == "practice:0"
    stop_practice_device()
    monkeypatch.setenv("COURSE_DEVICE", "gpu")
    with pytest.raises(ValueError, match="COURSE_DEVICE=gpu names no device"):
        choose_device()
