"""A convolution's shape, in the columns of a timing table."""

from collections.abc import Sequence
from typing import NamedTuple


class Shape(NamedTuple):
    """One convolution. Padding is ph, pw, pb, pr: top, left, bottom, right."""

    n: int
    c: int
    h: int
    w: int
    m: int
    kh: int
    kw: int
    sh: int
    sw: int
    ph: int
    pw: int
    groups: int
    dh: int
    dw: int
    pb: int
    pr: int
    transposed: int = 0
    oph: int = 0
    opw: int = 0


def pair(value: int | Sequence[int]) -> tuple[int, int]:
    """Spell out an argument that PyTorch lets stand for both axes."""
    return (value, value) if isinstance(value, int) else (value[0], value[-1])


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
    if padding == "same":
        tall, wide = dh * (kh - 1), dw * (kw - 1)
        ph, pw, pb, pr = tall // 2, wide // 2, tall - tall // 2, wide - wide // 2
    else:
        ph, pw = pb, pr = pair(0 if isinstance(padding, str) else padding)
    return Shape(n, c, h, w, m, kh, kw, sh, sw, ph, pw, groups, dh, dw, pb, pr)
