import math

import torch
import torch.nn.functional as F

from tests.answers import right, wrong
from tests.answers.model_parallel.group_sums import entering, leaving


def attention_written_out(slip=None):
    def attention(x, query, key, value, out, heads, group):
        size = len(query) // heads if slip == "wrong_head_count" else x.shape[-1] // heads
        copies = (
            [entering(x, group) for _ in range(3)] if slip == "sends_too_much" else [entering(x, group)] * 3
        )
        q, k, v = (
            (c @ w.T).unflatten(-1, (-1, size)).transpose(1, 2)
            for c, w in zip(copies, (query, key, value), strict=True)
        )
        scores = q @ k.mT / size**0.5 + torch.full(
            (x.shape[1],) * 2,
            0 if slip == "not_causal" else -math.inf,
            device=None if slip == "cpu_only" else x.device,
        ).triu(1)
        part = (scores.softmax(-1) @ v).transpose(1, 2).flatten(2) @ out.T
        return part if slip == "partial_output" else leaving(part, group)

    attention.__name__ = slip or "attention_written_out"
    return attention


right("parallel_attention")(attention_written_out())
for mistake in ("wrong_head_count", "sends_too_much", "partial_output", "not_causal", "cpu_only"):
    wrong("parallel_attention", mistake)(attention_written_out(mistake))


def attention_joined_by(join, count=lambda heads: heads):
    def attention(x, query, key, value, out, heads, group):
        x, mine = entering(x, group), count(heads) // group.size()
        q, k, v = ((x @ w.T).unflatten(-1, (mine, -1)).transpose(1, 2) for w in (query, key, value))
        return leaving(join(F.scaled_dot_product_attention(q, k, v, is_causal=True)) @ out.T, group)

    return attention


@wrong("parallel_attention", "mixes_heads_and_positions")
def joins_without_transposing(*arguments):
    return attention_joined_by(lambda mixed: mixed.reshape(len(mixed), mixed.shape[2], -1))(*arguments)


@wrong("parallel_attention", "wrong_head_count")
def always_eight_heads(*arguments):
    return attention_joined_by(lambda mixed: mixed.transpose(1, 2).flatten(2), lambda heads: 8)(*arguments)


@wrong("parallel_attention")
def squeezes_the_heads(*arguments):
    return attention_joined_by(lambda mixed: mixed.transpose(1, 2).squeeze().flatten(2))(*arguments)
