def grads_of(optimizer):
    return [p.grad for g in optimizer.param_groups for p in g["params"] if p.grad is not None]
