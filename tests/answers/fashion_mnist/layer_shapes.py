from tests.answers import right, wrong

LAYERS = [
    "nn.Conv2d(1, 8, 5)",
    "nn.MaxPool2d(2)",
    "nn.Conv2d(8, 16, 3, padding=2)",
    "nn.Conv2d(16, 20, 3, stride=2, padding=1)",
    "nn.AvgPool2d(2)",
    "nn.Flatten()",
]


@right("layer_shapes")
def shapes_by_formula():
    return dict(zip(LAYERS, [(8, 24, 24), (8, 12, 12), (16, 14, 14), (20, 7, 7), (20, 3, 3), (180,)]))


@wrong("layer_shapes", "odd_size")
def shapes_pool_rounds_up():
    return dict(zip(LAYERS, [(8, 24, 24), (8, 12, 12), (16, 14, 14), (20, 7, 7), (20, 4, 4), (320,)]))


@wrong("layer_shapes", "padding")
def shapes_pad_one_side():
    return dict(zip(LAYERS, [(8, 24, 24), (8, 12, 12), (16, 12, 12), (20, 6, 6), (20, 3, 3), (180,)]))


@wrong("layer_shapes", "no_padding")
def shapes_forget_plus_one():
    return dict(zip(LAYERS, [(8, 23, 23), (8, 11, 11), (16, 12, 12), (20, 5, 5), (20, 2, 2), (80,)]))
