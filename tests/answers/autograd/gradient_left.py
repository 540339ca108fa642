from tests.answers import right, wrong
from tests.answers.autograd.graph_orders import but


@right("gradient_left")
def gradients_as_floats():
    return {
        "(x * x + x).backward()": 2 * 3.0 + 1,
        "(x * x.detach() * x).backward()": 18.0,
        "(x.item() * x + x).backward()": 4.0,
        "max(x * x, 5 * x).backward()": 5.0,
        "y = x + x; y.backward(); y.backward()": 4.0,
        "y = 2 * x; (y * y).backward(retain_graph=True); y.backward()": 24.0 + 2,
        "y = x * x; torch.autograd.grad(y, x, retain_graph=True); y.backward()": 6.0,
        "y = x * x; x.data.fill_(5); y.backward()": 10.0,
    }


LEFT = {
    "(x * x + x).backward()": 7,
    "(x * x.detach() * x).backward()": 18,
    "(x.item() * x + x).backward()": 4,
    "max(x * x, 5 * x).backward()": 5,
    "y = x + x; y.backward(); y.backward()": 4,
    "y = 2 * x; (y * y).backward(retain_graph=True); y.backward()": 26,
    "y = x * x; torch.autograd.grad(y, x, retain_graph=True); y.backward()": 6,
    "y = x * x; x.data.fill_(5); y.backward()": 10,
}


@right("gradient_left")
def left_first():
    return dict(LEFT)


@right("gradient_left")
def left_floats():
    return {key: float(value) for key, value in LEFT.items()}


@wrong("gradient_left", "through_data")
def left_data_copy():
    """Thinks that the node saved a copy."""
    return but(LEFT, 7, 6)


@wrong("gradient_left", "shared_part")
def left_overwrites():
    """Thinks that the second backward overwrites."""
    return but(LEFT, 5, 2)


@wrong("gradient_left", "detached_factor")
def left_detach_value():
    """Drops the detached factor altogether."""
    return but(LEFT, 1, 6)
