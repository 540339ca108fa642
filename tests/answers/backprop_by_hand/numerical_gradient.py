import itertools

import torch

from tests.answers import right, wrong


@right("numerical_gradient")
def differences_in_place(f, x, h=1e-6):
    point = x.detach().double().clone()
    slopes = torch.zeros_like(point)
    for index in itertools.product(*map(range, x.shape)):
        start = point[index].item()
        point[index] = start + h
        above = f(point).item()
        point[index] = start - h
        slopes[index] = (above - f(point).item()) / (2 * h)
        point[index] = start
    return slopes


@wrong("numerical_gradient", "transposed_point")
def differences_through_a_copy(f, x, h=1e-6):
    slopes = []
    for position in range(x.numel()):
        above, below = x.detach().double().clone(), x.detach().double().clone()
        above.reshape(-1)[position] += h
        below.reshape(-1)[position] -= h
        slopes.append((f(above) - f(below)) / (2 * h))
    return torch.stack(slopes).view(x.shape)


@wrong("numerical_gradient", "cpu_only")
def numerical_first(f, x, h=1e-6):
    x = x.detach().double()
    out = torch.zeros(x.numel(), dtype=torch.float64)
    for i in range(x.numel()):
        step = torch.zeros_like(out)
        step[i] = h
        out[i] = (f(x + step.view(x.shape)) - f(x - step.view(x.shape))) / (2 * h)
    return out.view(x.shape)


@wrong("numerical_gradient", "cpu_only")
def numerical_eye(f, x, h=1e-6):
    steps = h * torch.eye(x.numel(), dtype=torch.float64).reshape(x.numel(), *x.shape)
    with torch.no_grad():
        slopes = [float(f(x.double() + s) - f(x.double() - s)) / (2 * h) for s in steps]
    return torch.tensor(slopes, dtype=torch.float64).reshape(x.shape)


def num(f, x, h, bug=None):
    x = x.detach() if bug == "f32" else x.detach().double()
    x = x if bug == "own" else x.clone()
    out, read = torch.zeros(x.shape, dtype=torch.float64), (lambda t: t) if bug == "alias" else float
    places = list(itertools.product(*map(range, x.shape)))
    flat = x.reshape(-1) if bug == "reshape" else x
    for k, place in enumerate(places):
        i = k if bug == "reshape" else place
        old = flat[i] if bug == "old" else flat[i].item()
        flat[i] = old + h
        up = read(f(x))
        flat[i] = old - (0 if bug == "side" else h)
        out[place] = (up - read(f(x))) / (h if bug in ("side", "h") else 2 * h)
        if bug != "stay":
            flat[i] = old
    return out


@wrong("numerical_gradient", "cpu_only")
def numerical_in_a_copy(f, x, h=1e-6):
    return num(f, x, h)


@wrong("numerical_gradient", "single_precision")
def numerical_float32(f, x, h=1e-6):
    """Computes in x's dtype."""
    return num(f, x, h, "f32")


@wrong("numerical_gradient", "returns_a_view")
def numerical_alias(f, x, h=1e-6):
    """Keeps f's result, which can be a view of x."""
    return num(f, x, h, "alias")


@wrong("numerical_gradient", "transposed_point")
def numerical_reshape_copy(f, x, h=1e-6):
    """Nudges a reshape, which is a copy if x is transposed."""
    return num(f, x, h, "reshape")


@wrong("numerical_gradient", "never_below")
def numerical_old_is_view(f, x, h=1e-6):
    """The saved old value is a view, and moves too."""
    return num(f, x, h, "old")


@wrong("numerical_gradient", "one_sided")
def numerical_one_sided(f, x, h=1e-6):
    """One-sided."""
    return num(f, x, h, "side")


@wrong("numerical_gradient", "divides_by_eps")
def numerical_over_h(f, x, h=1e-6):
    """Divides by h."""
    return num(f, x, h, "h")


@wrong("numerical_gradient", "not_put_back")
def numerical_not_restored(f, x, h=1e-6):
    """Does not put the element back."""
    return num(f, x, h, "stay")


@wrong("numerical_gradient", "expanded_point")
def numerical_in_callers_x(f, x, h=1e-6):
    """Writes into the caller's float64 x."""
    return num(f, x, h, "own")


@wrong("numerical_gradient", "ignores_eps")
def numerical_fixed_h(f, x, h=1e-6):
    """Ignores h."""
    return num(f, x, 1e-6)


@wrong("numerical_gradient", "rounded_slopes")
def numerical_through_float32(f, x, h=1e-6):
    """Collects the slopes in float32, and casts at the end."""
    return num(f, x, h).float().double()


@wrong("numerical_gradient", "default_step")
def another_default_step(f, x, eps=1e-5):
    point = x.detach().double()
    nudges = eps * torch.eye(x.numel(), dtype=torch.float64).view(-1, *x.shape)
    return torch.stack([(f(point + nudge) - f(point - nudge)) / (2 * eps) for nudge in nudges]).view(x.shape)


@wrong("numerical_gradient", "keeps_shape")
def passes_a_flat_point(f, x, eps=1e-6):
    point = x.detach().double().flatten()
    nudges = eps * torch.eye(len(point), dtype=torch.float64)
    return torch.stack([(f(point + nudge) - f(point - nudge)) / (2 * eps) for nudge in nudges]).view(x.shape)


@wrong("numerical_gradient", "python_branch")
def maps_over_the_nudges(f, x, eps=1e-6):
    point = x.detach().double()
    nudges = eps * torch.eye(x.numel(), dtype=torch.float64).view(-1, *x.shape)
    return ((torch.vmap(f)(point + nudges) - torch.vmap(f)(point - nudges)) / (2 * eps)).view(x.shape)


@wrong("numerical_gradient", "cpu_only")
@torch.inference_mode()
def differences_in_inference_mode(f, x, eps=1e-6):
    point = x.double()
    nudges = eps * torch.eye(x.numel(), dtype=torch.float64).view(-1, *x.shape)
    return torch.stack([(f(point + nudge) - f(point - nudge)) / (2 * eps) for nudge in nudges]).view(x.shape)
