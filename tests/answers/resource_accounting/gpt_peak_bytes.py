from tests.answers import right, wrong


def acts(t, v, w, h, n, logits=3):
    return 4 * t * (n * (8 * w + 2 * h) + 2 * w + logits * v)


@right("gpt_peak_bytes")
def peak_first(parameters, tokens, vocab, width, hidden, layers, states):
    held = 4 * parameters * (1 + states)
    return held + max(acts(tokens, vocab, width, hidden, layers), 4 * parameters)


@right("gpt_peak_bytes")
def peak_timeline(parameters, tokens, vocab, width, hidden, layers, states):
    live = parameters * (1 + states) + tokens * (layers * (8 * width + 2 * hidden) + 2 * width)
    moments = [live + 3 * vocab * tokens, live + tokens * hidden, parameters * (2 + states)]
    return 4.0 * max(moments)


@wrong("gpt_peak_bytes", "adds_both_ends")
def peak_adds(parameters, tokens, vocab, width, hidden, layers, states):
    """Adds gradients and activations."""
    return 4 * parameters * (2 + states) + acts(tokens, vocab, width, hidden, layers)


@wrong("gpt_peak_bytes", "no_gradients")
def peak_begin_only(parameters, tokens, vocab, width, hidden, layers, states):
    """Ignores the end of backward."""
    return 4 * parameters * (1 + states) + acts(tokens, vocab, width, hidden, layers)


@wrong("gpt_peak_bytes", "no_state")
def peak_adam_always(parameters, tokens, vocab, width, hidden, layers, states):
    """Ignores states."""
    return peak_first(parameters, tokens, vocab, width, hidden, layers, 2)


@wrong("gpt_peak_bytes", "narrow_mlp")
def peak_16_width(parameters, tokens, vocab, width, hidden, layers, states):
    """Ignores hidden."""
    return peak_first(parameters, tokens, vocab, width, 4 * width, layers, states)


@wrong("gpt_peak_bytes", "large_vocabulary")
def peak_one_logits(parameters, tokens, vocab, width, hidden, layers, states):
    """Counts the logits once, as the summary table says."""
    a = acts(tokens, vocab, width, hidden, layers, 1)
    return 4 * parameters * (1 + states) + max(a, 4 * parameters)


@wrong("gpt_peak_bytes", "counts_numbers")
def peak_numbers(parameters, tokens, vocab, width, hidden, layers, states):
    """Returns numbers, not bytes."""
    return peak_first(parameters, tokens, vocab, width, hidden, layers, states) / 4


@wrong("gpt_peak_bytes", "one_hidden")
def peak_one_hidden(parameters, tokens, vocab, width, hidden, layers, states):
    """Counts one hidden-wide tensor per block."""
    return peak_first(parameters, tokens, vocab, width, hidden / 2, layers, states)


@wrong("gpt_peak_bytes", "one_block")
def peak_one_block(parameters, tokens, vocab, width, hidden, layers, states):
    """Forgets layers."""
    return peak_first(parameters, tokens, vocab, width, hidden, 1, states)


@wrong("gpt_peak_bytes", "no_state")
def peak_end_16(parameters, tokens, vocab, width, hidden, layers, states):
    """Adapts the 12 to states but leaves the 16."""
    return max(4 * parameters * (1 + states) + acts(tokens, vocab, width, hidden, layers), 16 * parameters)


@wrong("gpt_peak_bytes", "no_state")
def peak_begin_12(parameters, tokens, vocab, width, hidden, layers, states):
    """Adapts the 16 to states but leaves the 12."""
    return max(12 * parameters + acts(tokens, vocab, width, hidden, layers), 4 * parameters * (2 + states))


@right("gpt_peak_bytes")
def peak_without_the_last_norm(parameters, tokens, vocab, width, hidden, layers, states):
    activations = 4 * tokens * (layers * (8 * width + 2 * hidden) + 3 * vocab)
    return 4 * parameters * (states + 1) + max(activations, 4 * parameters)
