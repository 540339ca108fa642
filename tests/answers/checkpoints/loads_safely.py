from tests.answers import right, wrong

# ---- loads_safely
LOADS = {
    "float(np.mean(losses))": "loads",
    "np.array(losses).min()": "refused",
    "list(model.parameters())": "loads",
    "optimizer.param_groups": "loads",
    "shuffler": "refused",
    "np.random.default_rng(0).bit_generator.state": "loads",
    'Path("data") / "train.csv"': "refused",
}


@right("loads_safely")
def loads_first():
    return dict(LOADS)


@right("loads_safely")
def loads_sorted():
    return dict(sorted(LOADS.items()))


@wrong("loads_safely", "bit_generator")
def loads_numpy_state_refused():
    """Thinks that every NumPy generator state is refused, as in the lesson."""
    return LOADS | {"np.random.default_rng(0).bit_generator.state": "refused"}


@wrong("loads_safely", "parameters")
def loads_parameters_refused():
    """Thinks a Parameter is not a tensor."""
    return LOADS | {"list(model.parameters())": "refused"}


@wrong("loads_safely", "generator")
def loads_generator():
    """Thinks that a torch.Generator loads."""
    return LOADS | {"shuffler": "loads"}
