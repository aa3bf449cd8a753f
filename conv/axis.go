package conv

// axis is the part of a shape that concerns one spatial direction.
type axis struct {
	in, kernel, stride, dilation int
	pad, extra, outPad           int
	transposed                   bool
}

func (s *Shape) vertical() axis {
	return axis{s.H, s.KH, s.SH, s.DH, s.PH, s.ExtraB, s.OPH, s.Transposed}
}

func (s *Shape) horizontal() axis {
	return axis{s.W, s.KW, s.SW, s.DW, s.PW, s.ExtraR, s.OPW, s.Transposed}
}

// span is the length that the dilated kernel covers.
func (a *axis) span() int { return (a.kernel-1)*a.dilation + 1 }

func (a *axis) padding() int { return 2*a.pad + a.extra }

func (a *axis) out() int {
	return outLength(a.in, a.kernel, a.stride, a.dilation, a.padding()-a.outPad, a.transposed)
}

// outLength is not positive if the axis is impossible. Every decision needs it,
// so it takes no struct, which would be copied through memory.
func outLength(in, kernel, stride, dilation, padding int, transposed bool) int {
	stride = max(stride, 1)
	reach := (kernel - 1) * max(dilation, 1)
	if transposed {
		return (in-1)*stride + reach + 1 - padding
	}
	// Exact at these sizes, and on many processors far quicker than dividing ints.
	return int(float64(in+padding-reach-1+stride) / float64(stride))
}

// check reports an impossible axis; x is the letter that ends its column names.
func (a *axis) check(x string) error {
	switch {
	case a.outPad > 0 && !a.transposed:
		return invalid("op%s is %d, but only a transposed layer has output padding", x, a.outPad)
	case a.outPad >= max(a.stride, a.dilation):
		return invalid("op%[1]s is %[2]d, but must be less than s%[1]s or d%[1]s", x, a.outPad)
	case a.out() > 0:
		return nil
	case a.transposed:
		return invalid("p%s is %d, which crops the whole output", x, a.pad)
	}
	return invalid("k%[1]s spans %[2]d, but must fit in %[1]s with its padding (%[3]d)", x, a.span(), a.in+a.padding())
}

// canonicalEnd prefers symmetric padding among the ways to end an axis that
// give the same output.
func (a *axis) canonicalEnd() (extra, outPad int) {
	if a.extra == 0 && a.outPad == 0 {
		return 0, 0
	}
	if a.transposed {
		longer := a.outPad - a.extra
		if longer >= 0 && longer < max(a.stride, a.dilation) {
			return 0, longer
		}
		return a.extra, a.outPad
	}
	symmetric := *a
	symmetric.extra = 0
	if symmetric.out() == a.out() {
		return 0, 0
	}
	return a.extra, 0
}
