package conv

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// ErrVolumetric is the error for a 3-D descriptor. It wraps [ErrShape].
var ErrVolumetric = fmt.Errorf("%w: 3-D convolutions are not supported", ErrShape)

var descriptorStart = regexp.MustCompile(`^(g|mb|ic|oc|[iokspd][dhw])[0-9]`)

// ParseDescriptor reads a benchdnn problem descriptor such as
// mb1ic64ih56oc128kh3ph1n"conv2", and returns its shape and name. benchdnn's
// defaults apply: the batch is 2, dilation counts from 0, a lone h axis means a
// square, a lone w axis means 1-D, and a depth of 1 is none. Nothing in a descriptor
// marks a deconvolution, so the caller says whether it is transposed.
func ParseDescriptor(text string, transposed bool) (s Shape, name string, err error) {
	d := descriptor{groups: 1, batch: 2}
	for i := range d.axes {
		d.axes[i].stride, d.axes[i].pad = 1, unstated
	}
	for text != "" && text[0] != 'n' {
		key := text[:min(len(text), 2)]
		if key[0] == 'g' {
			key = "g"
		}
		rest := text[len(key):]
		digits := len(rest) - len(strings.TrimLeft(rest, "0123456789"))
		field := d.field(key)
		if field == nil || digits == 0 {
			return Shape{}, "", invalid("the descriptor has no known key and number at %.20q", text)
		}
		if *field, err = parseNumber(key, rest[:digits]); err != nil {
			return Shape{}, "", err
		}
		text = strings.TrimPrefix(rest[digits:], "_")
	}
	s, err = d.shape(transposed)
	return s, strings.Trim(strings.TrimPrefix(text, "n"), `"`), err
}

const unstated = -1

type descriptor struct {
	groups, batch, in, out int
	axes                   [3]descriptorAxis // d, h and w
}

type descriptorAxis struct{ in, out, kernel, stride, pad, dilation int }

// field returns where a key's number goes, or nil.
func (d *descriptor) field(key string) *int {
	switch key {
	case "g":
		return &d.groups
	case "mb":
		return &d.batch
	case "ic":
		return &d.in
	case "oc":
		return &d.out
	}
	axis, size := strings.IndexByte("dhw", key[len(key)-1]), strings.IndexByte("iokspd", key[0])
	if len(key) < 2 || axis < 0 || size < 0 {
		return nil
	}
	a := &d.axes[axis]
	return [...]*int{&a.in, &a.out, &a.kernel, &a.stride, &a.pad, &a.dilation}[size]
}

func (d *descriptor) shape(transposed bool) (Shape, error) {
	depth, height, width := d.axes[0], d.axes[1], d.axes[2]
	flat := depth.in == 1 && depth.kernel == 1 && depth.out <= 1 && depth.pad <= 0
	switch {
	case depth.isGiven() && (!flat || height.isGiven() != width.isGiven()):
		return Shape{}, ErrVolumetric
	case d.in == 0:
		return Shape{}, missingKey("ic")
	case d.out == 0:
		return Shape{}, missingKey("oc")
	case depth.isGiven() && !height.isGiven(): // a cube
		height = depth
	}
	var v, h axis
	var errV, errH error
	switch {
	case !width.isGiven():
		v, errV = height.axis("h", transposed)
		h = v
	case !height.isGiven():
		v = axis{in: 1, kernel: 1, stride: 1, dilation: 1}
		h, errH = width.axis("w", transposed)
	default:
		v, errV = height.axis("h", transposed)
		h, errH = width.axis("w", transposed)
	}
	if err := cmp.Or(errV, errH); err != nil {
		return Shape{}, err
	}
	return Shape{
		N: d.batch, C: d.in, H: v.in, W: h.in, M: d.out, KH: v.kernel, KW: h.kernel,
		SH: v.stride, SW: h.stride, PH: v.pad, PW: h.pad, Groups: max(d.groups, 1),
		DH: v.dilation, DW: h.dilation, ExtraB: v.extra, ExtraR: h.extra, Transposed: transposed,
	}.canonical()
}

func (d descriptorAxis) isGiven() bool {
	return d.in > 0 || d.kernel > 0 || d.out > 0 || d.dilation > 0 || d.pad > 0 || d.stride > 1
}

func missingKey(key string) error { return invalid("the descriptor needs %s above 0", key) }

// axis deduces the padding that gives the stated output length, as benchdnn does.
func (d descriptorAxis) axis(x string, transposed bool) (axis, error) {
	if i := slices.Index([]int{d.in, d.kernel, d.stride}, 0); i >= 0 {
		return axis{}, missingKey("iks"[i:i+1] + x)
	}
	a := axis{in: d.in, kernel: d.kernel, stride: d.stride, dilation: d.dilation + 1, pad: max(d.pad, 0)}
	small, large := d.out, a.in
	if small == 0 {
		return a, nil
	}
	if transposed {
		small, large = large, small
	}
	total := (small-1)*a.stride - large + a.span()
	if d.pad == unstated {
		a.pad = total / 2
	}
	a.extra = total - 2*a.pad
	return a, nil
}
