import torch

from tests.answers import right, wrong


@right("update_master_weights")
def masters_first(model, masters, optimizer, scale):
    for p, m in zip(model.parameters(), masters):
        m.grad = None if p.grad is None else p.grad.float() / scale
    optimizer.step()
    with torch.no_grad():
        for p, m in zip(model.parameters(), masters):
            p.copy_(m)
    model.zero_grad()


@right("update_master_weights")
def masters_by_index_and_data(model, masters, optimizer, scale):
    optimizer.zero_grad()
    params = list(model.parameters())
    for i, p in enumerate(params):
        if p.grad is not None:
            masters[i].grad = torch.empty_like(masters[i]).copy_(p.grad).mul_(1 / scale)
        p.grad = None
    optimizer.step()
    for i, p in enumerate(params):
        p.data = masters[i].detach().half()


def refresh(model, masters):
    with torch.no_grad():
        for p, m in zip(model.parameters(), masters):
            p.copy_(m)


@wrong("update_master_weights", "unscales_in_half")
def masters_divide_in_half(model, masters, optimizer, scale):
    for p, m in zip(model.parameters(), masters):
        m.grad = None if p.grad is None else (p.grad / scale).float()
    optimizer.step()
    refresh(model, masters)
    model.zero_grad()


@wrong("update_master_weights", "missing_gradient")
def masters_keep_stale_gradient(model, masters, optimizer, scale):
    for p, m in zip(model.parameters(), masters):
        if p.grad is not None:
            m.grad = p.grad.float() / scale
    optimizer.step()
    refresh(model, masters)
    model.zero_grad()


@wrong("update_master_weights", "keeps_gradients")
def masters_clear_only_the_optimizer(model, masters, optimizer, scale):
    for p, m in zip(model.parameters(), masters):
        m.grad = None if p.grad is None else p.grad.float() / scale
    optimizer.step()
    refresh(model, masters)
    optimizer.zero_grad()


@wrong("update_master_weights", "zeroes_gradients")
def masters_zero_model_gradients_in_place(model, masters, optimizer, scale):
    for p, m in zip(model.parameters(), masters):
        m.grad = None if p.grad is None else p.grad.float() / scale
    optimizer.step()
    refresh(model, masters)
    for p in model.parameters():
        if p.grad is not None:
            p.grad.zero_()


@wrong("update_master_weights", "missing_gradient")
@torch.no_grad()
def masters_get_zeros(model, masters, optimizer, scale):
    for parameter, master in zip(model.parameters(), masters, strict=True):
        master.grad = torch.zeros_like(master) if parameter.grad is None else parameter.grad.float() / scale
    optimizer.step()
    for parameter, master in zip(model.parameters(), masters, strict=True):
        parameter.copy_(master)
    model.zero_grad()


@wrong("update_master_weights", "frozen_and_buffers")
def pairs_trainable_only(model, masters, optimizer, scale):
    pairs = list(zip((p for p in model.parameters() if p.requires_grad), masters, strict=False))
    for parameter, master in pairs:
        master.grad = None if parameter.grad is None else parameter.grad.float() / scale
    optimizer.step()
    with torch.no_grad():
        for parameter, master in pairs:
            parameter.copy_(master)
    model.zero_grad()


@wrong("update_master_weights", "frozen_and_buffers")
def pairs_by_state_dict(model, masters, optimizer, scale):
    pairs = list(zip(model.parameters(), masters, strict=True))
    for parameter, master in pairs:
        master.grad = None if parameter.grad is None else parameter.grad.float() / scale
    optimizer.step()
    with torch.no_grad():
        for parameter, master in zip(model.state_dict().values(), masters, strict=False):
            parameter.copy_(master)
    model.zero_grad()
