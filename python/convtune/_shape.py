from typing import NamedTuple


class Shape(NamedTuple):
    """One forward convolution: 2-D, or 1-D with h = 1."""

    n: int  # batch
    c: int  # input channels over all groups
    h: int
    w: int
    m: int  # output channels over all groups
    kh: int
    kw: int
    sh: int = 1
    sw: int = 1
    ph: int = 0  # top padding
    pw: int = 0  # left padding
    groups: int = 1
    dh: int = 1
    dw: int = 1
    extra_b: int = 0  # bottom padding less ph
    extra_r: int = 0  # right padding less pw
    oph: int = 0  # output padding of a transposed layer
    opw: int = 0
    transposed: bool = False

    def out_h(self) -> int:
        return self._out(self.h, self.kh, self.sh, self.dh, 2 * self.ph + self.extra_b - self.oph)

    def out_w(self) -> int:
        return self._out(self.w, self.kw, self.sw, self.dw, 2 * self.pw + self.extra_r - self.opw)

    def _out(self, size: int, kernel: int, stride: int, dilation: int, padding: int) -> int:
        span = (kernel - 1) * dilation + 1
        if self.transposed:
            return (size - 1) * stride + span - padding
        return (size + padding - span) // stride + 1

    def normalized(self) -> "Shape":
        """Fill in defaults for zeros, and make the padding even where that gives the same result."""
        s = self
        if not (s.n and s.sh and s.sw and s.groups and s.dh and s.dw):
            s = s._replace(n=s.n or 1, sh=s.sh or 1, sw=s.sw or 1, groups=s.groups or 1, dh=s.dh or 1, dw=s.dw or 1)
        if s.extra_b:
            even = s._replace(extra_b=0, oph=s.oph - s.extra_b if s.transposed else 0)
            s = even if even.out_h() == s.out_h() and 0 <= even.oph < max(s.sh, s.dh) else s
        if s.extra_r:
            even = s._replace(extra_r=0, opw=s.opw - s.extra_r if s.transposed else 0)
            s = even if even.out_w() == s.out_w() and 0 <= even.opw < max(s.sw, s.dw) else s
        return s
