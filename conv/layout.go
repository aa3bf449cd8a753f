package conv

import (
	"fmt"
	"strings"
)

// Layout is the order in memory of an input or output tensor.
type Layout uint8

// The layouts, slowest-changing index first.
const (
	NCHW Layout = iota
	NHWC
)

// String returns "nchw" or "nhwc".
func (l Layout) String() string {
	switch l {
	case NCHW:
		return "nchw"
	case NHWC:
		return "nhwc"
	}
	return fmt.Sprintf("Layout(%d)", uint8(l))
}

// MarshalText returns the layout's name.
func (l Layout) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads a layout's name in any letter case.
func (l *Layout) UnmarshalText(text []byte) error {
	for _, known := range []Layout{NCHW, NHWC} {
		if strings.EqualFold(string(text), known.String()) {
			*l = known
			return nil
		}
	}
	return fmt.Errorf("layout is %.20q, but must be nchw or nhwc", text)
}
