import torch


def with_gradients(optimizer):
    return [(group, p) for group in optimizer.param_groups for p in group["params"] if p.grad is not None]


class Base(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for number, p in enumerate(group["params"]):
                if p.grad is not None:
                    self.update(p, p.grad, self.memory(p, number), group)

    def memory(self, p, number):
        return self.state[p]
