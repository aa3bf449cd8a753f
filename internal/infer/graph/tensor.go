package graph

import (
	"fmt"
	"strings"

	"github.com/convtune/convtune/internal/cpu/vector"
)

const (
	// MaxValues is the most elements of a tensor that is read with the graph. A larger one is data, not shape arithmetic.
	MaxValues   = 256
	MaxRank     = 16
	MaxElements = 1 << 52 // a float64 counts exactly this far
)

// Tensor is one that the file stores. A small one of float64 stays so, since sizes
// may be computed from it. A large one has its Words only after [Model.ReadWeights].
type Tensor struct {
	vector.Array
	DType DType
	Err   error // if not even its sizes make sense
}

// MulSizes multiplies two sizes, and gives one that [ValidDims] refuses in place of an overflow.
func MulSizes(a, b int) int {
	return int(max(-2*MaxElements, min(float64(a)*float64(b), 2*MaxElements)))
}

// ValidDims reports whether a tensor could have these sizes.
func ValidDims(dims []int) bool {
	size := 1.0
	for _, d := range dims {
		if size *= float64(max(d, 1)); d < 0 {
			return false
		}
	}
	return size <= MaxElements && len(dims) <= MaxRank
}

// FormatDims writes sizes as 1x3x224x224.
func FormatDims[T any](dims []T) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(dims), "[]"), " ", "x")
}

// Quote quotes a name from a file, and keeps it short.
func Quote(name string) string { return fmt.Sprintf("%.100q", name) }
