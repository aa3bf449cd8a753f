package netbench

import (
	"fmt"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/network"
)

const (
	// Errors up to these are rounding, which a deep network amplifies.
	float32Tolerance, float16Tolerance = 1e-3, 2e-2
	// roundingNearOne is all that is left of a Sigmoid or of 1-x that should be almost zero.
	roundingNearOne = 1e-6
)

// difference is how a tensor differs from a peer's.
type difference struct {
	name     string
	error    float64 // the largest difference over the peer's largest value; 1 if integers differ, or for a mismatch
	mismatch string  // of sizes, or of a value that is not finite
}

// allowance is what a comparison lets pass.
type allowance struct {
	absolute float64
	nan      bool
}

func differ(name string, ours, theirs network.Tensor, allow allowance) difference {
	if !slices.Equal(ours.Shape, theirs.Shape) {
		return difference{name, 1, fmt.Sprintf("has the sizes %v here, and %v", ours.Shape, theirs.Shape)}
	}
	if len(ours.Float32) != len(theirs.Float32) {
		return difference{name, 1, "has another dtype than"}
	}
	near := func(x, y int64) bool { return x == y || allow.absolute >= 1 && (x-y == 1 || y-x == 1) }
	if !slices.Equal(ours.Bool, theirs.Bool) || !slices.EqualFunc(integers(ours), integers(theirs), near) {
		return difference{name: name, error: 1}
	}
	var miss, largest float64
	for i := range ours.Float32 {
		switch x, y := float64(ours.Float32[i]), float64(theirs.Float32[i]); {
		case !math.IsNaN(x-y) && !math.IsInf(x-y, 0):
			miss, largest = max(miss, math.Abs(x-y)), max(largest, math.Abs(y))
		case x == y, math.IsNaN(x) && math.IsNaN(y), allow.nan && (math.IsNaN(x) || math.IsNaN(y)):
		default:
			return difference{name, 1, fmt.Sprintf("has %.4g here, and %.4g", x, y)}
		}
	}
	switch {
	case miss <= roundingNearOne:
		return difference{name: name, error: miss / max(largest, 1)}
	case miss <= allow.absolute:
		return difference{name: name, error: min(miss/largest, roundingNearOne)}
	}
	return difference{name: name, error: miss / max(largest, roundingNearOne)}
}

func worst(declared []graph.Declaration, ours, theirs []network.Tensor) (worst difference) {
	for i, out := range declared {
		if d := differ(out.Name, ours[i], theirs[i], allowance{}); i == 0 || d.error > worst.error {
			worst = d
		}
	}
	return worst
}

func integers(t network.Tensor) []int64 {
	if len(t.Uint8) > 0 {
		return tabulate(len(t.Uint8), func(i int) int64 { return int64(t.Uint8[i]) })
	}
	return t.Int64
}

func hasNaN(t network.Tensor) bool {
	return slices.ContainsFunc(t.Float32, func(x float32) bool { return math.IsNaN(float64(x)) })
}
