// Package conv describes forward convolutions: it parses, validates and prints
// their shapes, and states which shapes a backend supports.
package conv

import (
	"cmp"
	"errors"
	"fmt"
)

// ErrShape is wrapped by every error about a malformed or impossible shape.
var ErrShape = errors.New("invalid shape")

const (
	maxField    = 1 << 24 // keeps the product of any two fields far inside an int64
	maxElements = 1 << 48 // per tensor, so that sizes in bytes can be added safely
)

// Shape is one forward convolution: 2-D, or 1-D with H = 1.
//
// A batch, stride, dilation or group count of 0 means 1, so a literal may leave
// them out. The methods assume a valid shape: one that [Shape.Normalize] accepts.
// Shapes from it and from [Parse] are also canonical, so they compare with ==
// and serve as map keys.
type Shape struct {
	N, C, H, W     int // batch, input channels over all groups, input size
	M              int // output channels over all groups
	KH, KW         int // kernel size
	SH, SW         int // stride
	PH, PW         int // top and left padding
	Groups         int
	DH, DW         int // dilation; 1 is dense
	ExtraB, ExtraR int // bottom padding less PH, right padding less PW
	OPH, OPW       int // output padding of a transposed layer
	Transposed     bool
}

// Normalize returns the canonical form of s, or an error that names the field
// and the rule it breaks.
func (s Shape) Normalize() (Shape, error) {
	s.setDefaults()
	return s.canonical()
}

// setDefaults is spelled out so that it inlines into [Rule.Allows], which most decisions call.
func (s *Shape) setDefaults() {
	if s.N == 0 {
		s.N = 1
	}
	if s.SH == 0 {
		s.SH = 1
	}
	if s.SW == 0 {
		s.SW = 1
	}
	if s.Groups == 0 {
		s.Groups = 1
	}
	if s.DH == 0 {
		s.DH = 1
	}
	if s.DW == 0 {
		s.DW = 1
	}
}

// OutH returns the height of the output.
func (s Shape) OutH() int {
	return outLength(s.H, s.KH, s.SH, s.DH, 2*s.PH+s.ExtraB-s.OPH, s.Transposed)
}

// OutW returns the width of the output.
func (s Shape) OutW() int {
	return outLength(s.W, s.KW, s.SW, s.DW, 2*s.PW+s.ExtraR-s.OPW, s.Transposed)
}

// InputLen returns the number of input elements.
func (s Shape) InputLen() int { return max(s.N, 1) * s.C * s.H * s.W }

// OutputLen returns the number of output elements.
func (s Shape) OutputLen() int { return max(s.N, 1) * s.M * s.OutH() * s.OutW() }

// WeightLen returns the number of weights: [M, C/Groups, KH, KW], or
// [C, M/Groups, KH, KW] when transposed.
func (s Shape) WeightLen() int { return s.C / max(s.Groups, 1) * s.M * s.KH * s.KW }

// MACs returns the multiply-adds of the direct algorithm, padding included.
// It is a float because it can exceed an int.
func (s Shape) MACs() float64 {
	pixels := s.OutH() * s.OutW()
	if s.Transposed {
		pixels = s.H * s.W
	}
	return float64(s.WeightLen()) * float64(max(s.N, 1)*pixels)
}

// canonical validates s as it stands, and folds together the paddings that give
// the same result.
func (s Shape) canonical() (Shape, error) {
	if err := s.checkFields(); err != nil {
		return Shape{}, err
	}
	v, h := s.vertical(), s.horizontal()
	if err := cmp.Or(v.check("h"), h.check("w"), s.checkSizes()); err != nil {
		return Shape{}, err
	}
	s.ExtraB, s.OPH = v.canonicalEnd()
	s.ExtraR, s.OPW = h.canonicalEnd()
	return s, nil
}

func (s *Shape) checkFields() error {
	for i, v := range s.values() {
		switch c := &columns[i]; {
		case v < c.min:
			return invalid("%s is %d, but must be at least %d", c.name, v, c.min)
		case v > maxField:
			return invalid("%s is %d, but must be at most %d", c.name, v, maxField)
		}
	}
	if s.C%s.Groups != 0 {
		return invalid("c is %d, but must be a multiple of groups (%d)", s.C, s.Groups)
	}
	if s.M%s.Groups != 0 {
		return invalid("m is %d, but must be a multiple of groups (%d)", s.M, s.Groups)
	}
	return nil
}

func (s *Shape) checkSizes() error {
	const small = 1 << 11 // so that no tensor can be too large, and most shapes need no more
	if !s.Transposed && max(s.N, s.C, s.H, s.W, s.M, s.KH, s.KW) <= small && max(s.PH, s.PW, s.ExtraB, s.ExtraR) <= small/2 {
		return nil
	}
	for _, t := range [...]struct {
		name string
		dims [4]int
	}{
		{"the input (n*c*h*w)", [4]int{s.N, s.C, s.H, s.W}},
		{"the weights (m*c/groups*kh*kw)", [4]int{s.M, s.C / s.Groups, s.KH, s.KW}},
		{"the output (n*m*oh*ow)", [4]int{s.N, s.M, s.OutH(), s.OutW()}},
	} {
		size := float64(t.dims[0]) * float64(t.dims[1]) * float64(t.dims[2]) * float64(t.dims[3])
		if size > maxElements {
			return invalid("%s would have %.3g elements, but may have at most 2^48", t.name, size)
		}
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrShape, fmt.Sprintf(format, args...))
}
