"""Watching changes nothing, is bounded, and leaves nothing behind."""

import builtins
import gc
import random
import time

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from helpers import diagnose
from helpers.device import count_syncs, practice_device, stop_practice_device
from helpers.diagnostics.observing import limits
from helpers.diagnostics.rules.no_step import NoStep
from tests.diagnostics.training import batches, mlp, step, train, watched


class Noisy(nn.Module):
    def __init__(self, generator):
        super().__init__()
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), 1)
        self.draw = lambda: torch.rand(1, generator=generator) + random.random() + np.random.rand()

    def forward(self, x):
        is_padding = torch.arange(x.shape[1]).expand(len(x), -1) > 2
        return self.encoder(x, src_key_padding_mask=is_padding) + torch.rand(6) + self.draw()


def noisy_run(results):
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    model = Noisy(torch.Generator().manual_seed(0))
    optimizer = torch.optim.AdamW(model.parameters())
    for x in torch.randn(14, 4, 5, 6):
        step(optimizer, loss := (model.train()(x) - x).square().mean())
        with torch.no_grad():
            results += [loss.item(), model.eval()(x).sum().item()]
    results += [torch.rand(1).item(), random.random(), np.random.rand()]


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_losses_and_random_streams_are_the_same_bit_for_bit():
    noisy_run(plain := [])
    report = watched(noisy_run, seen := [])
    assert seen == plain
    assert not any("mixes samples" in gap for gap in report.not_observed)


def test_it_keeps_no_more_objects_after_more_steps():
    counts = []

    def long_run():
        optimizer = torch.optim.Adam((model := mlp()).parameters())
        for number in range(1, 401):
            ((x, y),) = batches(1)
            step(optimizer, nn.CrossEntropyLoss()(model(x), y))
            with torch.no_grad():
                nn.CrossEntropyLoss()(model(x + 1), y)
            if number in (100, 400):
                gc.collect()
                counts.append(len(gc.get_objects()))

    watched(long_run)
    assert counts[1] - counts[0] < 100


@pytest.mark.parametrize(
    ("slip", "ids"),
    [
        (None, []),
        ("no zero_grad", ["no_zero_grad"]),
        ("softmax over the batch", ["samples_mixed"]),
        ("overlap", ["data_leak"]),
    ],
)
@pytest.mark.parametrize("starts_inside", [True, False])
def test_on_the_practice_device(slip, ids, starts_inside):
    try:
        device = None if starts_inside else practice_device()
        assert watched(lambda: train(slip, device or practice_device())).ids == ids
        with pytest.raises(RuntimeError, match="same device"):
            torch.ones(2, device=practice_device()) + torch.ones(2)
    finally:
        stop_practice_device()
    assert torch._C._len_torch_function_stack() == 0
    graphs = []
    torch.compile(lambda x: x + 1, backend=lambda graph, _: graphs.append(graph) or graph)(torch.ones(1))
    torch.compiler.reset()
    assert len(graphs) == 1


def test_it_adds_no_sync_to_the_practice_devices_count():
    try:
        device = practice_device()
        with count_syncs() as plain:
            train(None, device)
        with count_syncs() as seen:
            watched(train, None, device)
    finally:
        stop_practice_device()
    assert repr(seen) == repr(plain)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="It needs a GPU.")
@pytest.mark.parametrize(
    ("slip", "ids"),
    [
        (None, []),
        ("root of zero", ["nonfinite"]),
        ("softmax over the batch", ["samples_mixed"]),
        ("overlap", ["data_leak"]),
    ],
)
def test_on_cuda(slip, ids):
    assert watched(train, slip, "cuda").ids == ids


def test_a_compiled_model_runs_eagerly_and_the_report_says_so():
    def compiled():
        optimizer = torch.optim.SGD((model := torch.compile(mlp())).parameters(), 0.1)
        for x, y in batches():
            F.cross_entropy(model(x), y).backward()
            optimizer.step()

    report = watched(compiled)
    assert report.ids == ["no_zero_grad"]
    assert any("torch.compile" in gap for gap in report.not_observed)


def test_it_stops_after_exactly_so_many_steps():
    report = watched(train, steps=10)
    assert (report.steps, report.ending, report.findings) == (10, "stopped", [])
    assert any("after step 10" in gap for gap in report.not_observed)


def test_a_loop_that_never_steps_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "BACKWARD_PASSES_WITHOUT_A_STEP", 300)

    def forever():
        optimizer, ((x, y),) = torch.optim.SGD((model := mlp()).parameters(), 0.1), batches(1)
        while True:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()

    report = watched(forever)
    assert [(f.id, f.certain) for f in report.findings] == [("no_step", True)]
    assert "never trained" in report.summary


def test_so_is_one_that_only_waits():
    assert "0.3 seconds with no step" in watched(time.sleep, 600, patience=0.3).summary


def test_the_context_manager_sees_what_an_earlier_cell_made(capsys):
    optimizer = torch.optim.SGD((model := mlp()).parameters(), 0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
    with diagnose() as report:
        for x, y in batches():
            step(optimizer, F.cross_entropy(model(x), y))
    assert (report.ids, scheduler.last_epoch) == (["scheduler_misused"], 0)
    assert capsys.readouterr().out == f"{report}\n"


def test_after_a_crash_it_reports_raises_and_restores_everything(capsys):
    def state():
        hooks = [
            dict(value)
            for name, value in vars(nn.modules.module).items()
            if name.startswith("_global_") and isinstance(value, dict)
        ]
        return (
            builtins.open,
            torch.load,
            torch.compile,
            nn.utils.clip_grad_norm_,
            torch.utils.data.DataLoader.__iter__,
            hooks,
        )

    before = state()
    with pytest.raises(RuntimeError, match="shapes cannot"), diagnose() as report:
        train("no zero_grad")
        mlp()(torch.ones(2, 5))
    assert (report.ids, report.ending, report.exit_code) == (["no_zero_grad"], "crashed", 1)
    assert "no_zero_grad" in capsys.readouterr().out
    assert state() == before and torch._C._len_torch_function_stack() == 0


def test_a_fault_of_a_rule_is_reported_and_does_not_end_the_run(monkeypatch):
    monkeypatch.setattr(NoStep, "on_backward", lambda *_: 1 / 0)
    with diagnose() as report:
        train()
    assert report.ending == "finished"
    assert any("`no_step`" in gap and "ZeroDivisionError" in gap for gap in report.not_observed)


def test_the_users_own_interrupt_goes_on_after_the_report():
    with pytest.raises(KeyboardInterrupt), diagnose() as report:
        train("no zero_grad")
        raise KeyboardInterrupt
    assert (report.ids, report.ending) == (["no_zero_grad"], "stopped")


def test_bad_use_is_refused():
    with pytest.raises(ValueError, match="must be positive"), diagnose(steps=0):
        pass
    with pytest.raises(RuntimeError, match="inside another"), diagnose(), diagnose():
        pass
