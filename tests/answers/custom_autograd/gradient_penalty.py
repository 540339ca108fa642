import torch
from torch import func

from tests.answers import right, wrong


@right("gradient_penalty")
def penalty_by_func(critic, x):
    slopes = torch.func.grad(lambda batch: critic(batch).sum())(x)
    return (slopes.square().reshape(len(x), -1).sum(1).add(1e-12).sqrt() - 1).square().mean()


@wrong("gradient_penalty", "no_graph_of_gradient")
def penalty_without_create_graph(critic, x):
    x = x.detach().requires_grad_()
    return (torch.autograd.grad(critic(x).sum(), x)[0].norm(dim=1) - 1).square().mean()


@wrong("gradient_penalty", "flat_critic")
def penalty_by_square_root(critic, x):
    slopes = torch.func.grad(lambda batch: critic(batch).sum())(x)
    return (slopes.square().flatten(1).sum(1).sqrt() - 1).square().mean()


def slopes(critic, x, total=torch.sum, graph=True):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(total(critic(x)), x, create_graph=graph)[0]


def penalty(g):
    return ((g.flatten(1).norm(dim=1) - 1) ** 2).mean()


@right("gradient_penalty")
def penalty_first(critic, x):
    return penalty(slopes(critic, x))


@right("gradient_penalty")
def penalty_vmap(critic, x):
    return penalty(func.vmap(func.grad(lambda s: critic(s[None])[0]))(x))


@right("gradient_penalty")
def penalty_epsilon(critic, x):
    g = func.grad(lambda x: critic(x).sum())(x)
    return ((g.square().flatten(1).sum(1) + 1e-12).sqrt() - 1).square().mean()


@wrong("gradient_penalty", "no_graph_of_gradient")
def penalty_no_graph(critic, x):
    """No create_graph."""
    return penalty(slopes(critic, x, graph=False))


@wrong("gradient_penalty", "gradient_of_mean")
def penalty_mean(critic, x):
    """Differentiates the mean score."""
    return penalty(slopes(critic, x, torch.mean))


@wrong("gradient_penalty", "images")
def penalty_last_axis(critic, x):
    """Norm of the last axis only."""
    return ((slopes(critic, x).norm(dim=-1) - 1) ** 2).mean()


@wrong("gradient_penalty", "one_length")
def penalty_whole_norm(critic, x):
    """One norm for the batch."""
    return (slopes(critic, x).norm() - 1) ** 2


@wrong("gradient_penalty", "flat_critic")
def penalty_sqrt(critic, x):
    """sqrt at 0 gives NaN."""
    return (slopes(critic, x).square().flatten(1).sum(1).sqrt() - 1).square().mean()


@wrong("gradient_penalty", "marks_input")
def penalty_sets_flag(critic, x):
    """Changes x.requires_grad."""
    x.requires_grad_()
    return penalty(torch.autograd.grad(critic(x).sum(), x, create_graph=True)[0])


@wrong("gradient_penalty", "fills_grad")
def penalty_backward(critic, x):
    """Fills the weights' grad."""
    x = x.detach().requires_grad_()
    critic(x).sum().backward(create_graph=True)
    return penalty(x.grad)


@wrong("gradient_penalty", "plain_data")
def penalty_no_leaf(critic, x):
    """Assumes that x requires grad."""
    return penalty(torch.autograd.grad(critic(x).sum(), x, create_graph=True)[0])


@wrong("gradient_penalty", "strided_slopes")
def penalty_view(critic, x):
    """view fails on a gradient that is not contiguous."""
    return penalty(slopes(critic, x).view(len(x), -1))


@wrong("gradient_penalty", "needs_batch_axis")
def penalty_vmap_unbatched(critic, x):
    """Gives the critic a sample with no batch axis."""
    return penalty(func.vmap(func.grad(critic))(x))


@wrong("gradient_penalty", "sizes_of_one")
def squeezes_the_slopes(critic, x):
    x = x.detach().requires_grad_()
    (slopes,) = torch.autograd.grad(critic(x).sum(), x, create_graph=True)
    return ((slopes.flatten(1).squeeze().norm(dim=-1) - 1) ** 2).mean()


@right("gradient_penalty")
def penalty_sample_by_sample(critic, x):
    slopes = func.vmap(func.grad(lambda sample: critic(sample[None])[0]))(x.detach())
    return (torch.linalg.vector_norm(slopes.flatten(1), dim=1) - 1).square().mean()


@wrong("gradient_penalty", "one_sided")
def one_sided_penalty(critic, x):
    own = x if x.requires_grad else x.clone().requires_grad_()
    (slopes,) = torch.autograd.grad(critic(own).sum(), own, create_graph=True)
    return (slopes.flatten(1).norm(dim=1).clamp(min=1) - 1).square().mean()
