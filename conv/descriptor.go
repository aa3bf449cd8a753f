package conv

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// ErrVolumetric is the error for a 3-D descriptor. It wraps [ErrShape].
var ErrVolumetric = fmt.Errorf("%w: 3-D convolutions are not supported", ErrShape)

var descriptorStart = regexp.MustCompile(`^(g|mb|ic|oc|[iokspd][dhw])([0-9]+)_?`)

// ParseDescriptor reads a benchdnn problem descriptor such as
// mb1ic64ih56oc128kh3ph1n"conv2", and returns its shape and name. benchdnn's
// defaults apply: the batch is 2, dilation counts from 0, a lone h axis means a
// square and a lone w axis means 1-D. Nothing in a descriptor marks a
// deconvolution, so the caller says whether it is transposed.
func ParseDescriptor(text string, transposed bool) (s Shape, name string, err error) {
	keys := descriptor{"g": 1, "mb": 2}
	for text != "" && text[0] != 'n' {
		match := descriptorStart.FindStringSubmatch(text)
		if match == nil {
			return Shape{}, "", invalid("the descriptor has no known key and number at %.20q", text)
		}
		if keys[match[1]], err = parseNumber(match[1], match[2]); err != nil {
			return Shape{}, "", err
		}
		text = text[len(match[0]):]
	}
	s, err = keys.shape(transposed)
	return s, strings.Trim(strings.TrimPrefix(text, "n"), `"`), err
}

type descriptor map[string]int

func (d descriptor) shape(transposed bool) (Shape, error) {
	if d.has("d") {
		return Shape{}, ErrVolumetric
	}
	if err := d.require("ic", "oc"); err != nil {
		return Shape{}, err
	}
	var v, h axis
	var errV, errH error
	switch {
	case !d.has("w"):
		v, errV = d.axis("h", transposed)
		h = v
	case !d.has("h"):
		v = axis{in: 1, kernel: 1, stride: 1, dilation: 1}
		h, errH = d.axis("w", transposed)
	default:
		v, errV = d.axis("h", transposed)
		h, errH = d.axis("w", transposed)
	}
	if err := cmp.Or(errV, errH); err != nil {
		return Shape{}, err
	}
	return Shape{
		N: d["mb"], C: d["ic"], H: v.in, W: h.in, M: d["oc"], KH: v.kernel, KW: h.kernel,
		SH: v.stride, SW: h.stride, PH: v.pad, PW: h.pad, Groups: max(d["g"], 1),
		DH: v.dilation, DW: h.dilation, ExtraB: v.extra, ExtraR: h.extra, Transposed: transposed,
	}.canonical()
}

func (d descriptor) has(x string) bool {
	return d["i"+x] > 0 || d["k"+x] > 0 || d["o"+x] > 0 || d["d"+x] > 0 || d["p"+x] > 0 || d["s"+x] > 1
}

func (d descriptor) require(keys ...string) error {
	for _, key := range keys {
		if d[key] == 0 {
			return invalid("the descriptor needs %s above 0", key)
		}
	}
	return nil
}

// axis deduces the padding that gives the stated output length, as benchdnn does.
func (d descriptor) axis(x string, transposed bool) (axis, error) {
	if _, given := d["s"+x]; !given {
		d["s"+x] = 1
	}
	if err := d.require("i"+x, "k"+x, "s"+x); err != nil {
		return axis{}, err
	}
	pad, padGiven := d["p"+x]
	a := axis{in: d["i"+x], kernel: d["k"+x], stride: d["s"+x], dilation: d["d"+x] + 1, pad: pad}
	small, large := d["o"+x], a.in
	if small == 0 {
		return a, nil
	}
	if transposed {
		small, large = large, small
	}
	total := (small-1)*a.stride - large + a.span()
	if !padGiven {
		a.pad = total / 2
	}
	a.extra = total - 2*a.pad
	return a, nil
}
