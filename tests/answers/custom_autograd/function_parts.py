def forward_of(save, result):
    def forward(ctx, x):
        ctx.save_for_backward(save(x))
        return result(x)

    return staticmethod(forward)


def backward_of(rule):
    return staticmethod(lambda ctx, g: rule(g, *ctx.saved_tensors))
