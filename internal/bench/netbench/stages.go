package netbench

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/network"
)

// stages tells a fault from a tie. Where rounding can change a result, as before an ArgMax, the peer's
// tensor is compared with convtune's, and then replaced by it. So each stage of the network is
// compared on equal inputs, and a tie falls the same way in both.
type stages struct {
	worst      difference // of the outputs
	first      string     // the first output or tensor between stages to differ, if any does
	quantised  bool
	outOfRange bool // the noise gave NaNs inside the network, which runtimes pass on or drop as they like
}

func (b *Bench) compareStages(p peer) (s stages, err error) {
	file, err := os.ReadFile(b.Model)
	if err != nil {
		return s, err
	}
	c, folder := newCutter(file), filepath.Dir(b.Model)
	s.quantised = c.int8
	cuts, values, err := b.valuesAtCuts(c, p)
	if err != nil {
		return s, err
	}
	dtypes, shapes := make([]graph.DType, len(cuts)), make([][]int, len(cuts))
	for i := range cuts {
		dtypes[i], shapes[i] = cuts[i].DType, values[i].Shape
	}
	inputs, outputs := slices.Concat(b.network.Inputs, cuts), slices.Concat(b.network.Outputs, cuts)
	if err := p.loadVariant(c.replaced(dtypes, shapes), folder); err != nil {
		return s, err
	}
	theirs, err := p.run(inputs, slices.Concat(b.inputs, values), outputs)
	if err != nil {
		return s, err
	}
	moved, err := p.run(inputs, slices.Concat(nudged(b.inputs, 2e-7), values), slices.Clone(outputs))
	if err != nil {
		return s, err
	}
	// Fused quantised layers have ties of their own. Noise that moves inputs by a step shows how far those spread.
	spread := make([]network.Tensor, len(b.outputs))
	if c.quantises {
		if err := b.network.Run(context.Background(), spread, nudged(b.inputs, 1e-2), nil); err != nil {
			return s, err
		}
	}
	tolerance, ours := float32Tolerance, slices.Concat(b.outputs, values)
	if c.float16 || slices.ContainsFunc(slices.Concat(inputs, outputs), func(d graph.Declaration) bool { return d.DType == graph.Float16 }) {
		tolerance = float16Tolerance
	}
	for i := range values {
		s.outOfRange = s.outOfRange || b.madeUp() && hasNaN(values[i]) && hasNaN(theirs[len(b.outputs)+i])
	}
	for step := range outputs {
		i := (len(b.outputs) + step) % len(outputs) // the cuts come first in the network
		allow := allowance{absolute: 10 * distance(theirs[i], moved[i], 90), nan: s.outOfRange}
		if c.quantised[outputs[i].Name] && ours[i].Float32 == nil {
			allow.absolute = 1
		} else if i < len(spread) {
			allow.absolute = max(allow.absolute, 2*distance(ours[i], spread[i], 100))
		}
		d := differ(outputs[i].Name, ours[i], theirs[i], allow)
		if d.error > tolerance {
			s.first = cmp.Or(s.first, d.name)
		}
		if i < len(b.outputs) && d.error >= s.worst.error {
			s.worst = d
		}
	}
	return s, nil
}

// valuesAtCuts returns convtune's tensors there, and their dtypes in the peer.
func (b *Bench) valuesAtCuts(c *cutter, p peer) (cuts []graph.Declaration, values []network.Tensor, err error) {
	if len(c.cuts) == 0 {
		return nil, nil, nil
	}
	file, folder := c.shown(), filepath.Dir(b.Model)
	n, err := network.Read(io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file))), folder, b.options())
	if err != nil {
		return nil, nil, err
	}
	cuts, values = slices.Clone(n.Outputs), make([]network.Tensor, len(n.Outputs))
	if err := cmp.Or(n.Run(context.Background(), values, b.inputs, nil), p.loadVariant(file, folder)); err != nil {
		return nil, nil, err
	}
	_, err = p.run(n.Inputs, b.inputs, cuts)
	return cuts, values, err
}

// nudged changes floats by about a fraction. How far their last bit moves a peer's tensor shows how much of it
// is rounding, which may be all, where large numbers cancel.
func nudged(tensors []network.Tensor, fraction float64) []network.Tensor {
	tensors, random := slices.Clone(tensors), rand.New(rand.NewPCG(1, 0))
	for i, t := range tensors {
		if t.Float32 != nil {
			tensors[i].Float32 = tabulate(len(t.Float32), func(j int) float32 { return t.Float32[j] * float32(1+fraction*random.NormFloat64()) })
		}
	}
	return tensors
}

// distance returns a percentile of those between the elements. The 90th leaves out the few that a tie has moved.
func distance(a, b network.Tensor, percentile int) float64 {
	if len(a.Float32) == 0 || len(a.Float32) != len(b.Float32) {
		return 0
	}
	distances := tabulate(len(a.Float32), func(i int) float64 {
		if d := math.Abs(float64(a.Float32[i] - b.Float32[i])); d < math.Inf(1) {
			return d
		}
		return 0
	})
	slices.Sort(distances)
	return distances[min(len(distances)*percentile/100, len(distances)-1)]
}
