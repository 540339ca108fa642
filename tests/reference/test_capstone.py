from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from helpers import run_ranks
from helpers.checks.capstone import drill_outcomes
from helpers.checks.capstone.models import examples, new_model, new_optimizer
from helpers.checks.multi_node.models import flat_weights
from helpers.grading import Draw
from helpers.reference.capstone import restore_run, rows_for_step, shared_step, train_job

RECIPE = {"steps": 4, "batch": 7, "lr": 0.8, "max_norm": 0.4, "seed": 1}
X, Y = examples(Draw(0), [5, 0, 3, 4, 2, 5, 1, 0, 4])


@given(st.integers(1, 20), st.integers(1, 30), st.integers(0, 99))
def test_the_batches_joined_are_one_whole_epoch_after_another(n, batch, seed):
    stream = torch.cat([rows_for_step(n, batch, step, seed) for step in range(n)])
    assert torch.equal(stream.view(batch, n).sort().values, torch.arange(n).expand(batch, n))
    assert torch.equal(stream, rows_for_step(n, n * batch, 0, seed))


def test_a_trainer_with_no_bug_passes_both_drills():
    assert drill_outcomes.caught_by("") == "neither"


def plain_loop():
    optimizer, losses = new_optimizer(model := new_model()), []
    for group in optimizer.param_groups:
        group["lr"] = RECIPE["lr"]
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, RECIPE["steps"])
    for step in range(RECIPE["steps"]):
        rows = rows_for_step(len(X), 7, step, 1)
        optimizer.zero_grad()
        (loss := F.cross_entropy(model(X[rows]).mT, Y[rows])).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), RECIPE["max_norm"])
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses, flat_weights(model)


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "accumulate"), [(1, 3), (3, 2)])
def test_any_layout_equals_a_plain_loop_on_the_whole_batch(tmp_path, ranks, accumulate):
    def job():
        parts = SimpleNamespace(rows_for_step=rows_for_step, shared_step=shared_step, restore_run=restore_run)
        optimizer = new_optimizer(model := new_model())
        losses = train_job(model, optimizer, X, Y, RECIPE, tmp_path / "run.pt", parts, accumulate, 3)
        return losses, flat_weights(model)

    losses, weights = plain_loop()
    for found_losses, found_weights in run_ranks(job, ranks, patience=60):
        assert found_losses == pytest.approx(losses, rel=1e-5)
        torch.testing.assert_close(found_weights, weights)
    optimizer = new_optimizer(model := new_model(seed=2))
    assert restore_run(tmp_path / "run.pt", model, optimizer, RECIPE) == 4
    torch.testing.assert_close(flat_weights(model), weights)
    with pytest.raises(ValueError, match="differs in lr, dropout"):
        restore_run(tmp_path / "run.pt", model, optimizer, RECIPE | {"lr": 0.1, "dropout": None})
