package main

import (
	"math/rand/v2"
	"runtime"
	"slices"

	"github.com/convtune/convtune/internal/bench/netbench"
	"github.com/convtune/convtune/internal/infer/memory"
	"github.com/convtune/convtune/internal/infer/network"
)

// otherSizes returns up to n versions of a trial's inputs, each with new sizes for the first input.
// Only long open axes vary. Pictures vary in steps of 32, which networks with strides need.
func otherSizes(b *netbench.Bench, n int) (series [][]netbench.Input) {
	const shortest, longest = 64, 352 // or the trial's own size, if that is more
	declared, actual := b.Sizes()
	if len(b.Inputs) == 0 || b.Inputs[0].Dims == nil {
		return nil
	}
	var axes []int
	for axis, size := range declared[0].Shape {
		if size == network.Open && actual[0].Shape[axis] >= shortest {
			axes = append(axes, axis)
		}
	}
	step := 4
	if len(axes) > 1 {
		step = 32
	}
	random, seen := rand.New(rand.NewPCG(1, 0)), [][]int{actual[0].Shape}
	for try := 0; try < 100*n && len(series) < n; try++ {
		dims := slices.Clone(actual[0].Shape)
		for _, axis := range axes {
			dims[axis] = shortest + step*random.IntN((max(longest, dims[axis])-shortest)/step+1)
		}
		if !slices.ContainsFunc(seen, func(old []int) bool { return slices.Equal(old, dims) }) {
			inputs := slices.Clone(b.Inputs)
			inputs[0].Dims = dims
			seen, series = append(seen, dims), append(series, inputs)
		}
	}
	return series
}

// resident returns the memory that the process holds, garbage included.
func resident() float64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.Sys-m.HeapReleased) + float64(memory.Mapped())
}
