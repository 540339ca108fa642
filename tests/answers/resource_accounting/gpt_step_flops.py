from tests.answers import right, wrong


def parts(b, t, v, w, h):
    return 2 * b * t * (4 * w * w + 2 * w * h), 4 * b * t * t * w, 2 * b * t * v * w


@right("gpt_step_flops")
def flops_first(batch, length, vocab, width, hidden, layers, frozen=0):
    m, a, head = parts(batch, length, vocab, width, hidden)
    return (m + a) * (frozen + 3 * (layers - frozen)) + 3 * head


@right("gpt_step_flops")
def flops_loop(batch, length, vocab, width, hidden, layers, frozen=0):
    total = 6 * batch * length * width * vocab
    for i in range(layers):
        for k, n in [(width, width)] * 4 + [(width, hidden)] * 2 + [(width, length)] * 2:
            total += 2 * batch * length * k * n * (1 if i < frozen else 3)
    return total


@wrong("gpt_step_flops", "no_attention")
def flops_no_attention(batch, length, vocab, width, hidden, layers, frozen=0):
    """Omits attention's products."""
    m, _, head = parts(batch, length, vocab, width, hidden)
    return m * (3 * layers - 2 * frozen) + 3 * head


@wrong("gpt_step_flops", "half_attention")
def flops_half_attention(batch, length, vocab, width, hidden, layers, frozen=0):
    """Halves attention for the mask."""
    m, a, head = parts(batch, length, vocab, width, hidden)
    return (m + a // 2) * (3 * layers - 2 * frozen) + 3 * head


@wrong("gpt_step_flops", "frozen_blocks")
def flops_ignores_frozen(batch, length, vocab, width, hidden, layers, frozen=0):
    """Ignores frozen."""
    return flops_first(batch, length, vocab, width, hidden, layers)


@wrong("gpt_step_flops", "frozen_pass_gradients")
def flops_frozen_pass_on(batch, length, vocab, width, hidden, layers, frozen=0):
    """Frozen blocks still pass gradients back."""
    m, a, head = parts(batch, length, vocab, width, hidden)
    return (m + a) * (3 * layers - frozen) + 3 * head


@wrong("gpt_step_flops", "frozen_are_free")
def flops_frozen_free(batch, length, vocab, width, hidden, layers, frozen=0):
    """Frozen blocks cost nothing, even forward."""
    return flops_first(batch, length, vocab, width, hidden, layers - frozen)


@wrong("gpt_step_flops", "skips_first_gradient")
def flops_skips_qkv(batch, length, vocab, width, hidden, layers, frozen=0):
    """Thinks the first trained q, k, v (or head) need no input gradient; the norm before them trains."""
    saved = 0 if not frozen else 2 * batch * length * width * (3 * width if frozen < layers else vocab)
    return flops_first(batch, length, vocab, width, hidden, layers, frozen) - saved


@wrong("gpt_step_flops", "frozen_blocks")
def flops_attention_never_frozen(batch, length, vocab, width, hidden, layers, frozen=0):
    """Applies freezing to the matrices only, not attention."""
    m, a, head = parts(batch, length, vocab, width, hidden)
    return m * (3 * layers - 2 * frozen) + 3 * layers * a + 3 * head


@wrong("gpt_step_flops", "no_head")
def flops_no_head(batch, length, vocab, width, hidden, layers, frozen=0):
    """Omits the head."""
    return flops_first(batch, length, 0, width, hidden, layers, frozen)


@wrong("gpt_step_flops", "batched")
def flops_tokens_squared(batch, length, vocab, width, hidden, layers, frozen=0):
    """Attention spans batch * length tokens."""
    return flops_first(1, batch * length, vocab, width, hidden, layers, frozen)


@wrong("gpt_step_flops", "batched")
def flops_no_batch(batch, length, vocab, width, hidden, layers, frozen=0):
    """Forgets the batch."""
    return flops_first(1, length, vocab, width, hidden, layers, frozen)


@wrong("gpt_step_flops", "other_hidden")
def flops_4_width(batch, length, vocab, width, hidden, layers, frozen=0):
    """Assumes hidden = 4 * width."""
    return flops_first(batch, length, vocab, width, 4 * width, layers, frozen)
