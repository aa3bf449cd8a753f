package netbench

import (
	"slices"
	"time"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// measurePeak returns the multiply-adds a second of one core: those of the dense
// microkernel at its best size, on operands that stay in L1.
func measurePeak(set *simd.Set, budget time.Duration) (peak float64) {
	const depth, tiles = 64, 256
	byRows, width := set.Dense[set.Vectors-1], set.Vectors*set.Lanes
	kernel, rows := byRows[len(byRows)-1], make([]simd.Row, len(byRows))
	for i := range rows {
		rows[i] = simd.Row{A: i * depth, C: i}
	}
	// Zeros would let the core draw less power, and so run faster than on real data.
	filled := func(n int) []float32 { return slices.Repeat([]float32{0.1, -0.3, 0.7}, n)[:n] }
	once := simd.Loop{Count: 1}
	tile := simd.Tile{
		A: filled(len(rows) * depth), B: filled(depth * width), Bias: filled(width), Rows: slices.Repeat(rows, tiles), Tiles: tiles,
		Blocks: once, Outer: simd.Loop{Count: 8}, Inner: once, Depth: depth, Tail: set.Lanes,
		Output: simd.Output{C: simd.Matrix{Data: filled(len(rows) * width), Stride: width}},
	}
	macs := float64(len(tile.Rows) * width * tile.Outer.Count * depth)
	for first := time.Now(); peak == 0 || time.Since(first) < budget; {
		start := time.Now()
		kernel(&tile)
		if took := time.Since(start); took > 0 {
			peak = max(peak, macs/took.Seconds())
		}
	}
	return peak
}
