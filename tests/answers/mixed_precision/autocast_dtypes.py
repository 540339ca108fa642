from tests.answers import right, wrong

DTYPES = {
    "x.exp()": "float32",
    "layer(x).tanh()": "float16",
    "x + layer(x)": "float32",
    "layer(x + layer(x))": "float16",
    "F.mse_loss(layer(x), x.half())": "float32",
    "x.double() @ x.double().T": "float64",
    "layer.weight.grad": "float32",
}


@right("autocast_dtypes")
def dtypes_first():
    return dict(DTYPES)


@wrong("autocast_dtypes", "untouched_op")
def dtypes_everything_is_cast_down():
    return DTYPES | {"x.exp()": "float16", "x + layer(x)": "float16"}


@wrong("autocast_dtypes", "gradient")
def dtypes_gradient_is_half():
    return DTYPES | {"layer.weight.grad": "float16"}


@wrong("autocast_dtypes", "loss_op")
def dtypes_loss_stays_half():
    return DTYPES | {"F.mse_loss(layer(x), x.half())": "float16"}
