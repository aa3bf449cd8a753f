# Reads the arguments of PyTorch's convolution functions.

from collections.abc import Sequence

if "_BUNDLED" not in globals():
    from shape import Shape


def pair(value: int | Sequence[int]) -> tuple[int, int]:
    """Spell out an argument that PyTorch lets stand for both axes."""
    return (value[0], value[-1]) if isinstance(value, Sequence) else (value, value)


def conv2d_shape(
    x: Sequence[int],
    weight: Sequence[int],
    stride: int | Sequence[int],
    padding: int | Sequence[int] | str,
    dilation: int | Sequence[int],
    groups: int,
) -> Shape:
    """Describe a call of conv2d, given the sizes of its input and weight."""
    (n, c, h, w), (m, _, kh, kw) = x, weight
    (sh, sw), (dh, dw) = pair(stride), pair(dilation)
    ph, pw = pair(0 if isinstance(padding, str) else padding)
    extra_b = extra_r = 0
    if padding == "same":
        (ph, extra_b), (pw, extra_r) = divmod(dh * (kh - 1), 2), divmod(dw * (kw - 1), 2)
    return Shape(n, c, h, w, m, kh, kw, sh, sw, ph, pw, groups, dh, dw, extra_b, extra_r)
