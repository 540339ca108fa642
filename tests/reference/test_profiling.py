import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.profiler import profile
from torch.testing import assert_close

from helpers.data import normalise
from helpers.reference import profiling

durations = st.lists(st.integers(1, 99), min_size=1, max_size=8)


@given(durations, durations)
def test_the_timer_finds_the_median_of_the_timed_jobs(warmup, timed):
    jobs, queue, done = iter(warmup + timed), [500], []

    def synchronize():
        done.extend(queue)
        queue.clear()

    found = profiling.time_on_device(
        lambda: queue.append(next(jobs)), lambda: sum(done), synchronize, len(warmup), len(timed)
    )
    assert found == torch.tensor(timed).double().quantile(0.5)


@given(st.floats(0.1, 10), st.integers(0, 42), st.sets(st.integers(0, 41), max_size=4))
def test_the_speedup_survives_a_jump_and_hiccups_anywhere(speedup, jump, hiccups):
    spent = []

    def work(cost):
        return lambda: spent.append(
            cost * (3 if len(spent) >= jump else 1) * (50 if len(spent) in hiccups else 1)
        )

    assert profiling.fair_speedup(work(speedup), work(1), lambda: sum(spent), 21) == pytest.approx(speedup)


def test_self_times_are_the_profilers_own():
    with profile() as run:
        nn.Sequential(nn.Linear(30, 30), nn.GELU())(torch.ones(30, 30)).softmax(1)
    events = [(event.name, event.time_range.start, event.time_range.end) for event in run.events()]
    expected = {entry.key: entry.self_cpu_time_total for entry in run.key_averages()}
    assert dict(profiling.costliest_ops(events, len(events))) == pytest.approx(expected, abs=1e-2)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=6))
def test_the_lean_step_is_a_plain_gradient_step(indices):
    torch.manual_seed(0)
    model, images, labels = nn.Linear(6, 3), torch.randint(256, (10, 2, 3)).byte(), torch.arange(10) % 3
    before = copy.deepcopy(model)
    logits = before(normalise(images).flatten(1)[indices])
    expected = F.cross_entropy(logits, labels[indices])
    expected.backward()
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    loss, right = profiling.lean_step(model, optimizer, images, labels, torch.tensor(indices))
    assert_close((loss, model.weight), (expected, before.weight - before.weight.grad))
    assert right == sum(int(row.argmax() == labels[i]) for row, i in zip(logits, indices, strict=True))
