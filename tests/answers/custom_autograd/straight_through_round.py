from torch.autograd import Function

from tests.answers import right, wrong


@right("straight_through_round")
def round_by_function(x):
    return Round.apply(x)


@right("straight_through_round")
def round_by_correction(x):
    return x + (x.round() - x).detach()


@wrong("straight_through_round", "inexact")
def round_without_brackets(x):
    return x.round().detach() + x - x.detach()


@wrong("straight_through_round", "huge_values")
def round_through_integers(x):
    return x + (x.round().long() - x).detach()


@wrong("straight_through_round", "zero_gradient")
def round_as_it_is(x):
    return x.round()


@right("straight_through_round")
def round_first(x):
    return x.detach().round() + (x - x.detach())


class Round(Function):
    forward = staticmethod(lambda ctx, x: x.round())
    backward = staticmethod(lambda ctx, g: g)


@right("straight_through_round")
def round_function(x):
    return Round.apply(x)


@right("straight_through_round")
def round_classic(x):
    return x + (x.round() - x).detach()


@wrong("straight_through_round", "inexact")
def round_no_brackets(x):
    """(round + x) - x loses bits."""
    return x.round().detach() + x - x.detach()


@wrong("straight_through_round", "zero_gradient")
def round_plain(x):
    """True gradient of 0."""
    return x.round()


@wrong("straight_through_round", "blocks_large_inputs")
def round_clamped(x):
    """Copies the lesson's ramp."""
    ramp = x.clamp(-1, 1)
    return x.detach().round() + (ramp - ramp.detach())


@wrong("straight_through_round", "ties_go_up")
def round_half_up(x):
    """Rounds halves up."""
    return (x.detach() + 0.5).floor() + (x - x.detach())


@wrong("straight_through_round", "huge_values")
def round_long(x):
    """Overflows through int64."""
    return x.round().long().to(x.dtype) + (x - x.detach())


@wrong("straight_through_round", "changed_input")
def round_data(x):
    """Changes x."""
    x.data.round_()
    return x


@wrong("straight_through_round", "negated_gradient")
def round_backwards(x):
    """Sign of the gradient is flipped."""
    return x.detach().round() + (x.detach() - x)


@wrong("straight_through_round", "function_not_applied")
def round_no_apply(x):
    """Calls an instance, not apply."""
    return Round()(x)
