import torch.distributed as dist


def summing(group):
    def summed(tensor):
        dist.all_reduce(tensor := tensor.detach().contiguous().clone(), group=group)
        return tensor

    return summed


def entering(x, group):
    x = x.clone()
    x.register_hook(summing(group))
    return x


def leaving(part, group):
    return summing(group)(part) + (part - part.detach())
