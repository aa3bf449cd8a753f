package kernels

import (
	"fmt"

	"github.com/convtune/convtune/conv"
)

// maxChannels bounds a wider tensor, as a shape's own channels are.
const maxChannels = 1 << 24

// Channels places a convolution's channels in a wider NHWC tensor: they start at
// First, and a pixel has Total. The zero value means that there are no others.
type Channels struct{ First, Total int }

// Spacing returns the best Total for a tensor of so many channels. It leaves a cache line between pixels
// that would otherwise share a few sets of the cache, which halves the speed of a depthwise layer.
func Spacing(channels int) int {
	if channels%(8*lineFloats) == 0 {
		return channels + lineFloats
	}
	return channels
}

// operand is the layout of one of a plan's tensors.
type operand struct {
	Channels
	name        string
	own, length int // channels, and elements with those of the other channels
	view        tensor
}

func newOperand(name string, layout conv.Layout, c Channels, images, channels, h, w int, planar bool) (*operand, error) {
	switch {
	case c == Channels{}:
		c.Total = channels
	case layout != conv.NHWC:
		return nil, fmt.Errorf("a range of the %s's channels needs the layout NHWC", name)
	case c.First < 0 || c.Total > maxChannels || c.First > c.Total || c.Total-c.First < channels:
		return nil, fmt.Errorf("the %s's %d channels, from channel %d on, do not fit in %d", name, channels, c.First, c.Total)
	}
	view := whole(nil, c.Total, h, w, planar)
	view.origin = c.First
	return &operand{c, name, channels, product(images, h, w, c.Total), view}, nil
}

func (o *operand) check(data []float32) error {
	if len(data) != o.length {
		return fmt.Errorf("the %s has %d elements, but the shape needs %d", o.name, len(data), o.length)
	}
	return nil
}

func (o *operand) over(data []float32) tensor {
	t := o.view
	t.data = data
	return t
}

// overlap reports whether two operands may share an element. Separate channels
// of one wider tensor do not.
func overlap(a, b *operand, dataA, dataB []float32) bool {
	startA, startB := address(dataA), address(dataB)
	if startA == startB && a.Total == b.Total {
		return a.First < b.First+b.own && b.First < a.First+a.own
	}
	return startA < startB+uintptr(len(dataB))*floatSize && startB < startA+uintptr(len(dataA))*floatSize
}
