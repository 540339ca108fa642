import torch

from tests.answers import right, wrong


@wrong("stretch_contrast", "cpu_only")
def contrast_by_table(image, gain):
    table = [min(255, max(0, round(128 + gain * (value - 128)))) for value in range(256)]
    return torch.tensor(table, dtype=torch.uint8)[image.long()]


@wrong("stretch_contrast", "above_range")
def contrast_not_clamped(image, gain):
    return (128 + gain * (image.float() - 128)).round().long().byte()


@right("stretch_contrast")
def stretch_first(image, gain):
    return (128 + gain * (image.float() - 128)).round().clamp(0, 255).to(torch.uint8)


@right("stretch_contrast")
def stretch_table(image, gain):
    table = [min(255, max(0, round(128 + gain * (p - 128)))) for p in range(256)]
    return torch.tensor(table, dtype=torch.uint8, device=image.device)[image.long()]


@right("stretch_contrast")
def stretch_add_half(image, gain):
    return (128.5 + gain * (image.long() - 128)).clip(0, 255).byte()


@wrong("stretch_contrast", "rounding")
def stretch_no_round(image, gain):
    """Truncates."""
    return (128 + gain * (image.float() - 128)).clamp(0, 255).byte()


@wrong("stretch_contrast", "above_range")
def stretch_no_clamp(image, gain):
    """Does not clamp."""
    return (128 + gain * (image.float() - 128)).round().byte()


@wrong("stretch_contrast", "low_pixels")
def stretch_late_float(image, gain):
    """Converts after the subtraction has wrapped."""
    return (128 + gain * (image - 128).float()).round().clamp(0, 255).byte()


@wrong("stretch_contrast", "below_range")
def stretch_top_only(image, gain):
    """Clamps only at the top, as the lesson does."""
    return (128 + gain * (image.float() - 128)).round().clamp(max=255).byte()


@wrong("stretch_contrast", "whole_gain")
def stretch_int16(image, gain):
    """int16 overflows for a large int gain."""
    return (128 + gain * (image.short() - 128)).round().clamp(0, 255).byte()


@wrong("stretch_contrast", "all_pixels")
def stretch_half(image, gain):
    """float16 is too coarse to find the nearest value."""
    return (128 + gain * (image.half() - 128)).round().clamp(0, 255).byte()


@wrong("stretch_contrast", "wrong_dtype")
def stretch_stays_float(image, gain):
    """Returns floats."""
    return (128 + gain * (image.float() - 128)).round().clamp(0, 255)


@wrong("stretch_contrast", "above_range")
def stretch_clamp_256(image, gain):
    """Clamps to 256, which wraps to 0."""
    return (128 + gain * (image.float() - 128)).round().clamp(0, 256).byte()


@wrong("stretch_contrast", "above_range")
def stretch_clamp_dropped(image, gain):
    """Throws away the result of clamp."""
    y = (128 + gain * (image.float() - 128)).round()
    y.clamp(0, 255)
    return y.byte()


@wrong("stretch_contrast", "changed_input")
def stretch_in_place(image, gain):
    """Changes its argument."""
    return image.copy_(stretch_first(image, gain))
