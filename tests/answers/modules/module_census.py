from tests.answers import right, wrong


@right("module_census")
def census_in_lists():
    from helpers.checks.modules.module_census import module_census

    counts = [[3, 3], [4, 6], [4, 4], [1, 1], [0, 0], [2, 3], [2, 2]]
    return dict(zip(module_census.ids, counts))


KEYS = [
    "nn.Sequential(a, nn.Dropout(), nn.Embedding(5, 3))",
    "nn.ModuleList([a, nn.Sequential(a, b)])",
    "nn.Sequential(nn.LayerNorm(3), b).requires_grad_(False).eval()",
    "holding(a.weight)",
    "holding(a.weight.T)",
    "holding(nn.Buffer(torch.ones(3)), b)",
    "holding((nn.ModuleList([a]),), b)",
]
CENSUS = dict(zip(KEYS, [(3, 3), (4, 6), (4, 4), (1, 1), (0, 0), (2, 3), (2, 2)]))


@right("module_census")
def census_first():
    return dict(CENSUS)


@right("module_census")
def census_lists_reversed():
    return {key: list(CENSUS[key]) for key in reversed(KEYS)}


@wrong("module_census", "frozen_norms")
def census_two_buffers():
    """Gives layer norm running statistics."""
    return CENSUS | {KEYS[2]: (4, 6)}


@wrong("module_census", "frozen_norms")
def census_frozen_gone():
    """Thinks frozen parameters are not yielded."""
    return CENSUS | {KEYS[2]: (0, 4)}


@wrong("module_census", "shared_layer")
def census_state_deduplicated():
    """Thinks that the state dict lists tied tensors once."""
    return CENSUS | {KEYS[1]: (4, 4)}


@wrong("module_census", "stray_comma")
def census_tuple_seen():
    """Thinks a ModuleList in a tuple is registered."""
    return CENSUS | {KEYS[6]: (4, 4)}


@wrong("module_census", "view_of_parameter")
def census_view_registered():
    """Thinks a view of a parameter is a parameter."""
    return CENSUS | {KEYS[4]: (1, 1)}
