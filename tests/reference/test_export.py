"""The checks hold the ONNX and .pte references to eager mode, in the real runtimes. These are the rest."""

import pytest
import torch
from torch import nn

from helpers.checks.export.early_exit import BATCHES, THRESHOLD, WRONG_RULES
from helpers.reference.export import EarlyExit, PaddedPool, run_fixed_batches
from tests.conftest import ROOT, run_python


def test_padded_pool_is_an_embedding_bag():
    x, lengths = torch.randn(4, 6, 3), torch.tensor([2, 0, 6, 1])
    indices = torch.cat([6 * row + torch.arange(length) for row, length in enumerate(lengths)])
    expected = nn.functional.embedding_bag(indices, x.flatten(0, 1), lengths.cumsum(0) - lengths)
    torch.testing.assert_close(PaddedPool()(x, lengths), expected)


def test_the_exported_early_exit_does_not_run_the_other_branch():
    class Fails(nn.Module):
        def forward(self, x):
            return x.index_select(1, torch.full((2,), 9))

    sure, unsure = torch.tensor([[9.0, 0.0], [0.0, 9.0]]), torch.tensor([[9.0, 0.0], [0.0, 0.1]])
    program = torch.export.export(EarlyExit(nn.ReLU(), Fails(), 0.9), (unsure,)).module()
    assert torch.equal(program(sure), sure)
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        program(unsure)


def test_the_batches_tell_every_wrong_exit_rule_from_the_others():
    logits = [torch.tensor(probabilities).log() + offset for probabilities, offset in BATCHES]
    right = tuple(min(map(max, probabilities)) >= THRESHOLD for probabilities, _ in BATCHES)
    wrong = {tuple(bool(rule(z)) for z in logits) for rule in WRONG_RULES.values()}
    assert len(wrong | {right}) == len(WRONG_RULES) + 1


@pytest.mark.parametrize("n", [1, 4, 9])
def test_fixed_batches_give_what_one_batch_would(n):
    model, images = nn.Sequential(nn.Flatten(), nn.Linear(30, 2)), torch.randn(n, 2, 5, 3).permute(0, 3, 1, 2)

    def run(batch):
        assert len(batch) == 4 and batch.is_contiguous()
        return model(batch)

    torch.testing.assert_close(run_fixed_batches(run, images, 4), model(images))


@pytest.mark.slow
def test_the_lab_works_without_the_runtimes():
    script = """
import sys
sys.modules.update(dict.fromkeys(["onnx", "onnxscript", "onnxruntime", "executorch"]))
from helpers import check
for name in ("run_fixed_batches", "export_onnx", "export_pte"):
    print(check(lambda *arguments: None, name).status)
"""
    run = run_python("-c", script, cwd=ROOT, env={"COURSE_PROGRESS": "off"})
    assert run.stdout.split() == ["wrong", "unavailable", "unavailable"], run.stderr
